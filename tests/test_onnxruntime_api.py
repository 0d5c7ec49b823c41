"""Every test here runs against onnxruntime and against ort_cl, and expects the same of both."""

import json
import queue
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state

import ort_cl
from graphs import AFFINE, parse, saved

X = np.array([[1, 10], [2, 20], [3, 30]], np.float32)
W = np.array([[1, 2], [3, 4]], np.float32)
Y = X @ W + np.array([10, 20], np.float32)


@pytest.fixture(params=[onnxruntime, ort_cl], ids=["onnxruntime", "ort_cl"])
def ort(request):
    return request.param


@pytest.fixture
def errors(ort):
    return ort_cl.errors if ort is ort_cl else onnxruntime_pybind11_state


@pytest.fixture
def load(ort):
    def session(graph, options=None):
        model = parse(graph).SerializeToString()
        return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    return session


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def described(values):
    return [(value.name, value.type, value.shape) for value in values]


def test_the_module(ort):
    assert ort.get_device() in ("CPU", "GPU")
    assert ort.get_available_providers()[-1].endswith("ExecutionProvider")
    assert ort.__version__.count(".") == 2
    assert (ort.disable_telemetry_events(), ort.set_default_logger_severity(2)) == (None, None)
    assert (int(ort.GraphOptimizationLevel.ORT_ENABLE_ALL), int(ort.ExecutionMode.ORT_PARALLEL)) == (99, 1)


def test_session_options(ort, load):
    options = ort.SessionOptions()
    assert (options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level) == (0, 0, -1)
    assert (options.enable_cpu_mem_arena, options.enable_profiling) == (True, False)
    assert options.graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    assert options.execution_mode == ort.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.colour", "blue")
    kept = load(AFFINE, options).get_session_options()
    assert (kept.intra_op_num_threads, kept.get_session_config_entry("session.colour")) == (1, "blue")
    with pytest.raises(RuntimeError):
        options.get_session_config_entry("absent")


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()], ids=["str", "Path", "bytes"])
def test_sources(ort, tmp_path, form):
    path = saved(tmp_path / "mon modèle.onnx", AFFINE)
    session = ort.InferenceSession(form(path), providers=[("CPUExecutionProvider", {})])
    assert_same(session.run(["y"], {"x": X})[0], Y)
    assert session._model_path == (None if isinstance(form(path), bytes) else str(path))


def test_a_subclass_and_its_providers(ort, tmp_path):
    class Doubling(ort.InferenceSession):
        def __init__(self, path, **keywords):
            super().__init__(path, **keywords)
            self.factor = 2

        def run(self, names, feeds):
            return [self.factor * value for value in super().run(names, feeds)]

    session = Doubling(saved(tmp_path / "m.onnx", AFFINE), providers=["CPUExecutionProvider"])
    session.set_providers(["CPUExecutionProvider"], [{}])
    assert_same(session.run(["y"], {"x": X})[0], 2 * Y)
    assert session.get_providers() == session._providers == list(session.get_provider_options())
    assert session._provider_options == session.get_provider_options()


def test_declarations(load):
    session = load("g (float[n, ?, 3] a, int64 b) => (float[n, ?, 3] c, int64 d) { c = Relu(a) d = Neg(b) }")
    assert described(session.get_inputs()) == [("a", "tensor(float)", ["n", None, 3]), ("b", "tensor(int64)", [])]
    assert described(session.get_outputs()) == [("c", "tensor(float)", ["n", None, 3]), ("d", "tensor(int64)", [])]


def test_metadata(ort):
    model = parse(AFFINE)
    model.producer_name, model.domain, model.doc_string, model.model_version = "me", "org.example", "Adds.", 7
    onnx.helper.set_model_props(model, {"labels": "chat\n日本"})
    meta = ort.InferenceSession(model.SerializeToString()).get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.domain) == ("me", "affine", "org.example")
    assert (meta.description, meta.version, meta.custom_metadata_map) == ("Adds.", 7, {"labels": "chat\n日本"})


@pytest.mark.parametrize(("names", "want"), [(None, [Y, -Y]), ([], [Y, -Y]), (("negated", "y"), [-Y, Y])])
def test_choosing_outputs(load, names, want):
    assert_same(np.array(load(AFFINE).run(names, {"x": X})), np.array(want))


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


