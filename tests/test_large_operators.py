"""Operators at sizes that reach their fast ways: the answers, and how many launches they take."""

import numpy as np
import onnx
import onnxruntime
import pytest

from graphs import assert_agrees, assert_all_match, load, parse, single, with_weights

pytestmark = pytest.mark.long
rng = np.random.default_rng(0)


def noise(*shape, scale=1.0):
    return (scale * rng.standard_normal(shape)).astype(np.float32)


def implementations(session):
    return session.stats()["implementations"]


@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("LSTM", 4, {"direction": "bidirectional"}),
        ("GRU", 3, {"direction": "bidirectional", "activations": ["Sigmoid", "Tanh", "HardSigmoid", "Softsign"]}),
        ("GRU", 3, {"direction": "reverse", "linear_before_reset": 1}),
        ("RNN", 1, {"direction": "forward", "clip": 0.5}),
    ],
)
def test_a_recurrence_takes_few_launches(op, gates, attributes):
    directions, hidden, states = 1 + (attributes["direction"] == "bidirectional"), 24, 1 + (op == "LSTM")
    shapes = {"w": (gates * hidden, 10), "r": (gates * hidden, hidden), "b": (2 * gates * hidden,), "p": (3 * hidden,)}
    model = with_weights(
        f"""g (float[t, n, 10] x, int32[n] lengths, float[{directions}, n, {hidden}] h)
        => (float[t, d, n, k] y, {", ".join(f"float[d, n, k] s{i}" for i in range(states))}) {{
            y, {", ".join(f"s{i}" for i in range(states))} = {op}(x, w, r, b, lengths, h{", h, p" * (op == "LSTM")})
        }}""",
        **{name: noise(directions, *shape, scale=0.2) for name, shape in shapes.items()},
    )
    given = attributes | {"hidden_size": hidden}
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*item) for item in given.items())
    runs = [
        {"x": noise(max(ends), len(ends), 10), "lengths": np.int32(ends), "h": noise(directions, len(ends), hidden)}
        for ends in ([1, 1], [9, 3, 7, 1, 9], [200, 150])
    ]
    assert assert_agrees(model, *runs).stats()["launches"] <= 10


@pytest.mark.parametrize(("length", "fixed"), [(2048, True), (2 * 3 * 5 * 11, True), (1031, True), (300, False)])
def test_fourier_transforms_of_any_length(length, fixed):
    x = noise(2, length, 2)
    for inverse, transform in enumerate([np.fft.fft, np.fft.ifft]):
        model, feeds = single("DFT", [x], version=17, fixed=fixed, inverse=inverse)
        want = transform(x.astype(np.float64) @ [1, 1j], axis=1)
        assert_all_match(load(model).run(None, feeds), [np.stack([want.real, want.imag], -1).astype(np.float32)])


@pytest.mark.parametrize(
    ("length", "dtype"), [(400, np.float32), (2 * 61, np.float32), (3 << 15, np.float32), (90, np.float64)]
)
def test_fourier_transforms_of_real_signals(length, dtype):
    x = noise(3, length, 1).astype(dtype)
    model, feeds = single("DFT", [x], version=17, fixed=True, onesided=1)
    want = np.fft.rfft(x[..., 0].astype(np.float64))
    assert_all_match(load(model).run(None, feeds), [np.stack([want.real, want.imag], -1).astype(dtype)])


