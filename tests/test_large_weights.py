"""Weights that no single allocation can hold."""

import numpy as np
import onnx
import pytest

import ort_cl
from decoding import reference_greedy
from graphs import assert_all_match, load, reference, with_weights
from matching import FP16_OPERATOR, FP32_OPERATOR, assert_matches
from ort_cl import errors

rng = np.random.default_rng(0)


def f(*shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.long
def test_an_embedding_of_500_megabytes_in_allocations_of_128(tmp_path):
    weight, ids, x = f(32000, 4096), np.array([0, 8191, 8192, 20000, 31999, -1]), f(3, 4096)
    model = with_weights(
        """g (int64[n] ids, float[m, 4096] x) => (float[n, 4096] rows, float[m, 32000] logits) {
            rows = Gather(w, ids)
            t = Transpose(w)
            logits = MatMul(x, t)
        }""",
        w=weight,
    )
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True)
    session = ort_cl.InferenceSession(tmp_path / "model.onnx", provider_options=[{"limits": "max_alloc=128M"}])
    rows, logits = session.run(None, {"ids": ids, "x": x})
    np.testing.assert_array_equal(rows, weight[ids])
    want = np.hstack([x.astype(np.float64) @ part.T.astype(np.float64) for part in np.split(weight, 10)])
    assert_matches(logits, want.astype(np.float32), FP32_OPERATOR)
    assert session.stats()["device_bytes"] < 1.1 * weight.nbytes, "the two operators share the parts"


GATHER = "g (int64[n] ids) => (float[] y) { y = Gather(w, ids) }"
PRODUCT = "g (float[m, 96] x) => (float[] y) { p = MatMul(x, w) y = Tanh(p) }"
X = {"x": f(5, 96)}
CASES = {
    "transposed": (PRODUCT, {"w": f(96, 700) / 10}, X),
    "gated": (
        "g (float[m, 96] x) => (float[] y) { a = MatMul(x, w) b = MatMul(x, v) s = Sigmoid(a) y = Mul(s, b) }",
        {"w": f(96, 150), "v": f(96, 150)},
        X,
    ),
    "quantised": (
        """g (float[m, 96] x) => (float[] y) {
            y = com.microsoft.MatMulNBits<K = 96, N = 3001, bits = 4, block_size = 32>(x, w, scales, zeros)
        }""",
        {
            "w": rng.integers(0, 256, (3001, 3, 16), np.uint8),
            "scales": f(9003),
            "zeros": rng.integers(0, 256, 6002, np.uint8),
        },
        X,
    ),
    "on the left": ("g (float[96, m] x) => (float[] y) { y = MatMul(w, x) }", {"w": f(500, 96)}, {"x": f(96, 3)}),
    "convolution": (
        "g (float[1, 64, 5, 5] x) => (float[] y) { y = Conv(x, w) }",
        {"w": f(70, 64, 3, 3)},
        {"x": f(1, 64, 5, 5)},
    ),
    "one long row": (GATHER, {"w": f(50001)}, {"ids": np.array([0, 16383, 16384, 50000])}),
    "more parts than a kernel has arguments": (GATHER, {"w": f(13000, 128)}, {"ids": np.arange(-1, 13000, 130)}),
}


@pytest.mark.parametrize("name", CASES)
def test_every_kind_of_reader(name):
    text, weights, feeds = CASES[name]
    model = with_weights(text, **weights)
    assert_all_match(load(model, limits="max_alloc=64K").run(None, feeds), reference(model).run(None, feeds))


def test_weights_that_are_converted_to_float16():
    model = with_weights(PRODUCT, w=f(96, 700) / 30)
    got = load(model, limits="max_alloc=64K", use_fp16=True).run(None, X)
    assert_all_match(got, reference(model).run(None, X), FP16_OPERATOR)


def test_an_index_out_of_range_is_still_an_error():
    with pytest.raises(errors.InvalidArgument, match="range"):
        load(with_weights(GATHER, w=f(13000, 128)), limits="max_alloc=64K").run(None, {"ids": np.array([5, 13000])})


def test_a_result_that_fits_no_allocation_is_an_error():
    with pytest.raises(errors.OutOfMemory, match="102400 bytes is above the device's largest allocation, 65536"):
        load(with_weights(GATHER, w=f(300, 128)), limits="max_alloc=64K").run(None, {"ids": np.arange(200)})


def test_a_language_model(random_model):
    folder, prompt = random_model(vocab_size=4000), [5, 3999, 2000, 7]
    with ort_cl.Generator(folder, {"limits": "max_alloc=256K"}) as generator:
        got = list(generator.tokens(prompt, 8, temperature=0, repetition_penalty=1, ignore_eos=True))
    assert got == reference_greedy(folder, prompt, 8)
