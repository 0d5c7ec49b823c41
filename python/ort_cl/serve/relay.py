"""Carries what blocking iterators give to an event loop."""

from __future__ import annotations

import asyncio
import collections
from collections.abc import AsyncIterator, Iterable, Sequence
from concurrent.futures import Executor
from typing import TypeVar

_Item = TypeVar("_Item")


async def relay(sources: Sequence[Iterable[_Item]], threads: Executor) -> AsyncIterator[list[_Item]]:
    """Reads each source on a thread, and yields all that has arrived each time.

    So a busy loop or a slow client gets fewer and longer lists, and never falls behind.
    """
    loop, arrival = asyncio.get_running_loop(), asyncio.Event()
    items, endings = collections.deque[_Item](), list[Exception | None]()
    announced = False

    def announce() -> None:
        nonlocal announced
        if not announced:
            announced = True
            loop.call_soon_threadsafe(arrival.set)

    def read(source: Iterable[_Item]) -> None:
        try:
            for item in source:
                items.append(item)
                announce()
            endings.append(None)
        except Exception as error:  # the loop raises it
            endings.append(error)
        announce()

    for source in sources:
        threads.submit(read, source)
    ended: list[Exception | None] = []
    while len(ended) < len(sources):
        await arrival.wait()
        arrival.clear()
        announced = False
        ended = endings.copy()  # before the items, so that none can come after it
        if items:
            yield [items.popleft() for _ in range(len(items))]
        for error in filter(None, ended):
            raise error