def test_an_empty_bin_has_a_phase():
    model = parse("""g (float[1, 4, 1] x) => (float[1, 4] phase) <int64 zero = {0}, int64 one = {1}> {
        z = DFT(x) real = Gather<axis = 2>(z, zero) imaginary = Gather<axis = 2>(z, one)
        slope = Div(imaginary, real) phase = Atan(slope)
    }""")
    x = np.float32([3, 3, 1, 1]).reshape(1, 4, 1)
    assert_all_match(load(model).run(None, {"x": x}), [np.angle(np.fft.fft(x[..., 0])).astype(np.float32)])


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_of_many_with_ties_and_nan(largest):
    x = np.round(noise(3, 20011), 1)
    x[1, ::5000], x[2] = np.nan, -np.inf if largest else np.nan
    model = with_weights(
        f"g (float[3, n] x) => (float[3, 7] v, int64[3, 7] i) {{ v, i = TopK<largest = {largest}>(x, k) }}", k=[7]
    )
    ranks = np.where(np.isnan(x), 1e9, x)
    want = np.argsort(-ranks if largest else ranks, axis=1, kind="stable")[:, :7]
    values, indices = load(model).run(None, {"x": x})
    np.testing.assert_array_equal(indices, want)
    np.testing.assert_array_equal(values, np.take_along_axis(x, want, 1))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.uint64, np.float16, np.float64])
def test_sorting_the_extremes_of_a_type(dtype):
    if np.issubdtype(dtype, np.floating):
        kinds = [-np.inf, np.finfo(dtype).min, -1, -0.0, 0, 1, np.finfo(dtype).max, np.inf, np.nan, -np.nan]
    else:
        kinds = [np.iinfo(dtype).min, np.iinfo(dtype).min + 1, 0, 1, np.iinfo(dtype).max]
    x = rng.choice(np.array(kinds, dtype), 1500)
    model, feeds = single("TopK", [x, np.int64([x.size])], outputs=2, largest=0)
    np.testing.assert_array_equal(load(model).run(None, feeds)[1], np.argsort(x, kind="stable"))


def test_suppression_does_not_launch_for_each_box():
    boxes = np.concatenate([noise(2, 900, 2, scale=4), 2 + abs(noise(2, 900, 2))], -1)
    limits = [np.int64([200]), np.float32([0.4]), np.float32([-0.5])]
    model, feeds = single("NonMaxSuppression", [boxes, noise(2, 3, 900), *limits], center_point_box=1)
    session = assert_agrees(model, feeds)
    assert session.stats()["launches"] <= 12
    assert implementations(session)["generic/suppress"] == 1


def test_sequences_that_grow_from_one_keep_their_own_items():
    model = parse("""g (float[20] x, int64 trips) => (float[a] grown, float[b, 20] other) {
        empty = SequenceEmpty()
        items = Loop(trips, , empty) <body = step (int64 i, bool go, seq(float[20]) so_far)
                => (bool on, seq(float[20]) more) {
            on = Identity(go) count = Cast<to = 1>(i) item = Add(x, count) more = SequenceInsert(so_far, item)
        }>
        negated = Neg(x) first = SequenceInsert(items, x) second = SequenceInsert(items, negated)
        grown = ConcatFromSequence<axis = 0>(first) other = ConcatFromSequence<axis = 0, new_axis = 1>(second)
    }""")
    assert_agrees(model, *({"x": noise(20), "trips": np.array(trips)} for trips in (70, 5)))


def test_a_group_norm_between_convolutions_survives_a_large_mean():
    model = with_weights(
        """g (float[n, 3, h, w] x) => (float[n, 8, h, w] y) {
            wide = Conv(x, first, offset) y = GroupNormalization<num_groups = 2>(wide, gain, bias)
        }""",
        first=np.eye(8, 3, dtype=np.float32).reshape(8, 3, 1, 1),
        offset=np.full(8, 4096, np.float32),
        gain=np.ones(8, np.float32),
        bias=np.zeros(8, np.float32),
    )
    x = np.round(noise(2, 3, 37, 29, scale=30))
    wide = np.pad(x.astype(np.float64), [(0, 0), (0, 5), (0, 0), (0, 0)]).reshape(2, 2, -1)
    want = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)
    session = load(model)
    assert_all_match(session.run(None, {"x": x}), [want.reshape(2, 8, 37, 29).astype(np.float32)])
    assert not any("norm" in name for name in implementations(session))


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((4, 6), {"strides": [2, 3], "pads": [1, 0, 2, 3], "output_padding": [1, 2]}),
        ((2, 3), {"strides": [2, 1], "dilations": [1, 2], "auto_pad": "SAME_UPPER"}),
        ((16,), {"strides": [8], "pads": [4, 4]}),
    ],
)
def test_transposed_convolutions_by_phase(kernel, attributes):
    inputs = [noise(2, 5, *(7, 4)[: len(kernel)]), noise(5, 3, *kernel), noise(3)]
    assert_agrees(*single("ConvTranspose", inputs, fixed=True, **attributes))


