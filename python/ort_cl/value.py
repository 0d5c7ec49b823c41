"""OrtValue: a tensor on the host or on a session's device."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import abi, errors
from .element_types import PACKED_BITS, numpy_type, onnx_name, onnx_type, pack, unpack
from .native import Handle, api

if TYPE_CHECKING:
    from .session import InferenceSession

# "cuda" is what programs written for ONNX Runtime call a GPU.
_LOCATIONS = {"cpu": abi.HOST, "opencl": abi.DEVICE, "gpu": abi.DEVICE, "cuda": abi.DEVICE}


class OrtValue:
    """A tensor. Make one with the static methods, or get one from an IOBinding.

    Each session has device memory of its own, so a device value belongs to the first session that it is given to.
    """

    def __init__(self, handle: Handle, memory: NDArray[Any] | None = None) -> None:
        self._handle = handle
        self._memory = memory  # what the tensor points into, if the library doesn't own it
        self._awaits_session = False

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        *,
        session: InferenceSession | None = None,
    ) -> OrtValue:
        """On "cpu" it shares a dense array's memory. On "opencl" it is a copy, uploaded now if session is given."""
        on_device = location(device_type) == abi.DEVICE
        value = from_array(numpy_obj.copy() if on_device else numpy_obj)
        value._awaits_session = on_device
        if session:
            value._handle_in(session._handle)
        return value

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        *,
        session: InferenceSession | None = None,
    ) -> OrtValue:
        """Makes a tensor of zeros, for a run to write."""
        zeros = np.zeros(shape, numpy_type(onnx_type(element_type)))
        return OrtValue.ortvalue_from_numpy(zeros, device_type, session=session)

    def numpy(self) -> NDArray[Any]:
        """Returns the array whose memory the value shares, or else a copy of the elements."""
        if self._memory is not None and self.element_type() not in PACKED_BITS:
            return self._memory.copy() if self._awaits_session else self._memory
        info = self._info()
        shape, dtype = info.shape[: info.rank] if info.rank else [], numpy_type(info.type)
        if info.type == abi.STRING:
            return np.array([self._string(i) for i in range(info.elements)], dtype).reshape(shape)
        bits = PACKED_BITS.get(info.type)
        array = np.empty(info.bytes, np.uint8) if bits else np.empty(shape, dtype)
        api().tensor_read(self._handle, array.ctypes.data, array.nbytes)
        return unpack(array, bits, info.elements).view(dtype).reshape(shape) if bits else array

    def contents(self) -> Any:
        """Returns a tensor as an array, a sequence as a list of arrays, and an empty optional as None."""
        info = self._info()
        if info.type == abi.SEQUENCE:
            return [self._item(i).numpy() for i in range(info.elements)]
        return None if info.type == abi.NONE else self.numpy()

    def update_inplace(self, np_arr: NDArray[Any]) -> None:
        """Overwrites a value that was made on "cpu" from an array."""
        if self._memory is None or self.element_type() in PACKED_BITS:
            raise errors.NotImplemented("only a host value made from an array can be updated; bind a new value")
        if (np_arr.dtype, np_arr.shape) != (self._memory.dtype, self._memory.shape):
            want = f"{self._memory.dtype} {self.shape()}"
            raise errors.InvalidArgument(f"got {np_arr.dtype} {list(np_arr.shape)}, want {want}")
        self._memory[...] = np_arr

    def data_ptr(self) -> int:
        """Returns the address of a host value's elements."""
        if self.device_name() != "cpu":
            raise errors.InvalidArgument("OpenCL memory has no addresses; bind the OrtValue itself")
        address = ctypes.c_void_p()
        api().tensor_data(self._handle, address)
        return address.value or 0

    def data_type(self) -> str:
        """Returns text such as "tensor(float)"."""
        return f"tensor({onnx_name(self.element_type())})"

    def is_tensor(self) -> bool:
        return self.element_type() not in (abi.SEQUENCE, abi.NONE)

    def has_value(self) -> bool:
        return self.element_type() != abi.NONE

    def tensor_size_in_bytes(self) -> int:
        return int(self._info().bytes)

    def shape(self) -> list[int]:
        info = self._info()
        return [info.shape[i] for i in range(info.rank)]

    def element_type(self) -> int:
        """Returns ONNX's number for the type."""
        return int(self._info().type)

    def device_name(self) -> str:
        return "opencl" if self._awaits_session or self._info().location == abi.DEVICE else "cpu"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.device_name() != "cpu":
            raise TypeError("an OrtValue on a device can't leave its process; pickle its numpy() instead")
        return from_array, (self.numpy(),)

    def _handle_in(self, session: Handle) -> Handle:
        if self._awaits_session:
            uploaded = new_handle()
            api().tensor_upload(session, self._handle, uploaded)
            self._handle, self._memory, self._awaits_session = uploaded, None, False
        return self._handle

    def _info(self) -> abi.TensorInfo:
        info = abi.TensorInfo()
        api().tensor_describe(self._handle, info)
        return info

    def _item(self, index: int) -> OrtValue:
        handle = new_handle()
        api().sequence_item(self._handle, index, handle)
        return OrtValue(handle)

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
    bits = PACKED_BITS.get(onnx_type(array.dtype))
    memory = pack(array, bits) if bits else array
    return from_pointer(memory.ctypes.data, array.dtype, array.shape, memory)


def from_sequence(arrays: Sequence[Any]) -> OrtValue:
    items, handle = [from_array(np.asarray(array)) for array in arrays], new_handle()
    api().sequence_create((ctypes.c_void_p * len(items))(*(item._handle.value for item in items)), len(items), handle)
    return OrtValue(handle)


def from_pointer(address: int, element_type: Any, shape: Sequence[int], memory: NDArray[Any] | None = None) -> OrtValue:
    code, handle = onnx_type(element_type), new_handle()
    bits = math.prod(shape) * (PACKED_BITS.get(code) or 8 * numpy_type(code).itemsize)
    api().tensor_wrap(code, _dims(shape), len(shape), address, (bits + 7) // 8, handle)
    return OrtValue(handle, memory)


def _from_strings(array: NDArray[Any]) -> OrtValue:
    strings = [item if isinstance(item, bytes) else str(item).encode() for item in array.flat]
    count, handle = len(strings), new_handle()
    pointers, lengths = (ctypes.c_char_p * count)(*strings), (ctypes.c_size_t * count)(*map(len, strings))
    api().tensor_create_strings(_dims(array.shape), array.ndim, pointers, lengths, count, handle)
    return OrtValue(handle)


def _dims(shape: Sequence[int]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(shape))(*shape)
