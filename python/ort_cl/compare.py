"""Compares a model's results with ONNX Runtime's, and finds the node where they part."""

from __future__ import annotations

import functools
import graphlib
import importlib
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from .native import Options
from .session import InferenceSession
from .settings import EXTERNAL_DATA_FOLDER, SessionOptions

# A whole model's tolerances: the largest error over the reference's largest magnitude.
FP32_TOLERANCE, FP16_TOLERANCE, INT8_TOLERANCE = 1e-3, 2e-2, 6e-2

# These round activations to integers, so a difference in a last bit can become a whole step.
_QUANTISERS = ("QuantizeLinear", "DynamicQuantize", "QLinear", "QGemm", "QAttention")
_INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger")


class Difference(NamedTuple):
    """error is the largest one over the reference's largest magnitude, or infinite if rounding can't explain it."""

    error: float
    text: str


def difference(got: Any, want: Any, quantised: bool = False) -> Difference:
    """Integers must be equal, unless they are quantised numbers."""
    if isinstance(got, list) and isinstance(want, list):
        if len(got) != len(want):
            return Difference(math.inf, f"{len(got)} items in place of {len(want)}")
        items = (difference(ours, theirs, quantised) for ours, theirs in zip(got, want, strict=True))
        return max(items, default=Difference(0.0, "no items"))
    got, want = np.asarray(got), np.asarray(want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return Difference(math.inf, f"{got.dtype} {list(got.shape)} in place of {want.dtype} {list(want.shape)}")
    if want.dtype.kind == "f" or (quantised and want.dtype.kind in "iu"):
        return _rounding_difference(got, want)
    unequal = np.count_nonzero(got != want)
    return Difference(math.inf if unequal else 0.0, f"{unequal} of {want.size} elements unequal")


def _rounding_difference(got: Any, want: Any) -> Difference:
    finite = np.isfinite(want)
    if not (np.isfinite(got[finite]).all() and np.array_equal(got[~finite], want[~finite], equal_nan=True)):
        return Difference(math.inf, "NaN or infinity in other places")
    got, want, integers = got[finite].astype(np.float64), want[finite].astype(np.float64), want.dtype.kind != "f"
    error, scale = float(np.abs(got - want).max(initial=0)), float(np.abs(want).max(initial=0))
    if integers:  # A zero point may be near 0, but its steps are no larger for that.
        scale = max(scale, np.iinfo(np.int8).max)
    if error and not scale:
        return Difference(math.inf, f"up to {error:.2g} in place of zeros")
    relative = error / scale if error else 0.0
    return Difference(relative, f"relative error {relative:.2g}")


class Reference:
    """ONNX Runtime's CPU provider on one model and one set of inputs, without its graph optimisations."""

    def __init__(self, path: Path, feeds: Mapping[str, Any]) -> None:
        self._onnxruntime = importlib.import_module("onnxruntime")
        self._path, self._feeds = path, feeds
        self._model = onnx.load(path, load_external_data=False)
        makers = (
            node for node in _nodes(self._model.graph) if node.op_type.startswith(_QUANTISERS + _INTEGER_PRODUCTS)
        )
        self._rounded = {name for node in makers for name in node.output}

    def tolerance(self) -> float:
        """How far rounding alone may move the model's results."""
        graph = self._model.graph
        if any(node.op_type.startswith(_QUANTISERS) or _allows_int8(node) for node in _nodes(graph)):
            return INT8_TOLERANCE
        types = [*(t.data_type for t in graph.initializer), *(v.type.tensor_type.elem_type for v in graph.input)]
        narrow = onnx.TensorProto.FLOAT16 in types or onnx.TensorProto.BFLOAT16 in types
        return FP16_TOLERANCE if narrow else FP32_TOLERANCE

    def differences(self, results: Mapping[str, Any]) -> dict[str, Difference]:
        wanted = self._theirs(str(self._path))(list(results))
        return {name: self._difference(name, results[name], want) for name, want in zip(results, wanted, strict=True)}

    def _difference(self, name: str, got: Any, want: Any) -> Difference:
        is_byte = getattr(want, "dtype", None) in (np.int8, np.uint8)
        return difference(got, want, name in self._rounded or (is_byte and bool(self._rounded)))

    def first_difference(self, output: str, options: Options, tolerance: float) -> tuple[onnx.NodeProto, str] | None:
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
        def differs(name: str) -> Difference:
            return self._difference(name, ours.run([name], self._feeds)[0], theirs([name])[0])

        def error(name: str) -> float:
            return differs(name).error

        if output not in producers or error(output) <= tolerance:
            return None
        order, cleared = list(graphlib.TopologicalSorter(reads).static_order()), set[str]()
        while True:
            open_names = _ancestors(output, reads) - cleared
            suspects = [name for name in order if name in open_names]
            # A right value may hide a wrong one before it, so the last node's own inputs are always tried.
            suspects = suspects or [name for name in reads[output] if error(name) > tolerance]
            if not suspects:
                return producers[output], differs(output).text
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


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _allows_int8(node: onnx.NodeProto) -> bool:
    int8_level = 4
    return any(attribute.name == "accuracy_level" and attribute.i == int8_level for attribute in node.attribute)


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
