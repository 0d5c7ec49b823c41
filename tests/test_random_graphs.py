"""Seeded random graphs against ONNX Runtime, with passes and without.

ORT_CL_TEST_SEEDS=start:stop chooses the seeds. The default is few, since each graph takes a second or more to compile.
"""

import os

import numpy as np
import onnx
import pytest

from graphs import load
from random_graphs import Builder

SEEDS = range(*map(int, os.environ.get("ORT_CL_TEST_SEEDS", "0:6").split(":")))
NODES = 12
# Values are below 256 and errors add up along a graph, so this is 1e-5 of a typical value for each of its nodes.
TOLERANCE = NODES * 1e-5


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed):
    model, feeds, wanted = Builder(seed).build(NODES)
    optimised, plain = (load(model, passes=passes).run(None, feeds) for passes in (True, False))
    for output, on, off, want in zip(model.graph.output, optimised, plain, wanted, strict=True):
        where = f"{output.name} of {onnx.printer.to_text(model)}"
        assert_close(off, want, f"without passes, {where}")
        assert_close(on, off, f"passes change {where}")
        assert_close(on, want, where)


def assert_close(got, want, where):
    if want.dtype == np.float32:
        np.testing.assert_allclose(got, want, TOLERANCE, TOLERANCE, err_msg=where, strict=True)
    else:
        np.testing.assert_array_equal(got, want, where, strict=True)
