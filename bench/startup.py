"""Times an image model's first result in a new process, with empty caches and then with warm ones.

From a checkout, after `make library`:  PYTHONPATH=python python3 bench/startup.py MODEL.onnx...
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import ort_cl


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    for model in parser.parse_args().models:
        with tempfile.TemporaryDirectory() as caches:
            # The drivers' own caches start empty too.
            for variable in ("ORT_CL_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"):
                os.environ[variable] = f"{caches}/{variable}"
            for state in ("empty", "warm"):
                with multiprocessing.get_context("spawn").Pool(1) as process:
                    driver, total = process.apply(first_result, [model])
                print(f"{model.name}, {state} caches: {total:.2f} s, of which loading the drivers takes {driver:.2f} s")


def first_result(model: Path) -> tuple[float, float]:
    start = time.perf_counter()
    ort_cl.devices()
    driver = time.perf_counter() - start
    session = ort_cl.InferenceSession(model)
    (image,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in image.shape]
    session.run(None, {image.name: np.ones(shape, np.float16 if image.type == "tensor(float16)" else np.float32)})
    return driver, time.perf_counter() - start


if __name__ == "__main__":
    main()
