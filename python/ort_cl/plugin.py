"""Makes OpenCLExecutionProvider available in stock ONNX Runtime."""

from __future__ import annotations

import importlib
import threading

from .paths import library_path
from .settings import PROVIDER

# ONNX Runtime knows the provider's memory as the device type "gpu" with this vendor_id.
VENDOR_ID = 0x4F43

_NEEDS = "ort_cl.register() needs ONNX Runtime 1.24 or later; run: pip install --upgrade onnxruntime"
_lock = threading.Lock()


def register() -> None:
    """Registers the provider. Calling it again does nothing.

    From ONNX Runtime 1.25, a session can then take providers=["OpenCLExecutionProvider"]. 1.24 needs
    SessionOptions.add_provider_for_devices.
    """
    try:
        onnxruntime = importlib.import_module("onnxruntime")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(_NEEDS, name=error.name) from None
    if PROVIDER in onnxruntime.get_available_providers():  # as it is when ort_cl stands in for onnxruntime
        return
    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise ImportError(_NEEDS)
    with _lock:
        if not any(device.ep_name == PROVIDER for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(PROVIDER, library_path())
