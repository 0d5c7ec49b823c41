"""Makes `import onnxruntime` give ort_cl, for programs that can't be changed."""

from __future__ import annotations

import importlib
import importlib.util
import logging
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import errors

# Packages compare this with the oldest ONNX Runtime that they support, so ort_cl's own version won't do.
_API_VERSION = "1.24.0"
# Programs import the classes and the errors from these too.
_SUBMODULES = ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection")


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"ort_cl stands in for {self.__name__} here, and has no {name!r}")


def is_replaced() -> bool:
    return isinstance(sys.modules.get("onnxruntime"), _StandIn)


def replace_onnxruntime() -> None:
    """From here on, `import onnxruntime` gives ort_cl's API, and every session runs on OpenCL.

    Call it before importing the packages that use onnxruntime. Calling it again does nothing.
    """
    if is_replaced():
        return
    late = "; modules that have already imported it keep the real one" if "onnxruntime" in sys.modules else ""
    logging.getLogger("ort_cl").warning("ort_cl stands in for onnxruntime: its sessions run on OpenCL%s", late)

    # ONNX Runtime's pure Python tools, such as onnxruntime.transformers, stay importable if it is installed.
    real = importlib.util.find_spec("onnxruntime")
    for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
        del sys.modules[name]
    package = importlib.import_module(__package__)
    names = {name: getattr(package, name) for name in package.__all__}
    # Programs check that the provider they hard-code is listed. Whichever they ask for, they get OpenCL.
    providers = [*package.get_available_providers(), "CPUExecutionProvider"]
    names |= {
        "__version__": _API_VERSION,
        "get_available_providers": providers.copy,
        "get_all_providers": providers.copy,
    }
    _install("onnxruntime", names, list(real.submodule_search_locations or []) if real else [])
    _install("onnxruntime.capi", {}, [])
    exceptions = {
        "NotImplemented": errors.NotImplemented,
        "RuntimeException": errors.Fail,
        "EPFail": errors.DeviceError,
    }
    for name in _SUBMODULES:
        _install(f"onnxruntime.capi.{name}", names | exceptions, [])


def _install(name: str, contents: dict[str, Any], folders: list[str]) -> None:
    module, spec = _StandIn(name), ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = folders
    vars(module).update(contents, __spec__=spec, __path__=folders, __file__=__file__)
    sys.modules[name] = module
    if "." in name:
        parent, _, child = name.rpartition(".")
        setattr(sys.modules[parent], child, module)
