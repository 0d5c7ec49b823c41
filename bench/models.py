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
from shapes import SHAPES

# Wider models are checked on their first layers, whose weights and kernels are those of the whole.
_WIDEST_CHECKED_WHOLE = 2048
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
        whole = self.config["hidden_size"] <= _WIDEST_CHECKED_WHOLE
        return self if whole else replace(self, layers=min(self.layers, _CHECKED_LAYERS))

    def build(self) -> None:
        if self.folder.is_dir():
            return
        with tempfile.TemporaryDirectory() as source:
            Path(source, "config.json").write_text(json.dumps(self.config))
            convert(source, self.folder, self.precision, random_weights=True, progress=False)

    def reference(self, prompt: int, steps: int) -> tuple[list[int], Array]:
        """Returns random ids, and the logits after the first `prompt` of them and after each later one."""
        self.build()
        ids = np.random.default_rng(0).integers(self.config["vocab_size"], size=prompt + steps).tolist()
        saved = self.folder / f"reference-{prompt}-{steps}.npy"
        if not saved.is_file():
            partial = saved.with_suffix(".partial.npy")
            np.save(partial, Reference(self.folder).logits(ids, steps + 1))
            partial.rename(saved)
        return ids, np.load(saved)

    def weight_bytes(self) -> tuple[int, int]:
        """Returns the bytes stored, and those that a decoding step reads: not the tables that it only indexes."""
        indexed = {"cos_cache", "sin_cache"}
        if not self.config.get("tie_word_embeddings"):
            indexed |= {f"model.embed_tokens.weight{suffix}" for suffix in ("", "_Q8", "_scales")}
        sizes = {
            tensor.name: math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            for tensor in onnx.load(self.folder / "model.onnx", load_external_data=False).graph.initializer
        }
        return sum(sizes.values()), sum(size for name, size in sizes.items() if name not in indexed)

    def cache_bytes(self, tokens: int) -> int:
        config = self.config
        width: int = config["hidden_size"] // config["num_attention_heads"] * config["num_key_value_heads"]
        return 2 * self.layers * width * tokens * (4 if self.precision == "fp32" else 2)
