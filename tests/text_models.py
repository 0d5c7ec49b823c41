"""Small models written in ONNX's text syntax."""

import onnx

from graphs import parse

AFFINE = """
affine (float[batch, 2] x, float[2] bias) => (float[batch, 2] y, float[batch, 2] negated)
    <float[2, 2] w = {1, 2, 3, 4}, float[2] bias = {10, 20}>
{
    product = MatMul(x, w)
    y = Add(product, bias)
    negated = Neg(y)
}
"""


def saved(path, graph):
    onnx.save(parse(graph), path)
    return path
