"""Kinds of fault that runtimes have had, large inputs and refusals. Expected values are NumPy's, in float64."""

import ml_dtypes
import numpy as np
import pytest

from graphs import assert_agrees, assert_all_match, load, parse, single
from matching import FP16_OPERATOR, FP32_OPERATOR, assert_matches
from ort_cl import errors

rng = np.random.default_rng(0)


def run(op, *inputs, **keywords):
    model, feeds = single(op, inputs, **keywords)
    return load(model).run(None, feeds)


def f(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


@pytest.mark.parametrize(
    ("op", "definition"),
    [
        ("Tanh", np.tanh),
        ("Sigmoid", sigmoid),
        ("Softplus", lambda x: np.logaddexp(0, x)),
        ("Mish", lambda x: x * np.tanh(np.logaddexp(0, x))),
        ("Elu", lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x)),
        ("Asinh", np.arcsinh),
        ("com.microsoft.FastGelu", lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2),
        ("com.microsoft.QuickGelu", lambda x: x * sigmoid(1.702 * x)),
        ("LogSoftmax", lambda x: x - np.logaddexp.reduce(x)),
        ("ReduceLogSumExp", lambda x: np.logaddexp.reduce(x, keepdims=True)),
    ],
)
def test_formulas_hold_far_from_zero(op, definition):
    x = np.float32([-1e30, -1e4, -100, -1, 1, 45, 100, 1e4, 1e30])
    np.testing.assert_allclose(run(op, x)[0], definition(x.astype(np.float64)), FP32_OPERATOR, 1e-30)


@pytest.mark.parametrize(
    ("op", "definition"),
    [
        ("ReduceMean", lambda x: x.mean(keepdims=True)),
        ("ReduceL2", lambda x: np.sqrt((x * x).sum(keepdims=True))),
        ("GlobalAveragePool", lambda x: x.mean(keepdims=True)),
        ("LpNormalization", lambda x: x / np.sqrt((x * x).sum())),
        ("CumSum", lambda x: x.cumsum(-1)),
    ],
)
def test_float16_sums_neither_overflow_nor_stall(op, definition):
    x = rng.uniform(0, 2 if op == "CumSum" else 600, (1, 1, 5000)).astype(np.float16)
    (y,) = run(op, x, *([np.array(2)] if op == "CumSum" else []))
    assert_matches(y, definition(x.astype(np.float64)).astype(np.float16), FP16_OPERATOR)


def test_a_written_out_log_sum_exp_does_not_overflow():
    model = parse("g (float[n] x) => (float y) { e = Exp(x)  s = ReduceSum<keepdims = 0>(e)  y = Log(s) }")
    x = np.float32([1000, 999, -np.inf, 1000])
    np.testing.assert_allclose(load(model).run(None, {"x": x})[0], np.logaddexp.reduce(x, dtype=float), FP32_OPERATOR)


def test_float16_values_are_not_rounded_between_segments():
    model = parse("""g (float16[n] x) => (float16[m] y) {
        square = Mul(x, x)
        large = Greater(square, x)
        kept = Compress(square, large)
        y = Sqrt(kept)
    }""")
    np.testing.assert_array_equal(load(model).run(None, {"x": np.float16([1000, 0.5, 300])})[0], [1000, 300])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "want"),
    [
        ("MatMul", [f(2, 3, 0), f(0, 4)], {}, np.zeros((2, 3, 4))),
        ("Gemm", [f(2, 0), f(0, 3), np.float32([1, 2, 3])], {}, [[1, 2, 3]] * 2),
        ("Conv", [f(1, 0, 3), f(2, 0, 1), np.float32([4, 5])], {}, [[[4] * 3, [5] * 3]]),
        ("Einsum", [f(2, 0), f(0)], {"equation": "ij,j"}, [0, 0]),
        ("ReduceProd", [f(0, 2), [0]], {}, [[1, 1]]),
        ("Pad", [f(0), [1, 1], np.float32(7)], {}, [7, 7]),
        ("ScatterND", [np.float32([1, 2]), np.zeros((0, 1), np.int64), f(0)], {}, [1, 2]),
        ("Det", [f(2, 0, 0)], {}, [1, 1]),
    ],
)
def test_empty_inputs_with_outputs_that_are_not(op, inputs, attributes, want):
    np.testing.assert_array_equal(run(op, *inputs, **attributes)[0], np.float32(want), strict=True)


@pytest.mark.parametrize("lowest", [np.float32(-np.inf), np.int32(-(2**31)), np.uint8(0)])
def test_a_starting_value_never_leaks_out(lowest):
    x = np.full((1, 1, 3), lowest)
    assert run("ArgMax", x, axis=2)[0].item() == 0
    assert run("ArgMax", x, axis=2, select_last_index=1)[0].item() == 2
    assert run("TopK", x, [2], outputs=2)[1].tolist() == [[[0, 1]]]
    values, places = run("MaxPool", x, outputs=2, kernel_shape=[2], pads=[1, 1])
    assert (values.tolist(), places.tolist()) == ([[[lowest] * 4]], [[[0, 0, 1, 2]]])


