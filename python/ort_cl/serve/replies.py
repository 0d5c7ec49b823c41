"""What chats and completions share: starting the choices, counting them, and the frame around them."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from .. import errors
from ..generator import Generator
from ..settings import RunOptions
from ..tokens import Batch, Logprobs, Tokens
from .fields import Generation
from .formats import Delta
from .refusal import Refusal

Json = dict[str, Any]

# JSON has no infinity. OpenAI writes this instead.
_IMPOSSIBLE = -9999.0


class Update(NamedTuple):
    """More of a choice, with the tokens that have been read since the last. Its final one has a reason."""

    choice: int
    delta: Delta | None
    logprobs: Sequence[Logprobs]
    finish_reason: str | None = None


class Reply:
    """A request's choices, as they are made. Subclasses say how to write one."""

    prefix = whole_object = chunk_object = ""

    def __init__(self, generator: Generator, request: Generation, prompts: list[list[int]], param: str) -> None:
        self.request, self._generator, self._prompts, self._param = request, generator, prompts, param
        self._answers: Sequence[Tokens] = ()
        self._head = {
            "id": f"{self.prefix}-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": request.model,
        }
        longest, context = max(map(len, prompts)), generator.context_length
        if not all(prompts):
            raise Refusal(400, "is empty", param)
        if 0 < context < longest:
            message = f"this model's maximum context length is {context} tokens, and the prompt has {longest}"
            raise Refusal(400, message, param, "context_length_exceeded")

    def _start(self, run_options: RunOptions, max_tokens: int | None, grammar_param: str = "", **settings: Any) -> None:
        try:
            self._answers = self._batch(max_tokens, run_options=run_options, **settings).answers
        except errors.InvalidArgument as error:
            keyword, _, reason = str(error).partition(": ")
            if param := {"grammar": grammar_param, "logit_bias": "logit_bias"}.get(keyword):
                raise Refusal(400, reason, param, "invalid_value") from None
            raise Refusal(400, str(error), self._param, "invalid_value") from None

    def _batch(self, max_tokens: int | None, **settings: Any) -> Batch:
        request = self.request
        settings |= request.model_dump(
            include={"temperature", "top_p", "min_p", "repetition_penalty", "presence_penalty", "frequency_penalty"}
        )
        # To OpenAI a top_p of 0 keeps one token, and not all.
        top_k = 1 if request.top_p == 0 else request.top_k and max(request.top_k, 0)
        return self._generator.batch(
            [prompt for prompt in self._prompts for _ in range(request.n)],
            max_tokens,
            top_k=top_k,
            seed=request.seed and request.seed % 2**64,
            logit_bias={int(token): bias for token, bias in request.logit_bias.items()},
            ignore_eos=request.ignore_eos,
            ignore_default_length=True,
            **settings,
        )

    def sources(self) -> list[Iterator[Update]]:
        """Returns an iterator for each choice. They block, so each needs a thread."""
        return [self._updates(choice, tokens) for choice, tokens in enumerate(self._answers)]

    def usage(self) -> Json:
        prompt, completion = sum(map(len, self._prompts)), sum(tokens.count for tokens in self._answers)
        firsts = range(0, len(self._answers), self.request.n)
        cached = sum(min(tokens.reused for tokens in self._answers[at : at + self.request.n]) for at in firsts)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": cached},
        }

    def whole(self, updates: Iterable[Update]) -> Json:
        choices = [self._whole_choice(choice, own) for choice, own in sorted(_by_choice(updates).items())]
        return {**self._head, "object": self.whole_object, "choices": choices, "usage": self.usage()}

    def chunks(self, updates: Iterable[Update]) -> Iterator[Json]:
        usage = {"usage": None} if self.request.stream_options.include_usage else {}
        for choice, own in _by_choice(updates).items():
            for part in self._streamed_choice(choice, own):
                yield {**self._head, "object": self.chunk_object, "choices": [part], **usage}

    def usage_chunk(self) -> Json:
        return {**self._head, "object": self.chunk_object, "choices": [], "usage": self.usage()}

    def _updates(self, choice: int, tokens: Tokens) -> Iterator[Update]:
        reported, called = 0, False
        with closing(tokens):
            for delta in self._read(choice, tokens):
                yield Update(choice, delta, tokens.logprobs[reported:])
                reported, called = len(tokens.logprobs), called or delta.kind == "call"
        reason = "length" if tokens.finish_reason == "length" else "tool_calls" if called else "stop"
        yield Update(choice, None, tokens.logprobs[reported:], reason)

    def _described(self, token: int, logprob: float) -> Json:
        data = self._generator.vocabulary.bytes_of(token)
        value = logprob if logprob > _IMPOSSIBLE else _IMPOSSIBLE
        return {"token": data.decode(errors="backslashreplace"), "logprob": value, "bytes": list(data)}

    def _read(self, choice: int, tokens: Tokens) -> Iterator[Delta]:
        raise NotImplementedError

    def _whole_choice(self, choice: int, updates: list[Update]) -> Json:
        raise NotImplementedError

    def _streamed_choice(self, choice: int, updates: list[Update]) -> list[Json]:
        raise NotImplementedError


def _by_choice(updates: Iterable[Update]) -> dict[int, list[Update]]:
    grouped: dict[int, list[Update]] = {}
    for update in updates:
        grouped.setdefault(update.choice, []).append(update)
    return grouped
