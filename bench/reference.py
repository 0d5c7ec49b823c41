"""An fp32 NumPy forward pass over the weights of a converted model, which shares no code with the engine."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]

_ROWS = 512  # weights are widened this many rows at a time, so that they are multiplied while still in cache


class Reference:
    """The decoder in a folder that `ort-cl convert` wrote. It reads the weights by name and ignores the graph."""

    def __init__(self, folder: Path) -> None:
        self._config = json.loads((folder / "config.json").read_text())
        self._tensors = {}
        for tensor in onnx.load(folder / "model.onnx", load_external_data=False).graph.initializer:
            place = {entry.key: entry.value for entry in tensor.external_data}
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
            mapped = np.memmap(folder / place["location"], dtype, "r", int(place["offset"]), tuple(tensor.dims))
            self._tensors[tensor.name] = np.asarray(mapped)
        self.peak_activation = 0.0

    def logits(self, ids: Sequence[int], last: int) -> Array:
        """Returns the logits of the last positions of ids, as [last, vocabulary]."""
        tied = self._config.get("tie_word_embeddings")
        x = self._embed(np.asarray(ids), tied)
        for layer in range(self._config["num_hidden_layers"]):
            scope = f"model.layers.{layer}"
            normed = self._norm(f"{scope}.input_layernorm", x)
            parts = "qkv" if f"{scope}.self_attn.v_proj.weight_scales" in self._tensors else ["qkv"]
            qkv = np.concatenate([self._linear(f"{scope}.self_attn.{part}_proj", normed) for part in parts], axis=1)
            x = x + self._linear(f"{scope}.self_attn.o_proj", self._attend(qkv))
            normed = self._norm(f"{scope}.post_attention_layernorm", x)
            gate, up = self._linear(f"{scope}.mlp.gate_proj", normed), self._linear(f"{scope}.mlp.up_proj", normed)
            x = x + self._linear(f"{scope}.mlp.down_proj", gate * (1 + np.tanh(gate / 2)) / 2 * up)
            self.peak_activation = max(self.peak_activation, float(np.abs(x).max()))
        return self._linear("model.embed_tokens" if tied else "lm_head", self._norm("model.norm", x[-last:]))

    def _embed(self, ids: Array, tied: bool) -> Array:
        name = "model.embed_tokens.weight"
        if name not in self._tensors:
            return self._dequantize(name, ids)
        table = self._tensors[name]
        return (table.T if tied and table.dtype.name != "bfloat16" else table)[ids].astype(np.float32)

    def _norm(self, scope: str, x: Array) -> Array:
        rms = np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + self._config["rms_norm_eps"])
        return np.asarray(x / rms * self._tensors[f"{scope}.weight"], np.float32)

    def _linear(self, scope: str, x: Array) -> Array:
        name = f"{scope}.weight"
        if name in self._tensors:
            weight = self._tensors[name]
            weight = weight.T if weight.dtype.name == "bfloat16" else weight
            starts = range(0, weight.shape[1], _ROWS)
            parts = [x @ weight[:, i : i + _ROWS].astype(np.float32) for i in starts]
        else:
            starts = range(0, len(self._tensors[f"{name}_scales"]), _ROWS)
            parts = [x @ self._dequantize(name, slice(i, i + _ROWS)).T for i in starts]
        return np.asarray(np.concatenate(parts, axis=1) + self._tensors.get(f"{scope}.bias", 0), np.float32)

    def _dequantize(self, name: str, rows: slice | Array) -> Array:
        scales = self._tensors[f"{name}_scales"][rows].astype(np.float32)
        if f"{name}_Q8" in self._tensors:
            levels = self._tensors[f"{name}_Q8"][rows].astype(np.int16) - 128
        elif f"{name}_zeros" in self._tensors:
            zeros = _nibbles(self._tensors[f"{name}_zeros"][rows])[:, : scales.shape[1], None]
            levels = _nibbles(self._tensors[f"{name}_Q4"][rows]) - zeros
        else:
            levels = _nibbles(self._tensors[f"{name}_Q4"][rows]) - 8
        return np.asarray(levels * scales[..., None]).reshape(len(scales), -1)

    def _attend(self, qkv: Array) -> Array:
        length, heads, kv_heads = len(qkv), self._config["num_attention_heads"], self._config["num_key_value_heads"]
        by_head = qkv.reshape(length, heads + 2 * kv_heads, -1).swapaxes(0, 1)
        q, k, v = np.split(by_head, [heads, heads + kv_heads])
        k, v = (np.repeat(t, heads // kv_heads, axis=0) for t in (self._rotate(k), v))
        scores = self._rotate(q) @ k.swapaxes(1, 2) / np.float32(q.shape[-1] ** 0.5)
        scores += np.triu(np.full((length, length), -np.inf, np.float32), 1)
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        attended: Array = weights / weights.sum(axis=-1, keepdims=True) @ v
        return attended.swapaxes(0, 1).reshape(length, -1)

    def _rotate(self, x: Array) -> Array:
        cos, sin = (self._tensors[name][: x.shape[1]].astype(np.float32) for name in ("cos_cache", "sin_cache"))
        a, b = np.split(x, 2, axis=-1)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)


def _nibbles(packed: Array) -> Array:
    """The low one of each byte comes first."""
    wide = packed.astype(np.uint16)
    return np.asarray((wide & 15) | (wide >> 4) << 8).view(np.int8)
