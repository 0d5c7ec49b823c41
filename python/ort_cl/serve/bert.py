"""The graph of a BERT checkpoint, for the sentence-transformers models that come with no ONNX file."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy

from .. import errors

# protobuf holds no more.
_MOST_BYTES = 2**31 - 2**20
_SUPPORTED = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}


def bert_model(config: Mapping[str, Any], checkpoint: Path) -> bytes:
    advice = "export the model to onnx/model.onnx, as sentence-transformers' ONNX backend does"
    for key, value in _SUPPORTED.items():
        if config.get(key, value) != value:
            raise errors.NotImplemented(f"{checkpoint}: its {key} is {config[key]!r}, and not {value!r}; {advice}")
    try:
        weights = {name.removeprefix("bert."): array for name, array in safetensors.numpy.load_file(checkpoint).items()}
    except (safetensors.SafetensorError, TypeError) as error:
        raise ValueError(f"{checkpoint}: can't be read ({error}); download it again") from None
    if 4 * sum(array.size for array in weights.values()) > _MOST_BYTES:
        raise errors.NotImplemented(f"{checkpoint}: is over 2 GiB in fp32; {advice}")
    nodes, constants = list[onnx.NodeProto](), list[onnx.TensorProto]()

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(onnx.helper.make_node(operator, inputs, [f"value{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def weight(name: str, transposed: bool = False) -> str:
        if name not in weights:
            raise ValueError(f"{checkpoint}: has no {name}; {advice}")
        array = weights[name].astype(np.float32)
        constants.append(onnx.numpy_helper.from_array(array.T if transposed else array, name))
        return name

    def dense(x: str, name: str) -> str:
        return node("Add", node("MatMul", x, weight(f"{name}.weight", transposed=True)), weight(f"{name}.bias"))

    def add_and_norm(x: str, y: str, name: str) -> str:
        scale, bias = weight(f"{name}.LayerNorm.weight"), weight(f"{name}.LayerNorm.bias")
        return node("LayerNormalization", node("Add", x, y), scale, bias, epsilon=config.get("layer_norm_eps", 1e-12))

    def look_up(table: str, indices: str) -> str:
        return node("Gather", weight(f"embeddings.{table}_embeddings.weight"), indices)

    zero, one = node("Constant", value_int=0), node("Constant", value_int=1)
    positions = node("Range", zero, node("Gather", node("Shape", "input_ids"), one), one)
    x = node("Add", look_up("word", "input_ids"), look_up("token_type", zero))
    x = add_and_norm(x, look_up("position", positions), "embeddings")
    attention = {"domain": "com.microsoft", "num_heads": config["num_attention_heads"]}
    for layer in (f"encoder.layer.{i}" for i in range(config["num_hidden_layers"])):
        projected = [dense(x, f"{layer}.attention.self.{name}") for name in ("query", "key", "value")]
        attended = node("MultiHeadAttention", *projected, "", "attention_mask", **attention)
        x = add_and_norm(x, dense(attended, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        hidden = node("Gelu", dense(x, f"{layer}.intermediate.dense"))
        x = add_and_norm(x, dense(hidden, f"{layer}.output.dense"), f"{layer}.output")

    info = onnx.helper.make_tensor_value_info
    inputs = [info(name, onnx.TensorProto.INT32, ["batch", "tokens"]) for name in ("input_ids", "attention_mask")]
    output = info(x, onnx.TensorProto.FLOAT, ["batch", "tokens", config["hidden_size"]])
    graph = onnx.helper.make_graph(nodes, "bert", inputs, [output], constants)
    opsets = [onnx.helper.make_opsetid("", 20), onnx.helper.make_opsetid("com.microsoft", 1)]
    return bytes(onnx.helper.make_model(graph, opset_imports=opsets).SerializeToString())
