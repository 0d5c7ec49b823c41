"""Lays tensors out in external data files, and fills the files once the graph is known."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from tqdm import tqdm

from .weights import Array

_ALIGNMENT = 4096  # a page, so that a runtime can map each tensor
# File systems serialise writes to one file, so threads need several files to keep them all busy.
_FILE_BYTES = 1 << 30

Declaration = tuple[str, np.dtype[Any], Sequence[int]]
Producer = Callable[[], Iterable[Sequence[Array]]]


@dataclass(frozen=True)
class _Job:
    file: int
    offsets: list[int]
    lengths: list[int]
    produce: Producer


class ExternalData:
    """The files NAME, NAME_1, NAME_2 and so on."""

    def __init__(self, name: str) -> None:
        self.initializers: list[TensorProto] = []
        self._name = name
        self._sizes = [0]
        self._jobs: list[_Job] = []

    def add(self, tensors: Sequence[Declaration], produce: Producer) -> None:
        """Reserves room for tensors that are made together. produce yields the next piece of each."""
        lengths = [math.prod(shape) * dtype.itemsize for _, dtype, shape in tensors]
        if self._sizes[-1] and self._sizes[-1] + sum(lengths) > _FILE_BYTES:
            self._sizes.append(0)
        file, offsets = len(self._sizes) - 1, []
        for (name, dtype, shape), length in zip(tensors, lengths, strict=True):
            offset = -(-self._sizes[file] // _ALIGNMENT) * _ALIGNMENT
            self._sizes[file] = offset + length
            offsets.append(offset)
            tensor = TensorProto(name=name, data_type=helper.np_dtype_to_tensor_dtype(dtype), dims=shape)
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in (("location", self._file_name(file)), ("offset", offset), ("length", length)):
                tensor.external_data.add(key=key, value=str(value))
            self.initializers.append(tensor)
        self._jobs.append(_Job(file, offsets, lengths, produce))

    def write(self, folder: Path, threads: int, progress: bool) -> None:
        """Produces and writes every tensor. The progress bar appears only on a terminal."""
        # Ordering by offset deals neighbouring jobs to different files.
        jobs = sorted(self._jobs, key=lambda job: job.offsets[0]) if threads > 1 else self._jobs
        total = sum(sum(job.lengths) for job in jobs)
        stop = threading.Event()
        with (
            tqdm(total=total, desc="Converting", unit="B", unit_scale=True, disable=None if progress else True) as bar,
            ThreadPoolExecutor(threads) as pool,
        ):
            try:
                for done in as_completed([pool.submit(self._fill, folder, job, stop) for job in jobs]):
                    bar.update(done.result())
            finally:
                stop.set()  # after an error or Ctrl-C, the other threads give up at their next piece
                pool.shutdown(cancel_futures=True)

    def _fill(self, folder: Path, job: _Job, stop: threading.Event) -> int:
        offsets = list(job.offsets)
        descriptor = os.open(folder / self._file_name(job.file), os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            for pieces in job.produce():
                if stop.is_set():
                    break
                for i, piece in enumerate(pieces):
                    rest = np.ascontiguousarray(piece).reshape(-1).view(np.uint8)
                    while rest.size:
                        written = os.pwrite(descriptor, rest.data, offsets[i])
                        offsets[i] += written
                        rest = rest[written:]
        finally:
            os.close(descriptor)
        return sum(job.lengths)

    def _file_name(self, file: int) -> str:
        return f"{self._name}_{file}" if file else self._name
