"""Shows on a terminal that long work is going on. In a pipe it prints nothing."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_TICK_SECONDS = 1.0  # work that is quicker than this shows nothing
# Windows' own console shows escape sequences as text.
_ERASE_LINE = " " * 79 + "\r" if sys.platform == "win32" else "\x1b[K"
_BAR_WIDTH = 30


@contextmanager
def working(label: str) -> Iterator[None]:
    """Shows the label and the seconds so far, and erases them at the end."""
    if not sys.stderr.isatty():
        yield
        return
    done = threading.Event()
    ticker = threading.Thread(target=_tick, args=(label, done), daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()


@contextmanager
def bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that shows how many steps are done, of how many. The bar is erased at the end."""
    start = time.monotonic()

    def show(done: int, total: int) -> None:
        if sys.stderr.isatty():
            filled = "#" * (_BAR_WIDTH * done // max(total, 1))
            line = f"{label} [{filled:.<{_BAR_WIDTH}}] {done}/{total} ({time.monotonic() - start:.0f} s)"
            print(_ERASE_LINE + line, end="\r", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if sys.stderr.isatty():
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)


def _tick(label: str, done: threading.Event) -> None:
    start, shown = time.monotonic(), False
    while not done.wait(_TICK_SECONDS):
        # The cursor goes back to the margin, so that a log message overwrites the line.
        print(f"{_ERASE_LINE}{label} ({time.monotonic() - start:.0f} s)", end="\r", file=sys.stderr, flush=True)
        shown = True
    if shown:
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