@pytest.mark.parametrize("counts_padding", [0, 1])
@pytest.mark.parametrize(("kernel", "stride", "pads"), [(3, 2, (0, 1)), (4, 3, (2, 1)), (2, 3, (1, 1)), (7, 3, (3, 3))])
def test_windows_that_overhang(counts_padding, kernel, stride, pads):
    attributes = {"kernel_shape": [kernel], "strides": [stride], "pads": pads, "count_include_pad": counts_padding}
    session = load(single("AveragePool", [f(1, 1, 9)], ceil_mode=1, **attributes)[0])
    for length in range(7, 11):
        x = f(length)
        padded = np.pad(x, pads, constant_values=0 if counts_padding else np.nan)
        starts = range(0, min(len(padded) - kernel + stride, pads[0] + length), stride)
        want = np.float32([[[np.nanmean(padded[start : start + kernel]) for start in starts]]])
        assert_all_match(session.run(None, {"x0": x[None, None]}), [want])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_a_window_larger_than_its_input(op):
    model, _ = single(op, [f(1, 2, 9)], kernel_shape=[5], strides=[3], pads=[1, 0])
    assert_agrees(model, *({"x0": f(1, 2, length)} for length in range(1, 6)))


def test_a_convolution_larger_than_its_input_is_an_error():
    with pytest.raises(errors.Error, match="doesn't fit the input"):
        run("Conv", f(1, 1, 4), f(1, 1, 5), strides=[3])


@pytest.mark.parametrize(("op", "gates", "states"), [("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)])
def test_a_sequence_of_no_steps_ends_in_zeros(op, gates, states):
    inputs = [f(3, 2, 5), f(1, 4 * gates, 5), f(1, 4 * gates, 4), None, np.int32([0, 2]), *f(states, 1, 2, 4)]
    assert_agrees(*single(op, inputs, 1 + states, hidden_size=4))


@pytest.mark.parametrize("index", [3, -4, 2**32, -(2**63)])
@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"])
def test_an_index_out_of_range_is_an_error(op, index):
    shape = (2, 1) if op.endswith("ND") else (2,)
    model, feeds = single(op, [f(3), np.reshape([0, -3], shape), *([f(2)] if op.startswith("Scatter") else [])])
    session = assert_agrees(model, feeds)
    with pytest.raises(errors.InvalidArgument, match=f"{op}.*out of range"):
        session.run(None, {**feeds, "x1": np.reshape([0, index], shape)})
    session.run(None, feeds)


@pytest.mark.parametrize("shape", [[2, -3, 2], [2**62 + 1, 4, 2], [2**30, 2**30, 16]])
def test_a_shape_out_of_range_is_an_error_in_a_later_run_too(shape):
    model, feeds = single("Expand", [np.float32(1), [2, 3, 4]], fixed=True)
    session = assert_agrees(model, feeds)
    with pytest.raises(errors.InvalidArgument, match="negative size, or more than"):
        session.run(None, {**feeds, "x1": np.array(shape)})


def test_a_refusal_names_every_node():
    model = parse("""g (float[n] x, bool c) => (float[n] y, complex64[n] z) {
        a = Mystery(x)
        b = Relu<leak = 1>(a)
        y = If(c) <then_branch = t () => (float[n] u) { u = Pad<mode = "mirror">(b, b) },
                   else_branch = e () => (float[n] v) { v = local.Again(b) }>
        z = Cast<to = 14>(x)
    }
    <domain: "local", opset_import: ["local" : 1]> Again (p) => (q) { q = local.Again(p) }""")
    with pytest.raises(errors.NotImplemented) as refusal:
        load(model)
    for words in ("Mystery", '"leak"', '"mirror"', "calls itself", '"to" is complex64', 'value "z"'):
        assert words in str(refusal.value)


def test_long_prefixes_sorts_and_scatters():
    x, places = rng.integers(-999, 999, 100_003), rng.integers(0, 5000, 100_003)
    np.testing.assert_array_equal(run("CumSum", x, 0)[0], x.cumsum())
    np.testing.assert_array_equal(run("TopK", x, [len(x)], outputs=2, largest=0)[1], x.argsort(kind="stable"))
    sums = run("ScatterElements", np.zeros(5000, np.int64), places, x, reduction="add")[0]
    np.testing.assert_array_equal(sums, np.bincount(places, x))
    assert_all_match(run("Unique", x, outputs=4), np.unique(x, True, True, True))


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
)
def test_narrow_floats_round_as_ml_dtypes_does(name):
    narrow = np.dtype(getattr(ml_dtypes, name))
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = halves[~np.isnan(halves)].astype(np.float32)
    model, _ = single("Identity", [x.astype(narrow)])
    (y,) = run("Cast", x, to=model.graph.input[0].type.tensor_type.elem_type, saturate=0)
    np.testing.assert_array_equal(y.astype(np.float32), x.astype(narrow).astype(np.float32))
    np.testing.assert_array_equal(run("Cast", y, to=1)[0], y.astype(np.float32))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "mean", "deviation"),
    [
        ("RandomNormal", [], {"shape": [40000], "mean": 3.0, "scale": 2.0}, 3, 2),
        ("RandomUniformLike", [f(40000)], {"low": -1.0, "high": 5.0}, 2, 3**0.5),
        ("Bernoulli", [np.full(40000, 0.2, np.float32)], {}, 0.2, 0.4),
        ("Multinomial", [np.log(np.float32([[2, 6, 2]]))], {"sample_size": 40000}, 1, 0.4**0.5),
        ("Dropout", [np.ones(40000, np.float32), np.float32(0.2), True], {}, 1, 0.5),
    ],
)
def test_random_draws_follow_their_distribution_and_seed(op, inputs, attributes, mean, deviation):
    model, feeds = single(op, inputs, seed=7 if op == "Dropout" else 7.0, **attributes)
    session = load(model)
    (first,), (second,) = session.run(None, feeds), session.run(None, feeds)
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=0.025 * deviation)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.025
    np.testing.assert_array_equal(load(model).run(None, feeds)[0], first)
