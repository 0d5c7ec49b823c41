"""The OpenCL devices that the library can see."""

from __future__ import annotations

import ctypes
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import abi, errors
from .native import Options, api, call_for_json, create_options
from .paths import library_path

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
    overlays: list[str]  # the faster kernels that it gets
    reserve_overlays: list[str]  # those that it can run, and gets with overlays=all or by tuning
    quirks: list[dict[str, str]]  # each has a symptom, a remedy and a source
    tested: bool  # if not, each kind of kernel is checked at its first use


def devices(options: Options | None = None) -> list[Device]:
    """Lists the devices as they are under some options. With none, NoDevice's message says what to install."""
    count = ctypes.c_size_t()
    api().device_count(count)
    return [_describe(index, options or {}) for index in range(count.value)]


def has_device() -> bool:
    """Programs ask this before they fork their workers, so it leaves the library unloaded if it can."""
    if api.cache_info().currsize == 0 and Path(sys.executable).name.startswith("python"):
        count = "import ctypes as c, sys; sys.exit(c.CDLL(sys.argv[1]).ort_cl_device_count(c.byref(c.c_size_t())))"
        probe = [sys.executable, "-I", "-c", count, library_path()]
        return subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
    try:
        api().device_count(ctypes.c_size_t())
    except errors.NoDevice:
        return False
    return True


def self_test(device: Device, options: Options | None = None) -> dict[str, str]:
    """Builds and runs every kind of kernel. Returns each one's problem, which is empty if it passed."""
    return checks_and_rates(device, options or {})[0]


def checks_and_rates(device: Device, options: Options) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """Returns what self_test does, and the measured speeds."""
    report = _report(device.index, options, test=True)
    return {check["name"]: check["problem"] for check in report["checks"]}, report.get("rates", [])


def _report(index: int, options: Options, *, test: bool) -> dict[str, Any]:
    return chosen_report({**options, "device": index, "device_id": 0}, test=test)


def chosen_report(options: Options, *, test: bool = False) -> dict[str, Any]:
    """Describes the device that the options choose."""
    return call_for_json(lambda handle, text: api().device_report(handle, test, text), create_options(options))


def _describe(index: int, options: Options) -> Device:
    info = abi.DeviceInfo()
    api().device_describe(index, info)
    capabilities = {name: getattr(info, name) for name in _NUMBERS}
    capabilities |= {"images": bool(info.has_images), "extensions": info.extensions.decode().split()}
    texts = {name: getattr(info, name).decode(errors="replace") for name in _TEXTS}
    report = _report(index, options, test=False)
    capabilities |= report["capabilities"]
    kernels = {name: report[name] for name in ("overlays", "reserve_overlays", "quirks", "tested")}
    return Device(index=index, capabilities=capabilities, **texts, **kernels)
