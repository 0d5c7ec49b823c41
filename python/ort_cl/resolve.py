"""Turns what a user calls a model (a file, a folder or a hub id) into the path of an ONNX file."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from . import hub
from .extras import llm_extra
from .formats import COMPANION_FILES, FORMAT_VERSION


def resolve_model(model: str | os.PathLike[str], variant: str | None = None, precision: str | None = None) -> Path:
    """Takes the model's own ONNX files where it has them. Otherwise, or given a precision, converts it once."""
    if variant and precision:
        raise ValueError(
            "give a variant, which picks an ONNX file, or a precision, which converts a checkpoint; not both"
        )
    if hub.is_repository(model):
        repository = hub.Repository(str(model))
        if chosen := _choose(repository.name, repository.files, variant, precision):
            return repository.download_onnx(chosen)
        return _converted(repository.download_checkpoint(), repository.name.replace("/", "--"), precision or "fp16")

    path = Path(model)
    if path.is_dir():
        files = [file.relative_to(path).as_posix() for file in (*path.glob("*"), *path.glob("onnx/*"))]
        if chosen := _choose(str(path), files, variant, precision):
            return path / chosen
        return _converted(path, path.resolve().name, precision or "fp16")
    if variant or precision:
        raise ValueError(f"{path}: a variant or a precision applies to a folder or a repository, not to one file")
    return path


def _choose(where: str, files: Iterable[str], variant: str | None, precision: str | None) -> str | None:
    """Returns the ONNX file to run, or None when a checkpoint is to be converted."""
    files = sorted(files, key=lambda file: (file.count("/"), file))
    models = [file for file in files if file.endswith(".onnx")]
    if precision or not (models or variant):
        if any(file.endswith(".safetensors") for file in files):
            return None
        advice = "leave the precision out to run its ONNX files" if models else "nor has it an ONNX model"
        raise FileNotFoundError(f"{where}: has no safetensors checkpoint to convert; {advice}")

    for name in ("model", "decoder_model_merged"):  # the second is what older versions of optimum wrote
        stem = f"{name}_{variant}" if variant else name
        named = [file for file in models if PurePosixPath(file).stem == stem or variant in PurePosixPath(file).parts]
        beside_configs = [file for file in named if file in (f"{stem}.onnx", f"onnx/{stem}.onnx")]
        if beside_configs or len(named) == 1:
            return (beside_configs or named)[0]
    if not variant and len(models) == 1:
        return models[0]
    problem = f"has no single ONNX file for the variant {variant!r}" if variant else "has several ONNX files"
    raise FileNotFoundError(f"{where}: {problem}; a variant picks model_VARIANT.onnx or a folder, among {models}")


def _converted(checkpoint: Path, name: str, precision: str) -> Path:
    sources = [*checkpoint.glob("*.safetensors"), *(checkpoint / file for file in COMPANION_FILES)]
    identity = [(str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns) for p in sorted(sources) if p.is_file()]
    digest = hashlib.sha256(repr((FORMAT_VERSION, identity)).encode()).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ort_cl")
    model = cache / "models" / f"{name}-{precision}-{digest}" / "model.onnx"
    if model.is_file():
        return model

    with llm_extra("converting a checkpoint"):
        from .convert import convert
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        return convert(checkpoint, model.parent, precision)
    except OSError:
        if model.is_file():  # another process finished the same conversion first
            return model
        raise
