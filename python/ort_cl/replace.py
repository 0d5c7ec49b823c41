"""Makes `import onnxruntime` give ort_cl, for programs that can't be changed."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import logging
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import errors, notices
from .device import has_device
from .session_hook import PROVIDER

# Packages compare this with the oldest ONNX Runtime that they support, so ort_cl's own version won't do.
_API_VERSION = "1.24.0"
# Programs import the classes and the errors from these too.
_SUBMODULES = ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection")
_log = logging.getLogger("ort_cl")
_devices_used: set[str] = set()


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"ort_cl stands in for {self.__name__} here, and has no {name!r}")


def is_replaced() -> bool:
    return isinstance(sys.modules.get("onnxruntime"), _StandIn)


def note_session(device: str) -> None:
    """Says, once for each device, that a session of the stand-in's is on it."""
    notices.is_first(notices.SESSION)
    if device not in _devices_used:
        _devices_used.add(device)
        _log.warning("ort_cl stands in for onnxruntime: a session runs on OpenCL device %s", device)


def has_had_session() -> bool:
    return bool(_devices_used)


def replace_onnxruntime() -> None:
    """From here on, `import onnxruntime` gives ort_cl's API, and every session runs on OpenCL.

    Call it before importing the packages that use onnxruntime. Calling it again does nothing.
    """
    if is_replaced():
        return
    if "onnxruntime" in sys.modules:
        _log.warning("ort_cl stands in for onnxruntime too late for the modules that have already imported it")

    # ONNX Runtime's pure Python tools, such as onnxruntime.transformers, stay importable if it is installed.
    real = importlib.util.find_spec("onnxruntime")
    for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
        del sys.modules[name]
    package = importlib.import_module(__package__)
    names = {name: getattr(package, name) for name in package.__all__}
    # Programs check that the provider they hard-code is listed. Whichever they ask for, they get OpenCL.
    providers = [PROVIDER, "CPUExecutionProvider"]
    is_available = functools.cache(has_device)
    names |= {
        "__version__": _API_VERSION,
        "get_available_providers": lambda: providers.copy() if is_available() else [],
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
