"""Devices that lack something, drivers that fail, and the commands that describe and tune them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ort_cl
from command import Terminal, ort_cl_command
from conftest import ROOT
from graphs import assert_all_match, load, parse, reference
from ort_cl import errors
from plugin_sessions import load_on_plugin

# The runtime that compiles fastest, where there is a choice.
RUNTIME = os.environ.get("ORT_CL_LIBRARY") or os.environ.get("ORT_CL_TEST_SUBGROUP_LIBRARY") or "libOpenCL.so.1"
DOUBLES = parse("g (float[n] x) => (float[n] y) { a = Relu(x) d = Cast<to = 11>(a) s = Mul(d, d) y = Cast<to = 1>(s) }")
X = {"x": np.array([-1, 2, 3], np.float32)}


@pytest.mark.long
@pytest.mark.parametrize("job", ["Session", "Plugin", "Generator", "GeneratorAhead"])
def test_each_call_may_fail(standin, random_model, job):
    folder = random_model(num_hidden_layers=1) if job.startswith("Generator") else ""
    replay = "command_buffer" if job == "Session" else "list"
    settings = {"ORT_CL_LIBRARY": str(standin), "WRAPPED": RUNTIME, "ORT_CL_REPLAY": replay, "ORT_CL_LOG": "error"}
    line = [sys.executable, ROOT / "tests" / "driver_faults.py", job, folder]
    done = subprocess.run(line, env=os.environ | settings, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    print(done.stdout)
    assert int(re.search(r"Failed (\d+)", done.stdout)[1]) > 30


def test_doubles_without_fp64_are_an_error():
    with pytest.raises(errors.NotImplemented, match=r"float64.*cl_khr_fp64"):
        load(DOUBLES, limits="fp64=0").run(None, X)


def test_onnx_runtime_keeps_the_doubles_that_the_device_lacks(tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = load_on_plugin(DOUBLES.SerializeToString(), only=False, options=options, limits="fp64=0")
    assert_all_match(session.run(None, X), reference(DOUBLES).run(None, X))
    nodes = [event["args"] for event in json.loads(Path(session.end_profiling()).read_text()) if event["cat"] == "Node"]
    assert [node["op_name"] for node in nodes if node["provider"] == "CPUExecutionProvider"] == ["Cast", "Mul", "Cast"]
    assert any(node["provider"] == "OpenCLExecutionProvider" for node in nodes)


def test_limits_show_in_the_capabilities():
    can = ort_cl.devices({"limits": "max_alloc=1M,work_group=32,local_mem=2K,fp16=0,fp64=0"})[0].capabilities
    got = [can[name] for name in ("max_alloc", "max_work_group", "local_memory", "fp16", "fp64")]
    assert got == [2**20, 32, 2048, False, False]


def test_the_command_lists_them():
    names = [device.name for device in ort_cl.devices()]
    assert [device["name"] for device in json.loads(ort_cl_command("devices", "--json").stdout)] == names
    assert names[0] in ort_cl_command("devices").stdout


def test_a_missing_opencl_library_is_named():
    done = ort_cl_command("devices", status=1, env={"ORT_CL_LIBRARY": "/absent/libOpenCL.so"})
    assert "/absent/libOpenCL.so" in done.stderr


def test_the_self_test_passes():
    printed = ort_cl_command("devices", "--check", env={"ORT_CL_LIBRARY": RUNTIME}).stdout
    assert all(word in printed for word in (ort_cl.__version__, "Overlays", "Quirk", "passed   generic/attention"))
    speeds = [line.split()[1:4] for line in printed.splitlines() if line.startswith("   Speed")]
    units = {name: unit for name, _, unit in speeds}
    product = "generic/gemm" if re.search(r"^\d+  gpu ", printed, re.MULTILINE) else "generic/panel"
    assert [units[name] for name in ("memory", "generic/dot", product)] == ["GB/s", "GB/s", "GFLOP/s"]


def test_the_self_test_reports_a_miscompiled_kernel(standin):
    script = f"""
import ctypes, sys
from ort_cl.cli import main
driver = ctypes.CDLL({str(standin)!r})
driver.standin_wrap({RUNTIME.encode()!r})
for setting in [(b"name", b"Mali-G78"), (b"find", b"i) - top) * scale"), (b"replace", b"i) - top) + scale")]:
    driver.standin_set(*setting)
sys.exit(main(["devices", "--check", "-o", "overlays=none"]))
"""
    environment = os.environ | {"ORT_CL_LIBRARY": str(standin)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stderr
    assert set(re.findall(r"FAILED +(\S+)", done.stdout)) == {"generic/softmax"}
    assert "Flush every 24 kernels (LiteRT" in done.stdout


@pytest.mark.parametrize(
    ("name", "steps", "whole"), [("Mali-G78", 1024, True), ("Mali-G78", 1025, False), ("Desktop", 1025, True)]
)
def test_a_phone_takes_a_long_recurrence_a_step_at_a_time(standin, tmp_path, name, steps, whole):
    model = parse(f"g (float[{steps}, 1, 4] x) => (float[t, 1, 1, 512] y) {{ y = RNN<hidden_size = 512>(x, w, r) }}")
    for weight, shape in {"w": (1, 512, 4), "r": (1, 512, 512)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(shape, np.float32), weight))
    onnx.save(model, tmp_path / "model.onnx")
    script = f"""
import ctypes
from ort_cl.cli import main
driver = ctypes.CDLL({str(standin)!r})
driver.standin_wrap({RUNTIME.encode()!r})
driver.standin_set(b"name", {name.encode()!r})
main(["explain", {str(tmp_path / "model.onnx")!r}, "-o", "overlays=none"])
"""
    environment = os.environ | {"ORT_CL_LIBRARY": str(standin)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert "generic/" in done.stdout
    assert ("generic/cell" in done.stdout) == whole


def test_tuning_is_saved_and_shows_its_progress(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    model = parse("g (float16[n, 64] x) => (float16[n, 8] y) { h = MatMul(x, a) y = MatMul(h, b) }")
    for name, shape in {"a": (64, 48), "b": (48, 8)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.random(shape).astype(np.float16), name))
    onnx.save(model, tmp_path / "model.onnx")
    monkeypatch.setenv("ORT_CL_LIBRARY", RUNTIME)
    arguments = ["tune", tmp_path / "model.onnx", "--shape", "n=20", "-o", f"cache_dir={tmp_path}"]
    with Terminal(*arguments) as terminal:
        assert "Tuning [" in terminal.read_through("Tuned 2 products")
    assert "Nothing is left" in ort_cl_command(*arguments).stdout
    (saved,) = (json.loads(path.read_text()) for path in tmp_path.glob("devices/*.json"))
    assert (saved["format"], len(saved["findings"]["tuning"])) == (1, 2)


def test_a_large_first_run_uses_the_command_buffer_that_was_asked_for():
    if not ort_cl.devices()[0].capabilities["command_buffer"] or len(ort_cl.devices()) > 1:
        pytest.skip("this needs one device, with cl_khr_command_buffer")
    model, feeds = parse("g (float[n] x) => (float[n] y) { y = Relu(x) }"), {"x": np.linspace(-1, 1, 2**21, dtype="f")}
    for mode in ("command_buffer", "list"):
        session = load(model, replay=mode)
        np.testing.assert_array_equal(session.run(None, feeds)[0], feeds["x"].clip(0))
        assert session.stats()["replay"] == mode
