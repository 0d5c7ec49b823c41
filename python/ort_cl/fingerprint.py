"""Checks that another process has the same model files as the one that pickled a session or a generator."""

from __future__ import annotations

import hashlib
import os
import platform
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import errors
from .native import api, c_text, call_for_json

# SHA-256 digests, by path relative to the model's folder. The model itself is "".
Fingerprint = dict[str, str]

_PICKLE_VERSION = 1
_CHUNK_BYTES = 1 << 20


def fingerprint(model: Path, others: Iterable[Path] = (), is_onnx: bool = True) -> Fingerprint:
    """Covers the model, any external data, and the other files."""
    names = call_for_json(api().model_files, c_text(str(model)))["external_data"] if is_onnx else []
    names += [os.path.relpath(file, model.parent) for file in others if file != model]
    return {name: _digest(_path(model, name)) for name in ["", *names]}


def verify(model: Path, expected: Fingerprint, others: Iterable[Path] = ()) -> None:
    """others are the files that the model is read from here. One more, such as an adapter, would change it."""
    for file in others:
        if expected and file != model and os.path.relpath(file, model.parent) not in expected:
            raise errors.InvalidArgument(f"{file}: is on {platform.node()}, but wasn't pickled; remove it there")
    for name, digest in expected.items():
        path, where = _path(model, name), platform.node()
        if not path.is_file():
            raise errors.NoSuchFile(f"{path}: missing on {where}; copy it there, or put the model on shared storage")
        if _digest(path) != digest:
            raise errors.InvalidArgument(f"{path}: on {where} it differs from the file that was pickled; copy it again")


def versioned(state: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    return _PICKLE_VERSION, state


def unversioned(pickled: tuple[int, dict[str, Any]]) -> dict[str, Any]:
    version, state = pickled
    if version != _PICKLE_VERSION:
        raise errors.Fail(f"this was pickled in format {version}, not {_PICKLE_VERSION}; use one ort_cl everywhere")
    return state


def _path(model: Path, name: str) -> Path:
    return model.parent / name if name else model


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()
