"""/v1/completions."""

from __future__ import annotations

import codecs
from collections.abc import Iterator

from ..generator import Generator
from ..settings import RunOptions
from ..tokens import Tokens
from .fields import CompletionRequest
from .formats import Delta
from .refusal import Refusal
from .replies import Json, Reply, Update


class CompletionReply(Reply):
    prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, generator: Generator, request: CompletionRequest, run_options: RunOptions) -> None:
        self._echo, self._has_logprobs = request.echo, request.logprobs is not None
        for param, (is_given, reason) in {
            "suffix": (request.suffix, "isn't supported; write the model's own markers into the prompt"),
            "best_of": (request.best_of not in (1, request.n), "isn't supported, unless it equals n"),
            "echo": (self._echo and self._has_logprobs, "isn't supported with logprobs"),
        }.items():
            if is_given:
                raise Refusal(400, reason, param, "unsupported_parameter")
        tokenizer = generator.tokenizer
        prompts = [tokenizer.encode(prompt) if isinstance(prompt, str) else prompt for prompt in request.prompt]
        super().__init__(generator, request, prompts, "prompt")
        self._start(run_options, request.max_tokens, logprobs=request.logprobs)
        texts = [prompt if isinstance(prompt, str) else tokenizer.decode(prompt) for prompt in request.prompt]
        self._texts = [text for text in texts for _ in range(request.n)]
        self._offsets = [len(text) for text in self._texts]
        self._characters = [codecs.getincrementaldecoder("utf-8")("replace") for _ in self._texts]

    def _read(self, choice: int, tokens: Tokens) -> Iterator[Delta]:
        text, ids = self._texts[choice], self._prompts[choice // self.request.n]
        if self._echo:
            yield Delta("content", text)
        for piece in self._generator.tokenizer.stream(tokens, text, ids, self.request.stop):
            yield Delta("content", piece)

    def _whole_choice(self, choice: int, updates: list[Update]) -> Json:
        return {
            "index": choice,
            "text": "".join(update.delta.text for update in updates if update.delta),
            "logprobs": self._logprobs(choice, updates) if self._has_logprobs else None,
            "finish_reason": updates[-1].finish_reason,
        }

    def _streamed_choice(self, choice: int, updates: list[Update]) -> list[Json]:
        return [self._whole_choice(choice, updates)]

    def _logprobs(self, choice: int, updates: list[Update]) -> Json:
        lists: Json = {"tokens": [], "token_logprobs": [], "top_logprobs": [], "text_offset": []}
        for token, logprob, alternatives in (entry for update in updates for entry in update.logprobs):
            own, others = self._described(token, logprob), [self._described(*other) for other in alternatives]
            lists["tokens"].append(own["token"])
            lists["token_logprobs"].append(own["logprob"])
            lists["top_logprobs"].append({each["token"]: each["logprob"] for each in [*others, own]})
            lists["text_offset"].append(self._offsets[choice])
            self._offsets[choice] += len(self._characters[choice].decode(bytes(own["bytes"])))
        return lists
