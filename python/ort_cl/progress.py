"""Shows on a terminal that long work is going on, and erases that at the end. In a pipe it prints nothing."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_TICK_SECONDS = 1.0  # work that is quicker than this shows nothing
# The size is given because a container's terminal often claims to have no rows.
_line = functools.partial(tqdm, leave=False, disable=None, ncols=79, nrows=24)


@contextmanager
def working(label: str) -> Iterator[None]:
    """Shows the label and the time so far."""
    done = threading.Event()

    def tick() -> None:
        if not done.wait(_TICK_SECONDS):
            with _line(desc=label, bar_format="{desc} ({elapsed})") as line:
                while not done.wait(_TICK_SECONDS):
                    line.refresh()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()


@contextmanager
def bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that shows how many steps are done, of how many."""
    with _line(desc=label, bar_format="{desc} [{bar:30}] {n}/{total_fmt} ({elapsed})") as line:

        def show(done: int, total: int) -> None:
            line.n, line.total = done, total
            line.refresh()

        yield show
