"""An fp32 NumPy forward pass over the weights of a converted model, which shares no code with the engine."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from shapes import attends, head_size, window_of

Array = NDArray[Any]

_ROWS = 512  # weights are widened this many rows at a time, so that they are multiplied while still in cache
_CLOSE_CALL = 0.01  # of the scores' deviation, which is several times what fp16 moves them by
_FLOAT4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


class Reference:
    """The decoder in a folder that `ort-cl convert` wrote. It reads the weights by name and ignores the graph."""

    def __init__(self, folder: Path) -> None:
        self._config = json.loads((folder / "config.json").read_text())
        self._tensors, model = {}, onnx.load(folder / "model.onnx", load_external_data=False)
        # The gains of the norms after blocks are stored divided by this.
        metadata = {each.key: each.value for each in model.metadata_props}
        self._divisor = float(metadata.get("ort_cl.residual_divisor", 1))
        for tensor in model.graph.initializer:
            place = {entry.key: entry.value for entry in tensor.external_data}
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
            mapped = np.memmap(folder / place["location"], dtype, "r", int(place["offset"]), tuple(tensor.dims))
            self._tensors[tensor.name] = np.asarray(mapped)
        self.peak_activation = 0.0
        # The tokens for which some layer nearly chose another expert.
        self.close_calls = np.zeros(0, bool)

    def logits(self, ids: Sequence[int], last: int) -> Array:
        """Returns the logits of the last positions of ids, as [last, vocabulary]."""
        config = self._config
        tied, gemma = config.get("tie_word_embeddings"), config["model_type"].startswith("gemma")
        x = self._embed(np.asarray(ids), tied) * np.float32(config["hidden_size"] ** 0.5 if gemma else 1)
        self.close_calls = np.zeros(len(ids), bool)
        for layer in range(config["num_hidden_layers"]):
            scope = f"model.layers.{layer}"
            mix = self._attention if attends(config, layer) else self._delta_net
            update = mix(layer, self._norm(f"{scope}.input_layernorm", x))
            if f"{scope}.post_feedforward_layernorm.weight" in self._tensors:
                x = x + self._norm(f"{scope}.post_attention_layernorm", update, self._divisor)
                update = self._feed_forward(f"{scope}.mlp", self._norm(f"{scope}.pre_feedforward_layernorm", x))
                x = x + self._norm(f"{scope}.post_feedforward_layernorm", update, self._divisor)
            else:
                x = x + update
                x = x + self._feed_forward(f"{scope}.mlp", self._norm(f"{scope}.post_attention_layernorm", x))
            self.peak_activation = max(self.peak_activation, float(np.abs(x).max()))
        return self._linear("model.embed_tokens" if tied else "lm_head", self._norm("model.norm", x[-last:]))

    def _feed_forward(self, scope: str, x: Array) -> Array:
        if "num_experts" in self._config:
            return self._experts(scope, x)
        gate, up = self._linear(f"{scope}.gate_proj", x), self._linear(f"{scope}.up_proj", x)
        if self._config["model_type"].startswith("gemma"):
            return self._linear(f"{scope}.down_proj", gate * _sigmoid(1.5957691 * (gate + 0.044715 * gate**3)) * up)
        return self._linear(f"{scope}.down_proj", gate * _sigmoid(gate) * up)

    def _experts(self, scope: str, x: Array) -> Array:
        scores, count = self._linear(f"{scope}.gate", x), self._config["num_experts_per_tok"]
        ranked = -np.sort(-scores)
        self.close_calls |= ranked[:, count - 1] - ranked[:, count] < _CLOSE_CALL * scores.std(axis=1)
        shares = np.exp(scores - ranked[:, :1]) * (scores >= ranked[:, count - 1 : count])
        shares, total = shares / shares.sum(axis=1, keepdims=True), np.zeros_like(x)
        for expert in np.flatnonzero(shares.any(axis=0)):
            rows = shares[:, expert] > 0
            both = self._expert(f"{scope}.experts.gate_up_proj", int(expert), x[rows])
            gate, up = both[:, ::2], both[:, 1::2]
            if self._config["model_type"] == "gpt_oss":
                inner = gate.clip(max=7) * _sigmoid(1.702 * gate.clip(max=7)) * (up.clip(-7, 7) + 1)
            else:
                inner = gate * _sigmoid(gate) * up
            total[rows] += shares[rows, expert, None] * self._expert(f"{scope}.experts.down_proj", int(expert), inner)
        return total

    def _expert(self, scope: str, expert: int, x: Array) -> Array:
        if f"{scope}_blocks" in self._tensors:
            scales = np.exp2(self._tensors[f"{scope}_scales"][expert].view(np.uint8).astype(np.float32) - 127)
            weight = _FLOAT4[_nibbles(self._tensors[f"{scope}_blocks"][expert]).T] * scales.repeat(32, axis=1)
        elif f"{scope}.weight" in self._tensors:
            weight = np.split(self._tensors[f"{scope}.weight"], self._config["num_experts"])[expert].astype(np.float32)
        else:
            weight = self._dequantize(f"{scope}.weight", expert)
        return np.asarray(
            x @ weight.T + (self._tensors[f"{scope}.bias"][expert] if f"{scope}.bias" in self._tensors else 0)
        )

    def _delta_net(self, layer: int, x: Array) -> Array:
        scope, length, config = f"model.layers.{layer}.linear_attn", len(x), self._config
        heads, key_heads = config["linear_num_value_heads"], config["linear_num_key_heads"]
        taps = self._tensors[f"{scope}.conv1d.weight"][:, 0].T.astype(np.float32)
        padded = np.pad(self._linear(f"{scope}.in_proj_qkv", x), [(len(taps) - 1, 0), (0, 0)])
        mixed = np.sum([padded[i : i + length] * tap for i, tap in enumerate(taps)], axis=0)
        width = key_heads * config["linear_key_head_dim"]
        q, k, v = np.split(mixed * _sigmoid(mixed), [width, 2 * width], axis=1)
        q, k = (t.reshape(length, key_heads, -1).repeat(heads // key_heads, axis=1) for t in (q, k))
        q, k = (t / np.sqrt((t * t).sum(axis=-1, keepdims=True) + 1e-6) for t in (q, k))
        v, beta = v.reshape(length, heads, -1), _sigmoid(self._linear(f"{scope}.in_proj_b", x))
        rates = np.logaddexp(0, self._linear(f"{scope}.in_proj_a", x) + self._tensors[f"{scope}.dt_bias"])
        decay = np.exp(-np.exp(self._tensors[f"{scope}.A_log"]) * rates)
        state, results = np.zeros((heads, q.shape[-1], v.shape[-1]), np.float32), np.empty_like(v)
        for t in range(length):
            state *= decay[t, :, None, None]
            state += k[t, :, :, None] * (v[t, :, None] - k[t, :, None] @ state) * beta[t, :, None, None]
            results[t] = (q[t, :, None] @ state)[:, 0] / q.shape[-1] ** 0.5
        gate = self._linear(f"{scope}.in_proj_z", x)
        return self._linear(
            f"{scope}.out_proj", self._norm(f"{scope}.norm", results).reshape(length, -1) * gate * _sigmoid(gate)
        )

    def _embed(self, ids: Array, tied: bool) -> Array:
        name = "model.embed_tokens.weight"
        if name not in self._tensors:
            return self._dequantize(name, ids)
        table = self._tensors[name]
        return (table.T if tied and table.dtype.name != "bfloat16" else table)[ids].astype(np.float32)

    def _norm(self, scope: str, x: Array, factor: float = 1) -> Array:
        rms = np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + self._config["rms_norm_eps"])
        return np.asarray(x / rms * factor * self._tensors[f"{scope}.weight"], np.float32)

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

    def _dequantize(self, name: str, rows: int | slice | Array) -> Array:
        """One number picks an expert."""
        scales = self._tensors[f"{name}_scales"][rows].astype(np.float32)
        if f"{name}_Q8" in self._tensors:
            levels = self._tensors[f"{name}_Q8"][rows].reshape(*scales.shape, -1).astype(np.int16) - 128
        else:
            levels = _nibbles(self._tensors[f"{name}_Q4"][rows]).reshape(*scales.shape, -1)
            zeros = self._tensors.get(f"{name}_zeros")
            levels -= 8 if zeros is None else _nibbles(zeros[rows])[:, : scales.shape[1], None]
        return np.asarray(levels * scales[..., None]).reshape(len(scales), -1)

    def _attention(self, layer: int, x: Array) -> Array:
        scope, length, size = f"model.layers.{layer}.self_attn", len(x), head_size(self._config)
        heads, kv_heads = self._config["num_attention_heads"], self._config["num_key_value_heads"]
        parts = "qkv" if any(name.startswith(f"{scope}.v_proj") for name in self._tensors) else ["qkv"]
        qkv = np.concatenate([self._linear(f"{scope}.{part}_proj", x) for part in parts], axis=1)
        q, k, v = np.split(qkv.reshape(length, -1, size).swapaxes(0, 1), [-2 * kv_heads, -kv_heads])
        gate = _sigmoid(q[1::2]) if len(q) > heads else 1
        q = q[:: len(q) // heads]
        if f"{scope}.q_norm.weight" in self._tensors:
            q, k = self._norm(f"{scope}.q_norm", q), self._norm(f"{scope}.k_norm", k)
        # Where windows have angles of their own, theirs are the first tables.
        window, age = window_of(self._config, layer), np.arange(length)[:, None] - np.arange(length)
        tables = "_1" if window is None and "cos_cache_1" in self._tensors else ""
        k, v = (np.repeat(t, heads // kv_heads, axis=0) for t in (self._rotate(k, tables), v))
        scores = self._rotate(q, tables) @ k.swapaxes(1, 2) / np.float32(size**0.5)
        scores[:, (age < 0) | (age >= (window or length))] = -np.inf
        top = scores.max(axis=-1, keepdims=True)
        sinks = self._tensors.get(f"{scope}.sinks", np.full(heads, -np.inf)).astype(np.float32)[:, None, None]
        weights = np.exp(scores - top)
        attended = weights / (weights.sum(axis=-1, keepdims=True) + np.exp(sinks - top)) @ v * gate
        return self._linear(f"{scope}.o_proj", attended.swapaxes(0, 1).reshape(length, -1))

    def _rotate(self, x: Array, tables: str) -> Array:
        cos, sin = (self._tensors[f"{name}_cache{tables}"][: x.shape[1]].astype(np.float32) for name in ("cos", "sin"))
        a, b, rest = np.split(x, [cos.shape[1], 2 * cos.shape[1]], axis=-1)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin, rest], axis=-1)


def _sigmoid(x: Array) -> Array:
    return np.asarray((1 + np.tanh(x / 2)) / 2)


def _nibbles(packed: Array) -> Array:
    """The low one of each byte comes first."""
    wide = packed.astype(np.uint16)
    return np.asarray((wide & 15) | (wide >> 4) << 8).view(np.int8)
