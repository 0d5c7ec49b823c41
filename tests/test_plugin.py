"""OpenCLExecutionProvider in stock ONNX Runtime, against its CPU provider."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import ort_cl
from decoding import GENAI_FORMS, Decoder, reference_session
from matching import FP32_MODEL, assert_matches
from ort_cl.plugin import VENDOR_ID
from plugin_sessions import PROVIDER, offered
from plugin_sessions import load_on_plugin as load

RELEASE = tuple(map(int, onnxruntime.__version__.split(".")[:3]))
SQUARE = "g (float[n] x) => (float[n] y) { y = Mul(x, x) }"


@pytest.fixture(scope="module", autouse=True)
def _registered(_private_caches):
    ort_cl.register()
    ort_cl.register()


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {graph}').SerializeToString()


def on_cpu(value):
    """An identity that the plugin always leaves to ONNX Runtime, since it passes through a sequence."""
    return f"{value}_list = SequenceConstruct({value})\n{value}_cpu = ConcatFromSequence<axis = 0>({value}_list)"


def on_device(array):
    return onnxruntime.OrtValue.ortvalue_from_numpy(array, "gpu", offered()[0].device.device_id, VENDOR_ID)


def test_there_is_one_ort_device_for_each_opencl_device():
    listed = sorted((int(device.ep_metadata["index"]), device.ep_metadata["name"]) for device in offered())
    assert listed == [(device.index, device.name) for device in ort_cl.devices()]


def test_choosing_by_name():
    assert onnxruntime.InferenceSession(parse(SQUARE), providers=[PROVIDER]).get_providers()[0] == PROVIDER
    with pytest.raises(Exception, match="option use_fp16: invalid value"):
        onnxruntime.InferenceSession(parse(SQUARE), providers=[(PROVIDER, {"use_fp16": "?"})], enable_fallback=False)


@pytest.mark.parametrize("form", GENAI_FORMS)
def test_language_models_run_wholly_on_the_plugin(form, shared):
    folder = shared / "llm" / form
    assert {path.name for path in folder.parent.glob("genai_*")} == set(GENAI_FORMS)
    plugin = Decoder(load(folder / "model.onnx"), folder)
    reference = Decoder(reference_session(folder / "model.onnx"), folder)
    for ids in ([[5, 17, 200, 3, 99]], [[42]], [[7]]):
        got, want = plugin.feed(ids), reference.feed(ids)
        for name, value in want.items():
            assert_matches(got[name], value, GENAI_FORMS[form], name)


def test_a_bound_cache_grows_in_place(shared):
    folder, capacity = shared / "llm" / "genai_qwen2_fp32_cpu", 32
    session, reference = load(folder / "model.onnx"), Decoder(reference_session(folder / "model.onnx"), folder)
    binding, length = session.io_binding(), 0
    binding.bind_output("logits")
    for output in session.get_outputs()[1:]:
        cache = on_device(np.zeros((1, 2, capacity, 16), np.float32))
        binding.bind_ortvalue_input(output.name.replace("present", "past_key_values"), cache)
        binding.bind_ortvalue_output(output.name, cache)
    for ids in ([[5, 17, 200]], [[42]], [[7]], [[8, 9]]):
        length += len(ids[0])
        binding.bind_cpu_input("input_ids", np.array(ids))
        binding.bind_cpu_input("attention_mask", np.ones((1, length), np.int64))
        binding.bind_output("logits")  # or the last run's would be reused, whatever its shape
        session.run_with_iobinding(binding)
        logits, *caches = binding.copy_outputs_to_cpu()
        for got, (name, want) in zip(
            [logits, *(c[:, :, :length] for c in caches)], reference.feed(ids).items(), strict=True
        ):
            assert_matches(got, want, FP32_MODEL, name)


# Each graph, and the number of partitions that a run of it should launch.
GRAPHS = {
    "alternating": (
        f"""g (float[n,3] x) => (float[n,3] y, float[n,3] b) <float[3] w = {{1, -2, 3}}> {{
            a = Mul(x, w) \n {on_cpu("a")} \n b = Add(a_cpu, a) \n side = Sigmoid(x)
            {on_cpu("b")} \n c = Mul(b_cpu, w) \n y = Sub(c, side) }}""",
        3,
    ),
    "cpu first and last": (
        f"g (float[n,3] x) => (float[n,3] a_cpu) {{ {on_cpu('x')} \n a = Mul(x_cpu, x) \n {on_cpu('a')} }}",
        1,
    ),
    "independent branches": (
        f"""g (float[n,3] x) => (float[n,3] a, float[n,3] b) {{
            a = Sigmoid(x) \n {on_cpu("x")} \n b = Mul(x_cpu, x_cpu) }}""",
        1,
    ),
    "overridable initialiser": ("g (float[n,3] x, float[3] w = {1, 2, 3}) => (float[n,3] y) { y = Mul(x, w) }", 1),
    "attributes": (
        """g (float[n,3] x) => (float[3,n] y) { size = Shape(x)
            fill = ConstantOfShape<value = float[1] {2.5}>(size) \n a = LeakyRelu<alpha = 0.3>(x) \n b = Add(a, fill)
            c = Gelu<approximate = "tanh">(b) \n y = Transpose<perm = [1, 0]>(c) }""",
        1,
    ),
}

# Each graph, and its partitions in a run: with the node claimed whole, or else outside it and inside it.
CONTROL_FLOW = {
    "branches": (
        """g (float[n,3] x, bool flag) => (float[n,3] y) <float[3] outer = {1, -2, 3}> { a = Sigmoid(x)
            y = If(flag) <then_branch = t () => (float[n,3] p) { p = Mul(a, outer) },
                          else_branch = e () => (float[n,3] q) <float inner = {4}> { q = Add(a, inner) }> }""",
        (1, 1, 1),
    ),
    "a loop that captures an input": (
        """g (float[n,3] x, float[n,3] z) => (float[n,3] y) <int64 count = {3}, bool go = {1}> {
            y = Loop(count, go, x) <body = b (int64 i, bool on, float[n,3] sum) => (bool more, float[n,3] next) {
                more = Identity(on) \n next = Add(sum, z) }> }""",
        (1, 0, 3),
    ),
    "branches with a cpu node": (
        f"""g (float[n,3] x, bool flag) => (float[n,3] y) <float[3] outer = {{1, -2, 3}}> {{ a = Sigmoid(x)
            y = If(flag) <then_branch = t () => (float[n,3] p) {{ p = Mul(a, outer) }},
                          else_branch = e () => (float[n,3] q) {{ {on_cpu("a")} \n q = Add(a_cpu, outer) }}> }}""",
        (2, 1, 1),
    ),
}


def feeds_for(session, rows, seed):
    rng = np.random.default_rng(seed)
    return {
        value.name: np.array(seed % 2 == 0) if value.name == "flag" else rng.standard_normal((rows, 3), np.float32)
        for value in session.get_inputs()
    }


@pytest.mark.parametrize("name", GRAPHS)
def test_partitions(name, tmp_path):
    check_partitions(*GRAPHS[name], tmp_path)


@pytest.mark.parametrize("name", CONTROL_FLOW)
def test_subgraphs(name, tmp_path):
    graph, (whole, outside, inside) = CONTROL_FLOW[name]
    if RELEASE >= (1, 27) and engine_accepts(graph):
        check_partitions(graph, whole, tmp_path)
    else:
        check_partitions(graph, outside + inside * (RELEASE >= (1, 24, 4)), tmp_path)


def engine_accepts(graph):
    try:
        ort_cl.InferenceSession(parse(graph))
    except ort_cl.errors.NotImplemented:
        return False
    return True


def check_partitions(graph, partitions, tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_mem_pattern = options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "profile")
    session = load(parse(graph), only=False, options=options)
    reference = onnxruntime.InferenceSession(parse(graph), providers=["CPUExecutionProvider"])
    sizes = [5, 5, 5, 0, 1, 70, 70]  # The memory pattern applies when a size comes again.
    for seed, rows in enumerate(sizes):
        feeds = feeds_for(session, rows, seed)
        for got, want in zip(session.run(None, feeds), reference.run(None, feeds), strict=True):
            assert_matches(got, want, FP32_MODEL)
    nodes = [event["args"] for event in json.loads(Path(session.end_profiling()).read_text()) if event["cat"] == "Node"]
    ours = [node for node in nodes if node.get("provider") == PROVIDER and not node["op_name"].startswith("Memcpy")]
    assert len(ours) == partitions * len(sizes)


def test_concurrent_runs():
    model = parse(GRAPHS["alternating"][0])
    sessions = [load(model, only=False) for _ in range(2)]
    reference = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])

    def check(seed):
        feeds = feeds_for(reference, 1 + seed % 5, seed)
        assert_matches(sessions[seed % 2].run(None, feeds)[0], reference.run(None, feeds)[0], FP32_MODEL)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(200)))


def test_device_tensors_pass_between_sessions():
    x = np.array([1, 2, 3], np.float32)
    value = on_device(x)
    for session in (load(parse(SQUARE)), load(parse(SQUARE))):
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", value)
        binding.bind_ortvalue_output("y", value := on_device(np.zeros_like(x)))
        session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], x**4)


def test_tensors_at_odd_offsets():
    memory, session = on_device(np.arange(8, dtype=np.float32)), load(parse(SQUARE))
    binding = session.io_binding()
    # Only the inner objects take a pointer together with a vendor, as the C API does.
    device = onnxruntime.OrtDevice.make("gpu", offered()[0].device.device_id, VENDOR_ID)._get_c_device()
    binding._iobinding.bind_input("x", device, np.float32, [3], memory.data_ptr() + 4)
    binding._iobinding.bind_output("y", device, np.float32, [3], memory.data_ptr() + 20)
    session.run_with_iobinding(binding)
    assert memory.numpy().tolist() == [0, 1, 2, 3, 4, 1, 4, 9]

    binding._iobinding.bind_input("x", device, np.float32, [3], np.ones(3, np.float32).ctypes.data)
    with pytest.raises(RuntimeError, match="aren't memory from OpenCLExecutionProvider"):
        session.run_with_iobinding(binding)


def test_external_data_of_a_model_in_memory(tmp_path, monkeypatch):
    """A file of the same name in the working folder isn't the one that is meant."""
    for folder, value in (("meant", 2), ("other", 3)):
        model = onnx.load_from_string(parse("g (float[1024] x) => (float[1024] y) { y = Mul(x, w) }"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(1024, value, np.float32), "w"))
        (tmp_path / folder).mkdir()
        onnx.save(model, tmp_path / folder / "model.onnx", save_as_external_data=True, location="weights")
    monkeypatch.chdir(tmp_path / "other")
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path / "meant"))
    session = load((tmp_path / "meant/model.onnx").read_bytes(), options=options)
    assert (session.run(None, {"x": np.ones(1024, np.float32)})[0] == 2).all()


