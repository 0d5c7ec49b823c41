"""Converts a safetensors checkpoint to ONNX. The library does the work."""

from __future__ import annotations

import contextlib
import ctypes
import os
from pathlib import Path

from . import abi, hub
from .assignment import with_assigned_gpu
from .choice import Choice
from .interrupt import interruptible
from .native import Options, api, c_text, create_options
from .progress import working
from .source import find_source


def convert(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    precision: str = "fp16",
    *,
    calibration: str | None = None,
    options: Options | None = None,
    random_weights: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> Path:
    """Writes the model, its tokenizer and its configs to the new folder out, and returns the model's path.

    source is a checkpoint's folder, its config.json, or a Hugging Face id. calibration is a text whose activations
    guide int4; they are computed on the device that options choose. With random_weights only the config is read. out
    appears whole or not at all.
    """
    choice, how, path = Choice(precision=precision), abi.Conversion(random_weights=random_weights, seed=seed), source
    checked = create_options(with_assigned_gpu(options or {}) if calibration else options or {})
    if random_weights and calibration is not None:
        raise ValueError("calibration is for real weights")
    if not random_weights:
        found = find_source(Path(source).parent if Path(source).name == "config.json" else source, None, precision)
        path, choice = found.path, found.choice
    elif hub.is_repository(source):
        path = hub.Repository(str(source)).download(choice, weights=False).parent
    if calibration is not None:
        from .text.tokenizer import Tokenizer

        if not calibration.strip():
            raise ValueError("the text to calibrate on is empty; give a few thousand words like those it will read")
        ids = Tokenizer(found.tokenizer_path).encode(calibration)
        how.calibration, how.calibration_count = (ctypes.c_int32 * len(ids))(*ids), len(ids)
    arguments = (c_text(os.fspath(path)), c_text(os.fspath(out)), choice.struct(), how, checked)
    with working("Converting") if progress else contextlib.nullcontext():
        interruptible(lambda cancel: api().model_convert(*arguments, cancel))
    return Path(out).absolute() / "model.onnx"
