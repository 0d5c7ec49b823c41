"""Runs several clients' requests to a session as one."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import errors
from ..session import InferenceSession
from ..settings import RunOptions

Arrays = list[NDArray[Any]]

_REMEMBERED_SHAPES = 4096


@dataclass
class Job:
    """One request, whose feeds are in the order of the model's inputs."""

    feeds: dict[str, NDArray[Any]]
    result: Arrays | Exception | None = None
    _abandoned: bool = False
    _run: tuple[Sequence[Job], RunOptions] | None = field(default=None, repr=False)

    def abandon(self) -> None:
        """Stops the job's run, once nobody else is waiting for it."""
        self._abandoned = True
        if (run := self._run) and all(job._abandoned for job in run[0]):
            run[1].terminate = True


class Batcher:
    """With join_rows None, it joins requests only where the graph shows that no row affects another."""

    def __init__(self, session: InferenceSession, join_rows: bool | None) -> None:
        self._session, self._join_rows = session, join_rows
        self._independent: dict[object, bool] = {}

    def run(self, jobs: Sequence[Job]) -> None:
        """Gives each job its result. Those that differ only in their first dimension may share a run."""
        groups = defaultdict[object, list[Job]](list)
        for job in jobs:
            shapes = [array.shape for array in job.feeds.values()]
            joins = self._join_rows is not False and all(shapes) and len({shape[0] for shape in shapes}) == 1
            groups[tuple(shape[1:] for shape in shapes) if joins and shapes[0][0] else id(job)].append(job)
        for group in groups.values():
            if len(group) == 1 or not self._run_joined(group):
                for job in group:
                    job.result = _run(self._session, [job], job.feeds)

    def _run_joined(self, jobs: list[Job]) -> bool:
        """Fails if the rows may interact, if any job is at fault, or if the outputs don't divide by rows."""
        feeds = {name: np.concatenate([job.feeds[name] for job in jobs]) for name in jobs[0].feeds}
        if not (self._join_rows or self._rows_are_independent(feeds)):
            return False
        bounds = [0, *itertools.accumulate(len(next(iter(job.feeds.values()))) for job in jobs)]
        outputs = _run(self._session, jobs, feeds)
        if isinstance(outputs, Exception) or any(np.shape(output)[:1] != (bounds[-1],) for output in outputs):
            return False
        for job, (start, end) in zip(jobs, itertools.pairwise(bounds), strict=True):
            job.result = [output[start:end] for output in outputs]
        return True

    def _rows_are_independent(self, feeds: dict[str, NDArray[Any]]) -> bool:
        shapes = tuple(array.shape for array in feeds.values())
        if shapes not in self._independent:
            if len(self._independent) >= _REMEMBERED_SHAPES:
                self._independent.clear()
            self._independent[shapes] = self._session.rows_are_independent(feeds)
        return self._independent[shapes]


def _run(session: InferenceSession, jobs: list[Job], feeds: dict[str, NDArray[Any]]) -> Arrays | Exception:
    options = RunOptions()
    for job in jobs:
        job._run = (jobs, options)
    try:
        if all(job._abandoned for job in jobs):
            options.terminate = True
        return session.run(None, feeds, options)
    except errors.Error as error:
        return error
    finally:
        for job in jobs:
            job._run = None
