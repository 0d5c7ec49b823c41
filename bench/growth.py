"""Times operators at one size and at ten times that, where a careless algorithm would take a hundred times as long.

After `make library`:  PYTHONPATH=python python3 bench/growth.py
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx.parser

import ort_cl
from measuring import median_time
from ort_cl.cli.arguments import add_option_argument

MOST_GROWTH = 15
rng = np.random.default_rng(0)


def noise(*shape: int) -> Any:
    return rng.standard_normal(shape).astype(np.float32)


def detections(count: int) -> dict[str, Any]:
    corners = 100 * noise(1, count, 2)
    return {
        "boxes": np.concatenate([corners, corners + 5 + 20 * abs(noise(1, count, 2))], -1),
        "scores": noise(1, 80, count),
    }


CASES: dict[str, tuple[int, str, Callable[[int], dict[str, Any]]]] = {
    "DFT": (2048, "(float[8, n, 1] x) => (float[8, n, 2] y) { y = DFT(x) }", lambda n: {"x": noise(8, n, 1)}),
    "TopK, k = 10": (
        150_000,
        "(float[n] x) => (float[10] y) <int64[1] k = {10}> { y, i = TopK(x, k) }",
        lambda n: {"x": noise(n)},
    ),
    "NonMaxSuppression, 80 classes": (
        2520,
        """(float[1, n, 4] boxes, float[1, 80, n] scores) => (int64[m, 3] y)
        <int64[1] most = {200}, float[1] overlap = {0.5}, float[1] least = {1.5}>
        { y = NonMaxSuppression(boxes, scores, most, overlap, least) }""",
        detections,
    ),
    "A Loop with SequenceInsert": (
        500,
        """(float[64] x, int64 trips) => (float[m] y) {
            empty = SequenceEmpty()
            items = Loop(trips, , empty) <body = step (int64 i, bool go, seq(float[64]) old)
                    => (bool on, seq(float[64]) new) {
                on = Identity(go) item = Neg(x) new = SequenceInsert(old, item)
            }>
            y = ConcatFromSequence<axis = 0>(items)
        }""",
        lambda n: {"x": noise(64), "trips": np.array(n)},
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_option_argument(parser)
    options, steep = dict(parser.parse_args().option), False
    print(f"{'Work':<30} {'Size':>8} {'ms':>8} {'Tenfold':>8} {'Growth':>7}")
    for name, (size, text, feeds) in CASES.items():
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {text}')
        session = ort_cl.InferenceSession(model.SerializeToString(), provider_options=[options])
        small, large = (time_of(session, feeds(n)) for n in (size, 10 * size))
        print(f"{name:<30} {size:>8} {small:>8.2f} {large:>8.2f} {large / small:>7.1f}")
        steep |= large > MOST_GROWTH * small
    return int(steep)


def time_of(session: ort_cl.InferenceSession, feeds: dict[str, Any]) -> float:
    return median_time(lambda: session.run(None, feeds), warm_up=2, repeats=7)


if __name__ == "__main__":
    sys.exit(main())
