"""The installed wheel on Windows, or under Wine: scripts/test-windows."""

import ctypes
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ort_cl
from graphs import parse
from matching import FP32_MODEL, assert_matches
from public_models import MODELS

ROOT = Path(__file__).resolve().parents[2]
SHARED, MATMUL = Path(os.environ["SHARED"]), ROOT / "examples/matmul.onnx"
C_PROGRAMS, COMMAND = Path(os.environ["C_PROGRAMS"]), Path(sysconfig.get_path("scripts"), "ort-cl.exe")
RUNTIME = Path(onnxruntime.__file__).parent / "capi/onnxruntime.dll"
PROVIDER, X = "OpenCLExecutionProvider", {"x": np.array([[1, 10]], np.float32)}
onnxruntime.set_default_logger_severity(3)
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the reference data is absent")


def finished(*command, cwd=None, input="", **variables):
    environment = os.environ | variables
    done = subprocess.run(command, input=input, capture_output=True, encoding="utf-8", env=environment, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done


def ort_cl_command(*arguments):
    return finished(COMMAND, *arguments).stdout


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
@pytest.mark.parametrize("name", MODELS)
def test_a_real_model(name):
    path = SHARED / "models" / name / "model.onnx"
    names = [value.name for value in onnxruntime.InferenceSession(path).get_inputs()]
    inputs = MODELS[name](np.random.default_rng(0))[0]
    inputs = [
        array.astype(np.int64) if array.ndim == 0 else array for array in inputs
    ]  # NumPy 1's int has 32 bits here.
    check(path, dict(zip(names, inputs, strict=True)))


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


def test_weights_beyond_4_gib_of_a_file(tmp_path):
    offset, weights = (1 << 32) + (1 << 16), np.random.default_rng(0).random((2, 4096), np.float32)
    with open(tmp_path / "weights", "wb") as file:
        file.seek(offset)
        file.write(weights.tobytes())
    model, tensor = (
        parse("g (float[1, 2] x) => (float[1, 4096] y) { y = MatMul(x, w) }"),
        onnx.numpy_helper.from_array(weights, "w"),
    )
    onnx.external_data_helper.set_external_data(tensor, "weights", offset, weights.nbytes)
    tensor.ClearField("raw_data")
    model.graph.initializer.append(tensor)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    for load in (ort_cl.InferenceSession, on_plugin):
        assert_matches(load(tmp_path / "model.onnx").run(None, X)[0], X["x"] @ weights, FP32_MODEL)


INTERRUPTED = """
import signal, sys, threading, time, numpy as np, onnxruntime, ort_cl
if sys.argv[2] == "plugin":
    assert ort_cl.register(default=True, options={"device": "0"})
session = (onnxruntime if sys.argv[2] == "plugin" else ort_cl).InferenceSession(sys.argv[1])
assert session.get_providers()[0] == "OpenCLExecutionProvider"
run = lambda go: session.run(None, {"go": np.array(go), "x": np.ones(4, np.float32)})[0].tolist()
run(False)
# This is what the console's own thread does. Wine makes that one in a signal handler, which can deadlock in malloc.
threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
try:
    try:
        run(True)
    except Exception:  # ONNX Runtime raises its own error first.
        time.sleep(1)
except KeyboardInterrupt:
    print("interrupted", run(False))
"""


@pytest.mark.parametrize("way", ["ort_cl", "plugin"])
def test_ctrl_c_stops_an_endless_loop(tmp_path, way):
    graph = """g (bool go, float[4] x) => (float[4] y) {
        y = Loop <body = body (int64 i, bool more, float[4] a) => (bool again, float[4] b) {
            again = Identity(more)
            b = Sin(a)
        }> ("", go, x)
    }"""
    onnx.save(parse(graph), tmp_path / "model.onnx")
    done = finished(sys.executable, "-c", INTERRUPTED, tmp_path / "model.onnx", way)
    assert done.stdout == "interrupted [1.0, 1.0, 1.0, 1.0]\n"


@pytest.mark.parametrize("example", ["run_model_c.exe", "run_model_cpp.exe"])
def test_an_example_built_with_the_cmake_package(tmp_path, example):
    (tmp_path / "OpenCL.dll").write_text("This isn't loaded from the current folder.")
    assert finished(C_PROGRAMS / "ort_cl/bin" / example, MATMUL, cwd=tmp_path).stdout == "31 42\n"


def test_launch_puts_a_python_program_on_the_plugin_wherever_that_is_installed(tmp_path):
    (tmp_path / "用户").mkdir()
    library, program = shutil.copy(ort_cl.library_path(), tmp_path / "用户"), ROOT / "examples/python/unchanged.py"
    done = finished(COMMAND, "launch", "-o", "device=0", "--", sys.executable, program, ORT_CL_NATIVE_LIBRARY=library)
    assert done.stdout == f"[[31.0, 42.0]] on {PROVIDER}\n"


@pytest.fixture
def program(tmp_path):
    """A native program, with a model, in a folder of its own."""
    (folder := tmp_path / "程序 é").mkdir()
    return shutil.copy(C_PROGRAMS / "linked.exe", folder), shutil.copy(MATMUL, folder / "模型.onnx")


ON_OPENCL = '"模型.onnx" runs on OpenCL device'


def test_launch_puts_a_native_program_on_the_plugin(program):
    launch, home = (COMMAND, "launch", "-o", "device=0", "--", *program), Path(program[0]).parent
    said = finished(*launch).stderr
    assert ON_OPENCL in said
    assert "warning" not in said
    shutil.copy(RUNTIME, home)
    assert "rename that to onnxruntime_stock.dll" in finished(*launch).stderr
    (home / "onnxruntime.dll").rename(home / "onnxruntime_stock.dll")
    assert ON_OPENCL in finished(*launch).stderr


def test_the_loader_library_in_place_of_a_programs_onnxruntime(program):
    home = Path(program[0]).parent
    shutil.copy(RUNTIME, home / "onnxruntime_stock.dll")
    shutil.copy(C_PROGRAMS / "ort_cl/bin/ort_cl_loader.dll", home / "onnxruntime.dll")
    shutil.copy(C_PROGRAMS / "ort_cl/bin/ort_cl.dll", home)
    assert ON_OPENCL in finished(*program, ORT_CL_DEVICE="0").stderr


def test_the_loaders_exports_have_onnxruntimes_numbers():
    for path in (ort_cl.loader_path(), RUNTIME):
        library = ctypes.CDLL(str(path))
        for number, name in enumerate(["OrtGetApiBase", "OrtSessionOptionsAppendExecutionProvider_CPU"], 1):
            assert (
                ctypes.cast(library[number], ctypes.c_void_p).value == ctypes.cast(library[name], ctypes.c_void_p).value
            )


def test_generating():
    question = "What is the capital of France?"
    assert "Paris" in ort_cl_command("generate", os.environ["SMOLLM2"], question, "--temperature", "0", "-n", "10")


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["devices"], "Overlays"),
        (["run", MATMUL, "--check"], "matches onnxruntime"),
        (["explain", MATMUL], "generic/"),
        (["bench", MATMUL], "A run, with its copies"),
        (["compile", MATMUL, "batch=1:2"], "Built "),
        (["exec", ROOT / "examples/python/unchanged.py"], f"[[31.0, 42.0]] on {PROVIDER}"),
    ],
    ids=["devices", "run", "explain", "bench", "compile", "exec"],
)
def test_a_command(arguments, printed):
    done = finished(COMMAND, *arguments)
    assert printed in done.stdout + done.stderr


