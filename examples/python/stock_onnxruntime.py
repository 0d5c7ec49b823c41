"""Runs examples/matmul.onnx on OpenCL through stock ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

import ort_cl

ort_cl.register()
model = Path(__file__).parent.parent / "matmul.onnx"
# From ONNX Runtime 1.25, providers=["OpenCLExecutionProvider"] can take the place of these options.
devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == "OpenCLExecutionProvider"]
options = onnxruntime.SessionOptions()
options.add_provider_for_devices(devices[:1], {})
session = onnxruntime.InferenceSession(model, options)
(result,) = session.run(None, {"x": np.array([[1, 10]], np.float32)})
print(result.tolist(), "on", session.get_providers()[0])