def test_options_reach_the_engine(tmp_path):
    x = {"x": np.ones(1 << 16, np.float32)}
    with pytest.raises(Exception, match="valid options are"):
        load(parse(SQUARE), use_fp32="1")
    with pytest.raises(Exception, match='no OpenCL device matches device="abacus"'):
        load(parse(SQUARE), device="abacus")
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("ep.openclexecutionprovider.cache_dir", str(tmp_path))
    load(parse(SQUARE), options=options).run(None, x)
    assert list(tmp_path.glob("programs/*.bin"))


def test_a_failed_run_raises_and_the_session_carries_on():
    session = load(parse("g (int64[n] i) => (float[n] y) <float[3] w = {4, 5, 6}> { y = Gather(w, i) }"))
    session.enable_fallback()
    with pytest.raises(Exception, match=r"ort_cl: .*Gather"):
        session.run(None, {"i": np.array([3])})
    assert session.get_providers()[0] == PROVIDER
    assert session.run(None, {"i": np.array([2, 0])})[0].tolist() == [6, 4]


def test_a_subgraph_that_lists_its_initialisers_as_inputs_is_taken():
    model = onnx.parser.parse_model("""<ir_version: 3, opset_import: ["" : 11]>
    g (int64 n, bool go, float[2] x) => (float[2] y) {
        y = Loop(n, go, x) <body = body (int64 i, bool more, float[2] a, float[2] w) => (bool again, float[2] b)
            <float[2] w = {1, 2}>
        {
            again = Identity(more)
            b = Add(a, w)
        }>
    }""")
    feeds = {"n": np.array(3), "go": np.array(True), "x": np.ones(2, np.float32)}
    assert load(model.SerializeToString()).run(None, feeds)[0].tolist() == [4, 7]


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[3] x) => (float[3] y) <float[3] w = {1, 1, 1}> { a = Neg(x) \n y = Mul(a, w) }",
        "g (float[3] x, float[3] w = {1, 1, 1}) => (float[3] y) { a = Neg(x) \n y = Mul(a, w) }",
        """g (float[3] x) => (float[3] y) <float[3] w = {1, 1, 1}, int64 once = {1}, bool go = {1}> { a = Neg(x)
            y = Loop(once, go, a) <body = b (int64 i, bool on, float[3] p) => (bool more, float[3] q) {
                more = Identity(on) \n q = Mul(p, w) }> }""",
    ],
    ids=["constant", "overridable", "captured"],
)
def test_an_added_initializer_replaces_the_models_own(graph, capfd, monkeypatch):
    monkeypatch.setenv("ORT_CL_LOG", "info")
    weight, options = np.array([2, 3, 4], np.float32), onnxruntime.SessionOptions()
    options.add_initializer("w", value := onnxruntime.OrtValue.ortvalue_from_numpy(weight))
    session = load(parse(graph), only=False, options=options)
    assert session.run(None, {"x": np.full(3, -10, np.float32)})[0].tolist() == (10 * value.numpy()).tolist()
    assert '"w" comes from SessionOptions.add_initializer' in capfd.readouterr().err
