"""/v1/chat/completions."""

from __future__ import annotations

import collections
import secrets
from collections.abc import Iterator

from ..generator import Generator
from ..settings import RunOptions
from ..text.streaming import decode_stream
from ..tokens import Tokens
from .fields import ChatRequest
from .formats import Delta
from .prompts import Prompter
from .refusal import Refusal
from .replies import Json, Reply, Update


class ChatReply(Reply):
    prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, generator: Generator, prompter: Prompter, request: ChatRequest, run_options: RunOptions) -> None:
        if request.top_logprobs and not request.logprobs:
            raise Refusal(400, "needs logprobs to be true", "top_logprobs")
        prompt = prompter.prompt(request)
        super().__init__(generator, request, [prompt.ids], "messages")
        self._prompter, self._expected, self._has_logprobs = prompter, prompt.expected, request.logprobs
        self._calls, self._begun = collections.Counter[int](), set[int]()
        logprobs = request.top_logprobs if request.logprobs else None
        length = request.max_completion_tokens or request.max_tokens
        try:
            self._start(run_options, length, prompt.param, logprobs=logprobs, grammar=prompt.grammar)
        except Refusal as refusal:
            if refusal.param == prompt.param:
                prompter.check_tools(prompt.expected)
            raise

    def _read(self, choice: int, tokens: Tokens) -> Iterator[Delta]:
        decode = self._prompter.decoder(self._expected.stop)
        return self._prompter.format.read(decode_stream(decode, tokens), self._expected)

    def _whole_choice(self, choice: int, updates: list[Update]) -> Json:
        message = self._joined(choice, updates)
        for call in message.get("tool_calls", ()):
            del call["index"]
        content = message.get("content", None if "tool_calls" in message else "")
        return {
            "index": choice,
            "message": {"role": "assistant", "refusal": None, **message, "content": content},
            "logprobs": self._logprobs(updates),
            "finish_reason": updates[-1].finish_reason,
        }

    def _streamed_choice(self, choice: int, updates: list[Update]) -> list[Json]:
        plain = {"index": choice, "delta": {}, "logprobs": None, "finish_reason": None}
        parts = [] if choice in self._begun else [plain | {"delta": {"role": "assistant", "content": ""}}]
        self._begun.add(choice)
        delta, logprobs = self._joined(choice, updates), self._logprobs(updates)
        if delta or (logprobs and logprobs["content"]):
            parts.append(plain | {"delta": delta, "logprobs": logprobs})
        if updates[-1].finish_reason:
            parts.append(plain | {"finish_reason": updates[-1].finish_reason})
        return parts

    def _joined(self, choice: int, updates: list[Update]) -> Json:
        message: Json = {}
        for kind, text in (update.delta for update in updates if update.delta):
            if kind == "call":
                call = {"index": self._calls[choice], "id": f"call_{secrets.token_hex(12)}", "type": "function"}
                message.setdefault("tool_calls", []).append(call | {"function": {"name": text, "arguments": ""}})
                self._calls[choice] += 1
            elif kind == "arguments":
                continued = {"index": self._calls[choice] - 1, "function": {"arguments": ""}}
                message.setdefault("tool_calls", [continued])[-1]["function"]["arguments"] += text
            else:
                key = "content" if kind == "content" else "reasoning_content"
                message[key] = message.get(key, "") + text
        return message

    def _logprobs(self, updates: list[Update]) -> Json | None:
        if not self._has_logprobs:
            return None
        entries = [
            self._described(token, logprob) | {"top_logprobs": [self._described(*other) for other in alternatives]}
            for update in updates
            for token, logprob, alternatives in update.logprobs
        ]
        return {"content": entries, "refusal": None}
