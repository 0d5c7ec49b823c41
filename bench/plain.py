"""Writes a converted model again in plain operators, as optimum exports transformers' Llama and Qwen2."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_OPSET, _IR_VERSION = 18, 8


def write_plain(folder: Path) -> Path:
    """Returns a model beside the fp16 or fp32 one that `ort-cl convert` wrote, which shares its file of weights."""
    path = folder / "plain.onnx"
    onnx.save(_Export(folder).model(), path)
    return path


class _Export:
    def __init__(self, folder: Path) -> None:
        self._folder, self._config = folder, json.loads((folder / "config.json").read_text())
        fused = onnx.load(folder / "model.onnx", load_external_data=False)
        self._weights = {tensor.name: tensor for tensor in fused.graph.initializer}
        self._type = self._weights["model.norm.weight"].data_type
        self._dtype = helper.tensor_dtype_to_np_dtype(self._type)
        self._heads, self._kv_heads = self._config["num_attention_heads"], self._config["num_key_value_heads"]
        self._size = self._config["hidden_size"] // self._heads
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def model(self) -> onnx.ModelProto:
        tied, table = self._config.get("tie_word_embeddings"), "model.embed_tokens.weight"
        x = self._op("Gather", self._op("Transpose", table) if tied else table, "input_ids")
        mask, angles = self._mask(), self._angles()
        for layer in range(self._config["num_hidden_layers"]):
            scope = f"model.layers.{layer}"
            attended = self._attention(layer, self._norm(f"{scope}.input_layernorm", x), mask, angles)
            x = self._op("Add", x, self._op("MatMul", attended, f"{scope}.self_attn.o_proj.weight"))
            x = self._op("Add", x, self._mlp(f"{scope}.mlp", self._norm(f"{scope}.post_attention_layernorm", x)))
        self._op("MatMul", self._norm("model.norm", x), table if tied else "lm_head.weight", output="logits")

        describe = helper.make_tensor_value_info
        lengths = {"input_ids": "length", "attention_mask": "total", "position_ids": "length"}
        inputs = [describe(name, TensorProto.INT64, ["batch", length]) for name, length in lengths.items()]
        outputs = [describe("logits", self._type, ["batch", "length", self._config["vocab_size"]])]
        for cache in (f"{i}.{kind}" for i in range(self._config["num_hidden_layers"]) for kind in ("key", "value")):
            inputs += [describe(f"past_key_values.{cache}", self._type, ["batch", self._kv_heads, "past", self._size])]
            outputs += [describe(f"present.{cache}", self._type, ["batch", self._kv_heads, "total", self._size])]
        read = {name for node in self._nodes for name in node.input}
        weights = [tensor for name, tensor in self._weights.items() if name in read]
        graph = helper.make_graph(self._nodes, "plain", inputs, outputs, weights + self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)

    def _op(self, op: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Adds a node. An input that isn't a name is a constant."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self._constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self._constants)}"))
            names.append(value if isinstance(value, str) else self._constants[-1].name)
        output = output or f"{op}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, names, [output], **attributes))
        return output

    def _dim(self, x: str, axis: int) -> str:
        return self._op("Gather", self._op("Shape", x), axis)

    def _shape(self, *dims: str | int) -> str:
        return self._op("Concat", *(self._op("Unsqueeze", dim, [0]) for dim in dims), axis=0)

    def _mask(self) -> str:
        op, past = self._op, self._dim("past_key_values.0.key", 2)
        total = op("Add", past, self._dim("input_ids", 1))
        queries = op("Unsqueeze", op("Range", past, total, 1), [0, 1, 3])
        keys = op("Unsqueeze", op("Range", 0, total, 1), [0, 1, 2])
        rows = op("Unsqueeze", op("Range", 0, self._dim("input_ids", 0), 1), [1, 2, 3])
        padding = op("Reshape", op("Cast", "attention_mask", to=TensorProto.BOOL), [-1])
        unpadded = op("Gather", padding, op("Add", keys, op("Mul", rows, self._dim("attention_mask", 1))))
        return op("And", op("LessOrEqual", keys, queries), unpadded)

    def _angles(self) -> list[str]:
        op, exponents = self._op, np.arange(0, self._size, 2) / self._size
        frequencies = (self._config["rope_theta"] ** -exponents).astype(np.float32).reshape(1, -1, 1)
        frequencies = op("Expand", frequencies, self._shape(self._dim("position_ids", 0), 1, 1))
        positions = op("Cast", op("Unsqueeze", "position_ids", [1]), to=TensorProto.FLOAT)
        half = op("Transpose", op("MatMul", frequencies, positions), perm=[0, 2, 1])
        whole = op("Concat", half, half, axis=-1)
        return [op("Unsqueeze", op("Cast", op(turn, whole), to=self._type), [1]) for turn in ("Cos", "Sin")]

    def _norm(self, scope: str, x: str) -> str:
        op, epsilon = self._op, np.float32(self._config["rms_norm_eps"])
        wide = op("Cast", x, to=TensorProto.FLOAT)
        root = op("Sqrt", op("Add", op("ReduceMean", op("Pow", wide, np.float32(2)), [-1]), epsilon))
        return op("Mul", f"{scope}.weight", op("Cast", op("Mul", wide, op("Div", np.float32(1), root)), to=self._type))

    def _mlp(self, scope: str, x: str) -> str:
        op = self._op
        gate, up = (op("MatMul", x, f"{scope}.{name}_proj.weight") for name in ("gate", "up"))
        return op("MatMul", op("Mul", op("Mul", gate, op("Sigmoid", gate)), up), f"{scope}.down_proj.weight")

    def _attention(self, layer: int, x: str, mask: str, angles: list[str]) -> str:
        op, scope = self._op, f"model.layers.{layer}.self_attn.qkv_proj"
        rows = self._dim(x, 0), self._dim(x, 1)
        projected = [op("MatMul", x, weight) for weight in self._unpacked(f"{scope}.weight")]
        if f"{scope}.bias" in self._weights:
            projected = [op("Add", *pair) for pair in zip(self._unpacked(f"{scope}.bias"), projected, strict=True)]
        by_heads = self._shape(*rows, -1, self._size)
        q, k, v = (op("Transpose", op("Reshape", y, by_heads), perm=[0, 2, 1, 3]) for y in projected)
        k, v = self._cached(f"{layer}.key", self._rotated(k, *angles)), self._cached(f"{layer}.value", v)

        scale, zero = self._dtype.type(self._size**-0.25), self._dtype.type(0)
        k = op("Transpose", k, perm=[0, 1, 3, 2])
        scores = op("MatMul", op("Mul", self._rotated(q, *angles), scale), op("Mul", k, scale))
        weights = op("Softmax", op("Add", scores, op("Where", mask, zero, self._dtype.type(-np.inf))), axis=-1)
        attended = op("MatMul", op("Where", op("IsNaN", weights), zero, weights), v)
        return op("Reshape", op("Transpose", attended, perm=[0, 2, 1, 3]), self._shape(*rows, -1))

    def _unpacked(self, name: str) -> list[Any]:
        packed = numpy_helper.to_array(self._weights[name], str(self._folder))
        return np.split(packed, np.cumsum([self._heads, self._kv_heads]) * self._size, axis=-1)

    def _rotated(self, x: str, cos: str, sin: str) -> str:
        op, half = self._op, self._size // 2
        first, second = op("Slice", x, [0], [half], [3]), op("Slice", x, [half], [self._size], [3])
        return op("Add", op("Mul", x, cos), op("Mul", op("Concat", op("Neg", second), first, axis=-1), sin))

    def _cached(self, name: str, rows: str) -> str:
        """Appends rows to a cache, and returns it with a copy for each head."""
        op = self._op
        present = op("Concat", f"past_key_values.{name}", rows, axis=-2, output=f"present.{name}")
        batch, total, group = self._dim(present, 0), self._dim(present, 2), self._heads // self._kv_heads
        copies = op(
            "Expand", op("Unsqueeze", present, [2]), self._shape(batch, self._kv_heads, group, total, self._size)
        )
        return op("Reshape", copies, self._shape(batch, self._heads, total, self._size))
