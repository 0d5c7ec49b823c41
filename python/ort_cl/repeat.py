"""Makes a small run that repeats cost one call into the library, in place of several for each tensor."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import errors
from .binding import IOBinding
from .element_types import is_plain
from .interrupt import interruptible
from .loaded import LoadedModel
from .native import Handle, api, call_for_json
from .value import from_array

Arrays = list[NDArray[Any]]

# Above this, the extra copy costs more than the calls that it saves.
_LARGEST_BYTES = 64 << 10
# Ctrl-C can wait for the end of a run that is this short.
_QUICK_SECONDS = 0.05


class Repeater:
    """Runs a model. When the shapes are those of the last two runs, it copies through arrays that stay bound."""

    def __init__(self, model: LoadedModel) -> None:
        self._model = model
        self._last_shapes: object = None
        self._idle: list[_Staged] = []  # a thread takes one out while it uses it
        self._shapes_follow_data = False
        self._may_not_end = call_for_json(api().session_metadata, model._handle)["has_loops"]

    def run(self, names: Sequence[str], feeds: Mapping[str, Any], cancel: Handle | None) -> Arrays:
        try:
            staged = self._idle.pop()
        except IndexError:
            staged = None
        if staged is None or not staged.take(names, feeds):
            return self._run_afresh(names, feeds, cancel)
        try:
            if staged.may_be_slow:
                interruptible(staged.run, cancel)
            elif status := staged.run_unchecked(cancel):  # Ctrl-C and ctypes' checks would cost 4 µs
                api().check(status)
        except errors.InvalidArgument:
            # Either the inputs are wrong, which the plain run reports too, or an output's shape has changed.
            results = self._run_afresh(names, feeds, cancel)
            self._shapes_follow_data = True
            return results
        results = [*map(np.ndarray.copy, staged.outputs)]
        self._idle.append(staged)
        return results

    def _run_afresh(self, names: Sequence[str], feeds: Mapping[str, Any], cancel: Handle | None) -> Arrays:
        start = time.perf_counter()
        results = [value.contents() for value in self._model.run(names, feeds, cancel)]
        slow = self._may_not_end or time.perf_counter() - start > _QUICK_SECONDS
        arrays = [*feeds.values(), *results]
        if self._shapes_follow_data or not all(type(a) is np.ndarray and is_plain(a.dtype) for a in arrays):
            return results
        shapes = [array.shape for array in arrays]
        if shapes == self._last_shapes and len(set(names)) == len(names) and _small(arrays):
            self._idle.append(_Staged(self._model, names, feeds, results, slow))
        self._last_shapes = shapes
        return results


def _small(arrays: Arrays) -> bool:
    return sum(array.nbytes for array in arrays) <= _LARGEST_BYTES


class _Staged:
    def __init__(
        self, model: LoadedModel, names: Sequence[str], feeds: Mapping[str, Any], results: Arrays, may_be_slow: bool
    ) -> None:
        self.may_be_slow = may_be_slow
        self._names = list(names)
        self._inputs = [(name, a.shape, a.dtype, np.empty(a.shape, a.dtype)) for name, a in feeds.items()]
        self.outputs = [np.empty(array.shape, array.dtype) for array in results]
        self._binding = IOBinding(model)
        for name, _, _, array in self._inputs:
            self._binding.bind_cpu_input(name, array)
        for name, array in zip(names, self.outputs, strict=True):
            self._binding.bind_ortvalue_output(name, from_array(array))
        self.run = functools.partial(api().binding_run, self._binding._handle)
        self.run_unchecked = functools.partial(api().library.ort_cl_binding_run, self._binding._handle)

    def take(self, names: Sequence[str], feeds: Mapping[str, Any]) -> bool:
        """Copies the feeds in, if they fit."""
        if list(names) != self._names or len(feeds) != len(self._inputs):
            return False
        for name, shape, dtype, staging in self._inputs:
            array = feeds.get(name)
            if type(array) is not np.ndarray or array.shape != shape or array.dtype != dtype:
                return False
            staging[...] = array
        return True
