"""InferenceSession, with the methods of ONNX Runtime's."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import abi, errors
from .binding import IOBinding
from .element_types import numpy_type
from .native import Handle, Options, api, c_text, create_options, read_json
from .settings import PROVIDER, Providers, RunOptions, SessionOptions, chosen_options
from .value import OrtValue, from_array, new_handle


@dataclass(frozen=True)
class NodeArg:
    """What a model declares about an input or output."""

    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]
    element_type: int  # ONNX's number, or 0 if the value is no tensor


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Runs an ONNX model on an OpenCL device. Several threads may run one session at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Options] | None = None,
    ) -> None:
        self._model = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_path = self._model if isinstance(self._model, str) else None
        self._sess_options = sess_options or SessionOptions()
        self._load(providers, provider_options)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[NDArray[Any]]:
        """Returns the named outputs, or all of them. Feeds are arrays, OrtValues, nested lists or scalars."""
        feeds = {name: self._feed(name, value) for name, value in input_feed.items()}
        return [value.numpy() for value in self.run_with_ort_values(output_names, feeds, run_options)]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Like run, with OrtValues on both sides. The outputs are on the host."""
        feeds = input_dict_ort_values
        if missing := [name for name in self._required if name not in feeds]:
            raise ValueError(f"the inputs {missing} are missing from the feed, which has {list(feeds)}")
        names = output_names or [output.name for output in self._outputs]
        inputs = (ctypes.c_void_p * len(feeds))(*(value._handle.value for value in feeds.values()))
        outputs = (ctypes.c_void_p * len(names))()
        cancel = run_options and run_options._cancel
        api().session_run(self._handle, _names(feeds), inputs, len(feeds), _names(names), outputs, len(names), cancel)
        return [OrtValue(new_handle(output)) for output in outputs]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session_handle is not self._handle:
            raise errors.InvalidArgument(
                "the IOBinding is another session's; make one with this session's io_binding()"
            )
        api().binding_run(iobinding._handle, run_options and run_options._cancel)

    def stats(self) -> dict[str, Any]:
        """Returns counted facts about the session and its last run."""
        return read_json(api().session_stats, self._handle)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._overridable)

    def get_modelmeta(self) -> ModelMetadata:
        metadata = read_json(api().session_metadata, self._handle)
        return ModelMetadata(**{name: metadata[name] for name in ModelMetadata.__annotations__})

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Options] | None = None
    ) -> None:
        """Loads the model again with other options."""
        self._load(providers, provider_options)

    def _load(self, providers: Providers | None, provider_options: Sequence[Options] | None) -> None:
        options = chosen_options(self._sess_options, providers, provider_options)
        handle = Handle(api().session_release)
        if isinstance(self._model, bytes):
            api().session_create_from_memory(self._model, len(self._model), None, create_options(options), handle)
        else:
            api().session_create(c_text(self._model), create_options(options), handle)
        self._handle = handle
        self._providers = [PROVIDER]
        self._provider_options = {PROVIDER: {name: str(value) for name, value in options.items()}}
        self._inputs, self._outputs = _declared(handle, abi.INPUT), _declared(handle, abi.OUTPUT)
        self._overridable = _declared(handle, abi.OVERRIDABLE_INITIALIZER)
        self._required = [value.name for value in self._inputs if not value.type.startswith("optional")]
        self._element_types = {value.name: value.element_type for value in self._inputs + self._overridable}

    def _feed(self, name: str, value: Any) -> OrtValue:
        if isinstance(value, OrtValue):
            return value
        # Lists and Python's scalars have no type of their own, so they take the model's. Arrays are never cast.
        declared = 0 if hasattr(value, "dtype") else self._element_types.get(name)
        try:
            return from_array(np.asarray(value, numpy_type(declared) if declared else None))
        except (TypeError, ValueError, OverflowError, errors.InvalidArgument) as error:
            raise errors.InvalidArgument(f'input "{name}": {error}') from None


def _names(names: Sequence[str] | Mapping[str, Any]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(names))(*map(c_text, names))


def _declared(session: Handle, role: int) -> list[NodeArg]:
    count, info, values = ctypes.c_size_t(), abi.ValueInfo(), []
    api().session_count(session, role, count)
    for index in range(count.value):
        api().session_describe(session, role, index, info)
        shape = [info.shape[i] if info.shape[i] >= 0 else info.dim_names[i].decode() or None for i in range(info.rank)]
        values.append(NodeArg(info.name.decode(errors="surrogateescape"), info.onnx_type.decode(), shape, info.type))
    return values
