"""Attention that is written in plain operators gives the graph's answer, whatever its masks and its inputs hold."""

import numpy as np
import onnxruntime
import pytest

import ort_cl
from graphs import parse
from matching import FP32_OPERATOR, assert_matches

GRAPH = """
attend (float[1,2,n,8] q, float[1,2,m,8] k, float[1,2,m,8] v, bool[m] keep, float[m] pad) => (float[1,2,n,8] y) {{
    kt = Transpose<perm = [0, 1, 3, 2]>(k)
    s = MatMul(q, kt)
    shape = Shape<start = 2>(s)
    ones = ConstantOfShape<value = bool[1] {{1}}>(shape)
    causal = Trilu<upper = 0>(ones)
    zero = Constant<value_float = 0.0>()
    minus_one = Constant<value_float = -1.0>()
    mild = Constant<value_float = -10000.0>()
    lowest = Constant<value_float = -3.4028234e38>()
    never = Div(minus_one, zero)
    {mask}
    p = Softmax(masked)
    {weights}
    y = MatMul(w, v)
}}
"""
MASKS = {
    "chosen": "masked = Where(keep, s, lowest)",
    "chosen with no floor": "masked = Where(keep, s, never)",
    "filled after padding": "padded = Add(s, pad)\n masked = Where(causal, padded, mild)",
    "causal, added": "bias = Where(causal, zero, mild)\n masked = Add(s, bias)",
    "causal, added with no floor": "bias = Where(causal, zero, never)\n masked = Add(s, bias)",
}
WEIGHTS = {"plain": "w = Identity(p)", "NaN as 0": "bad = IsNaN(p)\n w = Where(bad, zero, p)"}


def inputs(queries):
    """Yields feeds in which the last key or value is odd in some way, or no key is kept."""
    rng = np.random.default_rng(0)
    for name, odd in [("k", 1), ("k", np.nan), ("k", np.inf), ("k", 1e5), ("k", 1e35), ("v", np.nan), ("keep", 0)]:
        feeds = {name: rng.standard_normal((1, 2, 70, 8), np.float32) for name in "qkv"}
        feeds |= {"q": np.abs(feeds["q"][:, :, :queries]), "keep": np.arange(70) < 2 * (name != "keep")}
        feeds["pad"] = np.where(np.arange(70) < 3, np.finfo(np.float32).min, 0).astype(np.float32)
        if name != "keep":
            feeds[name][:, :, -1] = np.abs(feeds[name][:, :, -1]) * np.float32(odd)
        yield f"{name} {odd}", feeds


@pytest.mark.parametrize(
    ("mask", "weights", "queries"),
    [(mask, "plain", 70) for mask in MASKS]
    + [("chosen with no floor", "NaN as 0", 1), ("causal, added with no floor", "NaN as 0", 70)],
)
def test_a_fused_attention_gives_the_graphs_answer(mask, weights, queries):
    model = parse(GRAPH.format(mask=MASKS[mask], weights=WEIGHTS[weights])).SerializeToString()
    plain = onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    ours, theirs = ort_cl.InferenceSession(model), onnxruntime.InferenceSession(model, plain)
    for name, feeds in inputs(queries):
        (got,), (want,) = ours.run(None, feeds), theirs.run(None, feeds)
        assert (np.isnan(got) == np.isnan(want)).all(), name
        assert_matches(np.nan_to_num(got), np.nan_to_num(want), FP32_OPERATOR, name)
    assert any("attention" in name for name in ours.stats()["implementations"])
