"""Builds a one-node ONNX model and runs it on the best OpenCL device."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import ort_cl

weights = numpy_helper.from_array(np.array([[1, 2], [3, 4]], np.float32), "w")
x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 2]) for name in "xy")
graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "example", [x], [y], [weights])
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])

session = ort_cl.InferenceSession(model.SerializeToString())  # or a path
(result,) = session.run(None, {"x": np.array([[1, 10]], np.float32)})
print(result.tolist(), "on", session.stats()["device"])  # prints [[31.0, 42.0]]
