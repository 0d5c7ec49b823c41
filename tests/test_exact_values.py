"""Results that a last bit or a wrapped sum would change. Expected values are NumPy's, or exact arithmetic's."""

import ctypes
import math
import os
from fractions import Fraction

import numpy as np
import onnx
import pytest

import ort_cl
from graphs import assert_all_match, load, parse, single
from processes import in_new_process
from random_graphs import EXACT_REDUCTIONS

rng = np.random.default_rng(0)


@pytest.mark.parametrize("passes", [True, False])
def test_every_comparison_sees_one_version_of_a_float16(passes):
    model = parse("""g (float16[16, 10] x) => (
        float16[] top, bool[] equal, bool[] no_gap, bool[] widened, float16[] sign
    ) {
        p = Softmax(x)
        last = Constant<value_ints = [-1]>()
        top = ReduceMax(p, last)
        equal = Equal(p, top)
        gap = Sub(p, top)
        some_gap = Cast<to = 9>(gap)
        no_gap = Not(some_gap)
        wide_p = Cast<to = 1>(p)
        wide_top = Cast<to = 1>(top)
        widened = GreaterOrEqual(wide_p, wide_top)
        sign = Sign(gap)
    }""")
    x = rng.standard_normal((16, 10)).astype(np.float16)
    peaks = x == x.max(-1, keepdims=True)
    assert_all_match(load(model, passes=passes).run(None, {"x": x})[1:], [*[peaks] * 3, np.float16(peaks) - 1])


def test_a_detector_finds_its_peaks():
    model = parse("""g (float16[1, 4, 16, 16] x) => (float16[] pooled, bool[] peaks) {
        heat = Sigmoid(x)
        pooled = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(heat)
        peaks = Equal(heat, pooled)
    }""")
    x = (rng.permutation(1024).reshape(1, 4, 16, 16) / 256 - 4).astype(np.float16)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-9)
    pooled = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)).max((-1, -2))
    np.testing.assert_array_equal(load(model).run(None, {"x": x})[1], x == pooled)


def test_comparisons_see_what_an_output_would_show():
    model = parse("""g (float16[6] a, float16[6] b, float16[6] c) => (
        bool[] same, bool[] inf, int64[] first, float16[] set
    ) {
        p = Mul(a, b)
        same = Equal(p, c)
        inf = IsInf(p)
        end = Constant<value_ints = [3]>()
        start = Constant<value_ints = [0]>()
        near = Slice(p, start, end)
        first = ArgMax(near)
        set = Unique(near)
    }""")
    # The first two products differ only beyond float16's last bit.
    a, b = np.float16([1.002, 1.001, 0.3, 0.7, 300, 1e-4]), np.float16([1, 1.001, 0.3, 0.1, 300, 1e-4])
    with np.errstate(over="ignore"):
        p = a * b
    got = load(model).run(None, {"a": a, "b": b, "c": p})
    assert_all_match(got, [np.full(6, True), np.isinf(p), np.array([0]), np.unique(p[:3])])


