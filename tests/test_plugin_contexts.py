"""EPContext models: ONNX Runtime's way to save what a provider has compiled."""

import ctypes
import os

import numpy as np
import onnx
import onnxruntime
import pytest

from graphs import assert_all_match, parse, reference
from plugin_sessions import load_on_plugin, offered
from processes import in_new_process

MODEL = parse("""g (float[n,2] x, bool flag) => (float[n,2] y, float[n,2] a) <float[2,2] w = {1, 2, 3, 4}> {
    product = MatMul(x, w)
    a = LeakyRelu<alpha = 0.25>(product)
    b = ai.onnx.ml.Normalizer<norm = "L1">(a)
    d = Sub(b, x)
    c = Abs(d)
    y = If(flag) <then_branch = t () => (float[n,2] p) { p = Neg(c) },
                  else_branch = e () => (float[n,2] q) { q = Mul(c, c) }> }""")
FEEDS = {"x": np.array([[1, -10]], np.float32), "flag": np.array(False)}


def configured(**entries):
    options = onnxruntime.SessionOptions()
    for name, value in entries.items():
        options.add_session_config_entry(f"ep.context_{name}", str(value))
    return options


def save(folder, embed):
    options = configured(enable=1, embed_mode=embed, file_path=folder / "saved.onnx")
    session = load_on_plugin(MODEL.SerializeToString(), only=False, options=options)
    assert_all_match(session.run(None, FEEDS), reference(MODEL).run(None, FEEDS))
    return folder / "saved.onnx"


@pytest.mark.parametrize("embed", [0, 1])
def test_a_saved_model_runs_wherever_it_is_moved(embed, tmp_path):
    (tmp_path / "first").mkdir()
    save(tmp_path / "first", embed)
    path = (tmp_path / "first").rename(tmp_path / "moved") / "saved.onnx"
    assert [node.op_type for node in onnx.load(path).graph.node][:3] == ["EPContext", "Normalizer", "EPContext"]
    assert len(list(path.parent.iterdir())) == (1 if embed else 3)
    from_memory = load_on_plugin(path.read_bytes(), only=False, options=configured(file_path=path))
    for session in (load_on_plugin(path, only=False), from_memory):
        assert_all_match(session.run(None, FEEDS), reference(MODEL).run(None, FEEDS))


def count_compilations(standin, runtime, path, driver_version):
    """Saves the model if it isn't there, and runs it without a cache."""
    driver = ctypes.CDLL(standin)
    assert driver.standin_wrap(runtime.encode())
    driver.standin_set(b"driver", driver_version.encode())
    os.environ.update(ORT_CL_LIBRARY=standin, ORT_CL_CACHE_DIR="")
    model = parse("g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }")
    if not path.exists():
        options = onnxruntime.SessionOptions()
        options.add_provider_for_devices(offered()[:1], {})
        onnxruntime.ModelCompiler(options, model.SerializeToString()).compile_to_file(str(path))
    driver.standin_reset()
    for rows in (1, 32):
        assert load_on_plugin(path).run(None, {"x": np.ones((rows, 2), np.float32)})[0].tolist() == [[4, 6]] * rows
    return driver.standin_count(b"clCreateProgramWithSource")


@pytest.mark.long
def test_it_compiles_again_only_on_another_driver(standin, tmp_path):
    where = str(standin), os.environ.get("ORT_CL_LIBRARY", "libOpenCL.so.1"), tmp_path / "saved.onnx"
    compiled = [in_new_process(count_compilations, *where, version) > 0 for version in ("1", "1", "2")]
    assert compiled == [False, False, True]


def test_a_context_that_is_not_the_models_own_is_refused(tmp_path):
    path = save(tmp_path, embed=0)
    first, second = tmp_path.glob("*.bin")
    first.write_bytes(second.read_bytes())
    with pytest.raises(Exception, match=r"saved with another model; compile the original model again"):
        load_on_plugin(path, only=False)
    model = onnx.load(path)
    next(a for a in model.graph.node[0].attribute if a.name == "ep_cache_context").s = b"../elsewhere.bin"
    onnx.save(model, path)
    with pytest.raises(Exception, match="outside the model's folder"):
        load_on_plugin(path, only=False)
