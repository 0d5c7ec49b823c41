"""A decoder's dimensions and parameters, from its config.json."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

FAMILIES = ("llama", "qwen2")


@dataclass(frozen=True)
class Parameter:
    """One weight of the fused graph: checkpoint tensors stacked along their first axis."""

    name: str
    parts: tuple[tuple[str, int], ...]  # each checkpoint tensor's name and rows
    columns: int | None = None  # None for a vector

    @classmethod
    def single(cls, name: str, rows: int, columns: int | None = None) -> Parameter:
        return cls(name, ((name, rows),), columns)

    @property
    def rows(self) -> int:
        return sum(rows for _, rows in self.parts)


@dataclass(frozen=True)
class Architecture:
    """What the graph needs to know about a Llama or Qwen2 model."""

    family: str
    layers: int
    hidden: int
    mlp: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    context: int
    epsilon: float
    rope: Mapping[str, Any]
    tied_embeddings: bool
    qkv_bias: bool
    output_bias: bool
    mlp_bias: bool

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Architecture:
        """Reads a transformers config, refusing any setting that the graph would get wrong."""
        family = config.get("model_type")
        if family not in FAMILIES:
            raise ValueError(
                f"config.json: model_type is {family!r}, and only {' and '.join(FAMILIES)} can be converted; "
                "export the model to ONNX with another tool, or choose a repository that has ONNX files"
            )
        _refuse_unsupported(config)
        hidden, heads = _size(config, "hidden_size"), _size(config, "num_attention_heads")
        kv_heads = _size(config, "num_key_value_heads", heads)
        if heads % kv_heads:
            raise ValueError(f"config.json: num_key_value_heads {kv_heads} must divide num_attention_heads {heads}")
        attention_bias = family == "llama" and bool(config.get("attention_bias"))
        return cls(
            family=family,
            layers=_size(config, "num_hidden_layers"),
            hidden=hidden,
            mlp=_size(config, "intermediate_size"),
            heads=heads,
            kv_heads=kv_heads,
            head_size=_size(config, "head_dim", hidden // heads),
            vocabulary=_size(config, "vocab_size"),
            context=_size(config, "max_position_embeddings"),
            epsilon=float(config.get("rms_norm_eps", 1e-6)),
            # transformers 5 moved rope_theta and rope_scaling into rope_parameters.
            rope={
                "rope_theta": config.get("rope_theta", 10000.0),
                **(config.get("rope_scaling") or {}),
                **(config.get("rope_parameters") or {}),
            },
            tied_embeddings=bool(config.get("tie_word_embeddings")),
            qkv_bias=family == "qwen2" or attention_bias,
            output_bias=attention_bias,
            mlp_bias=family == "llama" and bool(config.get("mlp_bias")),
        )


def _size(config: Mapping[str, Any], key: str, default: int | None = None) -> int:
    value = config.get(key)
    if value is None:
        value = default
    if isinstance(value, bool) or not isinstance(value, int | float) or value <= 0 or value % 1 != 0:
        raise ValueError(f"config.json: {key} is {value!r}, want a positive integer")
    return int(value)


def _refuse_unsupported(config: Mapping[str, Any]) -> None:
    if (activation := config.get("hidden_act", "silu")) != "silu":
        raise ValueError(f"config.json: hidden_act is {activation!r}, and only 'silu' can be converted")
    if config.get("quantization_config"):
        raise ValueError("config.json: the checkpoint is already quantised; convert the original with --precision int4")
    if config.get("use_sliding_window"):
        raise ValueError("config.json: use_sliding_window is set, and only full attention can be converted")
