"""The OpenCL devices that the library can see."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

from . import abi
from .native import api

_TEXTS = ("name", "vendor", "type", "uuid", "platform", "driver", "version")
_NUMBERS = ("global_memory", "max_alloc", "local_memory", "compute_units", "max_work_group", "compute_capability")


@dataclass(frozen=True)
class Device:
    """One device. Its index, its UUID or part of its name is a value for the option `device`."""

    index: int
    name: str
    vendor: str
    type: str  # "gpu", "cpu" or "accelerator"
    uuid: str  # empty if the driver has none
    platform: str
    driver: str
    version: str
    capabilities: dict[str, Any]  # sizes are in bytes


def devices() -> list[Device]:
    """Lists the devices. With none it raises NoDevice, whose message says what to install."""
    count = ctypes.c_size_t()
    api().device_count(count)
    return [_describe(index) for index in range(count.value)]


def _describe(index: int) -> Device:
    info = abi.DeviceInfo()
    api().device_describe(index, info)
    capabilities = {name: getattr(info, name) for name in _NUMBERS}
    capabilities |= {"images": bool(info.has_images), "extensions": info.extensions.decode().split()}
    texts = {name: getattr(info, name).decode(errors="replace") for name in _TEXTS}
    return Device(index=index, capabilities=capabilities, **texts)
