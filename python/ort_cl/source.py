"""Turns what a user calls a model (a file, a folder or a hub id) into files on this machine."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from . import hub
from .choice import Choice
from .jsonfile import read_optional_json


@dataclass(frozen=True)
class Source:
    """A model whose files are here. path is the main one, and choice says how to run it."""

    kind: str
    path: Path
    files: list[Path]
    choice: Choice

    @property
    def tokenizer_path(self) -> Path:
        """An adapter may bring a tokenizer of its own."""
        return next((file for file in self.files if file.name == "tokenizer.json"), self.path)


def find_source(
    model: str | os.PathLike[str], variant: str | None = None, precision: str | None = None, adapter: str | None = None
) -> Source:
    """Downloads what is needed."""
    path, choice = Path(model), Choice(variant, precision, adapter)
    if hub.is_repository(model):
        path, choice = hub.Repository(str(model)).download(choice), replace(choice, variant=None)
    folder = path if path.is_dir() else path.parent
    if not choice.adapter and all(file.name == "adapter_model.safetensors" for file in folder.glob("*.safetensors")):
        base = read_optional_json(folder / "adapter_config.json").get("base_model_name_or_path")
        if base and path in (folder, folder / "adapter_model.safetensors") and not choice.variant:
            choice = replace(choice, adapter=str(folder))
            if hub.is_repository(base, needs_owner=False) and not (folder / base).exists():
                path = hub.Repository(base).download(choice)
    found = choice.describe(path)
    return Source(found["kind"], Path(found["path"]), [*map(Path, found["files"])], replace(choice, variant=None))
