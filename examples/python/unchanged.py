"""A program that knows nothing of ort_cl. Run it with: ort-cl launch -- python examples/python/unchanged.py"""

from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

session = onnxruntime.InferenceSession(Path(__file__).parent.parent / "matmul.onnx", providers=["CPUExecutionProvider"])
print(session.run(None, {"x": np.array([[1, 10]], np.float32)})[0].tolist(), "on", session.get_providers()[0])
