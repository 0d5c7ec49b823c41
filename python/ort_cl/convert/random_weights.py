"""Random weights for benchmarks, made from raw bits as fast as they can be written."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from .architecture import Parameter
from .weights import BLOCK, Array

_PIECE_BYTES = 2 << 20  # large enough that threads seldom want the interpreter, small enough to stay in cache

# A random sign, mantissa and two exponent bits: zero-mean fp16 values whose magnitudes span four octaves.
_KEPT_BITS = 0x8FFF
_RMS_OVER_SMALLEST = 7.04
_NIBBLE_RMS = 4.64  # of -8..7; the scales' random signs cancel its mean

# Sharpens attention enough that a mistake in positions or in the cache shows in the logits.
_QKV_GAIN = 1.3


class RandomWeights:
    """Each parameter depends only on the seed and its own name, so fewer layers give a prefix of the same model.

    A matrix keeps the size of its input, so the residual stream grows only with the square root of the depth.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.threads = min(16, os.cpu_count() or 1)

    def floats(self, parameter: Parameter, dtype: np.dtype[Any], transposed: bool) -> Iterator[Array]:
        bits = self._bits(parameter)
        if parameter.columns is None:
            centre = 0 if parameter.name.endswith(".bias") else 1
            yield (centre + _halves(bits, parameter.rows, 0.1)).astype(dtype)
            return
        for count in _counts(parameter.rows * parameter.columns, _PIECE_BYTES // 2):
            yield _halves(bits, count, _deviation(parameter)).astype(dtype, copy=False)

    def int4(self, parameter: Parameter) -> Iterator[tuple[Array, Array]]:
        bits = self._bits(parameter)
        for blocks in _counts(parameter.rows * (parameter.columns or 1) // BLOCK, _PIECE_BYTES * 2 // BLOCK):
            nibbles = bits.random_raw(blocks * BLOCK // 16).view(np.uint8)
            yield nibbles, _halves(bits, blocks, _deviation(parameter) / _NIBBLE_RMS)

    def _bits(self, parameter: Parameter) -> np.random.BitGenerator:
        digest = hashlib.sha256(f"{self._seed}/{parameter.name}".encode()).digest()
        return np.random.SFC64(int.from_bytes(digest, "little"))


def _deviation(parameter: Parameter) -> float:
    return float((_QKV_GAIN if len(parameter.parts) > 1 else 1) / np.sqrt(parameter.columns or 1))


def _counts(total: int, step: int) -> Iterator[int]:
    return (min(step, total - start) for start in range(0, total, step))


def _halves(bits: np.random.BitGenerator, count: int, deviation: float) -> Array:
    values = bits.random_raw((count + 3) // 4).view(np.uint16)[:count]
    values &= np.uint16(_KEPT_BITS)
    values += np.float16(deviation / _RMS_OVER_SMALLEST).view(np.uint16)
    return values.view(np.float16)
