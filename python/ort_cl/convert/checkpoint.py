"""Weights read from a safetensors checkpoint, one tensor at a time."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 that safetensors asks it for)
import numpy as np
from safetensors import SafetensorError, safe_open

from ..jsonfile import read_json
from .architecture import Parameter
from .weights import BLOCK, Array

_FLOAT_TYPES = ("F64", "F32", "F16", "BF16")
_PIECE = 1 << 20  # weights converted at once, which keeps fp32 temporaries small
_TILE = 256  # rows transposed at once, which keeps the strided reads in the processor's cache


class Checkpoint:
    """A folder with model.safetensors, or with shards and their index."""

    threads = 1  # so that memory holds about one tensor

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        index, single = folder / "model.safetensors.index.json", folder / "model.safetensors"
        if index.is_file():
            shards = read_json(index).get("weight_map", {})
            if outside := [file for file in shards.values() if Path(file).is_absolute() or ".." in Path(file).parts]:
                raise ValueError(f"{index}: the shard {outside[0]!r} is outside the checkpoint's folder")
            self._files = {name: folder / file for name, file in shards.items()}
        elif single.is_file():
            with _open(single) as file:
                self._files = dict.fromkeys(file.keys(), single)
        else:
            raise FileNotFoundError(
                f"{folder}: has neither {single.name} nor {index.name}; save the checkpoint as safetensors, "
                "or pass --random-weights to build from the config alone"
            )

    def floats(self, parameter: Parameter, dtype: np.dtype[Any], transposed: bool) -> Iterator[Array]:
        if not transposed:
            yield from (_narrow(piece, dtype, parameter) for piece in self._pieces(parameter))
            return
        result = np.empty((parameter.columns or 1, parameter.rows), dtype)
        row = 0
        for piece in self._pieces(parameter, _TILE):
            result[:, row : row + len(piece)] = _narrow(piece, dtype, parameter).T
            row += len(piece)
        yield result

    def int4(self, parameter: Parameter) -> Iterator[tuple[Array, Array]]:
        for piece in self._pieces(parameter):
            blocks = piece.astype(np.float32).reshape(-1, BLOCK)
            # A signed scale maps the largest weight to -8, which uses all 16 levels without a zero point.
            extremes = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1, keepdims=True), axis=1)
            scales = _narrow(extremes / -8, np.dtype(np.float16), parameter)
            divisors = np.where(scales == 0, 1, scales).astype(np.float32)
            levels = (np.clip(np.rint(blocks / divisors), -8, 7) + 8).astype(np.uint8)
            yield levels[:, 0::2] | levels[:, 1::2] << 4, scales

    def _pieces(self, parameter: Parameter, step: int | None = None) -> Iterator[Array]:
        step = step or max(1, _PIECE // (parameter.columns or 1))
        for name, rows in parameter.parts:
            if name not in self._files:
                raise ValueError(f"{self._folder}: has no tensor {name!r}; is config.json from another checkpoint?")
            with _open(self._files[name]) as file:
                tensor = file.get_slice(name)
                want = [rows] if parameter.columns is None else [rows, parameter.columns]
                if tensor.get_shape() != want or tensor.get_dtype() not in _FLOAT_TYPES:
                    raise ValueError(
                        f"{self._files[name]}: {name!r} is {tensor.get_dtype()} {tensor.get_shape()}, "
                        f"but config.json implies floats of shape {want}"
                    )
                for start in range(0, rows, step):
                    yield tensor[start : min(start + step, rows)]


def _open(path: Path) -> Any:
    try:
        return safe_open(path, framework="numpy")
    except SafetensorError as error:
        raise ValueError(f"{path}: not a whole safetensors file ({error}); download it again") from None


def _narrow(values: Array, dtype: np.dtype[Any], parameter: Parameter) -> Array:
    with np.errstate(over="ignore"):
        result = values.astype(np.float32, copy=False).astype(dtype, copy=False)
    if not np.isfinite(result).all():
        advice = "; use --precision fp32" if np.isfinite(values).all() else ""
        raise ValueError(f"{parameter.name}: has weights that are not finite in {dtype.name}{advice}")
    return result
