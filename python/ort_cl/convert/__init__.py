"""Converts a Llama or Qwen2 checkpoint to a fused ONNX model, without PyTorch."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onnx import helper

from .. import hub
from ..formats import COMPANION_FILES, FORMAT_VERSION, PRECISIONS
from ..jsonfile import read_json, read_optional_json
from .architecture import Architecture
from .checkpoint import Checkpoint
from .description import describe
from .external_data import ExternalData
from .graph import build_model
from .random_weights import RandomWeights
from .weights import Weights

__all__ = ["convert"]

_MODEL_FILE = "model.onnx"


def convert(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    precision: str = "fp16",
    *,
    random_weights: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> Path:
    """Writes the model, its tokenizer and its configs to the new folder out, and returns the model's path.

    source is a checkpoint's folder, its config.json, or a Hugging Face id. With random_weights only the config is
    read. out appears whole or not at all.
    """
    if precision not in PRECISIONS:
        raise ValueError(f"precision: got {precision!r}, want one of {', '.join(PRECISIONS)}")
    out = Path(out).absolute()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FileExistsError(f"{out}: already exists; remove it or choose another folder")
    config_file = _find_config(source, need_weights=not random_weights)
    folder, config = config_file.parent, read_json(config_file)
    arch = Architecture.from_config(config)
    weights: Weights = RandomWeights(seed) if random_weights else Checkpoint(folder)

    data = ExternalData(f"{_MODEL_FILE}.data")
    model = build_model(arch, precision, weights, data)
    metadata = {"ort_cl.format_version": str(FORMAT_VERSION), "ort_cl.precision": precision}
    if random_weights:
        metadata["ort_cl.random_seed"] = str(seed)
    helper.set_model_props(model, metadata)
    description = describe(arch, _MODEL_FILE, {**config, **read_optional_json(folder / "generation_config.json")})

    with _staged(out) as staging:
        data.write(staging, weights.threads, progress)
        for name in COMPANION_FILES:
            if (folder / name).is_file():
                shutil.copyfile(folder / name, staging / name)
        shutil.copyfile(config_file, staging / "config.json")
        (staging / "genai_config.json").write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")
        (staging / _MODEL_FILE).write_bytes(model.SerializeToString())
    return out / _MODEL_FILE


def _find_config(source: str | os.PathLike[str], need_weights: bool) -> Path:
    path = hub.Repository(str(source)).download_checkpoint(need_weights) if hub.is_repository(source) else Path(source)
    config = path if path.suffix == ".json" else path / "config.json"
    if not config.is_file():
        raise FileNotFoundError(f"{config}: no such file; give a checkpoint's folder or a Hugging Face id")
    return config


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """Yields a folder that is renamed to out on success, and removed otherwise."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", suffix=".partial", dir=out.parent) as private:
        staging = Path(private, "model")  # unlike its parent, it gets the user's usual permissions
        staging.mkdir()
        yield staging
        staging.rename(out)
