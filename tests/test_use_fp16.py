"""The option use_fp16, against ONNX Runtime in fp32."""

import numpy as np
import pytest

import ort_cl
from decoding import Decoder, reference_session
from graphs import assert_all_match, parse, reference
from matching import FP16_MODEL, assert_matches
from resnet18 import resnet18
from test_models import download

HALVED = [{"use_fp16": True}]


def test_a_network_stores_halves_and_keeps_its_types():
    model = resnet18(download("timm/resnet18.a1_in1k", "model.safetensors")).SerializeToString()
    feeds = {"image": np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype(np.float32)}
    halved = ort_cl.InferenceSession(model, provider_options=HALVED)
    assert_all_match(halved.run(None, feeds), reference(model).run(None, feeds), FP16_MODEL)
    assert halved.stats()["device_bytes"] < 0.75 * len(model)


def test_a_language_model(random_model):
    folder, ids = random_model("fp32"), list(range(3, 40))
    want = Decoder(reference_session(folder / "model.onnx"), folder).feed([ids])["logits"][0, 32:]
    with ort_cl.Generator(folder, HALVED[0]) as generator:
        assert_matches(generator.logits(ids[:33], ids[33:]), want, FP16_MODEL)


@pytest.mark.parametrize("rows", [1, 40])
def test_sums_beyond_the_range_of_fp16(rows):
    model = parse("""g (float[n,512] x, float[512,8] w) => (float[n,8] y) {
        product = MatMul(x, w)
        y = Sqrt(product)
    }""").SerializeToString()
    feeds = {"x": np.full((rows, 512), 64, np.float32), "w": np.full((512, 8), 32, np.float32)}
    got = ort_cl.InferenceSession(model, provider_options=HALVED).run(None, feeds)
    assert_all_match(got, [np.full((rows, 8), 1024, np.float32)], FP16_MODEL)
