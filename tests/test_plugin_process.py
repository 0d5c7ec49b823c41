"""What the plugin does to the process around it. Each test needs a process of its own."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest

from conftest import ROOT
from graphs import saved

PRELUDE = f"""
import gc, os, sys, numpy as np, onnxruntime, ort_cl
from ort_cl.plugin import VENDOR_ID
PROVIDER, MATMUL = "OpenCLExecutionProvider", {str(ROOT / "examples/matmul.onnx")!r}
ort_cl.register()

def offered():
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]

def load(model=MATMUL, devices=None, **provider_options):
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(devices or offered()[:1], provider_options)
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)

def check(session):
    assert session.get_providers()[0] == PROVIDER
    assert session.run(None, {{"x": np.array([[1, 10]], np.float32)}})[0].tolist() == [[31, 42]]
"""


def run(script, *arguments, **environment):
    command = [sys.executable, "-c", PRELUDE + script, *arguments]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | environment)
    assert ran.returncode == 0, ran.stderr
    return ran


def test_unregistering_while_a_session_lives():
    run("""
session = load()
check(session)
onnxruntime.unregister_execution_provider_library(PROVIDER)
check(session)
ort_cl.register()
check(load())
check(session)
del session
gc.collect()
""")


def test_exit_with_live_sessions_and_tensors():
    run("""
import ctypes
session, leaked = load(), load()
tensor = onnxruntime.OrtValue.ortvalue_from_numpy(np.ones((1, 2), np.float32), "gpu", 0, VENDOR_ID)
check(session)
check(leaked)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(leaked))
""")


def test_a_forked_child_gets_an_error():
    ran = run("""
session = load()
check(session)
if os.fork() == 0:
    for attempt in (lambda: check(session), load):
        try:
            attempt()
        except Exception as error:
            print(repr(error), flush=True)
    os._exit(0)
os.wait()
check(session)
""")
    assert ["spawn" in line for line in ran.stdout.splitlines()] == [True, True], ran.stdout


def test_an_endless_loop_stops_for_ctrl_c_unless_the_program_handles_that(tmp_path):
    graph = """g (bool go, float[4] x) => (float[4] y) {
        y = Loop <body = body (int64 i, bool more, float[4] a) => (bool again, float[4] b) {
            again = Identity(more)
            b = Sin(a)
        }> ("", go, x)
    }"""
    script = """
import signal, threading, time
session = load(sys.argv[1])

def interrupt(handler):
    signal.signal(signal.SIGINT, handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        session.run(None, {"go": np.array(True), "x": np.ones(4, np.float32)})
    except Exception as error:
        time.sleep(0)
        return error

try:
    interrupt(signal.default_int_handler)
except KeyboardInterrupt as stopped:
    print(stopped.__context__)
check(load())
threading.Timer(1, lambda: (print("still running", flush=True), os._exit(0))).start()
print(interrupt(lambda *_: None))
"""
    first, second = run(script, saved(tmp_path / "endless.onnx", graph)).stdout.splitlines()
    assert ("Ctrl-C" in first, second) == (True, "still running")


def test_every_device_can_be_chosen():
    ran = run(
        """
for device in offered():
    for choice in (dict(devices=[device]), dict(device=device.ep_metadata["index"])):
        print("wanted", device.ep_metadata["index"], file=sys.stderr, flush=True)
        check(load(**choice))
""",
        POCL_DEVICES="pthread basic",
        ORT_CL_LOG="info",
    )
    attempts = ran.stderr.split("wanted ")[1:]
    assert attempts
    for attempt in attempts:
        assert f"using device {attempt.split()[0]}:" in attempt


@pytest.mark.parametrize(
    ("choice", "variable", "warnings"), [("device='cpu'", "", 0), ("", "cpu", 0), ("", "", 1)], ids=str
)
def test_the_advice_to_choose_a_cpu_runtime_is_given_only_if_none_was_chosen(choice, variable, warnings):
    ran = run(f"load({choice}); print(offered()[0].device.type.name)", ORT_CL_DEVICE=variable)
    assert ran.stderr.count("set device=cpu") == warnings * (ran.stdout == "CPU\n")


@pytest.mark.parametrize("external", [True, False])
def test_weights_are_not_held_twice(external, tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21]> g (int64[1] i) => (float[1,4096] y) { y = Gather(w, i) }'
    )
    weights = np.arange(8192, dtype=np.float32).repeat(4096).reshape(8192, 4096)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=external)
    script = """
def private_bytes():
    return 1024 * int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])

sessions, sizes = [], []
for _ in range(2):  # The first session also pays for the driver and its compiler.
    sessions.append(load(sys.argv[1]))
    assert (sessions[-1].run(None, {"i": np.array([77])})[0] == 77).all()
    sizes.append(private_bytes())
print(sizes[1] - sizes[0])
"""
    # A CPU runtime's copy is in the process too. Weights in the model's own file also need one that can be uploaded.
    copies = 1 if external else 2
    assert int(run(script, tmp_path / "model.onnx").stdout) < (copies + 0.5) * weights.nbytes
