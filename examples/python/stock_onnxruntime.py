"""Runs examples/matmul.onnx on OpenCL through stock ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

import ort_cl

ort_cl.register()
model = Path(__file__).parent.parent / "matmul.onnx"
session = onnxruntime.InferenceSession(model, providers=["OpenCLExecutionProvider"])
(result,) = session.run(None, {"x": np.array([[1, 10]], np.float32)})
print(result.tolist(), "on", session.get_providers()[0])
