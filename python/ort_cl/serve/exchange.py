"""One request, from its first byte to its last."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine, Iterable
from typing import Any

from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..settings import RunOptions
from .refusal import Refusal

PATIENCE_SECONDS = 60
# nginx's status for a client that left, which only the metrics see.
_LEFT = 499
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.status, self.start = _LEFT, time.perf_counter()
        #: Terminating this stops all the request's work, even what has yet to start.
        self.run_options = RunOptions()
        #: Its part of the server's limit on requests.
        self.weight = 0
        self._scope, self._receive, self._send = scope, receive, send
        self._is_streaming = False

    async def body(self, most_bytes: int) -> bytes:
        too_large = Refusal(413, f"the request is over {most_bytes:,} bytes", code="request_too_large")
        if int(Headers(scope=self._scope).get("content-length", 0)) > most_bytes:
            raise too_large
        body, more = bytearray(), True
        while more:
            try:
                message = await asyncio.wait_for(self._receive(), self.start + PATIENCE_SECONDS - time.perf_counter())
            except asyncio.TimeoutError:
                raise Refusal(408, f"the request didn't arrive within {PATIENCE_SECONDS} seconds") from None
            if message["type"] == "http.disconnect":
                raise Refusal(_LEFT, "the client has left")
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > most_bytes:
                raise too_large
        return bytes(body)

    async def while_connected(self, work: Coroutine[Any, Any, None]) -> None:
        """Cancels the work if the client leaves."""
        working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(self._departure())
        try:
            await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
            if working.done():
                working.result()
        finally:
            working.cancel()
            leaving.cancel()

    async def send_json(self, body: bytes) -> None:
        self.status = 200
        await Response(body, media_type="application/json")(self._scope, self._receive, self._send)

    async def send_events(self, events: Iterable[Any], last: bool = False) -> None:
        """Sends them in one write."""
        body = b"".join(b"data: %b\n\n" % to_json(event) for event in events)
        if not self._is_streaming:
            self._is_streaming = True
            await self._send({"type": "http.response.start", "status": 200, "headers": [*_STREAM_HEADERS]})
        if last:
            self.status, body = 200, body + b"data: [DONE]\n\n"
        if body:
            await self._send({"type": "http.response.body", "body": body, "more_body": not last})

    async def refuse(self, refusal: Refusal) -> None:
        if self._is_streaming:
            await self.send_events([refusal.body()])
            await self._send({"type": "http.response.body"})
        else:
            await refusal.response()(self._scope, self._receive, self._send)
        self.status = refusal.status

    async def _departure(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
