"""The loader library, with ONNX Runtime's oldest and newest releases that have plugins, and one from before."""

import os
import shutil
import sys

import pytest

import ort_cl
from launching import HERE, LAUNCH, MATMUL, NEWEST, NO_DRIVER, OLDEST, ROOT, TOO_OLD, linked_to, run, runtime_in
from test_plugin_abi import headers

ANSWERS = "31 42\n" * 4


@pytest.mark.parametrize("packages", [OLDEST, NEWEST], ids=["oldest", "newest"])
def test_every_way_to_make_a_session_gets_the_plugin_and_may_save_its_model(packages, counted, tmp_path):
    program, saved = linked_to(packages, tmp_path), tmp_path / "optimized.onnx"
    done = counted(*LAUNCH, program, MATMUL, saved)
    assert (done.stdout, done.launches) == (ANSWERS, 4)
    assert ["runs on OpenCL device" in line for line in done.said] == [True] * 4
    assert run(program, saved).stdout == ANSWERS


def test_a_runtime_that_is_too_old_is_replaced_or_named(counted, tmp_path):
    program = linked_to(TOO_OLD, tmp_path)
    done = counted(*LAUNCH, program, MATMUL)
    assert (done.stdout, done.launches) == (ANSWERS, 4)
    assert f"too old for plugins, so {runtime_in(NEWEST)} takes its place" in done.said[0]

    named, no_newer = f"{tmp_path}/libonnxruntime.so.1 is ONNX Runtime 1.2", runtime_in(TOO_OLD)
    done = counted(*LAUNCH, program, MATMUL, ORT_CL_ONNXRUNTIME=no_newer, ORT_CL_DEVICE="")
    assert (done.stdout, done.launches, [named in line for line in done.said]) == (ANSWERS, 0, [True])
    assert named in counted(*LAUNCH, program, MATMUL, ORT_CL_ONNXRUNTIME=no_newer, status=3).stdout


def test_a_gpu_is_used_unasked_and_a_cpu_runtime_is_not(counted, tmp_path):
    program = linked_to(NEWEST, tmp_path)
    done = counted(*LAUNCH, program, MATMUL, ORT_CL_DEVICE="", AS_GPU=1)
    assert (done.stdout, done.launches >= 4) == (ANSWERS, True)
    done = counted(*LAUNCH, program, MATMUL, ORT_CL_DEVICE="")
    assert (done.stdout, done.launches, ["shows no GPU" in line for line in done.said]) == (ANSWERS, 0, [True])
    assert 'matches device="gpu"' in counted(*LAUNCH, program, MATMUL, ORT_CL_DEVICE="gpu", status=3).stdout


def test_several_processes_without_a_driver_give_one_warning(tmp_path):
    program = linked_to(NEWEST, tmp_path)
    done = run(*LAUNCH, "sh", "-c", '"$0" "$1" && "$0" "$1"', program, MATMUL, **NO_DRIVER)
    assert (done.stdout, len(done.stderr.splitlines())) == (2 * ANSWERS, 1)


def test_a_bad_model_gets_the_runtimes_own_error(counted, tmp_path):
    program = linked_to(NEWEST, tmp_path)
    done = counted(*LAUNCH, program, ROOT / "LICENSE", status=3)
    assert (done.stdout, done.said) == (run(program, ROOT / "LICENSE", status=3).stdout, [])


def test_a_program_that_adds_the_plugin_itself_still_runs(counted, tmp_path):
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime_in(NEWEST))
    flags = ["-I", headers(24, tmp_path), "-I", ort_cl.include_dir(), runtime_in(NEWEST), ort_cl.library_path()]
    flags += [f"-Wl,-rpath,{tmp_path}:{os.path.dirname(ort_cl.library_path())}", "-o", tmp_path / "example"]
    run("c++", "-std=c++17", ROOT / "examples/cpp/stock_onnxruntime.cpp", *flags)
    done = counted(*LAUNCH, tmp_path / "example", MATMUL)
    assert (done.stdout, done.launches, done.said) == ("31 42\n", 1, [])


CALL_LAST = """
import ctypes as c, sys
path, version, functions = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
entry = c.CDLL(path).OrtGetApiBase
entry.restype = c.POINTER(c.CFUNCTYPE(c.POINTER(c.c_void_p), c.c_uint32))
table = entry()[0](version)
last = c.CFUNCTYPE(*[c.c_ssize_t] * 14)(table[functions - 1])
print(last(*range(13)), "CreateSession" if table[7] else "", bool(entry()[0](version + 1)))
"""


@pytest.mark.parametrize(("version", "functions"), [(12, 219), (24, 415), (27, 419), (31, 428), (40, 500)])
def test_it_never_reads_past_the_real_table(version, functions, tmp_path):
    mock, sizes = tmp_path / "libonnxruntime.so", [f"-DVERSION={version}", f"-DFUNCTIONS={functions}"]
    run("cc", "-shared", "-fPIC", *sizes, HERE / "programs/guarded.c", "-o", mock)
    done = run(*LAUNCH, sys.executable, "-c", CALL_LAST, mock, version, functions, ORT_CL_ONNXRUNTIME=mock)
    assert done.stdout == "78 CreateSession False\n"


def test_other_lookups_still_depend_on_their_caller(tmp_path):
    """RTLD_NEXT from a library that comes after the loader mustn't find that library's own function."""
    source = """#define _GNU_SOURCE
        #include <dlfcn.h>
        int getuid(void) { return dlsym(RTLD_NEXT, "getuid") == (void*)getuid ? 111 : 222; }"""
    (tmp_path / "wrap.c").write_text(source)
    run("cc", "-shared", "-fPIC", tmp_path / "wrap.c", "-o", tmp_path / "wrap.so", "-ldl")
    assert run("id", "-ru", LD_PRELOAD=f"{ort_cl.loader_path()}:{tmp_path}/wrap.so").stdout == "222\n"


def test_an_installation_whose_path_has_a_space(counted, tmp_path):
    package = shutil.copytree(ROOT / "python/ort_cl", tmp_path / "my packages/ort_cl")
    for library in (ort_cl.library_path(), ort_cl.loader_path()):
        shutil.copy(library, package)
    done = counted(*LAUNCH, linked_to(NEWEST, tmp_path), MATMUL, PYTHONPATH=package.parent)
    assert (done.stdout, done.launches) == (ANSWERS, 4)
