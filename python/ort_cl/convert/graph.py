"""The fused decoder graph, in the operators that ONNX Runtime's own model builder uses."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from .architecture import Architecture, Parameter
from .external_data import ExternalData
from .rope import rotary_tables
from .weights import BLOCK, Array, Weights

_CONTRIB = "com.microsoft"
_CONTRIB_OPERATORS = {"GatherBlockQuantized", "GroupQueryAttention", "MatMulNBits", "SkipSimplifiedLayerNormalization"}
_IR_VERSION = 10  # the oldest that has opset 21; onnx's default can be newer than a runtime accepts
_OPSET = 21
_EMBEDDING = "model.embed_tokens.weight"


def build_model(arch: Architecture, precision: str, weights: Weights, data: ExternalData) -> ModelProto:
    """Returns the model. Its weights are only declared, in data, which writes them later."""
    return _Builder(arch, precision, weights, data).model()


class _Builder:
    def __init__(self, arch: Architecture, precision: str, weights: Weights, data: ExternalData) -> None:
        self.arch, self.weights, self.data = arch, weights, data
        self.int4 = precision == "int4"
        self.dtype: np.dtype[Any] = np.dtype(np.float32 if precision == "fp32" else np.float16)
        self.nodes: list[NodeProto] = []

    def model(self) -> ModelProto:
        arch = self.arch
        attention_state = [*self.lengths(), *self.rotary()]
        head = Parameter.single(_EMBEDDING if arch.tied_embeddings else "lm_head.weight", arch.vocabulary, arch.hidden)
        if arch.tied_embeddings:
            head_tensors = self.matrix(head)
            residual = self.tied_embedding(head_tensors)
        else:
            table = self.floats(Parameter.single(_EMBEDDING, arch.vocabulary, arch.hidden))
            residual = self.node("Gather", "model.embed_tokens", [table, "input_ids"])
            head_tensors = self.matrix(head)

        update = None
        for layer in range(arch.layers):
            scope = f"model.layers.{layer}"
            x, residual = self.norm(f"{scope}.input_layernorm", residual, update)
            update = self.attention(f"{scope}.self_attn", layer, x, attention_state)
            x, residual = self.norm(f"{scope}.post_attention_layernorm", residual, update)
            update = self.mlp(f"{scope}.mlp", x)
        x, _ = self.norm("model.norm", residual, update, last=True)
        self.matmul("lm_head", x, head, head_tensors, ["logits"])

        inputs, outputs = self.signature()
        graph = helper.make_graph(self.nodes, arch.family, inputs, outputs, self.data.initializers)
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(_CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="ort_cl")

    def signature(self) -> tuple[list[ValueInfoProto], list[ValueInfoProto]]:
        arch, value = self.arch, helper.make_tensor_value_info
        real = helper.np_dtype_to_tensor_dtype(self.dtype)

        def caches(prefix: str, length: str) -> list[ValueInfoProto]:
            shape: list[str | int] = ["batch_size", arch.kv_heads, length, arch.head_size]
            return [value(name, real, shape) for i in range(arch.layers) for name in _cache_names(prefix, i)]

        ids = value("input_ids", TensorProto.INT64, ["batch_size", "sequence_length"])
        mask = value("attention_mask", TensorProto.INT64, ["batch_size", "total_sequence_length"])
        logits = value("logits", real, ["batch_size", "sequence_length", arch.vocabulary])
        past, present = caches("past_key_values", "past_sequence_length"), caches("present", "total_sequence_length")
        return [ids, mask, *past], [logits, *present]

    def lengths(self) -> list[str]:
        """GroupQueryAttention takes each row's last position and the mask's width, not the mask."""
        ones, one = self.constant("ones", [1]), self.constant("one", 1)
        count = self.node("ReduceSum", "last_position", ["attention_mask", ones], keepdims=0)
        last = self.node("Sub", "last_position", [count, ones])
        width = self.node("Gather", "width", [self.node("Shape", "width", ["attention_mask"]), one], axis=0)
        return [
            self.node("Cast", "last_position", [last], to=TensorProto.INT32),
            self.node("Cast", "width", [width], to=TensorProto.INT32),
        ]

    def rotary(self) -> list[str]:
        names = ["cos_cache", "sin_cache"]
        tables = [t.astype(self.dtype) for t in rotary_tables(self.arch.rope, self.arch.head_size, self.arch.context)]
        self.data.add([(name, self.dtype, tables[0].shape) for name in names], lambda: [tables])
        return names

    def tied_embedding(self, head_tensors: list[str]) -> str:
        scope = "model.embed_tokens"
        if not self.int4:
            table = self.node("Transpose", scope, head_tensors, perm=[1, 0])
            return self.node("Gather", scope, [table, "input_ids"])
        nibbles, scales = head_tensors
        shape = self.constant("embedding_shape", [self.arch.vocabulary, self.arch.hidden // 2])
        inputs = [self.node("Reshape", scope, [nibbles, shape]), "input_ids", scales]
        return self.node(
            "GatherBlockQuantized", scope, inputs, bits=4, block_size=BLOCK, gather_axis=0, quantize_axis=1
        )

    def norm(self, scope: str, residual: str, update: str | None, last: bool = False) -> tuple[str, str]:
        """Adds update to the residual stream. Returns the sum normalised, and the sum."""
        gain, epsilon = self.floats(Parameter.single(f"{scope}.weight", self.arch.hidden)), self.arch.epsilon
        if update is None:
            x = self.node(
                "SimplifiedLayerNormalization", scope, [residual, gain], epsilon=epsilon, axis=-1, stash_type=1
            )
            return x, residual
        x, total = f"{scope}/normalised", f"{scope}/sum"
        outputs = [x] if last else [x, "", "", total]
        return self.node(
            "SkipSimplifiedLayerNormalization", scope, [residual, update, gain], outputs, epsilon=epsilon
        ), total

    def attention(self, scope: str, layer: int, x: str, state: list[str]) -> str:
        arch = self.arch
        queries, keys = arch.heads * arch.head_size, arch.kv_heads * arch.head_size
        parts = [(f"{scope}.q_proj", queries), (f"{scope}.k_proj", keys), (f"{scope}.v_proj", keys)]
        qkv = self.linear(f"{scope}.qkv_proj", x, arch.hidden, parts, arch.qkv_bias)
        attended = self.node(
            "GroupQueryAttention",
            scope,
            [qkv, "", "", *_cache_names("past_key_values", layer), *state],
            [f"{scope}/attended", *_cache_names("present", layer)],
            num_heads=arch.heads,
            kv_num_heads=arch.kv_heads,
            scale=arch.head_size**-0.5,
            softcap=0.0,
            do_rotary=1,
            rotary_interleaved=0,
        )
        return self.projection(f"{scope}.o_proj", attended, queries, arch.hidden, arch.output_bias)

    def mlp(self, scope: str, x: str) -> str:
        arch = self.arch
        gate = self.projection(f"{scope}.gate_proj", x, arch.hidden, arch.mlp, arch.mlp_bias)
        up = self.projection(f"{scope}.up_proj", x, arch.hidden, arch.mlp, arch.mlp_bias)
        silu = self.node("Mul", f"{scope}.act_fn", [gate, self.node("Sigmoid", f"{scope}.act_fn", [gate])])
        gated = self.node("Mul", scope, [silu, up])
        return self.projection(f"{scope}.down_proj", gated, arch.mlp, arch.hidden, arch.mlp_bias)

    def projection(self, scope: str, x: str, inputs: int, outputs: int, bias: bool) -> str:
        return self.linear(scope, x, inputs, [(scope, outputs)], bias)

    def linear(self, scope: str, x: str, inputs: int, parts: list[tuple[str, int]], bias: bool) -> str:
        def stacked(suffix: str, columns: int | None) -> Parameter:
            return Parameter(scope + suffix, tuple((name + suffix, rows) for name, rows in parts), columns)

        weight = stacked(".weight", inputs)
        y = self.matmul(scope, x, weight, self.matrix(weight))
        return self.node("Add", scope, [y, self.floats(stacked(".bias", None))]) if bias else y

    def matmul(
        self, scope: str, x: str, weight: Parameter, tensors: list[str], outputs: list[str] | None = None
    ) -> str:
        if not self.int4:
            return self.node("MatMul", scope, [x, *tensors], outputs)
        sizes = {"K": weight.columns, "N": weight.rows}
        return self.node("MatMulNBits", scope, [x, *tensors], outputs, **sizes, bits=4, block_size=BLOCK)

    def matrix(self, weight: Parameter) -> list[str]:
        """Declares the tensors that hold a matrix product's weight."""
        if not self.int4:
            return [self.floats(weight, transposed=True)]
        blocks, remainder = divmod(weight.columns or 1, BLOCK)
        if remainder:
            raise ValueError(f"{weight.name}: int4 needs a multiple of {BLOCK} columns, got {weight.columns}; use fp16")
        nibbles, scales = f"{weight.name}_Q4", f"{weight.name}_scales"
        self.data.add(
            [
                (nibbles, np.dtype(np.uint8), [weight.rows, blocks, BLOCK // 2]),
                (scales, self.dtype, [weight.rows, blocks]),
            ],
            lambda: self.weights.int4(weight),
        )
        return [nibbles, scales]

    def floats(self, parameter: Parameter, transposed: bool = False) -> str:
        shape = [parameter.rows] if parameter.columns is None else [parameter.rows, parameter.columns]
        self.data.add(
            [(parameter.name, self.dtype, shape[::-1] if transposed else shape)],
            lambda: ([piece] for piece in self.weights.floats(parameter, self.dtype, transposed)),
        )
        return parameter.name

    def constant(self, scope: str, value: int | list[int]) -> str:
        array: Array = np.array(value, np.int64)
        return self.node("Constant", scope, [], value=numpy_helper.from_array(array))

    def node(self, op: str, scope: str, inputs: list[str], outputs: list[str] | None = None, **attributes: Any) -> str:
        """Appends a node and returns its first output."""
        name = f"{scope}/{op}"
        outputs = outputs or [f"{name}/output"]
        domain = _CONTRIB if op in _CONTRIB_OPERATORS else ""
        self.nodes.append(helper.make_node(op, inputs, outputs, name, domain=domain, **attributes))
        return outputs[0]


def _cache_names(prefix: str, layer: int) -> list[str]:
    return [f"{prefix}.{layer}.key", f"{prefix}.{layer}.value"]