def test_a_scatter_forgets_the_rows_of_earlier_runs():
    model, _ = single("ScatterND", [noise(50, 4), np.int64([[0]]), noise(1, 4)], reduction="add")
    session = load(model)
    for count, low, high in [(3000, 0, 50), (3000, 7, 9), (20, 0, 50), (0, 0, 50)]:
        data, rows, updates = noise(50, 4), rng.integers(low, high, (count, 1)), noise(count, 4)
        want = data.astype(np.float64)
        np.add.at(want, rows[:, 0], updates)
        assert_all_match(session.run(None, {"x0": data, "x1": rows, "x2": updates}), [want.astype(np.float32)])


def test_expanded_indices_scatter_whole_rows():
    model = with_weights(
        """g (float[9, 6] data, int64[40, 1] rows, float[40, 6] updates) => (float[9, 6] y) {
            indices = Expand(rows, shape) y = ScatterElements<reduction = "add">(data, indices, updates)
        }""",
        shape=[40, 6],
    )
    assert_agrees(model, {"data": noise(9, 6), "rows": rng.integers(-9, 9, (40, 1)), "updates": noise(40, 6)})


def test_an_integer_convolution_with_a_bias_is_a_product():
    model = with_weights(
        """g (uint8[1, 16, 9, 9] x) => (float[1, 24, 7, 7] y) {
            sums = ConvInteger(x, w, zero) biased = Add(sums, bias) y = Cast<to = 1>(biased)
        }""",
        w=rng.integers(0, 256, (24, 16, 3, 3), np.uint8),
        zero=np.uint8(121),
        bias=rng.integers(-9000, 9000, (24, 1, 1), np.int32),
    )
    session = assert_agrees(model, {"x": rng.integers(0, 256, (1, 16, 9, 9), np.uint8)})
    assert "generic/reduce" not in implementations(session)


@pytest.mark.parametrize("terms", [257, 258, 4112, 4113, 16449, 32897])
def test_integer_sums_are_exact_at_the_largest_that_floats_hold(terms):
    a, b = rng.integers(0, 256, (20, terms), np.uint8), rng.integers(-128, 128, (terms, 6), np.int8)
    a[0], a[1], b[:, 0], b[1:, 1] = 255, 0, 127, 127
    zeros = np.uint8([0, 255, 7, 128, 200] * 4)
    model = with_weights(
        f"g (uint8[20, {terms}] a) => (int32[20, 6] y) {{ y = MatMulInteger(a, b, zeros, low) }}",
        b=b,
        zeros=zeros,
        low=np.int8(-128),
    )
    session = load(model)
    want = (a.astype(np.int64) - zeros[:, None]) @ (b.astype(np.int64) + 128)
    np.testing.assert_array_equal(session.run(None, {"a": a})[0], want)
    assert terms > 32896 or "generic/reduce" not in implementations(session)


