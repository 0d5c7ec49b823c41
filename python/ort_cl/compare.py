"""Compares a model's results with ONNX Runtime's, and finds the node where they part."""

from __future__ import annotations

import functools
import graphlib
import importlib
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from .native import Options
from .session import InferenceSession
from .settings import EXTERNAL_DATA_FOLDER, SessionOptions


def relative_error(got: Any, want: Any) -> float:
    """The largest error over want's largest magnitude. It is infinite for any difference but a float's rounding."""
    if isinstance(got, list) and isinstance(want, list) and len(got) == len(want):
        return max(map(relative_error, got, want), default=0.0)
    got, want = np.asarray(got), np.asarray(want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return math.inf
    if want.dtype.kind != "f":
        return 0.0 if np.array_equal(got, want) else math.inf
    finite = np.isfinite(want)
    if not (np.isfinite(got[finite]).all() and np.array_equal(got[~finite], want[~finite], equal_nan=True)):
        return math.inf
    error = float(np.abs(got[finite].astype(np.float64) - want[finite]).max(initial=0))
    scale = float(np.abs(want[finite]).max(initial=0))
    return error / scale if scale else math.inf if error else 0.0


class Reference:
    """ONNX Runtime's CPU provider on one model and one set of inputs, without its graph optimisations."""

    def __init__(self, path: Path, feeds: Mapping[str, Any]) -> None:
        self._onnxruntime = importlib.import_module("onnxruntime")
        self._path, self._feeds = path, feeds
        self._model = onnx.load(path, load_external_data=False)

    def has_narrow_floats(self) -> bool:
        graph = self._model.graph
        types = [*(t.data_type for t in graph.initializer), *(v.type.tensor_type.elem_type for v in graph.input)]
        return onnx.TensorProto.FLOAT16 in types or onnx.TensorProto.BFLOAT16 in types

    def outputs(self) -> list[Any]:
        return self._theirs(str(self._path))(None)

    def first_difference(self, output: str, options: Options, tolerance: float) -> tuple[onnx.NodeProto, float] | None:
        """Bisects the nodes that a wrong output depends on, for one whose inputs are right and whose output isn't.

        Each try asks for one value, so the nodes before it are fused as they are in the whole model.
        """
        graph = self._model.graph
        producers = {name: node for node in graph.node for name in node.output if name}
        reads = {name: [read for read in _reads(node) if read in producers] for name, node in producers.items()}
        declared = {value.name for value in graph.output}
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in producers if name not in declared)
        exposed = self._model.SerializeToString()
        theirs, ours = self._theirs(exposed), InferenceSession(exposed, self._folder(SessionOptions()), None, [options])

        @functools.cache
        def error(name: str) -> float:
            return relative_error(ours.run([name], self._feeds), theirs([name]))

        if output not in producers or error(output) <= tolerance:
            return None
        order, cleared = list(graphlib.TopologicalSorter(reads).static_order()), set[str]()
        while True:
            open_names = _ancestors(output, reads) - cleared
            suspects = [name for name in order if name in open_names]
            # A right value may hide a wrong one before it, so the last node's own inputs are always tried.
            suspects = suspects or [name for name in reads[output] if error(name) > tolerance]
            if not suspects:
                return producers[output], error(output)
            if error(middle := suspects[(len(suspects) - 1) // 2]) > tolerance:
                output = middle
            else:
                cleared |= {middle, *_ancestors(middle, reads)}

    def _theirs(self, model: str | bytes) -> Callable[[list[str] | None], list[Any]]:
        settings = self._folder(self._onnxruntime.SessionOptions())
        settings.graph_optimization_level = self._onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.log_severity_level = 4

        @functools.cache
        def session() -> Any:
            return self._onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])

        def run(names: list[str] | None) -> list[Any]:
            try:
                return list(session().run(names, self._feeds))
            except Exception as error:  # its errors have no narrower base
                raise ValueError(f"there is nothing to compare with, since onnxruntime failed: {error}") from None

        return run

    def _folder(self, settings: Any) -> Any:
        settings.add_session_config_entry(EXTERNAL_DATA_FOLDER, str(self._path.absolute().parent))
        return settings


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (value.name for value in attribute.g.output)
        for inner in attribute.g.node:
            yield from _reads(inner)


def _ancestors(name: str, reads: Mapping[str, list[str]]) -> set[str]:
    found, pending = set[str](), [name]
    while pending:
        new = set(reads[pending.pop()]) - found
        found |= new
        pending += new
    return found
