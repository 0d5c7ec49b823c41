"""The installed wheel on Windows, or under Wine: scripts/test-windows."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import ort_cl
from matching import FP32_MODEL, assert_matches

ROOT = Path(__file__).resolve().parents[2]
SHARED, MATMUL = Path(os.environ["SHARED"]), ROOT / "examples/matmul.onnx"
PROVIDER, X = "OpenCLExecutionProvider", {"x": np.array([[1, 10]], np.float32)}
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the reference data is absent")


def output_of(*command, **variables):
    environment = os.environ | variables
    done = subprocess.run(command, input="", capture_output=True, encoding="utf-8", env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ort_cl_command(*arguments):
    return output_of(sys.executable, "-m", "ort_cl", *arguments)


def on_plugin(model):
    assert ort_cl.register()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return onnxruntime.InferenceSession(model, options, providers=[PROVIDER], enable_fallback=False)


def check(model, feeds):
    want = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, feeds)
    for load in (ort_cl.InferenceSession, on_plugin):
        for ours, theirs in zip(load(model).run(None, feeds), want, strict=True):
            assert_matches(ours, theirs, FP32_MODEL)


@needs_shared
@pytest.mark.parametrize("name", ["magika", "silero_vad"])
def test_a_real_model(name):
    path, rng = SHARED / "models" / name / "model.onnx", np.random.default_rng(0)
    arrays = {
        "magika": [rng.integers(0, 257, (1, 2048), np.int32)],
        "silero_vad": [
            *(rng.random(shape, np.float32) for shape in [(1, 576), (2, 1, 128)]),
            np.array(16000, np.int64),
        ],
    }
    names = [value.name for value in onnxruntime.InferenceSession(path).get_inputs()]
    check(path, dict(zip(names, arrays[name], strict=True)))


@needs_shared
def test_a_language_model_with_external_data_in_a_folder_of_any_name(tmp_path):
    source = SHARED / "llm/genai_qwen2_fp32_cpu"
    path = shutil.copytree(source, tmp_path / "模型 é", copy_function=shutil.copyfile) / "model.onnx"
    feeds = {"input_ids": np.array([[5, 17, 200]], np.int64), "attention_mask": np.ones((1, 3), np.int64)}
    for past in onnxruntime.InferenceSession(path).get_inputs():
        feeds.setdefault(past.name, np.zeros((1, 2, 0, 16), np.float32))
    check(path, feeds)


def test_a_path_of_more_than_260_characters(tmp_path):
    folder = tmp_path.joinpath(*["folder" * 10] * 5)
    os.makedirs(f"\\\\?\\{folder}")
    shutil.copyfile(MATMUL, f"\\\\?\\{folder}\\model.onnx")
    assert ort_cl.InferenceSession(folder / "model.onnx").run(None, X)[0].tolist() == [[31, 42]]


def test_the_c_example():
    assert output_of(Path(ort_cl.library_path()).with_name("run_model.exe"), MATMUL) == "31 42\n"


def test_launch_puts_a_python_program_on_the_plugin():
    program = sys.executable, ROOT / "examples/python/unchanged.py"
    assert ort_cl_command("launch", "-o", "device=0", "--", *program) == f"[[31.0, 42.0]] on {PROVIDER}\n"


THROUGH_THE_LOADER = """
import ctypes as c, os, sys
entry = c.CDLL(sys.argv[1]).OrtGetApiBase
entry.restype = c.POINTER(c.CFUNCTYPE(c.POINTER(c.CFUNCTYPE(c.c_void_p, *[c.c_void_p] * 4)), c.c_uint32))
api, environment, session = entry()[0](17), c.c_void_p(), c.c_void_p()
assert not api[3](2, b"test", c.byref(environment), None)  # CreateEnv
assert not api[7](environment, sys.argv[2], None, c.byref(session))  # CreateSession
"""


def test_the_loader_library():
    command = [sys.executable, "-c", THROUGH_THE_LOADER, ort_cl.loader_path(), MATMUL]
    variables = os.environ | {"ORT_CL_DEVICE": "0"}
    done = subprocess.run(command, input="", capture_output=True, text=True, env=variables)
    assert (done.returncode, '"matmul.onnx" runs on OpenCL device' in done.stderr) == (0, True), done.stderr


def test_generating():
    question = "What is the capital of France?"
    assert "Paris" in ort_cl_command("generate", os.environ["SMOLLM2"], question, "--temperature", "0", "-n", "10")
