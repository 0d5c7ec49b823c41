"""The plugin against ONNX Runtime's real headers, and its entry points for C and C++."""

import json
import re
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest

import ort_cl
from conftest import ROOT, unavailable

# ONNX Runtime's wheels have no headers. This Go module carries them unchanged.
HEADER_MODULE = "github.com/yalue/onnxruntime_go"
HEADER_VERSIONS = {24: "v1.27.0", 31: "v1.38.0"}
RUNTIME = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*"))
DECLARATIONS = ROOT / "capi" / "ortep" / "ort.h"


def run(*command, **keywords):
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **keywords)


def headers(api_version, scratch):
    fetched = run("go", "mod", "download", "-json", f"{HEADER_MODULE}@{HEADER_VERSIONS[api_version]}", cwd=scratch)
    if fetched.returncode:
        unavailable(f"ONNX Runtime's headers can't be downloaded: {fetched.stdout}{fetched.stderr}")
    return json.loads(fetched.stdout)["Dir"]


def conditions(declarations):
    """Yields what must hold for each number and field that ort.h declares."""
    for table, name in re.findall(r"\b(OrtApi|OrtEpApi|OrtModelEditorApi)_(\w+) =", declarations):
        yield f"offsetof({table}, {name}) == {table}_{name} % EP_TABLE * sizeof(void*)"
        yield f"{table}_{name} / EP_TABLE == {['OrtApi', 'OrtEpApi', 'OrtModelEditorApi'].index(table)}"
    functions = "ORT_API_VERSION == OLDEST_API ? OLDEST_API_FUNCTIONS : NEWEST_API_FUNCTIONS"
    yield f"sizeof(OrtApi) == ({functions}) * sizeof(void*)"
    yield "ORT_API_VERSION == OLDEST_API || ORT_API_VERSION == NEWEST_API"
    for name in re.findall(r"\bk_(\w+) =", declarations):
        yield f"(int)k_{name} == (int){name}"
    for body, struct in re.findall(r"typedef struct \{(.*?)\} our_(\w+);", declarations, re.DOTALL):
        yield f"ORT_API_VERSION > OLDEST_API || sizeof(our_{struct}) == sizeof({struct})"
        for field in re.findall(r"\(\*(\w+)\)", body) or re.findall(r"\b(?!unused)(\w+)[,;]", body):
            yield f"offsetof(our_{struct}, {field}) == offsetof({struct}, {field})"


@pytest.mark.parametrize("api_version", HEADER_VERSIONS)
def test_slots_and_offsets(api_version, tmp_path):
    def compile_against_headers(declarations):
        checks = [f"ORT_API_VERSION == {api_version}", *conditions(declarations)]
        source = "#include <stddef.h>\n#include <onnxruntime_c_api.h>\n" + declarations
        source += "".join(f'_Static_assert({check}, "{check}");\n' for check in checks)
        return run("cc", "-fsyntax-only", "-xc", "-", "-I", headers(api_version, tmp_path), input=source)

    declarations = DECLARATIONS.read_text()
    compiled = compile_against_headers(declarations)
    assert compiled.returncode == 0, compiled.stderr
    for right, wrong in [("CreateEnv = 3", "CreateEnv = 4"), ("CreateEp, ReleaseEp", "ReleaseEp, CreateEp")]:
        assert "static assertion failed" in compile_against_headers(declarations.replace(right, wrong)).stderr


def test_cpp_example(tmp_path):
    (tmp_path / "libonnxruntime.so.1").symlink_to(RUNTIME)  # the soname, which the wheel doesn't provide
    library, program = Path(ort_cl.library_path()), tmp_path / "example"
    includes = ["-I", headers(24, tmp_path), "-I", ort_cl.include_dir()]
    libraries = [RUNTIME, library, f"-Wl,-rpath,{tmp_path}:{library.parent}"]
    built = run("c++", "-std=c++17", ROOT / "examples/cpp/stock_onnxruntime.cpp", *includes, *libraries, "-o", program)
    assert built.returncode == 0, built.stderr
    ran = run(program, ROOT / "examples/matmul.onnx")
    assert (ran.returncode, ran.stdout) == (0, "31 42\n"), ran.stderr


def test_python_example():
    ran = run(sys.executable, ROOT / "examples/python/stock_onnxruntime.py")
    assert (ran.returncode, ran.stdout) == (0, "[[31.0, 42.0]] on OpenCLExecutionProvider\n"), ran.stderr


@pytest.mark.parametrize(
    ("load_runtime", "arguments", "says"),
    [
        (False, "None, 0, 0", "can't find ONNX Runtime"),
        (True, "None, 0, 0", "the session options are NULL"),
        (True, "ctypes.byref(ctypes.c_int()), 0, 3", "valid values are 0, 1, 2"),
    ],
)
def test_entry_point_finds_a_privately_loaded_runtime(load_runtime, arguments, says):
    script = f"""
import ctypes
if {load_runtime}: ctypes.CDLL({str(RUNTIME)!r}, ctypes.RTLD_LOCAL)
append = ctypes.CDLL({ort_cl.library_path()!r}).OrtSessionOptionsAppendExecutionProvider_OpenCL
append.restype = ctypes.c_void_p
print(ctypes.string_at(append({arguments}) + 4).decode())  # a status is a code, and then its message
"""
    ran = run(sys.executable, "-c", script)
    assert says in ran.stdout, ran.stderr
