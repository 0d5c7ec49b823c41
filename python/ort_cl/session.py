"""InferenceSession, with the methods of ONNX Runtime's."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from . import errors
from .binding import IOBinding
from .fingerprint import Fingerprint, fingerprint, unversioned, verify, versioned
from .interrupt import interruptible
from .loaded import LoadedModel, NodeArg
from .native import Handle, Options, api, call_for_json
from .profiling import Trace
from .repeat import Repeater
from .replace import is_replaced, note_session
from .settings import EXTERNAL_DATA_FOLDER, PROVIDER, Providers, RunOptions, SessionOptions, chosen_options
from .value import OrtValue

_T = TypeVar("_T")
_NOT_PICKLED = ("_loaded", "_repeater", "_trace")
_lazy_loading = threading.Lock()
# Each run in flight has scratch memory of its own, and a few keep a device busy.
_background = ThreadPoolExecutor(4, "ort_cl run_async")


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says about itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Runs an ONNX model on an OpenCL device. Several threads may run one session at once.

    It pickles as its source and options, and the copy loads the model at its first use.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Options] | None = None,
        **executor_settings: Any,
    ) -> None:
        """executor_settings, such as disabled_optimizers, tune ONNX Runtime's executor and change nothing here."""
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._source = path_or_bytes if isinstance(path_or_bytes, bytes) else str(Path(path_or_bytes).absolute())
        self._sess_options = sess_options._snapshot() if sess_options else SessionOptions()
        self._providers = [PROVIDER]
        self._fingerprint: Fingerprint | None = None
        self._trace = Trace() if self._sess_options.enable_profiling else None
        self._load(chosen_options(self._sess_options, providers, provider_options))

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[NDArray[Any]]:
        """Returns the named outputs, or all of them. Feeds are arrays, OrtValues, nested lists or scalars.

        A sequence is a list of arrays, and an empty optional is None.
        """
        names = output_names or self._loaded.output_names
        if run_options is None and self._trace is None:  # the usual case, in which a call's microsecond counts
            return self._repeater.run(names, input_feed, None)
        return self._call(self._repeater.run, run_options, names, input_feed)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Like run, with OrtValues on both sides. The outputs are on the host."""
        names = output_names or self._loaded.output_names
        return self._call(self._loaded.run, run_options, names, input_dict_ort_values)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls callback(outputs, user_data, error), where error is "" on success."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feeds, run_options), ""
            except Exception as error:  # the callback is the only way to report it
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        _background.submit(work).add_done_callback(lambda done: done.result())  # logs what the callback raised

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session_handle is not self._handle:
            raise errors.InvalidArgument("the IOBinding is another session's; make one with this one's io_binding()")
        self._call(interruptible, run_options, functools.partial(api().binding_run, iobinding._handle))

    def end_profiling(self) -> str:
        """Writes the runs so far as a trace for Perfetto, and returns its path, or "" without enable_profiling."""
        if self._trace is None:
            return ""
        path = f"{self._sess_options.profile_file_prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
        self._trace.write(Path(path))
        self._trace = None
        return path

    def get_profiling_start_time_ns(self) -> int:
        return self._trace.start_time_ns if self._trace else 0

    def stats(self) -> dict[str, Any]:
        """Returns counted facts about the session and its last run."""
        return call_for_json(api().session_stats, self._handle)

    def rows_are_independent(self, input_feed: Mapping[str, Any]) -> bool:
        """Whether the graph shows that feeds of these shapes, divided along their first axis, give the same rows."""
        return self._loaded.rows_are_independent(input_feed)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._loaded.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._loaded.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Lists the weights that a feed may replace for one run."""
        return list(self._loaded.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        metadata = call_for_json(api().session_metadata, self._handle)
        return ModelMetadata(**{name: metadata[name] for name in ModelMetadata.__annotations__})

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Options] | None = None
    ) -> None:
        """Loads the model again with other options. If that fails, the session stays as it was."""
        self._load(chosen_options(self._sess_options, providers, provider_options))

    def disable_fallback(self) -> None:
        """Exists for ONNX Runtime's callers: ort_cl never falls back to another provider."""

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        if isinstance(self._source, str) and self._fingerprint is None:
            self._fingerprint = fingerprint(Path(self._source))
        return versioned({name: value for name, value in vars(self).items() if name not in _NOT_PICKLED})

    def __setstate__(self, pickled: tuple[int, dict[str, Any]]) -> None:
        vars(self).update(unversioned(pickled))
        self._trace = Trace() if self._sess_options.enable_profiling else None

    @property
    def _handle(self) -> Handle:
        return self._loaded._handle

    @functools.cached_property
    def _loaded(self) -> LoadedModel:
        """Only an unpickled session gets here."""
        with _lazy_loading:
            if "_loaded" not in vars(self):
                self._load(self._provider_options[PROVIDER])
            return self._loaded

    @functools.cached_property
    def _repeater(self) -> Repeater:
        return Repeater(self._loaded)

    def _call(self, run: Callable[..., _T], run_options: RunOptions | None, *arguments: Any) -> _T:
        cancel, trace = run_options._cancel if run_options else None, self._trace
        if trace is None:
            return run(*arguments, cancel)
        with trace.run(self.stats):
            return run(*arguments, cancel)

    def _load(self, options: Options) -> None:
        if isinstance(self._source, str) and self._fingerprint:
            verify(Path(self._source), self._fingerprint)
        external_dir = self._sess_options._entries.get(EXTERNAL_DATA_FOLDER)
        self._loaded = LoadedModel(self._source, options, external_dir, self._sess_options._initializers)
        self._repeater = Repeater(self._loaded)
        if is_replaced():
            note_session(self.stats()["device"])
        self._provider_options = {PROVIDER: {name: str(value) for name, value in options.items()}}