@pytest.mark.parametrize(
    ("node", "a", "b"),
    [
        ("MatMulInteger", (2, 1), (1, 5)),
        ("MatMulInteger", (2, 300), (300, 5)),
        ("ConvInteger", (2, 1, 1, 1), (1, 1, 1, 1)),
        ("ConvInteger", (1, 8, 5, 5), (8, 8, 3, 3)),
        ("ConvInteger", (1, 64, 40, 40), (64, 64, 3, 3)),
        ("ConvInteger<group = 4>", (1, 4, 5, 5), (4, 1, 3, 3)),
        ("ConvInteger<group = 2>", (1, 4, 5, 5), (4, 2, 1, 1)),
        ("ConvInteger<group = 2>", (1, 2, 5, 5), (4, 1, 1, 1)),
    ],
)
def test_products_of_constant_bytes_are_exact(node, a, b):
    operands = {"a": rng.integers(200, 256, a, np.uint8), "b": rng.integers(200, 256, b, np.uint8)}
    model = with_weights(f"g () => (int32[{', '.join('?' * len(a))}] y) {{ y = {node}(a, b) }}", **operands)
    want = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
    np.testing.assert_array_equal(load(model).run(None, {}), want)


@pytest.mark.parametrize(("channels", "groups"), [(16, 1), (64, 1), (64, 2), (24, 24)])
def test_an_integer_convolution_that_stays_int32_is_a_product(channels, groups):
    model = with_weights(
        f"""g (uint8[1, {channels}, 9, 9] x) => (int32[1, 24, 9, 9] y) {{
            sums = ConvInteger<pads = [1, 1, 1, 1], group = {groups}>(x, w, zero, other) y = Add(sums, bias)
        }}""",
        w=rng.integers(200, 256, (24, channels // groups, 3, 3), np.uint8),
        zero=np.uint8(250),
        other=np.uint8(3),
        bias=rng.integers(-9000, 9000, (24, 1, 1), np.int32),
    )
    feeds = {"x": rng.integers(0, 40, (1, channels, 9, 9), np.uint8)}
    session, reference = load(model), onnxruntime.InferenceSession(model.SerializeToString())
    np.testing.assert_array_equal(session.run(None, feeds)[0], reference.run(None, feeds)[0])
    assert "generic/reduce" not in implementations(session)


@pytest.mark.parametrize("sizes", ["h, w", "2047, 2047"])
def test_a_norm_over_millions_of_elements_keeps_its_precision(sizes):
    model = with_weights(
        f"g (float[1, 1, {sizes}] x) => (float[1, 1, {sizes}] y) {{ y = InstanceNormalization(x, gain, bias) }}",
        gain=np.float32([1]),
        bias=np.float32([0]),
    )
    x = np.round(240 + noise(1, 1, 2047, 2047, scale=2)).astype(np.float64)
    (got,) = load(model).run(None, {"x": x.astype(np.float32)})
    np.testing.assert_allclose(got, (x - x.mean()) / np.sqrt(x.var() + 1e-5), atol=1e-3)


@pytest.mark.parametrize(
    ("node", "x", "w", "axis"),
    [
        ("MatMul(a, b)", (2, 9, 64), (64, 40), 1),
        ("MatMul(a, b)", (9, 64), (64, 40), 0),
        ("Gemm<transB = 1>(a, b)", (9, 64), (40, 64), 0),
        ("Conv(a, b)", (1, 8, 9, 9), (16, 8, 3, 3), 0),
        ("Conv<group = 8>(a, b)", (1, 8, 9, 9), (8, 1, 3, 3), 0),
    ],
)
def test_dequantised_operands(node, x, w, axis):
    model = with_weights(
        f"""g (uint8{list(x)} x) => (float[{", ".join("?" * len(x))}] y) {{
            a = DequantizeLinear(x, step, zero) b = DequantizeLinear<axis = {axis}>(w, steps, zeros) y = {node}
        }}""",
        w=rng.integers(-128, 128, w, np.int8),
        step=np.float32(0.02),
        zero=np.uint8(7),
        steps=abs(noise(w[axis])),
        zeros=rng.integers(-9, 9, w[axis], np.int8),
    )
    assert_agrees(model, {"x": rng.integers(0, 256, x, np.uint8)})
