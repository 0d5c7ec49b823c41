"""Seeded random graphs against ONNX Runtime.

ORT_CL_TEST_SEEDS=start:stop chooses the seeds. The default is few, since each graph takes a second or more to compile.
"""

import os

import numpy as np
import onnx
import pytest

from graphs import load, reference
from random_graphs import Builder

SEEDS = range(*map(int, os.environ.get("ORT_CL_TEST_SEEDS", "0:6").split(":")))
NODES = 12
# Values are below 256 and errors add up along a graph, so this is 1e-5 of a typical value for each of its nodes.
TOLERANCE = NODES * 1e-5


@pytest.mark.parametrize("passes", [True, False])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed, passes):
    model, feeds = Builder(seed).build(NODES)
    outputs = zip(load(model, passes=passes).run(None, feeds), reference(model).run(None, feeds), strict=True)
    for output, (got, want) in zip(model.graph.output, outputs, strict=True):
        where = f"{output.name} of {onnx.printer.to_text(model)}"
        np.testing.assert_allclose(got, want, TOLERANCE, TOLERANCE, err_msg=where, strict=True)
