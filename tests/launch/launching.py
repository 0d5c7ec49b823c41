"""Runs a program by itself, under `ort-cl launch` with a driver that counts launches, or under it with no driver."""

import os
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
MATMUL = ROOT / "examples/matmul.onnx"
LAUNCH = [sys.executable, "-m", "ort_cl", "launch", "--"]
NO_DRIVER = {"ORT_CL_LIBRARY": "/nonexistent/libOpenCL.so", "ORT_CL_DEVICE": ""}
NEWEST = Path(onnxruntime.__file__).parent.parent
OLDEST, TOO_OLD = (os.environ[f"ORT_CL_TEST_{name}_ORT"] for name in ("OLDEST", "TOO_OLD"))


def runtime_in(packages):
    return next(Path(packages).glob("onnxruntime/capi/libonnxruntime.so.*"))


def run(*command, status=0, cwd=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=600, env=environment, cwd=cwd)
    assert done.returncode == status, done.stdout[-2000:] + done.stderr[-4000:]
    done.said = [line for line in done.stderr.splitlines() if line.startswith("ort_cl")]
    return done


def linked_to(packages, folder, *flags):
    """Builds programs/linked.c against the ONNX Runtime in a folder of Python packages."""
    from test_plugin_abi import headers  # pytest loads this plugin before it can import the tests' modules

    (folder / "libonnxruntime.so.1").symlink_to(runtime_in(packages))
    flags = [*flags, "-I", headers(24, folder), runtime_in(packages), f"-Wl,-rpath,{folder}"]
    run("cc", HERE / "programs/linked.c", *flags, "-o", folder / "linked")
    return folder / "linked"


@pytest.fixture(scope="session")
def counter(tmp_path_factory):
    path, driver = tmp_path_factory.mktemp("counter") / "libcounter.so", ROOT / "internal/standin/driver"
    flags = ["-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-Bsymbolic", "-I", driver]
    run("cc", *flags, "-o", path, *driver.glob("*.c"), HERE / "counter.c", "-ldl")
    return path


@pytest.fixture
def counted(counter, tmp_path):
    """Like run, on the CPU runtime, which is asked for. The result also has the number of kernel launches."""

    def run_counted(*command, **keywords):
        launches = tmp_path / "launches"
        launches.write_bytes(b"")
        driver = {"WRAPPED": os.environ.get("ORT_CL_LIBRARY", "libOpenCL.so.1"), "ORT_CL_LIBRARY": counter}
        settings = {"LAUNCHES": launches, "ORT_CL_REPLAY": "list", "ORT_CL_DEVICE": "0"}
        done = run(*command, **(driver | settings | keywords))
        done.launches = launches.stat().st_size
        return done

    return run_counted