HALF = Fraction(1, 2)
ORIGINS = {
    "half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF,
    "half_pixel_symmetric": lambda i, old, new: (i + HALF) * old / new - HALF,
    "pytorch_half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF,
    "tf_half_pixel_for_nn": lambda i, old, new: (i + HALF) * old / new,
    "asymmetric": lambda i, old, new: Fraction(i * old, new),
    "align_corners": lambda i, old, new: Fraction(i * (old - 1), new - 1),
}
ROUNDINGS = {
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@pytest.mark.parametrize(("origin", "rounding"), list(zip(ORIGINS, [*ROUNDINGS, "floor", "ceil"], strict=True)))
def test_nearest_resize_at_ties(origin, rounding):
    attributes = {"coordinate_transformation_mode": origin, "nearest_mode": rounding}
    model, _ = single("Resize", [np.float32([0]), None, None, [1]], version=19, **attributes)
    session = load(model)
    for old, new in [(20, 6), (6, 20), (14, 46), (26, 22), (49, 21), (2, 82), (70001, 50003)]:
        want = [
            min(max(ROUNDINGS[rounding](ORIGINS[origin](i, old, new)), 0), old - 1)
            for i in range(0, new, 1 + new // 999)
        ]
        (got,) = session.run(None, {"x0": np.arange(old, dtype=np.float32), "x3": np.array([new])})
        assert got[:: 1 + new // 999].tolist() == want, (old, new)


def steps_on_an_inexact_driver(standin, runtime, ulps, feeds):
    driver = ctypes.CDLL(str(standin))
    driver.standin_wrap(runtime.encode())
    driver.standin_set(b"division_error", str(ulps).encode())
    model = parse("""g (float[n] x, float[n] y, float[n] ties, float[20] row) => (
        float[] quotient, float[] root, float[] floor, int8[] quantised, float[] resized, float[] loose
    ) <float scale = {3}, int8 zero = {0}, float[1] scales = {0.7}> {
        quotient = Div(x, y)
        root = Sqrt(x)
        whole = Div(ties, scale)
        floor = Floor(whole)
        quantised = QuantizeLinear(ties, scale, zero)
        resized = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(row, "", scales)
        nothing = Sub(row, row)
        loose = Sigmoid(nothing)
    }""")
    return ort_cl.InferenceSession(model.SerializeToString(), provider_options=[{"cache_dir": ""}]).run(None, feeds)


@pytest.mark.parametrize("ulps", [-2, pytest.param(2, marks=pytest.mark.long)])
def test_steps_after_a_division_do_not_depend_on_the_driver(ulps, standin, monkeypatch):
    runtime = os.environ.get("ORT_CL_LIBRARY") or "libOpenCL.so.1"
    monkeypatch.setenv("ORT_CL_LIBRARY", str(standin))
    count, edges = 100_000, np.float32([0, -0.0, np.inf, np.nan, 1, 2, 4, 49, 1 - 2**-24, 1 + 2**-23, 4 - 2**-22, -3])
    x, y = (np.float32(rng.uniform(-2, 2, count) * 2.0 ** rng.integers(-40, 40, count)) for _ in range(2))
    x[: edges.size**2], y[: edges.size**2] = (grid.ravel() for grid in np.meshgrid(edges, edges))
    ties, row = np.float32(np.arange(count) % 400 - 200) * 1.5, np.arange(20, dtype=np.float32)
    feeds = {"x": x, "y": y, "ties": ties, "row": row}
    *got, loose = in_new_process(steps_on_an_inexact_driver, standin, runtime, ulps, feeds)
    assert (loose != 0.5).all(), "the stand-in's own division is inexact"
    with np.errstate(all="ignore"):
        want = [x / y, np.sqrt(x), np.floor(ties / 3), np.int8(np.rint(ties / 3)), np.floor(row[:14] / np.float32(0.7))]
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_range_counts_its_steps_in_float64():
    session = load(parse("g (float start, float limit, float delta) => (float[] y) { y = Range(start, limit, delta) }"))
    for bounds in np.float32([[0, 21, 0.7], [0, 0.3, 0.1], [0, 1, 0.1], [0, -21, -0.7], [0, 6, 2], [0, 1, -3]]):
        (got,) = session.run(None, dict(zip(("start", "limit", "delta"), map(np.asarray, bounds), strict=True)))
        assert len(got) == len(np.arange(*np.float64(bounds)))


def log_sum_exp(row):
    return math.trunc(max(row) + Fraction(math.log(sum(math.exp(x - max(row)) for x in row))))


REDUCTIONS = {op: EXACT_REDUCTIONS[op] for op in ("ReduceMean", "ReduceL2")} | {"ReduceLogSumExp": log_sum_exp}


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("op", REDUCTIONS)
def test_integer_reductions_are_exact_when_the_result_fits(op, dtype):
    room = 1 if op == "ReduceMean" else 4
    low, high = np.iinfo(dtype).min // room, np.iinfo(dtype).max // room
    x = rng.integers(low, high, (40, 9), dtype, endpoint=True)
    x[0], x[1], x[2], x[3] = low, high, 0, [0] * 8 + [high]
    model, feeds = single(op, [x, [1]], keepdims=0)
    assert_all_match(load(model).run(None, feeds), [np.array([REDUCTIONS[op](row) for row in x.tolist()], dtype)])


@pytest.mark.parametrize(
    ("declared", "row", "shape"),
    [
        ("float[]", "row = Relu(next)", (0, 3, 3)),
        ("float[a, b]", "row = Concat<axis = 1>(next, next)", (0, 3, 6)),
        ("float[]", "row = Gather(empty, i)", (0, 5)),
        ("int64[2, k]", "row = NonZero(next)", (0, 2, 0)),
    ],
)
def test_a_loop_of_no_steps_keeps_the_shape_of_what_it_scans(declared, row, shape):
    element = declared.split("[")[0]
    model = parse(f"""g (int64 steps, float[n, n] x, float[m, 5] empty) => (float[] last, {element}[] y) {{
        last, y = Loop(steps, "", x) <body = b (int64 i, bool go, float[] state) => (
            bool more, float[] next, {declared} row
        ) {{
            more = Identity(go)
            next = MatMul(state, state)
            {row}
        }}>
    }}""")
    feeds = {"steps": np.array(0), "x": np.eye(3, dtype=np.float32), "empty": np.zeros((0, 5), np.float32)}
    assert load(model).run(None, feeds)[1].shape == shape


@pytest.mark.parametrize("length", [1, 5])
@pytest.mark.parametrize("whole", [np.int8, np.int32, np.int64, np.uint32])
@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_a_zero_that_was_an_integer_has_no_sign(name, dtype, whole, length):
    there, back = (onnx.helper.np_dtype_to_tensor_dtype(np.dtype(each)) for each in (whole, dtype))
    model = parse(f"""g ({name}[n] x) => (y) {{
        whole = Cast<to = {there}>(x)
        again = Cast<to = {back}>(whole)
        y = Reciprocal(again)
    }}""")
    x = np.array([-0.5, 0.5, -0.0, 2.5, 1.5 if whole == np.uint32 else -1.5], dtype)[:length]
    with np.errstate(divide="ignore"):
        np.testing.assert_array_equal(load(model).run(None, {"x": x})[0], 1 / x.astype(whole).astype(dtype))
