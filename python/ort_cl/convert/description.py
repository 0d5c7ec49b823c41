"""genai_config.json, which tells a token loop how to drive the graph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .architecture import Architecture

_SAMPLING_DEFAULTS = {"do_sample": False, "temperature": 1.0, "top_k": 50, "top_p": 1.0, "repetition_penalty": 1.0}


def describe(arch: Architecture, file: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """settings is config.json overlaid with generation_config.json."""
    given = {key: value for key, value in settings.items() if value is not None}
    tokens = {key: given[key] for key in ("bos_token_id", "eos_token_id", "pad_token_id") if key in given}
    decoder = {
        "filename": file,
        "head_size": arch.head_size,
        "hidden_size": arch.hidden,
        "num_attention_heads": arch.heads,
        "num_key_value_heads": arch.kv_heads,
        "num_hidden_layers": arch.layers,
        "inputs": {
            "input_ids": "input_ids",
            "attention_mask": "attention_mask",
            "past_key_names": "past_key_values.%d.key",
            "past_value_names": "past_key_values.%d.value",
        },
        "outputs": {
            "logits": "logits",
            "present_key_names": "present.%d.key",
            "present_value_names": "present.%d.value",
        },
    }
    model = {"type": arch.family, "vocab_size": arch.vocabulary, "context_length": arch.context, "decoder": decoder}
    sampling = {key: given.get(key, default) for key, default in _SAMPLING_DEFAULTS.items()}
    return {
        "model": {**model, **tokens},
        "search": {**sampling, "max_length": arch.context, "past_present_share_buffer": True},
    }
