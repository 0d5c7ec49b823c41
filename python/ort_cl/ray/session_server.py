"""A Ray Serve deployment that batches requests to a session."""

from __future__ import annotations

import asyncio
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ray import serve
from starlette.requests import Request
from starlette.responses import Response

from ..element_types import numpy_type
from ..loaded import NodeArg
from ..native import Options
from .batching import Batcher, Job
from .predictor import Model, load_session
from .requests import CLIENT_ERRORS, Refusal, json_response, read_object, refusal

_JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "O": {str}}  # by a dtype's kind


# Serve's default of 5 requests at once could never fill a batch.
@serve.deployment(max_ongoing_requests=128)
class SessionServer:
    """Answers POST {"inputs": {name: nested lists}} with {"outputs": {name: nested lists}}.

    Requests are joined along their first dimension where the graph shows that no row affects another. join_rows=True
    joins them regardless, and False never does.
    """

    def __init__(
        self,
        model: Model,
        options: Options | None = None,
        *,
        join_rows: bool | None = None,
        max_batch_size: int = 32,
        batch_wait_seconds: float = 0.005,
        max_request_bytes: int = 16 << 20,
    ) -> None:
        self._session = load_session(model, options)
        self._batcher = Batcher(self._session, join_rows)
        self._max_request_bytes = max_request_bytes
        for value in self._session.get_inputs() + self._session.get_outputs():
            if not value.type.startswith("tensor"):
                raise ValueError(f'"{value.name}" is a {value.type}; SessionServer takes and gives only tensors')
        batcher: Any = self._run_batch
        batcher.set_max_batch_size(max_batch_size)
        batcher.set_batch_wait_timeout_s(batch_wait_seconds)

    async def __call__(self, request: Request) -> Response:
        try:
            job = Job(self._feeds((await read_object(request, ["inputs"], self._max_request_bytes)).get("inputs")))
            try:
                result = await self._run_batch(job)
            finally:  # Serve cancels this task when the client disconnects
                job.abandon()
            if isinstance(result, Exception):
                raise result
        except CLIENT_ERRORS as error:
            return refusal(error)
        names = [value.name for value in self._session.get_outputs()]
        return json_response({"outputs": dict(zip(names, map(_lists, result), strict=True))})

    @serve.batch
    async def _run_batch(self, jobs: list[Job]) -> list[Any]:
        await asyncio.to_thread(self._batcher.run, jobs)
        return [job.result for job in jobs]

    def _feeds(self, inputs: Any) -> dict[str, NDArray[Any]]:
        declared = {value.name: value for value in self._session.get_inputs()}
        if not isinstance(inputs, dict) or inputs.keys() != declared.keys():
            raise Refusal(400, f'"inputs" must be an object with the keys {list(declared)}')
        return {name: _array(value, inputs[name]) for name, value in declared.items()}


def _array(declared: NodeArg, lists: Any) -> NDArray[Any]:
    """NumPy alone would turn 1.5 or "1" into an integer, or 1e40 into infinity, without a word."""
    dtype = numpy_type(declared.element_type)
    try:
        items = np.array(lists, object)
        if set(map(type, items.ravel())) <= _JSON_TYPES.get(dtype.kind, {int, float}):
            with np.errstate(over="raise"):
                return np.array(lists, dtype)
    except (ValueError, OverflowError, FloatingPointError):
        pass
    raise Refusal(400, f'input "{declared.name}": want lists of equal lengths whose items fit a {declared.type}')


def _lists(array: NDArray[Any]) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if "float" not in array.dtype.name:
        return array.tolist()
    items = array.astype(np.float64).astype(object)
    items[~np.isfinite(array)] = None
    return items.tolist()
