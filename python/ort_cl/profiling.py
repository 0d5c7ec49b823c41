"""Kernel times as a trace, in the JSON format that Perfetto and Chrome read."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .saving import whole_file

Kernel = Mapping[str, Any]  # an entry of stats()["kernels"]

_MOST_EVENTS = 1_000_000
_HOST_TRACK, _DEVICE_TRACK = 0, 1


class Trace:
    """Collects the runs of a model that was loaded with the option profile."""

    def __init__(self) -> None:
        self.start_time_ns = time.time_ns()
        self._start = time.perf_counter_ns()
        self._lock = threading.Lock()
        self._events: list[dict[str, Any]] = []

    @contextmanager
    def run(self, stats: Callable[[], Mapping[str, Any]]) -> Iterator[None]:
        """Runs take turns, because stats describes only the last."""
        with self._lock:
            start = time.perf_counter_ns()
            yield
            if len(self._events) < _MOST_EVENTS:
                self._add("Session", "model_run", _HOST_TRACK, start, time.perf_counter_ns() - start, {})
                self.add_kernels(stats().get("kernels", ()), start)

    def add_kernels(self, kernels: Iterable[Kernel], start: int | None = None) -> None:
        """The device reports only durations, so the kernels are laid end to end."""
        at = self._start if start is None else start
        for kernel in kernels:
            nodes = [node["name"] for node in kernel["nodes"]]
            facts = {"op_name": operators(kernel), "nodes": nodes, "bytes": kernel["bytes"], "flops": kernel["flops"]}
            self._add("Kernel", kernel["implementation"], _DEVICE_TRACK, at, kernel["nanoseconds"], facts)
            at += kernel["nanoseconds"]

    def write(self, path: Path) -> None:
        with self._lock, whole_file(path, "wb") as file:
            file.write(json.dumps(self._events).encode())

    def _add(self, category: str, name: str, track: int, start: int, duration: int, facts: dict[str, Any]) -> None:
        where = {"pid": os.getpid(), "tid": track, "ts": (start - self._start) / 1e3, "dur": duration / 1e3}
        self._events.append({"cat": category, "name": name, "ph": "X", **where, "args": facts})


def operators(kernel: Kernel) -> str:
    """Returns the distinct operators that a kernel computes, such as "Conv+Relu"."""
    return "+".join(dict.fromkeys(node["op"] for node in kernel["nodes"]))
