"""ONNX's element types as NumPy dtypes."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import errors

# The keys are ort_cl_type.
_NUMPY = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "object",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
}
_ML_DTYPES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
}
# The library packs these from the low bits up. NumPy gives each element a byte.
PACKED_BITS = {21: 4, 22: 4, 23: 4, 25: 2, 26: 2}
_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "object": "string",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}
_CODES = {name: code for code, name in (_NUMPY | _ML_DTYPES).items()}


@functools.cache
def numpy_type(code: int) -> np.dtype[Any]:
    if code in _NUMPY:
        return np.dtype(_NUMPY[code])
    if code not in _ML_DTYPES:
        raise errors.NotImplemented(f"ONNX's element type {code} has no NumPy form here; Cast it in the model")
    try:
        ml_dtypes = importlib.import_module("ml_dtypes")
    except ModuleNotFoundError:
        raise errors.Fail(f"NumPy has no {_ML_DTYPES[code]}; run: pip install ml_dtypes") from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _ML_DTYPES[code]))
    return dtype


@functools.cache
def onnx_type(element_type: Any) -> int:
    """Takes whatever np.dtype takes, or ONNX's own number."""
    if isinstance(element_type, int):
        return element_type
    name = np.dtype(element_type).name
    if name not in _CODES:
        raise errors.InvalidArgument(f"a tensor can't hold {name}; convert it with astype")
    return _CODES[name]


def onnx_name(code: int) -> str:
    name = (_NUMPY | _ML_DTYPES)[code]
    return _ONNX_NAMES.get(name, name.replace("_", ""))


def is_plain(dtype: np.dtype[Any]) -> bool:
    """Whether the library can use a dense array of this type as it is."""
    return dtype.isnative and dtype.kind not in "OSUT" and onnx_type(dtype) not in PACKED_BITS


def pack(array: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    spread = np.unpackbits(array.reshape(-1, 1).view(np.uint8), axis=1, count=bits, bitorder="little")
    return np.packbits(spread, bitorder="little")


def unpack(packed: NDArray[np.uint8], bits: int, count: int) -> NDArray[np.uint8]:
    spread = np.unpackbits(packed, count=count * bits, bitorder="little").reshape(count, bits)
    return np.packbits(spread, axis=1, bitorder="little")
