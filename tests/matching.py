"""What it means for a result to match a reference."""

import numpy as np

import ort_cl

# Bounds on the largest error divided by the reference's largest magnitude.
FP32_OPERATOR = 1e-5
FP16_OPERATOR = 2e-3
FP32_MODEL = 1e-3
FP16_MODEL = 2e-2
INT8_MODEL = 6e-2

MODEL_TOLERANCE = {"fp32": FP32_MODEL, "fp16": FP16_MODEL, "int4": FP16_MODEL}


def on_gpu(runner):
    return any(device.type == "gpu" and device.name == runner.stats()["device"] for device in ort_cl.devices())


def assert_matches(got, want, tolerance, what="result"):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), what
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite], err_msg=what)
    got, want = got[finite].astype(np.float64), want[finite].astype(np.float64)
    error, scale = np.abs(got - want).max(initial=0), np.abs(want).max(initial=0)
    assert error <= tolerance * scale, f"{what}: off by {error:.3g} where the largest magnitude is {scale:.3g}"
