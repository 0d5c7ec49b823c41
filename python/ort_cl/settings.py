"""SessionOptions, RunOptions and providers, as ONNX Runtime's callers give them."""

from __future__ import annotations

import copy
import enum
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import errors
from .device import devices, has_device
from .interrupt import new_cancel
from .native import Options, api
from .replace import is_replaced
from .session_hook import PROVIDER as PROVIDER
from .value import OrtValue

Providers = Sequence[str | tuple[str, Options]]

# The configuration entry that says where the external data of a model in memory is.
EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"

_CONFIG_PREFIX = f"ep.{PROVIDER.lower()}."
_log = logging.getLogger("ort_cl")


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1


@dataclass
class SessionOptions:
    """Settings for a session."""

    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    # These tune ONNX Runtime's own executor. They are accepted, and change nothing here.
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _dimensions: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, init=False, repr=False)

    def add_initializer(self, name: str, ort_value: OrtValue) -> None:
        """Replaces the model's weight of this name, type and shape. A session copies the value as it loads."""
        if not isinstance(ort_value, OrtValue):
            raise TypeError(f'initialiser "{name}": got {type(ort_value).__name__}, want an OrtValue')
        if name in self._initializers:
            raise errors.InvalidArgument(f'initialiser "{name}" has already been added')
        self._initializers[name] = ort_value

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the inputs' dimensions of this name, so that kernels are compiled for that size."""
        self._dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        raise errors.NotImplemented(f"ort_cl doesn't read denotations such as {denotation}; override it by its name")

    def add_session_config_entry(self, key: str, value: str) -> None:
        """A key ep.openclexecutionprovider.NAME sets the option NAME."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"SessionOptions has no configuration entry {key!r}")
        return self._entries[key]

    def _snapshot(self) -> SessionOptions:
        """A session loads again when it is unpickled, and mustn't see what was set for later sessions."""
        own = SessionOptions()
        vars(own).update({name: copy.copy(value) for name, value in vars(self).items()})
        return own


class RunOptions:
    """Setting terminate, from any thread, stops the runs that were given this object."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self._terminate = False
        self._cancel = new_cancel()
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        """The entries tune ONNX Runtime's own executor, and change nothing here."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"RunOptions has no configuration entry {key!r}")
        return self._entries[key]

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        (api().cancel_request if value else api().cancel_reset)(self._cancel)
        self._terminate = value


def chosen_options(
    session_options: SessionOptions, providers: Providers | None, provider_options: Sequence[Options] | None
) -> dict[str, Any]:
    """Collects the options meant for this provider, from all three places where a caller may put them."""
    if isinstance(providers, str):
        raise ValueError(f"providers: got the string {providers!r}, want a list of names")
    providers = providers or [PROVIDER]
    if provider_options and not (isinstance(provider_options, Sequence) and len(provider_options) == len(providers)):
        raise ValueError(f"provider_options: want a list with a dict for each of {list(providers)}")
    named: dict[str, Options] = {}
    for i, provider in enumerate(providers):
        name, options = (provider, {}) if isinstance(provider, str) else provider
        if not isinstance(options, Mapping):
            raise ValueError(f"providers: got {provider!r}, want a name or a pair of a name and a dict")
        named[name] = {**options, **(provider_options[i] if provider_options else {})}
    if session_options.optimized_model_filepath:
        _log.warning("ort_cl writes no optimized model to %s", session_options.optimized_model_filepath)
    if PROVIDER not in named and not is_replaced():
        _log.warning("ort_cl runs this model on OpenCL, though it was asked for %s", ", ".join(named))
    entries = {key.lower(): value for key, value in session_options._entries.items()}
    if entries.get("ep.context_enable") == "1":
        _log.warning("ort_cl writes no EPContext model for ep.context_enable; the plugin for ONNX Runtime does")
    configured = {key.removeprefix(_CONFIG_PREFIX): entries[key] for key in entries if key.startswith(_CONFIG_PREFIX)}
    if session_options.enable_profiling:
        configured["profile"] = "true"
    if session_options._dimensions:
        configured["dimensions"] = ",".join(f"{name}={size}" for name, size in session_options._dimensions.items())
    return {**configured, **named.get(PROVIDER, {})}


def get_available_providers() -> list[str]:
    """Lists OpenCLExecutionProvider if there is a device, and otherwise nothing."""
    return [PROVIDER] if has_device() else []


def get_device() -> str:
    """Returns "GPU" if there is one, and otherwise "CPU"."""
    try:
        return "GPU" if any(device.type == "gpu" for device in devices()) else "CPU"
    except errors.NoDevice:
        return "CPU"


def set_default_logger_severity(level: int) -> None:
    """0 shows debugging messages, 1 information, 2 warnings, 3 errors, and 4 nothing."""
    api().set_log_level(level)
    _log.setLevel(logging.DEBUG + 10 * level)


def disable_telemetry_events() -> None:
    """Exists for ONNX Runtime's callers: ort_cl has no telemetry."""
