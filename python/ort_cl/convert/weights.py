"""What the graph asks of a source of weights."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .architecture import Parameter

BLOCK = 32  # int4 weights that share a scale: 4.5 bits a weight

Array = NDArray[Any]


class Weights(Protocol):
    """Yields each parameter as consecutive pieces of its stored form, so that none need be whole in memory."""

    threads: int  # how many parameters may be produced at once

    def floats(self, parameter: Parameter, dtype: np.dtype[Any], transposed: bool) -> Iterator[Array]:
        """Yields [rows, columns], or [columns, rows] when transposed."""

    def int4(self, parameter: Parameter) -> Iterator[tuple[Array, Array]]:
        """Yields packed nibbles (offset by 8, low nibble first) with their blocks' fp16 scales."""
