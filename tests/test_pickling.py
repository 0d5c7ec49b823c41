"""Sessions and generators as recipes for other processes."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import ort_cl
from decoding import reference_greedy
from graphs import AFFINE, parse


@pytest.fixture
def model(tmp_path):
    proto = parse(AFFINE)
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.array([[1, 2], [3, 4]], np.float32), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    return tmp_path / "m.onnx"


def test_a_session_loads_lazily_in_another_process(model, monkeypatch):
    monkeypatch.chdir(model.parent)
    session = ort_cl.InferenceSession(model.name, provider_options=[{"dimensions": "batch=1"}])
    session.run(None, {"x": [[0, 0]]})
    code = """
import pickle, sys
session = pickle.loads(pickle.dumps(pickle.load(sys.stdin.buffer)))
print("libort_cl" in open("/proc/self/maps").read(), session.get_inputs()[0].shape)
print(session.run(["y"], {"x": [[1, 10]]})[0].tolist())
"""
    shown = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(session), cwd="/")
    assert shown == b"False [1, 2]\n[[41.0, 62.0]]\n"


def test_a_model_in_memory_travels_whole():
    session = pickle.loads(pickle.dumps(ort_cl.InferenceSession(parse(AFFINE).SerializeToString())))
    assert session.run(["y"], {"x": [[1, 10]]})[0].tolist() == [[41, 62]]


@pytest.mark.parametrize("name", ["m.onnx", "weights"])
def test_a_missing_or_different_file_is_named(model, name):
    copy, file = pickle.loads(pickle.dumps(ort_cl.InferenceSession(model))), model.with_name(name)
    contents = file.read_bytes()
    file.unlink()
    with pytest.raises(ort_cl.NoSuchFile, match=f"{file}: missing"):
        copy.get_inputs()
    file.write_bytes(contents[:-1] + b"!")
    with pytest.raises(ort_cl.InvalidArgument, match=f"{file}: on .* it differs"):
        copy.run(None, {"x": [[1, 10]]})
    file.write_bytes(contents)
    assert copy.run(["y"], {"x": [[1, 10]]})[0].tolist() == [[41, 62]]


def test_a_generator(shared, tmp_path):
    folder = shutil.copytree(shared / "llm" / "genai_qwen2_fp32_cpu", tmp_path / "llm", copy_function=shutil.copyfile)
    folder.chmod(0o700)
    pickled = pickle.dumps(ort_cl.Generator(folder, context_length=8))
    copy = pickle.loads(pickled)
    assert list(copy.tokens([5, 6], 4, temperature=0, ignore_eos=True)) == reference_greedy(folder, [5, 6], 4)
    with pytest.raises(ort_cl.InvalidArgument, match="context of 8"):
        copy.tokens([5] * 9)
    (folder / "tokenizer.json").write_text("{}")
    with pytest.raises(ort_cl.InvalidArgument, match=r"tokenizer\.json: on .* it differs"):
        pickle.loads(pickled).stream("Hi")


def test_only_host_values_pickle(model):
    x, session = np.ones((1, 2), np.float32), ort_cl.InferenceSession(model)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ort_cl.OrtValue.ortvalue_from_numpy(x))).numpy(), x)
    with pytest.raises(TypeError, match="pickle its numpy"):
        pickle.dumps(ort_cl.OrtValue.ortvalue_from_numpy(x, "opencl", session=session))
    with pytest.raises(TypeError, match="memory of this process"):
        pickle.dumps(session.io_binding())