@pytest.mark.parametrize(
    "x", [X.tolist(), np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2], X[::-1].copy()[::-1], read_only(X)]
)
def test_forms_of_a_feed(load, x):
    session = load(AFFINE)
    for _ in range(4):
        assert_same(session.run(["y"], {"x": x})[0], Y)


def test_scalars_and_empty_arrays(load):
    session = load("g (float[n] a, float b) => (float[n] c, float d) { c = Mul(a, b) d = Neg(b) }")
    c, d = session.run(None, {"a": np.zeros(0, np.float32), "b": np.array(2, np.float32)})
    assert_same(c, np.zeros(0, np.float32))
    assert_same(d, np.array(-2, np.float32))


@pytest.mark.parametrize("name", ["bool", "int8", "uint16", "int32", "uint64", "float16", "double"])
def test_element_types(load, name):
    x = np.array([[0, 1, 100], [7, 0, 3]]).astype(name)
    session = load(f"g ({name}[2, 3] x) => ({name}[3, 2] y) {{ y = Transpose(x) }}")
    assert session.get_inputs()[0].type == f"tensor({name})"
    assert_same(session.run(None, {"x": x})[0], x.T)


def test_strings(load):
    session = load("g (string[n] x) => (string[n] y) { y = Identity(x) }")
    assert_same(session.run(None, {"x": np.array(["a", "", "日本"])})[0], np.array(["a", "", "日本"], object))


def test_results_are_the_callers_own(load):
    session = load(AFFINE)
    results = [session.run(["y"], {"x": X * i})[0] for i in range(5)]
    assert_same(np.array(results), np.array([i * X @ W + Y - X @ W for i in range(5)]))
    assert all(result.flags.writeable for result in results)


def test_a_shape_that_follows_the_data(load):
    session = load("g (float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
    for shape in [(2, 3)] * 4 + [(3, 2), (2, 3)]:
        assert_same(session.run(None, {"x": X.ravel(), "shape": np.array(shape)})[0], X.reshape(shape))


@pytest.mark.parametrize(
    ("names", "feeds", "error"),
    [
        (None, {"x": X.astype(np.float64)}, "InvalidArgument"),
        (None, {"x": X[0]}, "InvalidArgument"),
        (None, {"x": X.T}, "InvalidArgument"),
        (None, {"x": X, "z": X}, "InvalidArgument"),
        (["z"], {"x": X}, "InvalidArgument"),
        (None, {}, ValueError),
        (None, {"z": X}, ValueError),
    ],
)
def test_a_wrong_run_harms_no_later_one(load, errors, names, feeds, error):
    session = load(AFFINE)
    for _ in range(3):
        session.run(None, {"x": X})
    with pytest.raises(getattr(errors, error) if isinstance(error, str) else error):
        session.run(names, feeds)
    assert_same(session.run(None, {"x": X})[0], Y)


def test_an_index_out_of_range(load, errors):
    session = load("g (float[3, 2] x, int64[1] i) => (float[1, 2] y) { y = Gather(x, i) }")
    for i in range(3):
        assert_same(session.run(None, {"x": X, "i": np.array([i])})[0], X[i : i + 1])
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": X, "i": np.array([3])})


def test_wrong_models(ort, errors, load, tmp_path):
    with pytest.raises(errors.NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        ort.InferenceSession(parse(AFFINE).SerializeToString()[:40])
    with pytest.raises((errors.InvalidGraph, errors.NotImplemented), match="Abacus"):
        load("g (float[2] x) => (float[2] y) { y = Abacus(x) }")
    with pytest.raises(TypeError):
        ort.InferenceSession(7)


def test_overridable_initializers(load):
    session = load(AFFINE)
    assert described(session.get_overridable_initializers()) == [("bias", "tensor(float)", [2])]
    assert [value.name for value in session.get_inputs()] == ["x"]
    assert_same(session.run(["y"], {"x": X, "bias": np.zeros(2, np.float32)})[0], X @ W)
    assert_same(session.run(["y"], {"x": X})[0], Y)


def test_free_dimension_overrides(ort, errors, load):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 3)
    session = load(AFFINE, options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [3, 2]
    assert_same(session.run(["y"], {"x": X})[0], Y)
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": X[:2]})


def test_terminate(ort, errors, load):
    session, options = load(AFFINE), ort.RunOptions()
    options.add_run_config_entry("colour", "blue")
    assert options.get_run_config_entry("colour") == "blue"
    options.terminate = True
    with pytest.raises(errors.Fail):
        session.run(None, {"x": X}, options)
    options.terminate = False
    assert_same(session.run(None, {"x": X}, options)[0], Y)


def test_run_async(ort, load):
    options, calls = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = load(AFFINE, options)
    session.run_async(["y"], {"x": X}, lambda *arguments: calls.put(arguments), "mine")
    outputs, data, error = calls.get(timeout=60)
    assert (data, error) == ("mine", "")
    assert_same(outputs[0], Y)
    session.run_async(["y"], {"x": X.T.copy()}, lambda *arguments: calls.put(arguments), None)
    outputs, _, error = calls.get(timeout=60)
    assert outputs == []
    assert "x" in error


def test_threads_share_a_session(load):
    session = load(AFFINE)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: session.run(["y"], {"x": X + i})[0], range(200)))
    assert_same(np.array(results), np.array([Y + i * W.sum(0) for i in range(200)]))


