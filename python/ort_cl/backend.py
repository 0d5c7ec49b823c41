"""ort_cl as a backend for ONNX's test runner and other users of onnx.backend. It needs the onnx package.

The module itself serves as the backend: `onnx.backend.test.BackendTest(ort_cl.backend)`. ONNX knows only the devices
"CPU" and "CUDA", so "CPU" stands for whichever OpenCL device the options choose.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from .session import InferenceSession

# ONNX's test runner passes its tolerances on to the backend.
_RUNNER_KEYWORDS = ("rtol", "atol")


class BackendRep(base.BackendRep):
    """A loaded model."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a mapping from names, a list in the model's order, or the one input."""
        if not isinstance(inputs, Mapping):
            names = [value.name for value in self.session.get_inputs()]
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(names):
                raise ValueError(f"got {len(values)} inputs, but the model takes {names}")
            inputs = dict(zip(names, values, strict=True))
        return tuple(self.session.run(None, inputs, **kwargs))


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Loads a model. Keywords are ort_cl's options."""
        if not cls.supports_device(device):
            raise ValueError(f'device: got {device!r}, want "CPU"; choose an OpenCL device with ORT_CL_DEVICE')
        options = {name: value for name, value in kwargs.items() if name not in _RUNNER_KEYWORDS}
        return BackendRep(InferenceSession(model.SerializeToString(), provider_options=[options]))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on a tensor for each input that it names. The keyword opset_version sets its version."""
        feeds = dict(zip(filter(None, node.input), inputs, strict=True))
        untyped = onnx.helper.make_empty_tensor_value_info
        graph = onnx.helper.make_graph(
            [node], "node", [*map(untyped, feeds)], [*map(untyped, filter(None, node.output))]
        )
        version = kwargs.pop("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device, **kwargs).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
