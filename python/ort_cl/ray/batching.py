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


def run_jobs(session: InferenceSession, jobs: Sequence[Job]) -> None:
    """Gives each job its result. Those that differ only in their first dimension share a run."""
    declared = session.get_inputs() + session.get_outputs()
    has_rows = all(value.shape and not isinstance(value.shape[0], int) for value in declared)
    groups = defaultdict[object, list[Job]](list)
    for job in jobs:
        shapes = [array.shape for array in job.feeds.values()]
        joins = has_rows and all(shapes) and len({shape[0] for shape in shapes}) == 1
        groups[tuple(shape[1:] for shape in shapes) if joins else id(job)].append(job)
    for group in groups.values():
        if len(group) == 1 or not _run_joined(session, group):
            for job in group:
                job.result = _run(session, [job], job.feeds)


def _run_joined(session: InferenceSession, jobs: list[Job]) -> bool:
    """Fails if any job is at fault, or if the outputs don't divide by rows."""
    feeds = {name: np.concatenate([job.feeds[name] for job in jobs]) for name in jobs[0].feeds}
    bounds = [0, *itertools.accumulate(len(next(iter(job.feeds.values()))) for job in jobs)]
    outputs = _run(session, jobs, feeds)
    if isinstance(outputs, Exception) or any(np.shape(output)[:1] != (bounds[-1],) for output in outputs):
        return False
    for job, (start, end) in zip(jobs, itertools.pairwise(bounds), strict=True):
        job.result = [output[start:end] for output in outputs]
    return True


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
