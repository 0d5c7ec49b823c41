"""Telling from a graph whether requests can be joined."""

import numpy as np
import pytest

import ort_cl
from graphs import parse

CONSTANTS = """
float[4, 4] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 3, 2}, float[4] gain = {1, 2, 3, 4},
int64[1] first = {0}, int64[1] back = {-1}, int64[1] far = {-99}, int64[1] one = {1}, int64 zero = {0},
int64[2] rows = {-1, 4}, int64[3] whole = {-1, 3, 4}
"""
INDEPENDENT = [
    "p = MatMul(x, w) y = LayerNormalization(p, gain)",
    "t = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x)",
    "f = Reshape(x, rows) p = MatMul(f, w) y = Reshape(p, whole)",
    "t = Transpose<perm = [1, 0, 2]>(x) m = ReduceMax(t, first) y = Transpose<perm = [1, 0, 2]>(m)",
    "y = Slice(x, back, far, one, back)",
]
INTERACTING = [
    "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)",
    "y = Softmax<axis = 0>(x)",
    "m = ReduceMean(x, first) y = Sub(x, m)",
    "y = CumSum(x, zero)",
    "y = Slice(x, back, far, first, back)",
    "n = Size(x) f = Cast<to = 1>(n) y = Mul(x, f)",
    "t = Transpose<perm = [1, 0, 2]>(x) y = Reshape(t, whole)",
    "s = Shape<end = 1>(x) alone = Equal(s, one) n = Neg(x) y = Where(alone, n, x)",
    "y = Concat<axis = 0>(x, x)",
    "y = RandomUniformLike(x)",
]


@pytest.mark.parametrize("nodes", INDEPENDENT + INTERACTING)
def test_rows_are_independent_only_where_the_graph_shows_it(nodes):
    model = parse(f"g (float[n, 3, 4] x) => (float[] y) <{CONSTANTS}> {{ {nodes} }}")
    session = ort_cl.InferenceSession(model.SerializeToString())
    assert session.rows_are_independent({"x": np.zeros((5, 3, 4), np.float32)}) == (nodes in INDEPENDENT)


def test_a_real_model(shared):
    session = ort_cl.InferenceSession(shared / "models/magika/model.onnx")
    assert session.rows_are_independent({"bytes": np.zeros((5, 2048), np.int32)})
