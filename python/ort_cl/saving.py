"""Writes a file of results."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal


@contextmanager
def whole_file(path: Path, mode: Literal["wb", "xb"]) -> Iterator[BinaryIO]:
    """A write that fails, as on a full disk, names the path and leaves no part of a new file."""
    new = not path.exists()
    file = path.open(mode)
    try:
        with file:
            yield file
    except OSError as error:
        if new:
            path.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None
