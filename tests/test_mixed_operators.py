"""The operators of mixtures of experts and of recurrent layers, against ONNX Runtime or NumPy."""

import numpy as np
import onnx
import pytest

import ort_cl
from graphs import assert_agrees, assert_all_match, load, reference, single

rng = np.random.default_rng(0)
EXPERTS, HIDDEN, INNER = 6, 32, 64


def f(*shape, scale=1):
    return (rng.standard_normal(shape) * scale).astype(np.float32)


def routed(rows):
    return [f(rows, HIDDEN), f(rows, EXPERTS)]


def for_rows(feeds, *counts):
    return [feeds | dict(zip(("x0", "x1"), routed(rows), strict=True)) for rows in counts]


GPT_OSS = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.702, "activation_beta": 1.0}


def test_experts():
    weights = [f(EXPERTS, 2 * INNER, HIDDEN), f(EXPERTS, 2 * INNER), f(EXPERTS, HIDDEN, INNER), f(EXPERTS, HIDDEN)]
    attributes = {**GPT_OSS, "swiglu_limit": 7.0, "k": 2, "normalize_routing_weights": 1}
    model, feeds = single("com.microsoft.MoE", routed(1) + weights, **attributes)
    assert_agrees(model, *for_rows(feeds, 1, 9, 0))


@pytest.mark.long
@pytest.mark.parametrize("form", ["relu", "gelu", "fc3", "side by side"])
def test_other_forms_of_experts(form):
    (x, scores), gate, up, down = (
        routed(40),
        f(EXPERTS, INNER, HIDDEN),
        f(EXPERTS, INNER, HIDDEN),
        f(EXPERTS, HIDDEN, INNER),
    )
    if form in ("relu", "gelu"):
        assert_agrees(*single("com.microsoft.MoE", [x, scores, gate, None, down], activation_type=form, k=3))
        return
    inputs, attributes = [gate, None, down, None, up], {"activation_type": "silu"}
    if form == "side by side":
        inputs, attributes = [np.hstack([gate, up]), None, down], {"activation_type": "swiglu", "swiglu_fusion": 2}
    gates, ups = (np.einsum("rh,eih->rei", x.astype(np.float64), w) for w in (gate, up))
    shares = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True) * (scores >= np.sort(scores)[:, -3:-2])
    want = np.einsum("rei,ehi,re->rh", gates / (1 + np.exp(-gates)) * ups, down, shares)
    model, feeds = single("com.microsoft.MoE", [x, scores, *inputs], k=3, **attributes)
    assert_all_match(load(model).run(None, feeds), [want.astype(np.float32)])


@pytest.mark.long
@pytest.mark.parametrize(("bits", "block", "zeros"), [(4, 16, True), (4, 0, True), (8, 0, False), (2, 0, False)])
def test_quantised_experts(bits, block, zeros):
    def layer(rows, columns):
        groups = (rows, columns // block) if block else (rows,)
        points = rng.integers(256, size=(EXPERTS, *groups[:-1], -(-groups[-1] * bits // 8)), dtype=np.uint8)
        codes = rng.integers(256, size=(EXPERTS, rows, columns * bits // 8), dtype=np.uint8)
        return [codes, f(EXPERTS, *groups, scale=0.5**bits), f(EXPERTS, rows)], points if zeros else None

    (first, first_zeros), (second, second_zeros) = layer(2 * INNER, HIDDEN), layer(HIDDEN, INNER)
    inputs = [*routed(1), *first, *second, None, None, None, first_zeros, second_zeros]
    attributes = {
        **GPT_OSS,
        "k": 2,
        "expert_weight_bits": bits,
        "normalize_routing_weights": 1,
        "swiglu_limit": 7.0,
    } | ({"block_size": block} if block else {})
    model, feeds = single("com.microsoft.QMoE", inputs, **attributes)
    assert_agrees(model, *for_rows(feeds, 1, 9))


@pytest.mark.long
def test_experts_larger_than_a_buffer():
    weights = [f(EXPERTS, 16 * INNER, HIDDEN), None, f(EXPERTS, HIDDEN, 16 * INNER)]
    model, feeds = single("com.microsoft.MoE", routed(1) + weights, k=2)
    for name in "x2", "x4":
        model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(name), name))
    del model.graph.input[2:]
    ours = load(model, limits="max_alloc=600000")
    for given in for_rows(feeds, 1, 3):
        assert_all_match(ours.run(None, given), reference(model).run(None, given))


def test_experts_that_dont_fit_are_refused():
    model, feeds = single(
        "com.microsoft.MoE", [*routed(2), f(EXPERTS, INNER, HIDDEN), None, f(EXPERTS, HIDDEN, INNER)], k=7
    )
    with pytest.raises(ort_cl.InvalidArgument, match="can't choose 7 of 6 experts"):
        load(model).run(None, feeds)


@pytest.mark.long
@pytest.mark.parametrize("capacity", [4, 6])
def test_a_cache_of_a_window_drops_its_own_rows(capacity):
    attributes = {"num_heads": 2, "kv_num_heads": 1, "local_window_size": 4, "sliding_window_cache": 1, "do_rotary": 1}
    caches, tables, sinks, total = [np.zeros((1, 1, capacity, 16), np.float32)] * 2, [f(32, 8), f(32, 8)], f(2), 0
    for length in 3, 1, 1, 9, 1, 1, 1:
        total += length
        lengths = [np.int32([total - 1]), np.int32(total)]
        inputs = [f(1, length, 64), None, None, *caches, *lengths, *tables, None, None, sinks]
        model, feeds = single("com.microsoft.GroupQueryAttention", inputs, 3, **attributes)
        got, (want, *caches) = load(model).run(None, feeds), reference(model).run(None, feeds)
        spare = capacity - 3
        held = total - spare * max(-((capacity - total) // spare), 0)
        assert_all_match([got[0], *(c[:, :, :held] for c in got[1:])], [want, *(c[:, :, :held] for c in caches)])


@pytest.mark.parametrize("channels_last", [0, pytest.param(1, marks=pytest.mark.long)])
def test_causal_convolution(channels_last):
    def x(length):
        return f(2, length, 5) if channels_last else f(2, 5, length)

    attributes = {"activation": "silu", "dilation": 2, "channels_last": channels_last}
    model, feeds = single("com.microsoft.CausalConvWithState", [x(9), f(5, 1, 3), f(5), x(4)], 2, **attributes)
    assert_agrees(model, feeds, feeds | {"x0": x(2)})


@pytest.mark.long
@pytest.mark.parametrize("gate", ["softplus", "sigmoid"])
def test_gated_delta_net(gate):
    qkv, decay = [f(2, 37, 2, 12), f(2, 37, 2, 12), f(2, 37, 4, 6)], f(2, 37, 4, *[12] * (gate == "sigmoid"))
    inputs = [*qkv, None, decay, f(2, 37, 4), f(2, 4, 6, 12), f(4), f(4)]
    attributes = {"gate_activation": gate, "beta_activation": "sigmoid", "qk_l2_norm": 1}
    assert_agrees(*single("com.microsoft.GatedDeltaNet", inputs, 2, **attributes))


@pytest.mark.long
@pytest.mark.parametrize("layout", [0, 1])
def test_positions_in_three_dimensions(layout):
    inputs = [f(2, 5, 64), rng.integers(9, size=(3, 2, 5)), f(9, 8), f(9, 8)]
    attributes = {"num_heads": 2, "rotary_embedding_dim": 16, "mrope_section": [4, 3, 1], "mrope_layout": layout}
    assert_agrees(*single("com.microsoft.MRotaryEmbedding", inputs, **attributes))
