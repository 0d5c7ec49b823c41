"""IOBinding: inputs and outputs that stay attached between runs, and can stay on the device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import abi, errors
from .native import Handle, api, c_text
from .value import HasHandle, OrtValue, from_array, from_pointer, location, new_handle


class IOBinding:
    """Inputs and outputs that stay attached between runs. Give each thread its own."""

    def __init__(self, session: HasHandle) -> None:
        self._session_handle = session._handle
        # Holding the values keeps the arrays that they share alive. None is an output that each run makes anew.
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._handle = Handle(api().binding_release)
        api().binding_create(session._handle, self._handle)

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self.bind_ortvalue_input(name, from_array(np.asarray(arr_on_cpu)))

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """Binds host memory, which must outlive the binding."""
        self.bind_ortvalue_input(name, _host_memory(name, device_type, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        api().binding_set_input(self._handle, c_text(name), ortvalue._handle)
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Each run makes a new tensor on "cpu" or "opencl", or writes the host memory at buffer_ptr."""
        if buffer_ptr is None:
            api().binding_request_output(self._handle, c_text(name), location(device_type))
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError(f'output "{name}": a buffer_ptr needs an element_type and a shape')
        else:
            self.bind_ortvalue_output(name, _host_memory(name, device_type, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        if ortvalue._memory is not None and not ortvalue._memory.flags.writeable:
            raise errors.InvalidArgument(f'output "{name}": its array is read-only; bind a copy')
        api().binding_set_output(self._handle, c_text(name), ortvalue._handle)
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """Returns the last run's outputs, in the order in which they were bound."""
        return [bound or self._output(name) for name, bound in self._outputs.items()]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        # A bound array is written again by the next run.
        return [value.numpy() if value._memory is None else value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        api().binding_clear(self._handle, abi.INPUT)
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        api().binding_clear(self._handle, abi.OUTPUT)
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Has nothing to wait for: every call returns with its copies finished."""

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for: a run returns with its outputs written."""

    def _output(self, name: str) -> OrtValue:
        handle = new_handle()
        api().binding_output(self._handle, c_text(name), handle)
        return OrtValue(handle)


def _host_memory(name: str, device_type: str, element_type: Any, shape: Sequence[int], address: int) -> OrtValue:
    if location(device_type) != abi.HOST:
        raise errors.InvalidArgument(f'"{name}": OpenCL memory has no addresses; bind an OrtValue instead')
    return from_pointer(address, element_type, shape)