@needs_shared
def test_converting_chatting_and_serving(tmp_path):
    model, question, greedy = tmp_path / "模型 é", "Où est 東京?", ("--temperature", "0", "-n", "6")
    ort_cl_command("convert", SHARED / "llm/checkpoint_qwen2", model, "--precision", "fp32")
    answer = ort_cl_command("generate", model, question, *greedy).strip()
    assert answer
    assert finished(COMMAND, "chat", model, *greedy, input=question).stdout.strip() == answer

    # The command's own launcher would leave its Python running when it is ended.
    serve = [sys.executable, "-m", "ort_cl", "serve", model, "--name", "tiny", "--no-warm-up", "--port"]
    with subprocess.Popen([*serve, "0"], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        try:
            port = next(found for line in server.stderr if (found := re.search(rb":(\d+)/v1", line)))[1].decode()
            messages = [{"role": "user", "content": question}]
            body = json.dumps({"model": "tiny", "messages": messages, "temperature": 0, "max_tokens": 6})
            client = http.client.HTTPConnection("127.0.0.1", int(port))
            client.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
            assert json.load(client.getresponse())["choices"][0]["message"]["content"].strip() == answer
            assert b"can't listen" in subprocess.run([*serve, port], input=b"", capture_output=True, timeout=200).stderr
        finally:
            server.kill()
