"""Chooses the GPU that Ray gave this worker."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from . import errors
from .device import Device, devices
from .native import Options

# The variables that Ray sets: a pattern in the vendor's name, and whether its driver hides the other GPUs itself.
_VARIABLES = {
    "ROCR_VISIBLE_DEVICES": (r"advanced micro devices|\bamd\b", True),
    "HIP_VISIBLE_DEVICES": (r"advanced micro devices|\bamd\b", False),
    "ZE_AFFINITY_MASK": ("intel", True),
    "ONEAPI_DEVICE_SELECTOR": ("intel", False),
    "CUDA_VISIBLE_DEVICES": ("nvidia", True),
}
# These platforms read none of them.
_MESA = ("rusticl", "Clover")


def with_assigned_gpu(options: Options) -> Options:
    """In a worker that was promised GPUs, device_id counts among those. A device that is named is left alone."""
    ray = sys.modules.get("ray")
    promised = [str(gpu) for gpu in ray.get_gpu_ids()] if ray and ray.is_initialized() else []
    if not promised:
        return options
    chosen: dict[str, Any] = {name.strip().lower(): value for name, value in options.items()}
    if str(chosen.get("device", "")).strip().lower() not in ("", "gpu"):
        return options
    given, wanted = assigned_gpus(promised, devices(), os.environ), int(chosen.get("device_id", 0))
    if not 0 <= wanted < len(given):
        raise errors.NoDevice(
            f"Ray gave this worker the GPUs {promised}, but OpenCL shows {len(given)} of them, so there is no "
            f"device_id {wanted}; install the GPU's OpenCL driver on every node. The devices are "
            f"{[device.name for device in devices()]}"
        )
    return {**chosen, "device": given[wanted].index, "device_id": 0}


def assigned_gpus(promised: Sequence[str], found: Sequence[Device], variables: Mapping[str, str]) -> list[Device]:
    gpus = [device for device in found if device.type == "gpu"]
    for name, (vendor, hides_others) in _VARIABLES.items():
        if variables.get(name, "").removeprefix("level_zero:").split(",") == list(promised):
            gpus = [gpu for gpu in gpus if re.search(vendor, gpu.vendor.lower())]
            if hides_others and not any(gpu.platform in _MESA for gpu in gpus):
                return gpus
            break
    return [gpu for name in promised for i, gpu in enumerate(gpus) if name in (str(i), f"GPU-{gpu.uuid}")]
