"""The HTTP server around the application."""

from __future__ import annotations

import asyncio
import logging
import socket
import sys

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from .exchange import PATIENCE_SECONDS

# Longer than clients keep an idle connection, so that none sends a request into one that is closing.
_KEEP_ALIVE_SECONDS = 120
# What uvicorn logs when a client offers HTTP/2, as curl and Java's do. It gets HTTP/1.1, which is all that it needs.
_ABOUT_UPGRADES = ("Unsupported upgrade request", "No supported WebSocket library")


class Connection(H11Protocol):
    """Drops a client that has stopped reading, which would keep its place in the queue, and the server from exiting.

    uvicorn's other protocol, on httptools, loses the body of a request that offers HTTP/2.
    """

    patience: float = PATIENCE_SECONDS
    _watch: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so that any unsent byte pauses writing

    def pause_writing(self) -> None:
        super().pause_writing()
        self._check_later()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._watch:
            self._watch.cancel()

    def _check_later(self) -> None:
        self._watch = self.loop.call_later(self.patience, self._check, self.transport.get_write_buffer_size())

    def _check(self, unsent: int) -> None:
        if self.transport.get_write_buffer_size() >= unsent:
            self.transport.abort()
        elif self.transport.get_write_buffer_size():
            self._check_later()


def http_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        log_level="warning",
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    server = uvicorn.Server(config)
    log = logging.getLogger("uvicorn.error")
    log.addFilter(lambda record: not str(record.msg).startswith(_ABOUT_UPGRADES))
    # After a second Ctrl-C it would print a traceback for each answer that is cut off.
    log.addFilter(lambda _: not server.force_exit)
    return server


def bound_socket(family: socket.AddressFamily, address: str, port: int) -> socket.socket:
    # asyncio sends small writes at once only if the protocol is named.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if sys.platform != "win32":  # where it would let two servers have one port
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((address, port))
    except OSError as error:
        listener.close()
        raise ValueError(f"can't listen on {address} at {port} ({error.strerror}); change --host or --port") from None
    return listener
