"""Writes ResNet-18 from a checkpoint in the operators that PyTorch exports it to, without needing PyTorch."""

from __future__ import annotations

from typing import Any

import onnx
import onnx.parser
from safetensors.numpy import load_file


def resnet18(checkpoint: str) -> onnx.ModelProto:
    weights = load_file(checkpoint)
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[batch,3,height,width] image) => (float[batch,1000] logits) {}'
    )

    def node(op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        model.graph.initializer.extend(onnx.numpy_helper.from_array(weights[i], i) for i in inputs if i in weights)
        output = output or f"v{len(model.graph.node)}"
        model.graph.node.append(onnx.helper.make_node(op, inputs, [output], **attributes))
        return output

    def unit(x: str, conv: str, norm: str, stride: int = 1) -> str:
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        y = node("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        return node(
            "BatchNormalization", y, *(f"{norm}.{p}" for p in ("weight", "bias", "running_mean", "running_var"))
        )

    x = node("Relu", unit("image", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{i}" for layer in range(1, 5) for i in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = node("Relu", unit(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        skip = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = node("Relu", node("Add", unit(y, f"{block}.conv2", f"{block}.bn2"), skip))
    node("Gemm", node("Flatten", node("GlobalAveragePool", x)), "fc.weight", "fc.bias", output="logits", transB=1)
    return model
