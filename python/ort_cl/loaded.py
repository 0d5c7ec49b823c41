"""A model that the library has loaded: what it declares, and one run of it."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import abi, errors
from .assignment import with_assigned_gpu
from .element_types import numpy_type
from .interrupt import interruptible
from .native import Handle, Options, api, c_text, create_options
from .value import OrtValue, from_array, from_sequence, new_handle


@dataclass(frozen=True)
class NodeArg:
    """What a model declares about an input or output."""

    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]
    element_type: int  # ONNX's number, or 0 if the value is no tensor


class LoadedModel:
    def __init__(
        self, source: str | bytes, options: Options, external_dir: str | None, initializers: Mapping[str, OrtValue]
    ) -> None:
        checked = create_options(with_assigned_gpu(options))
        for name, value in initializers.items():
            api().options_set_initializer(checked, c_text(name), value._handle)
        self._handle = Handle(api().session_release)
        if isinstance(source, bytes):
            api().session_create_from_memory(
                source, len(source), external_dir and c_text(external_dir), checked, self._handle
            )
        else:
            api().session_create(c_text(source), checked, self._handle)
        self.inputs, self.outputs = self._declared(abi.INPUT), self._declared(abi.OUTPUT)
        self.overridable = self._declared(abi.OVERRIDABLE_INITIALIZER)
        self.output_names = [output.name for output in self.outputs]
        self._required = [value.name for value in self.inputs if not value.type.startswith("optional")]
        self._sequences = {value.name for value in self.inputs if "seq(" in value.type}
        self._element_types = {value.name: value.element_type for value in self.inputs + self.overridable}

    def run(self, names: Sequence[str], feeds: Mapping[str, Any], cancel: Handle | None) -> list[OrtValue]:
        if missing := [name for name in self._required if name not in feeds]:
            raise ValueError(f"the inputs {missing} are missing from the feed, which has {list(feeds)}")
        feeds = {name: value for name, value in feeds.items() if value is not None or name in self._required}
        values = [self._feed(name, value) for name, value in feeds.items()]
        inputs = (ctypes.c_void_p * len(values))(*(value._handle.value for value in values))
        outputs = (ctypes.c_void_p * len(names))()
        arguments = (self._handle, _names(feeds), inputs, len(inputs), _names(names), outputs, len(outputs))
        try:
            interruptible(functools.partial(api().session_run, *arguments), cancel)
        finally:  # Ctrl-C may come after the outputs have been made
            results = [OrtValue(new_handle(output)) for output in outputs]
        return results

    def rows_are_independent(self, feeds: Mapping[str, Any]) -> bool:
        values, answer = [self._feed(name, value) for name, value in feeds.items()], ctypes.c_int32()
        inputs = (ctypes.c_void_p * len(values))(*(value._handle.value for value in values))
        api().session_rows_are_independent(self._handle, _names(feeds), inputs, len(inputs), answer)
        return bool(answer)

    def _feed(self, name: str, value: Any) -> OrtValue:
        if isinstance(value, OrtValue):
            return value
        # Lists and Python's scalars have no type of their own, so they take the model's. Arrays are never cast.
        declared = 0 if hasattr(value, "dtype") else self._element_types.get(name)
        try:
            if value is None:
                raise ValueError("got None, want an array")
            if name in self._sequences and isinstance(value, list | tuple):
                return from_sequence(value)
            return from_array(np.asarray(value, numpy_type(declared) if declared else None))
        except (TypeError, ValueError, OverflowError, errors.InvalidArgument) as error:
            raise errors.InvalidArgument(f'input "{name}": {error}') from None

    def _declared(self, role: int) -> list[NodeArg]:
        count, info, values = ctypes.c_size_t(), abi.ValueInfo(), []
        api().session_count(self._handle, role, count)
        for index in range(count.value):
            api().session_describe(self._handle, role, index, info)
            axes = range(info.rank)
            shape = [info.shape[i] if info.shape[i] >= 0 else info.dim_names[i].decode() or None for i in axes]
            name = info.name.decode(errors="surrogateescape")
            values.append(NodeArg(name, info.onnx_type.decode(), shape, info.type))
        return values


def _names(names: Collection[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(names))(*map(c_text, names))
