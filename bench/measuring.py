"""What the benchmarks share: how they time a session and judge its results, and where they keep models."""

from __future__ import annotations

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import ort_cl
from ort_cl.formats import PRECISIONS

TOLERANCE = dict.fromkeys(PRECISIONS, 2e-2) | {"fp32": 1e-3}  # of a whole model's relative_error


def add_work_argument(parser: argparse.ArgumentParser) -> None:
    default = Path(tempfile.gettempdir(), "ort_cl_bench")
    parser.add_argument("--work", type=Path, default=default, help="where models are kept")


@contextlib.contextmanager
def empty_caches() -> Iterator[None]:
    """Gives the caches of a new machine to ort_cl and the drivers, in any process that has yet to load them."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {name: f"{folder}/{name}" for name in ("ORT_CL_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR")}
        with mock.patch.dict(os.environ, caches):
            yield


def median_time(run: Callable[[], object], warm_up: int = 5, repeats: int = 21) -> float:
    """In milliseconds, from the call to when the result is ready."""
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[warm_up:])


def bound_run(session: ort_cl.InferenceSession, **feeds: Any) -> tuple[Callable[[], None], ort_cl.OrtValue]:
    """Returns a run whose inputs and only output stay on the device, and that output."""
    binding, name = session.io_binding(), session.get_outputs()[0].name
    for key, value in feeds.items():
        binding.bind_ortvalue_input(key, ort_cl.OrtValue.ortvalue_from_numpy(value, "opencl"))
    binding.bind_output(name, "opencl")
    session.run_with_iobinding(binding)
    (output,) = binding.get_outputs()
    binding.bind_ortvalue_output(name, output)
    return lambda: session.run_with_iobinding(binding), output


def relative_error(got: Any, want: Any) -> float:
    """The largest error over the reference's largest magnitude. It is NaN if either has one."""
    return float(np.abs(got - want).max() / np.abs(want).max())
