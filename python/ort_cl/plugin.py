"""Makes OpenCLExecutionProvider available in stock ONNX Runtime."""

from __future__ import annotations

import importlib

from . import session_hook
from .device import chosen_report
from .native import Options
from .replace import is_replaced

# ONNX Runtime knows the provider's memory as the device type "gpu" with this vendor_id.
VENDOR_ID = 0x4F43

_NEEDS = "ort_cl.register() needs ONNX Runtime 1.24 or later"


def register(*, default: bool = False, options: Options | None = None) -> bool:
    """Lets sessions take providers=["OpenCLExecutionProvider"]. With default, every later session has it first.

    options are for all of those sessions. It returns whether they will use OpenCL. If they can't, it warns and they run
    on ONNX Runtime's CPU provider, unless a device was asked for, whose absence is NoDevice.
    """
    if is_replaced():
        return True
    try:
        onnxruntime = importlib.import_module("onnxruntime")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{_NEEDS}; run: pip install onnxruntime", name=error.name) from None
    if session_hook.release_of(onnxruntime) < (1, 24):
        raise ImportError(f"{_NEEDS}, and this is {onnxruntime.__version__}; run: pip install --upgrade onnxruntime")
    hook = session_hook.install(onnxruntime)
    merged = hook.options | {name.strip().lower(): str(value) for name, value in (options or {}).items()}
    usable = hook.is_usable(merged, named=not default)
    if usable and options:
        chosen_report(merged)  # raises now what each session would
    hook.options, hook.default = merged, hook.default or default
    return usable
