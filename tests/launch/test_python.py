"""Python programs under `ort-cl launch` and after register(), with each kind of machine and of ONNX Runtime."""

import os
import sys

import pytest

from launching import LAUNCH, MATMUL, NEWEST, NO_DRIVER, OLDEST, ROOT, TOO_OLD, linked_to, run

PRELUDE = f"""
import multiprocessing, os, sys, numpy as np, onnxruntime as ort
def load(options=None, providers=["CPUExecutionProvider"]):
    return ort.InferenceSession({str(MATMUL)!r}, options, providers)
def show(session):
    (y,) = session.run(None, {{"x": np.array([[1, 10]], np.float32)}})
    print(y.tolist(), session.get_providers()[0][:-17], flush=True)
"""
ON_OPENCL, ON_CPU = "[[31.0, 42.0]] OpenCL\n", "[[31.0, 42.0]] CPU\n"


@pytest.fixture
def python(tmp_path):
    def command(script):
        (tmp_path / "program.py").write_text(PRELUDE + script)
        return [sys.executable, tmp_path / "program.py"]

    return command


def with_runtime(packages):
    return {"PYTHONPATH": os.pathsep.join([str(ROOT / "python"), str(packages)])}


@pytest.mark.parametrize("packages", [OLDEST, NEWEST], ids=["oldest", "newest"])
def test_sessions_share_options_and_save_their_model(packages, python, counted, tmp_path):
    script = """
options = ort.SessionOptions()
options.optimized_model_filepath = "optimized.onnx"
for providers in (None, [("CPUExecutionProvider", {})]):
    show(session := load(options, providers))
    os.remove(options.optimized_model_filepath)
session.set_providers(["CPUExecutionProvider"])
show(session)
class Unhashable(ort.InferenceSession): __hash__ = None
show(Unhashable("optimized.onnx"))
"""
    done = counted(*LAUNCH, *python(script), cwd=tmp_path, **with_runtime(packages))
    assert (done.stdout, done.launches, len(done.said), "Warning" in done.stderr) == (4 * ON_OPENCL, 4, 4, False)


def test_child_processes(python, counted):
    script = """
def work(): show(load())
def in_child(method, job):
    (child := multiprocessing.get_context(method).Process(target=job)).start()
    child.join()
if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"): in_child(method, work)
    show(session := load())
    in_child("fork", lambda: (show(session), work()))
    show(session)
"""
    done = counted(*LAUNCH, *python(script))
    assert (done.stdout, done.launches) == (4 * ON_OPENCL + 2 * ON_CPU + ON_OPENCL, 5)
    assert ["spawn" in line for line in done.said if "warning" in line] == [True, True]


def test_a_package_that_is_too_old_is_named(python, counted):
    done = counted(*LAUNCH, *python("show(load())"), ORT_CL_DEVICE="", **with_runtime(TOO_OLD))
    assert done.stdout == ON_CPU
    assert [f"{TOO_OLD}/onnxruntime is ONNX Runtime 1.2" in line for line in done.said] == [True]


def test_the_interpreters_own_sitecustomize_still_runs(python, counted, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import onnxruntime; MINE = 1")
    script = "import sitecustomize; assert sitecustomize.MINE; show(load())"
    assert counted(*LAUNCH, *python(script), **with_runtime(tmp_path / "site")).stdout == ON_OPENCL


@pytest.mark.parametrize(
    ("call", "variables", "output"),
    [
        ("default=True", {"AS_GPU": 1}, ON_OPENCL),
        ("default=True", {}, ON_CPU),
        ("default=True, options={'device': 'cpu'}", {}, ON_OPENCL),
        ("default=True", NO_DRIVER, ON_CPU),
    ],
)
def test_register_as_the_default(call, variables, output, python, counted):
    script = f"import ort_cl; print(ort_cl.register({call})); show(load())"
    done = counted(*python(script), **({"ORT_CL_DEVICE": ""} | variables))
    assert done.stdout == f"{output == ON_OPENCL}\n{output}"
    assert (done.launches > 0, len(done.said)) == (output == ON_OPENCL, 1)


def test_register_without_a_driver(python):
    script = """
import ort_cl
print(ort_cl.get_available_providers(), "libort_cl" in open("/proc/self/maps").read())
print(ort_cl.register(), "OpenCLExecutionProvider" in ort.get_available_providers() + ort_cl.get_available_providers())
show(load(providers=["OpenCLExecutionProvider"]))
for asking in (lambda: load(providers=[("OpenCLExecutionProvider", {"device": "gpu"})]),
               lambda: ort_cl.register(options={"device_id": 0})):
    try: asking()
    except ort_cl.errors.NoDevice as error: print(str(error)[:14])
"""
    done = run(*python(script), **NO_DRIVER)
    assert done.stdout == f"[] False\nFalse False\n{ON_CPU}" + 2 * "ORT_CL_LIBRARY\n"
    assert ["sessions stay on the CPU" in line for line in done.stderr.splitlines()] == [True]


def test_a_wrong_variable_is_an_error(python, counted):
    done = counted(*LAUNCH, *python("load()"), ORT_CL_USE_FP16="perhaps", ORT_CL_DEVICE="", status=1)
    assert "ORT_CL_USE_FP16" in done.stderr


@pytest.mark.parametrize("order", ["show(load()); native()", "native(); show(load())"])
def test_the_package_and_a_native_library_in_one_process(order, python, counted, tmp_path):
    library = linked_to(OLDEST, tmp_path, "-shared", "-fPIC")
    script = f"""
import ctypes
def native(): ctypes.CDLL({str(library)!r}).main(2, (ctypes.c_char_p * 2)(b"", {bytes(MATMUL)!r}))
{order}
"""
    done = counted(*LAUNCH, *python(script))
    assert (sorted(done.stdout.splitlines(keepends=True)), done.launches) == (4 * ["31 42\n"] + [ON_OPENCL], 5)


def test_a_model_in_the_runtimes_own_format(python, counted, tmp_path):
    script = """
options = ort.SessionOptions()
options.optimized_model_filepath = "matmul.ort"
load(options)
show(ort.InferenceSession("matmul.ort"))
"""
    done = counted(*LAUNCH, *python(script), cwd=tmp_path)
    assert (done.stdout, done.launches) == (ON_OPENCL, 1)
