"""OrtValue: a tensor on the host or on a device."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from . import abi, errors
from .assignment import with_assigned_gpu
from .element_types import PACKED_BITS, numpy_type, onnx_name, onnx_type, pack, unpack
from .native import Handle, api, create_options

# "cuda" is what programs written for ONNX Runtime call a GPU.
_LOCATIONS = {"cpu": abi.HOST, "opencl": abi.DEVICE, "gpu": abi.DEVICE, "cuda": abi.DEVICE}
_DLPACK_DEVICES = {abi.HOST: 1, abi.DEVICE: 4}


class HasHandle(Protocol):
    """A session, for the modules that a session itself needs."""

    @property
    def _handle(self) -> Handle: ...


class OrtValue:
    """A tensor. Make one with the static methods, or get one from an IOBinding.

    A device value belongs to its device: every session there uses it without a copy.
    """

    def __init__(self, handle: Handle, memory: NDArray[Any] | None = None) -> None:
        self._handle = handle
        self._memory = memory  # what the tensor points into, if the library doesn't own it

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        *,
        session: HasHandle | None = None,
    ) -> OrtValue:
        """On "cpu" it shares a dense array's memory. On "opencl" it is a copy.

        That goes to session's device, or else to the GPU that device_id counts to, where 0 is the default device.
        """
        host = from_array(numpy_obj)
        if location(device_type) == abi.HOST:
            return host
        handle = new_handle()
        if session:
            api().tensor_upload(session._handle, host._handle, handle)
        else:
            options = create_options(with_assigned_gpu({"device_id": device_id} if device_id else {}))
            api().tensor_upload_to(options, host._handle, handle)
        return OrtValue(handle)

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        *,
        session: HasHandle | None = None,
    ) -> OrtValue:
        """Makes a tensor of zeros, for a run to write."""
        zeros = np.zeros(shape, numpy_type(onnx_type(element_type)))
        return OrtValue.ortvalue_from_numpy(zeros, device_type, device_id, session=session)

    @staticmethod
    def from_dlpack(data: Any, /) -> OrtValue:
        """Shares the memory of a dense host tensor, such as one of PyTorch's."""
        return from_array(np.from_dlpack(data))

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._shared().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_DEVICES[self._info().location], 0

    def numpy(self) -> NDArray[Any]:
        """Returns the array whose memory the value shares, or else a copy of the elements."""
        if self._memory is not None and self.element_type() not in PACKED_BITS:
            return self._memory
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

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        """Overwrites the elements, on the host or the device, with others of the same type and shape."""
        source = from_array(data.numpy() if isinstance(data, OrtValue) else data)
        got, want = (f"{value.data_type()} {value.shape()}" for value in (source, self))
        if got != want:
            raise errors.InvalidArgument(f"got {got}, want {want}")
        if self._memory is not None and not self._memory.flags.writeable:
            raise errors.InvalidArgument("the value's array is read-only; make the value from a copy")
        api().tensor_write(self._handle, source.data_ptr(), source.tensor_size_in_bytes())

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
        return "opencl" if self._info().location == abi.DEVICE else "cpu"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.device_name() != "cpu":
            raise TypeError("an OrtValue on a device can't leave its process; pickle its numpy() instead")
        return from_array, (self.numpy(),)

    def _shared(self) -> NDArray[Any]:
        """Returns an array over a host value's own memory, which keeps the value alive."""
        code = self.element_type()
        if self.device_name() != "cpu" or not self.is_tensor() or code == abi.STRING or code in PACKED_BITS:
            raise BufferError("DLPack takes only host tensors whose elements are whole bytes; numpy() gives a copy")
        if self._memory is not None:
            return self._memory
        memory = (ctypes.c_byte * self.tensor_size_in_bytes()).from_address(self.data_ptr())
        vars(memory)["owner"] = self
        return np.frombuffer(memoryview(memory), numpy_type(code)).reshape(self.shape())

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
