"""Times the generic kernels, which every vendor's GPU gets, on what other OpenCL software was measured on.

Needs the fp32 ResNet-50 that bench/vision.py exports. From a checkout:  PYTHONPATH=python python3 bench/portable.py
"""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime  # type: ignore[import-untyped]

import ort_cl
from measuring import TOLERANCE, add_work_argument, bound_run, median_time, relative_error

GENERIC = [{"overlays": "none"}]
SIDE = 4096
# On an H100: untuned CLBlast 1.5.3 in TFLOP/s, and tinygrad of 2026-08-22 in milliseconds for each batch size.
CLBLAST, TINYGRAD = 31.6, {1: 21.9, 32: 65.2}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_work_argument(parser)
    right = [matrix_product(), *resnet(parser.parse_args().work / "resnet50-fp32.onnx")]
    if not all(right):
        print("FAILED: a result doesn't match its reference", file=sys.stderr)
    return 0 if all(right) else 1


def matrix_product() -> bool:
    square = f"float[{SIDE},{SIDE}]"
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g ({square} a, {square} b) => ({square} c) {{ c = MatMul(a, b) }}'
    )
    a, b = np.random.default_rng(0).standard_normal((2, SIDE, SIDE), np.float32)
    run, product = bound_run(ort_cl.InferenceSession(model.SerializeToString(), provider_options=GENERIC), a=a, b=b)
    rate = 2 * SIDE**3 / median_time(run) / 1e9
    error = relative_error(product.numpy()[::31], a[::31].astype(np.float64) @ b)
    print(f"{SIDE}² fp32 product: {rate:.1f} TFLOP/s (CLBlast {CLBLAST}), error {error:.1e}")
    return error <= 1e-5


def resnet(path: Path) -> list[bool]:
    session, reference = ort_cl.InferenceSession(path, provider_options=GENERIC), onnxruntime.InferenceSession(path)
    right = []
    for batch, peer in TINYGRAD.items():
        feeds = {"image": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)}
        time = median_time(partial(session.run, None, feeds))
        error = relative_error(session.run(None, feeds)[0], reference.run(None, feeds)[0])
        print(f"ResNet-50 fp32, batch {batch}, host to host: {time:.2f} ms (tinygrad {peer}), error {error:.1e}")
        right.append(error <= TOLERANCE["fp32"])
    return right


if __name__ == "__main__":
    sys.exit(main())
