"""A model as a step of a Ray Data pipeline."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from .. import errors
from ..native import Options
from ..session import InferenceSession

Batch = dict[str, NDArray[Any]]
Model = InferenceSession | str | os.PathLike[str]


def load_session(model: Model, options: Options | None) -> InferenceSession:
    """Loads now, so that a missing file or GPU fails the worker's start and not its first request."""
    if not isinstance(model, InferenceSession):
        return InferenceSession(model, provider_options=[options or {}])
    if options:
        raise ValueError("a session has its options already; give options only with a path")
    model.get_inputs()
    return model


class Predictor:
    """For Dataset.map_batches. The columns named like the model's inputs are replaced by its outputs.

    model is a session, or a path if the driver has no device. Subclass it to tokenise or pool around a run.
    """

    def __init__(self, model: Model, options: Options | None = None, outputs: Sequence[str] | None = None) -> None:
        self.session = load_session(model, options)
        self._inputs = [value.name for value in self.session.get_inputs()]
        self._outputs = list(outputs or [value.name for value in self.session.get_outputs()])

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> Batch:
        feeds = {name: batch[name] for name in self._inputs if name in batch}
        rest = {name: column for name, column in batch.items() if name not in feeds}
        if taken := [name for name in self._outputs if name in rest]:
            raise errors.InvalidArgument(f"the outputs {taken} would overwrite columns; rename those first")
        results = dict(zip(self._outputs, self.session.run(self._outputs, feeds), strict=True))
        rows = len(next(iter(batch.values())))
        for name, result in results.items():
            if result.shape[:1] != (rows,):
                shape = list(result.shape)
                raise errors.InvalidArgument(
                    f'output "{name}" is {shape}, not one for each of {rows} rows; leave it out'
                )
        return rest | results
