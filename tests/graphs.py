"""Small models written as text, and ONNX Runtime's answers for them."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import ort_cl
from matching import FP16_OPERATOR, FP32_OPERATOR, assert_matches

AFFINE = """
affine (float[batch, 2] x, float[2] bias) => (float[batch, 2] y, float[batch, 2] negated)
    <float[2, 2] w = {1, 2, 3, 4}, float[2] bias = {10, 20}>
{
    product = MatMul(x, w)
    y = Add(product, bias)
    negated = Neg(y)
}
"""


def parse(text, opset=21):
    imports = f'"" : {opset}, "com.microsoft" : 1, "ai.onnx.ml" : 5, "local" : 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")


def with_weights(text, **weights):
    model = parse(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    return model


def saved(path, text):
    onnx.save(parse(text), path)
    return path


def typed(name, array, fixed=False):
    """Declares an input, whose sizes are symbolic unless they are fixed."""
    shape = array.shape if fixed else [None] * array.ndim
    return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def single(op, inputs, outputs=1, version=21, fixed=False, **attributes):
    """Returns a model of one node, and its feeds. None leaves an input out."""
    domain, _, op = op.rpartition(".")
    names = ["" if array is None else f"x{i}" for i, array in enumerate(inputs)]
    feeds = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    model = parse("g () => () {}", version)
    model.graph.node.append(onnx.helper.make_node(op, names, results, domain=domain, **attributes))
    model.graph.input.extend(typed(name, array, fixed) for name, array in feeds.items())
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in results if name)
    return model, feeds


def load(model, **options):
    return ort_cl.InferenceSession(model.SerializeToString(), provider_options=[options])


def reference(model):
    """ONNX Runtime's CPU provider, running the graph as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def assert_all_match(got, want, tolerance=None, what="output"):
    """Compares lists of outputs, by default within the tolerance of one operator."""
    assert len(got) == len(want), what
    for i, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        if isinstance(theirs, list):
            assert_all_match(ours, theirs, tolerance, f"{what} {i}, item")
        elif theirs is None:
            assert ours is None
        elif theirs.dtype.kind == "f":
            own = FP16_OPERATOR if theirs.dtype == np.float16 else FP32_OPERATOR
            assert_matches(ours, theirs, tolerance or own, f"{what} {i}")
        else:
            np.testing.assert_array_equal(ours, theirs, f"{what} {i}", strict=True)


def assert_agrees(model, *runs, tolerance=None):
    """Runs one session on each of several feeds, against ONNX Runtime. Returns the session."""
    ours, theirs = load(model), reference(model)
    for feeds in runs:
        assert_all_match(ours.run(None, feeds), theirs.run(None, feeds), tolerance)
    return ours