def test_ort_values(ort, load):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([3, 2], "tensor(float)", 1)
    assert (value.device_name(), value.is_tensor(), value.has_value()) == ("cpu", True, True)
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (x.ctypes.data, 24)
    session = load(AFFINE)
    (y,) = session.run_with_ort_values(["y"], {"x": value})
    assert_same(y.numpy(), Y)
    value.update_inplace(np.zeros_like(X))
    assert_same(session.run(["y"], {"x": value})[0], Y - X @ W)


def test_io_binding(ort, load):
    session = load(AFFINE)
    binding, y = session.io_binding(), np.empty_like(Y)
    binding.bind_cpu_input("x", X)
    binding.bind_output("negated")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert_same(y, Y)
    assert_same(np.array(binding.copy_outputs_to_cpu()), np.array([-Y, Y]))

    into = ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    binding.clear_binding_outputs()
    binding.bind_input("x", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("y", into)
    session.run_with_iobinding(binding)
    assert_same(into.numpy(), Y @ W + Y - X @ W)
    assert [value.shape() for value in binding.get_outputs()] == [[3, 2]]


def test_wrong_bindings(ort, load):
    session = load(AFFINE)
    binding = session.io_binding()
    with pytest.raises(RuntimeError):
        binding.bind_cpu_input("z", X)
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X))
    binding.bind_output("y")
    binding.clear_binding_inputs()
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def test_profiling(ort, load, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = load(AFFINE, options)
    for _ in range(4):
        assert_same(session.run(None, {"x": X})[0], Y)
    assert session.get_profiling_start_time_ns() > 0
    path = session.end_profiling()
    assert [str(file) for file in tmp_path.glob("profile_*.json")] == [path]
    events = json.loads(Path(path).read_text())
    assert sum(event["name"] == "model_run" for event in events) == 4
    assert sum("Neg" in event["args"].get("op_name", "") for event in events) == 4
    assert load(AFFINE).end_profiling() == ""


def test_external_data_of_a_model_in_memory(ort, tmp_path):
    model = parse(AFFINE)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    options = ort.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path))
    assert_same(ort.InferenceSession((tmp_path / "m.onnx").read_bytes(), options).run(["y"], {"x": X})[0], Y)


@pytest.mark.parametrize(
    "weight", ["<float[2, 2] w = {1, 2, 3, 4}> {", "{ w = Constant<value = float[2, 2] {1, 2, 3, 4}>()"]
)
def test_an_added_initializer_replaces_the_models_own(ort, load, weight):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(2 * W)
    options.add_initializer("w", value)
    options.add_initializer("of_another_model", value)
    session = load(f"g (float[n, 2] x) => (float[n, 2] y) {weight} y = MatMul(x, w) }}", options)
    assert_same(session.run(None, {"x": X})[0], X @ (2 * W))
    with pytest.raises(Exception, match="already been added"):
        options.add_initializer("w", value)
