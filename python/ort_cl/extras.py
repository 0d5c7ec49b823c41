"""A helpful error for the packages that only language models need."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def llm_extra(purpose: str) -> Iterator[None]:
    """Wraps imports, and says what to install when one fails."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{purpose} needs the package {error.name}; run: pip install 'ort-cl[llm]'"
        raise ModuleNotFoundError(message, name=error.name) from None
