"""The cosine and sine tables of rotary position embeddings."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def rotary_tables(rope: Mapping[str, Any], head_size: int, context: int) -> tuple[Floats, Floats]:
    """Returns the cosines and sines, each [context, head_size / 2], with any scaling folded in."""
    frequencies = float(rope["rope_theta"]) ** (-np.arange(0, head_size, 2, dtype=np.float64) / head_size)
    kind = rope.get("rope_type", rope.get("type", "default"))
    gain = 1.0
    try:
        if kind == "linear":
            frequencies = frequencies / rope["factor"]
        elif kind == "llama3":
            frequencies = _blend(frequencies, rope["factor"], _llama3_kept(rope, frequencies))
        elif kind == "yarn" and "mscale" not in rope:
            frequencies = _blend(frequencies, rope["factor"], _yarn_kept(rope, head_size, context))
            gain = rope.get("attention_factor") or 1 + 0.1 * math.log(max(rope["factor"], 1))
        elif kind not in ("default", "dynamic"):  # dynamic scaling only starts past the context
            raise ValueError(
                f"config.json: rope scaling {dict(rope)} can't be converted; "
                "the supported types are linear, dynamic, llama3 and yarn without mscale"
            )
    except KeyError as missing:
        raise ValueError(f"config.json: {kind} rope scaling needs the key {missing}") from None
    angles = np.outer(np.arange(context), frequencies)
    return gain * np.cos(angles), gain * np.sin(angles)


def _blend(frequencies: Floats, factor: float, kept: Floats) -> Floats:
    """Keeps each frequency where kept is 1, and slows it by factor where kept is 0."""
    kept = np.clip(kept, 0, 1)
    return frequencies * (kept + (1 - kept) / factor)


def _llama3_kept(rope: Mapping[str, Any], frequencies: Floats) -> Floats:
    turns = frequencies * float(rope["original_max_position_embeddings"]) / (2 * math.pi)
    low, high = float(rope["low_freq_factor"]), float(rope["high_freq_factor"])
    return (turns - low) / (high - low)


def _yarn_kept(rope: Mapping[str, Any], head_size: int, context: int) -> Floats:
    trained = rope.get("original_max_position_embeddings") or context

    def pair_that_turns(turns: float) -> float:
        return head_size * math.log(trained / (turns * 2 * math.pi)) / (2 * math.log(rope["rope_theta"]))

    first, last = pair_that_turns(rope.get("beta_fast") or 32), pair_that_turns(rope.get("beta_slow") or 1)
    if rope.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, head_size - 1)
    return 1 - (np.arange(head_size // 2, dtype=np.float64) - first) / max(last - first, 1e-3)
