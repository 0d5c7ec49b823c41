"""Where the shared library and its headers are: in the wheel, or in a checkout."""

from __future__ import annotations

import ctypes
import importlib.machinery
import os
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_CHECKOUT = _PACKAGE.parent.parent
_WINDOWS = os.name == "nt"
_LIBRARY = "ort_cl.dll" if _WINDOWS else "libort_cl.so"
_BUILD_IT = "run 'make library' in the checkout, or install the wheel"
_LOADER = "ort_cl_loader.dll" if _WINDOWS else "libort_cl_loader.so"
RUNTIME_VARIABLE = "ORT_CL_ONNXRUNTIME"
_VARIABLE = "ORT_CL_NATIVE_LIBRARY"


def library_path() -> str:
    """Returns the path of libort_cl.so, without loading it. The variable ORT_CL_NATIVE_LIBRARY overrides it."""
    if given := os.environ.get(_VARIABLE):
        return _plain(_first_present([Path(given).absolute()], f"correct or unset {_VARIABLE}"))
    return _plain(_first_present([_PACKAGE / _LIBRARY, _CHECKOUT / "build" / _LIBRARY], _BUILD_IT))


def _plain(path: str) -> str:
    """On Windows, ONNX Runtime refuses a plugin whose path the local code page can't spell. Its short form is ASCII."""
    if sys.platform == "win32" and not path.isascii():
        short = ctypes.create_unicode_buffer(1 << 15)
        ctypes.windll.kernel32.GetShortPathNameW(path, short, len(short))
        return short.value or path
    return path


def loader_path() -> str:
    """Returns the library to give a program that asks for the path of libonnxruntime. Its sessions get the plugin.

    If this environment has onnxruntime, ORT_CL_ONNXRUNTIME is set to that library, unless it is set already.
    """
    package = importlib.machinery.PathFinder.find_spec("onnxruntime")
    if package and package.origin and not os.environ.get(RUNTIME_VARIABLE):
        for runtime in Path(package.origin).parent.glob(
            "capi/onnxruntime.dll" if _WINDOWS else "capi/libonnxruntime.so*"
        ):
            os.environ[RUNTIME_VARIABLE] = str(runtime)
    return _first_present([_PACKAGE / _LOADER, _CHECKOUT / "build" / _LOADER], _BUILD_IT)


def include_dir() -> str:
    """Returns the folder of ort_cl.h and ort_cl.hpp."""
    return _first_present([_PACKAGE / "include", _CHECKOUT / "include"], "install the wheel again")


def _first_present(candidates: list[Path], remedy: str) -> str:
    for path in candidates:
        if path.exists():
            return str(path)
    raise FileNotFoundError(f"ort_cl can't find {' or '.join(map(str, candidates))}; {remedy}")
