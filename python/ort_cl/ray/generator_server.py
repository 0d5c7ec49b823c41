"""A Ray Serve deployment that streams a language model's text."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ray import serve
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from ..generator import Generator
from ..native import Options
from ..serve.relay import relay
from ..settings import RunOptions
from ..tokens import Answer
from .requests import CLIENT_ERRORS, Refusal, read_object, refusal

_MOST_STOPS = 16
_MOST_RUNNING = 256


def _is_text(value: Any) -> bool:
    """JSON can spell half of a surrogate pair, which is no text."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"role", "content"} and all(map(_is_text, value.values()))


def _is_list(value: Any, of: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and all(map(of, value))


_COUNT = ("an integer from 0", lambda value: type(value) is int and 0 <= value < 2**64)
_NUMBER = ("a number from 0", lambda value: type(value) in (int, float) and 0 <= value < 2**64)
_FIELDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "prompt": ("a string", _is_text),
    "messages": ('a list of {"role": ..., "content": ...}', lambda value: _is_list(value, _is_message) and value != []),
    "stop": (
        f"a string, or a list of at most {_MOST_STOPS}",
        lambda value: _is_text(value) or (_is_list(value, _is_text) and len(value) <= _MOST_STOPS),
    ),
    **dict.fromkeys(("max_new_tokens", "top_k", "seed"), _COUNT),
    **dict.fromkeys(("temperature", "top_p", "repetition_penalty"), _NUMBER),
}


# Requests beyond a full step's wait in Serve's router, from which an idle replica can take them.
@serve.deployment(max_ongoing_requests=_MOST_RUNNING)
class GeneratorServer:
    """Answers POST {"prompt": text} or {"messages": [...]} with streamed plain text. Requests share steps.

    A request may also have stop, max_new_tokens and Generator's sampling settings. max_new_tokens here is both the
    default and the most that one may ask for. Other keywords are Generator's.
    """

    def __init__(
        self,
        model: Generator | str | os.PathLike[str],
        options: Options | None = None,
        *,
        max_new_tokens: int = 512,
        max_request_bytes: int = 1 << 20,
        **generator_settings: Any,
    ) -> None:
        if isinstance(model, Generator) and (options or generator_settings):
            raise ValueError("a generator has its options already; give options only with a path or an id")
        self._generator = model if isinstance(model, Generator) else Generator(model, options, **generator_settings)
        # Loading now makes a missing file or GPU fail the replica's start, and not its first request.
        _ = self._generator.stats(), self._generator.tokenizer
        self._max_new_tokens, self._max_request_bytes = max_new_tokens, max_request_bytes
        self._threads = ThreadPoolExecutor(_MOST_RUNNING)

    async def __call__(self, request: Request) -> Response:
        run_options = RunOptions()
        try:
            settings = self._checked(await read_object(request, _FIELDS, self._max_request_bytes))
            answer = await asyncio.wrap_future(
                self._threads.submit(self._generator.stream, run_options=run_options, **settings)
            )
        except CLIENT_ERRORS as error:
            return refusal(error)
        except asyncio.CancelledError:  # the client has disconnected
            run_options.terminate = True
            raise
        return StreamingResponse(self._pieces(answer, run_options), media_type="text/plain; charset=utf-8")

    def _checked(self, settings: dict[str, Any]) -> dict[str, Any]:
        for name, value in settings.items():
            wanted, fits = _FIELDS[name]
            if not fits(value):
                raise Refusal(400, f'"{name}" must be {wanted}')
        if ("prompt" in settings) == ("messages" in settings):
            raise Refusal(400, 'give either "prompt" or "messages"')
        if settings.setdefault("max_new_tokens", self._max_new_tokens) > self._max_new_tokens:
            raise Refusal(400, f'"max_new_tokens" must be at most {self._max_new_tokens}')
        if "messages" in settings:
            settings["prompt"] = settings.pop("messages")
        return settings

    async def _pieces(self, answer: Answer, run_options: RunOptions) -> AsyncIterator[str]:
        try:
            async for pieces in relay([answer], self._threads):
                yield "".join(pieces)
        finally:
            run_options.terminate = True
