"""Asks the library about a model's files. It alone knows which to take, and what is in them."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from . import abi
from .native import api, c_text, call_for_json


@dataclass(frozen=True)
class Choice:
    """Which of a folder's models to take, and how to run it."""

    variant: str | None = None
    precision: str | None = None
    adapter: str | None = None

    def struct(self) -> abi.ModelChoice:
        return abi.ModelChoice(**{name: c_text(value) for name, value in asdict(self).items() if value})

    def select(self, names: Sequence[str]) -> dict[str, Any]:
        """Returns the kind, the main file, and the lists of settings and weights, among a repository's files."""
        texts = (ctypes.c_char_p * len(names))(*map(c_text, names))
        return call_for_json(api().model_select, texts, len(names), self.struct())

    def describe(self, path: Path) -> dict[str, Any]:
        """Checks a local model, and returns its kind, its main path, its files and a GGUF file's tokenizer."""
        return call_for_json(api().model_describe, c_text(str(path)), self.struct())
