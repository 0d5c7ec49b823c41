"""Random-weight models and their reference logits, built once in a work folder."""

from __future__ import annotations

import hashlib
import json
import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ort_cl import __version__
from ort_cl.convert import convert
from reference import Array, Reference
from shapes import SHAPES, attends, head_size, window_of

# Larger models are checked on their first layers, whose weights and kernels are those of the whole.
_WIDEST_CHECKED_WHOLE, _MOST_CHECKED_WHOLE = 2048, 3e8
_CHECKED_LAYERS = 2


@dataclass(frozen=True)
class Model:
    shape: str
    precision: str
    layers: int
    work: Path

    @property
    def config(self) -> dict[str, Any]:
        return {**SHAPES[self.shape], "num_hidden_layers": self.layers}

    @property
    def folder(self) -> Path:
        digest = hashlib.sha256(json.dumps([__version__, self.config]).encode()).hexdigest()[:8]
        return self.work / f"{self.shape}-{self.precision}-{self.layers}-layers-{digest}"

    @property
    def checked(self) -> Model:
        """The model whose logits stand for this one's."""
        config = self.config
        size = self.layers * config["hidden_size"] * config["intermediate_size"]
        if config["hidden_size"] <= _WIDEST_CHECKED_WHOLE and size <= _MOST_CHECKED_WHOLE:
            return self
        period = max(config.get("sliding_window_pattern", 1), config.get("full_attention_interval", 1))
        return replace(self, layers=min(self.layers, max(_CHECKED_LAYERS, period)))

    def build(self) -> None:
        if self.folder.is_dir():
            return
        with tempfile.TemporaryDirectory() as source:
            Path(source, "config.json").write_text(json.dumps(self.config))
            convert(source, self.folder, self.precision, random_weights=True, progress=False)

    def reference(self, prompt: int, steps: int) -> tuple[list[int], Array]:
        """Returns random ids, and the logits after the first `prompt` of them and after each later one.

        The logits are NaN for a token at which rounding could choose another expert.
        """
        self.build()
        ids = np.random.default_rng(0).integers(self.config["vocab_size"], size=prompt + steps).tolist()
        saved = self.folder / f"reference-{prompt}-{steps}.npy"
        if not saved.is_file():
            reference = Reference(self.folder)
            logits = reference.logits(ids, steps + 1)
            logits[reference.close_calls[-steps - 1 :]] = np.nan
            partial = saved.with_suffix(".partial.npy")
            np.save(partial, logits)
            partial.rename(saved)
        return ids, np.load(saved)

    def weight_bytes(self) -> tuple[int, int]:
        """Returns the bytes stored, and those that a decoding step reads: not tables, nor experts that sit out."""
        indexed = {"cos_cache", "sin_cache", "cos_cache_1", "sin_cache_1"}
        if not self.config.get("tie_word_embeddings"):
            indexed |= {f"model.embed_tokens.weight{suffix}" for suffix in ("", "_Q8", "_scales")}
        sizes = {
            tensor.name: math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            for tensor in onnx.load(self.folder / "model.onnx", load_external_data=False).graph.initializer
        }
        chosen = self.config.get("num_experts_per_tok", 1) / self.config.get("num_experts", 1)
        read = sum(size * (chosen if ".experts." in name else 1) for name, size in sizes.items() if name not in indexed)
        return sum(sizes.values()), round(read)

    def cache_bytes(self, tokens: int) -> int:
        """What a decoding step reads of the keys and values, and reads and writes of the recurrent states."""
        config, total = self.config, 0
        token = 2 * head_size(config) * config["num_key_value_heads"] * (4 if self.precision == "fp32" else 2)
        for layer in range(self.layers):
            if attends(config, layer):
                total += token * min(tokens, window_of(config, layer) or tokens)
            else:
                heads = config["linear_num_value_heads"]
                total += 2 * 4 * heads * config["linear_key_head_dim"] * config["linear_value_head_dim"]
        return total


def logit_errors(got: Array, want: Array) -> Array:
    """Returns the error of each row that the reference is sure of."""
    sure = ~np.isnan(want[:, 0])
    return np.asarray(np.abs(got - want)[sure].max(axis=1) / np.abs(want[sure]).max())
