"""A helpful error for the packages that only some features need."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


@contextmanager
def needs(purpose: str, command: str) -> Iterator[None]:
    """Wraps imports, and says what to install when one fails."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs the package {error.name}; run: {command}", name=error.name
        ) from None


def llm_extra(purpose: str) -> AbstractContextManager[None]:
    return needs(purpose, "pip install 'ort-cl[llm]'")
