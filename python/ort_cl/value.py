"""OrtValue: a tensor on the host or on a session's device."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import abi, errors
from .element_types import numpy_type, onnx_type
from .native import Handle, api

if TYPE_CHECKING:
    from .session import InferenceSession

_LOCATIONS = {"cpu": abi.HOST, "opencl": abi.DEVICE, "gpu": abi.DEVICE}


class OrtValue:
    """A tensor. Make one with the static methods, or get one from an IOBinding."""

    def __init__(self, handle: Handle, memory: NDArray[Any] | None = None) -> None:
        self._handle = handle
        self._memory = memory  # what the tensor points into, if the library doesn't own it

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        *,
        session: InferenceSession | None = None,
    ) -> OrtValue:
        """On "cpu" it shares a dense array's memory. On "opencl" it is a copy that only session can use."""
        host = from_array(numpy_obj)
        if location(device_type) == abi.HOST:
            return host
        handle = new_handle()
        api().tensor_upload(_owner(session), host._handle, handle)
        return OrtValue(handle)

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        *,
        session: InferenceSession | None = None,
    ) -> OrtValue:
        """Makes a tensor for a run to write."""
        code = onnx_type(element_type)
        if location(device_type) == abi.HOST:
            return from_array(np.zeros(shape, numpy_type(code)))
        handle = new_handle()
        api().tensor_allocate(_owner(session), code, _dims(shape), len(shape), handle)
        return OrtValue(handle)

    def numpy(self) -> NDArray[Any]:
        """Returns a copy of the elements."""
        info = self._info()
        array = np.empty(info.shape[: info.rank] if info.rank else (), numpy_type(info.type))
        if info.type == abi.STRING:
            array.reshape(-1)[:] = [self._string(i) for i in range(info.elements)]
        else:
            api().tensor_read(self._handle, array.ctypes.data, array.nbytes)
        return array

    def shape(self) -> list[int]:
        info = self._info()
        return [info.shape[i] for i in range(info.rank)]

    def element_type(self) -> int:
        """Returns ONNX's number for the type."""
        return int(self._info().type)

    def device_name(self) -> str:
        return "cpu" if self._info().location == abi.HOST else "opencl"

    def _info(self) -> abi.TensorInfo:
        info = abi.TensorInfo()
        api().tensor_describe(self._handle, info)
        return info

    def _string(self, index: int) -> str:
        text, length = ctypes.c_void_p(), ctypes.c_size_t()
        api().tensor_string(self._handle, index, text, length)
        try:
            return ctypes.string_at(text, length.value).decode()
        finally:
            api().free(text)


def new_handle(value: int | None = None) -> Handle:
    return Handle(api().tensor_release, value)


def location(device_type: str) -> int:
    if device_type not in _LOCATIONS:
        raise errors.InvalidArgument(f"device_type: got {device_type!r}, want one of {', '.join(_LOCATIONS)}")
    return _LOCATIONS[device_type]


def from_array(array: NDArray[Any]) -> OrtValue:
    """Shares the array's memory if it is dense, aligned and in the machine's byte order, and copies it otherwise."""
    if array.dtype.kind in "OSUT":
        return _from_strings(array)
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
    return from_pointer(array.ctypes.data, array.dtype, array.shape, array)


def from_pointer(address: int, element_type: Any, shape: Sequence[int], memory: NDArray[Any] | None = None) -> OrtValue:
    code, handle = onnx_type(element_type), new_handle()
    api().tensor_wrap(code, _dims(shape), len(shape), address, math.prod(shape) * numpy_type(code).itemsize, handle)
    return OrtValue(handle, memory)


def _from_strings(array: NDArray[Any]) -> OrtValue:
    strings = [item if isinstance(item, bytes) else str(item).encode() for item in array.flat]
    count, handle = len(strings), new_handle()
    pointers, lengths = (ctypes.c_char_p * count)(*strings), (ctypes.c_size_t * count)(*map(len, strings))
    api().tensor_create_strings(_dims(array.shape), array.ndim, pointers, lengths, count, handle)
    return OrtValue(handle)


def _dims(shape: Sequence[int]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(shape))(*shape)


def _owner(session: InferenceSession | None) -> Handle:
    if session is None:
        raise errors.InvalidArgument("a device tensor belongs to one session; pass it as session=")
    return session._handle
