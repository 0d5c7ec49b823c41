"""The choice of a Ray worker's GPU, among made-up devices."""

from types import SimpleNamespace

import pytest

from ort_cl.assignment import assigned_gpus

INTEL, NVIDIA, AMD = "Intel(R) Corporation", "NVIDIA Corporation", "Advanced Micro Devices, Inc."


@pytest.mark.parametrize(
    ("promised", "gpus", "variables", "chosen"),
    [
        (["3"], [INTEL, NVIDIA], {"CUDA_VISIBLE_DEVICES": "3"}, [2]),
        (["0"], [INTEL], {"CUDA_VISIBLE_DEVICES": "0"}, []),
        (["1"], [INTEL, AMD, AMD], {"HIP_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "1"}, [3]),
        (["1"], [AMD], {"ROCR_VISIBLE_DEVICES": "1"}, [1]),
        (["1"], [INTEL, "AMD", "AMD"], {"HIP_VISIBLE_DEVICES": "1"}, [3]),
        (["1"], ["AMD", "AMD"], {"ROCR_VISIBLE_DEVICES": "1"}, [2]),
        (["1"], [NVIDIA, INTEL], {"ZE_AFFINITY_MASK": "1"}, [2]),
        (["2", "0"], [INTEL] * 3, {"ONEAPI_DEVICE_SELECTOR": "level_zero:2,0"}, [3, 1]),
        (["1"], [NVIDIA] * 2, {}, [2]),
        (["0"], [], {}, []),
    ],
)
def test_a_workers_gpus(promised, gpus, variables, chosen):
    kinds = [(INTEL, "cpu"), *((vendor, "gpu") for vendor in gpus)]
    found = [SimpleNamespace(index=i, vendor=vendor, type=kind, uuid="") for i, (vendor, kind) in enumerate(kinds)]
    for device in found:
        device.platform = "rusticl" if device.vendor == "AMD" else device.vendor
    assert [device.index for device in assigned_gpus(promised, found, variables)] == chosen
