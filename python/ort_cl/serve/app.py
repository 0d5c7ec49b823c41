"""The routes, and the limits on what they take."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import prometheus_client
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from .. import errors
from ..generator import Generator
from . import fields
from .access import Access
from .chat import ChatReply
from .completions import CompletionReply
from .embedder import Embedder
from .embeddings import embeddings
from .exchange import Exchange
from .metrics import Metrics
from .prompts import Prompter
from .refusal import Refusal
from .relay import relay
from .replies import Reply, Update

MAX_REQUESTS, MAX_REQUEST_BYTES = 512, 4 << 20

_Request = TypeVar("_Request", bound=fields.Request)
_Handler = Callable[[Exchange, bytes], Coroutine[Any, Any, None]]


def create_app(
    model: Generator | Embedder,
    name: str,
    access: Access | None = None,
    *,
    tool_format: str | None = None,
    max_requests: int = MAX_REQUESTS,
    max_request_bytes: int = MAX_REQUEST_BYTES,
) -> Starlette:
    """Returns the application that serves a model under a name."""
    if min(max_requests, max_request_bytes) < 1:
        raise ValueError("the limits on requests and on their bytes must be at least 1")
    server = _Server(model, name, tool_format, max_requests, max_request_bytes)
    posted = {"chat/completions": server.chat, "completions": server.complete, "embeddings": server.embed}
    routes = [
        *(Route(f"/v1/{path}", _Endpoint(server, path, handler), methods=["POST"]) for path, handler in posted.items()),
        Route("/v1/models", lambda _: JSONResponse({"object": "list", "data": [server.describe(name)]})),
        Route("/v1/models/{name:path}", lambda request: JSONResponse(server.describe(request.path_params["name"]))),
        Route("/v1/responses", _no_responses, methods=["POST"]),
        Route("/health", server.health),
        Route("/metrics", server.report),
    ]
    handlers = dict.fromkeys([HTTPException, Refusal], _refuse)
    return Starlette(routes=routes, middleware=[Middleware((access or Access()).guard)], exception_handlers=handlers)


async def _no_responses(_: Request) -> Response:
    raise Refusal(404, "this server doesn't have the Responses API; set the client to use Chat Completions")


async def _refuse(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return Refusal.of(error).response()
    response = Refusal(error.status_code, f"{request.method} {request.scope['path']!a}: {error.detail}").response()
    response.headers.update(error.headers or {})
    return response


class _Server:
    def __init__(
        self, model: Generator | Embedder, name: str, tool_format: str | None, max_requests: int, max_request_bytes: int
    ) -> None:
        self._model, self._name, self._created = model, name, int(time.time())
        self._max_requests, self._max_request_bytes, self._admitted = max_requests, max_request_bytes, 0
        self._threads = ThreadPoolExecutor(max_requests, "ort_cl serve")
        self._metrics = Metrics(model if isinstance(model, Generator) else None)
        self._metrics.admitted.set_function(lambda: self._admitted)
        self._context_length, self._device_failed = model.context_length or None, False
        if isinstance(model, Generator):
            self._prompter = Prompter(model, tool_format)
            with contextlib.suppress(errors.InvalidArgument):  # the requests that need it will say why
                _ = model.vocabulary

    def describe(self, name: str) -> dict[str, Any]:
        if name != self._name:
            raise Refusal(404, f"this server has {self._name!r}, and not {name[:200]!r}", "model", "model_not_found")
        described = {"id": name, "object": "model", "created": self._created, "owned_by": "ort_cl"}
        return described | {"max_model_len": self._context_length}

    async def health(self, _: Request) -> Response:
        if self._device_failed:
            raise Refusal(503, "the device failed in the last request that used it")
        return JSONResponse({"status": "ok"})

    def report(self, _: Request) -> Response:
        text = prometheus_client.generate_latest(self._metrics.registry)
        return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")

    async def handle(self, route: str, handler: _Handler, exchange: Exchange) -> None:
        try:
            self._admit(exchange, 1)
            body = await exchange.body(self._max_request_bytes)
            await exchange.while_connected(handler(exchange, body))
        except Exception as error:  # each kind has its status
            self._device_failed |= isinstance(error, errors.DeviceError)
            await exchange.refuse(Refusal.of(error))
        finally:
            exchange.run_options.terminate = True
            self._admitted -= exchange.weight
            self._metrics.requests.labels(route, exchange.status).inc()
        if exchange.status == 200:
            self._device_failed = False
            self._metrics.duration.observe(time.perf_counter() - exchange.start)

    async def chat(self, exchange: Exchange, body: bytes) -> None:
        generator, request = self._generator(), self._parse(fields.ChatRequest, body)
        self._admit(exchange, request.n)
        await self._answer(exchange, lambda: ChatReply(generator, self._prompter, request, exchange.run_options))

    async def complete(self, exchange: Exchange, body: bytes) -> None:
        generator, request = self._generator(), self._parse(fields.CompletionRequest, body)
        self._admit(exchange, request.n * len(request.prompt))
        await self._answer(exchange, lambda: CompletionReply(generator, request, exchange.run_options))

    async def embed(self, exchange: Exchange, body: bytes) -> None:
        if not isinstance(self._model, Embedder):
            raise Refusal(400, "this one makes text; embeddings need a sentence-transformers model", "model")
        request = self._parse(fields.EmbeddingRequest, body)
        answer = await asyncio.wrap_future(self._threads.submit(embeddings, self._model, request, exchange.run_options))
        self._metrics.prompt_tokens.inc(answer["usage"]["prompt_tokens"])
        await exchange.send_json(to_json(answer))

    def _generator(self) -> Generator:
        if not isinstance(self._model, Generator):
            raise Refusal(400, "this one makes embeddings, and no text; use /v1/embeddings", "model")
        return self._model

    def _parse(self, kind: type[_Request], body: bytes) -> _Request:
        request = fields.parse(kind, body)
        request.model = self.describe(request.model or self._name)["id"]
        return request

    def _admit(self, exchange: Exchange, weight: int) -> None:
        """Each choice counts as a request."""
        if weight > self._max_requests:
            raise Refusal(400, f"asks for {weight} answers, and this server takes {self._max_requests} at once", "n")
        if self._admitted - exchange.weight + weight > self._max_requests:
            message = f"this server takes {self._max_requests} requests at once, and is full; try again soon"
            raise Refusal(429, message, code="rate_limit_exceeded")
        self._admitted += weight - exchange.weight
        exchange.weight = weight

    async def _answer(self, exchange: Exchange, start: Callable[[], Reply]) -> None:
        # A stream's status waits for its first text, so that a failure to start is an ordinary error.
        reply, gathered, begun = await asyncio.wrap_future(self._threads.submit(start)), list[Update](), False
        try:
            async for updates in relay(reply.sources(), self._threads):
                if not begun:
                    begun = True
                    self._metrics.first_token.observe(time.perf_counter() - exchange.start)
                if reply.request.stream:
                    await exchange.send_events(reply.chunks(updates))
                else:
                    gathered += updates
        finally:
            usage = reply.usage()
            self._metrics.prompt_tokens.inc(usage["prompt_tokens"])
            self._metrics.completion_tokens.inc(usage["completion_tokens"])
        if reply.request.stream:
            await exchange.send_events([reply.usage_chunk()] * reply.request.stream_options.include_usage, last=True)
        else:
            await exchange.send_json(await asyncio.to_thread(lambda: to_json(reply.whole(gathered))))


class _Endpoint:
    """To Starlette, an object is an ASGI application."""

    def __init__(self, server: _Server, route: str, handler: _Handler) -> None:
        self._server, self._route, self._handler = server, route, handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._server.handle(self._route, self._handler, Exchange(scope, receive, send))
