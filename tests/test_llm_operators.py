"""The variants of language models' operators, and plain-operator attention with masks that no exporter writes."""

import numpy as np
import pytest

from graphs import assert_agrees, assert_all_match, load, parse, single

rng = np.random.default_rng(0)


def f(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def packed(numbers, bits):
    """Packs along the last axis, low bits first, padding the last byte."""
    per_byte = 8 // bits
    numbers = np.pad(numbers, [(0, 0)] * (numbers.ndim - 1) + [(0, -numbers.shape[-1] % per_byte)])
    return (numbers.reshape(*numbers.shape[:-1], -1, per_byte) << bits * np.arange(per_byte)).sum(-1).astype(np.uint8)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(
    ("block", "depth", "zeros"),
    [(16, 48, "packed"), (32, 100, None), (64, 192, "float"), (128, 384, "packed"), (256, 300, None)],
)
def test_quantised_weights(bits, block, depth, zeros):
    columns, blocks = 12, -(-depth // block)
    numbers, scales = rng.integers(2**bits, size=(columns, blocks, block)), f(columns, blocks)
    points = rng.integers(2**bits, size=scales.shape) if zeros else np.full(scales.shape, 2 ** (bits - 1))
    given = {"packed": packed(points, bits), "float": points.astype(np.float32), None: None}[zeros]
    weights = ((numbers - points[..., None]) * scales[..., None]).reshape(columns, -1)[:, :depth]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    for rows in (1, 19):
        x = f(rows, depth)
        model, feeds = single("com.microsoft.MatMulNBits", [x, packed(numbers, bits), scales, given], **attributes)
        assert_all_match(load(model).run(None, feeds), [(x @ weights.T).astype(np.float32)])


@pytest.mark.parametrize(
    "attributes",
    [{"local_window_size": 3}, {"softcap": 0.7, "scale": 0.9}, {"do_rotary": 1, "rotary_interleaved": 1}],
    ids=str,
)
@pytest.mark.parametrize(("past", "length"), [(0, 7), (6, 1)])
def test_grouped_attention(attributes, past, length):
    qkv, caches = [f(2, length, 32 * heads) for heads in (4, 2, 2)], [f(2, 2, past, 32) for _ in range(2)]
    lengths = [np.int32([past + length - 1] * 2), np.int32(past + length)]
    tables = [f(9, 8), f(9, 8)] if "do_rotary" in attributes else []  # half of each head is rotated
    inputs = qkv + caches + lengths + tables
    assert_agrees(*single("com.microsoft.GroupQueryAttention", inputs, 3, num_heads=4, kv_num_heads=2, **attributes))


def test_a_first_prompt_counts_on_from_its_first_position():
    inputs = [f(2, 3, 32), f(2, 3, 16), f(2, 3, 16), None, None, np.int32([2, 2]), np.int32(3), f(9, 8), f(9, 8)]
    inputs.append([[2, 0, 5], [1, 1, 3]])
    assert_agrees(*single("com.microsoft.GroupQueryAttention", inputs, 3, num_heads=2, kv_num_heads=1, do_rotary=1))


BORROWING = """
g (float[1,m,64] q, float[1,m,32] k, float[1,m,32] v, float[1,0,32] none, float[1,1,n,32] keys, float[1,1,n,32] values,
   int32[1] last, int32 total, float[16,16] cos, float[16,16] sin) => (float[1,m,64] y, float[1,1,t,32] all_keys) {
    x, all_keys, all_values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>(
        q, k, v, keys, values, last, total, cos, sin)
    y, same_keys, same_values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>(
        x, none, none, all_keys, all_values, last, total, cos, sin)
}
"""


def test_a_layer_attends_to_the_cache_of_another():
    def feeds(past, length):
        new = {"q": f(1, length, 64), "k": f(1, length, 32), "v": f(1, length, 32), "none": f(1, 0, 32)}
        lengths = {"last": np.int32([past + length - 1]), "total": np.array(past + length, np.int32)}
        return (
            new | lengths | {"keys": f(1, 1, past, 32), "values": f(1, 1, past, 32), "cos": f(16, 16), "sin": f(16, 16)}
        )

    assert_agrees(parse(BORROWING), feeds(0, 5), feeds(5, 1), feeds(6, 3))


ATTENTION = """
g (float[b,2,m,8] q, float[b,2,8,n] k, float[b,2,n,8] v, bool[b,1,m,n] given, float[2,m,n] bias) => (float[b,2,m,8] y)
    <float low = {{-1e9}}, float zero = {{0}}, float mild = {{-3}}, int64 first = {{0}}, int64 one = {{1}},
     int64 two = {{2}}, int64 three = {{3}}, int64[1] last = {{1}}>
{{
    product = MatMul(q, k)
    shape = Shape(product)
    queries = Gather(shape, two)
    keys = Gather(shape, three)
    past = Sub(keys, queries)
    positions = Range(past, keys, one)
    query = Unsqueeze(positions, last)
    key = Range(first, keys, one)
    age = Sub(query, key)
    causal = GreaterOrEqual(age, first)
    {}
    weights = Softmax(scores)
    y = MatMul(weights, v)
}}
"""
HIDE = "mask = Where(seen, zero, low) scores = Add(mask, product)"
MASKS = {
    "given": f"seen = Identity(given) {HIDE}",
    "given and causal": f"seen = And(given, causal) {HIDE}",
    "a prefix that all see": f"prefix = Less(key, three) seen = Or(prefix, causal) {HIDE}",
    "one key ahead": f"ahead = Neg(one) seen = GreaterOrEqual(age, ahead) {HIDE}",
    "not its own key": f"seen = Greater(age, first) {HIDE}",
    "aligned to the first key": f"seen = GreaterOrEqual(age, past) {HIDE}",
    "a window": f"near = Less(age, three) seen = And(near, causal) {HIDE}",
    "a sink": f"new = Less(age, two) old = Less(key, one) kept = Or(new, old) seen = And(kept, causal) {HIDE}",
    "only discouraged": "mask = Where(causal, zero, mild) scores = Add(product, mask)",
    "replaced": "biased = Add(product, bias) scores = Where(given, biased, low)",
}


@pytest.mark.parametrize("mask", MASKS)
def test_any_mask_stays_right_and_fused(mask):
    def feeds(m, n):
        given = rng.random((2, 1, m, n)) < 0.6
        given[..., 0] = True
        return {"q": f(2, 2, m, 8), "k": f(2, 2, 8, n), "v": f(2, 2, n, 8), "given": given, "bias": f(2, m, n)}

    session = assert_agrees(parse(ATTENTION.format(MASKS[mask])), feeds(5, 9), feeds(6, 6), feeds(1, 7))
    assert any(name.endswith("attention") for name in session.stats()["implementations"])


SPELLED_OUT = """
g (float[2,5,8] q, float[2,8,5] k, float[2,5,8] v) => (float[2,5,8] y) <int64[1] a = {{{}}}, int64[1] b = {{{}}}> {{
    scores = MatMul(q, k)
    top = ReduceMax(scores, a)
    shifted = Sub(scores, top)
    powers = Exp(shifted)
    total = ReduceSum(powers, b)
    weights = Div(powers, total)
    y = MatMul(weights, v)
}}
"""


@pytest.mark.parametrize(("axes", "fused"), [((2, 2), True), ((1, 2), False), ((2, 1), False)])
def test_a_softmax_that_is_spelled_out(axes, fused):
    session = assert_agrees(parse(SPELLED_OUT.format(*axes)), {"q": f(2, 5, 8), "k": f(2, 8, 5), "v": f(2, 5, 8)})
    assert any(name.endswith("attention") for name in session.stats()["implementations"]) == fused
