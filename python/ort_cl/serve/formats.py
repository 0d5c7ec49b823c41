"""How each family of models writes its reasoning and its tool calls: a reader and a grammar for each."""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json

from ..text.streaming import Cursor

Messages = list[dict[str, Any]]

_CALL_HEAD = re.compile(
    r'\{\s*(?:"type"\s*:\s*"function"\s*,\s*)?"name"\s*:\s*"([^"\\]+)"\s*,\s*"(?:arguments|parameters)"\s*:\s*(?=\{)'
)


class Delta(NamedTuple):
    """A piece of a message. A call's text is the function's name, and its arguments follow."""

    kind: Literal["content", "reasoning", "call", "arguments"]
    text: str


@dataclass(frozen=True)
class Expected:
    """What a request lets its answer hold."""

    #: The functions that may be called, each with the grammar of its arguments.
    tools: Mapping[str, str] = field(default_factory=dict)
    #: For each one's parameters, which of "string" and "null" they may be.
    types: Mapping[str, Mapping[str, Collection[str]]] = field(default_factory=dict)
    must_call: bool = False
    parallel: bool = True
    #: The grammar of the content, if it has one.
    content: str | None = None
    stop: Sequence[str] = ()
    #: The markers around reasoning, if there may be any, and whether the prompt has opened it.
    thinking: tuple[str, str] | None = None
    is_thinking: bool = False


class Rules:
    """Writes a grammar in llguidance's dialect of Lark."""

    def __init__(self, marker_id: Callable[[str], int | None]) -> None:
        self._marker_id, self._lines = marker_id, ["TEXT: /(?s:.*)/"]

    def rule(self, *choices: str, options: str = "") -> str:
        name = f"rule{len(self._lines)}"
        self._lines.append(f"{name}{options}: {' | '.join(choices)}")
        return name

    def marker(self, text: str) -> str:
        token = self._marker_id(text)
        return json.dumps(text) if token is None else f"<[{token}]>"

    def through(self, marker: str) -> str:
        """Any text, and then the marker."""
        return self.rule(f"TEXT {self.marker(marker)}", options="[lazy]" if self._marker_id(marker) is None else "")

    def json_call(self, tools: Mapping[str, str], key: str) -> str:
        heads = {name: json.dumps(f'{{"name": "{name}", "{key}": ') for name in tools}
        return self.rule(*(f'{heads[name]} {self.rule(arguments)} "}}"' for name, arguments in tools.items()))

    def grammar(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self._lines])


class Format:
    """Reasoning, if any, and then content with calls that each follow `opening`."""

    opening = ""
    #: Special tokens that the reader must see.
    markers: tuple[str, ...] = ()

    def read(self, pieces: Iterable[str], expected: Expected) -> Iterator[Delta]:
        cursor = Cursor(pieces)
        if expected.thinking and (expected.is_thinking or cursor.take(expected.thinking[0])):
            cursor.skip_space()
            yield from _as("reasoning", cursor.until(*_after_newlines(expected.thinking[1])))
            cursor.skip_space()
        yield from self._read_answer(cursor, expected)

    def grammar(self, rules: Rules, expected: Expected) -> str:
        choices = [] if expected.must_call else [rules.rule(expected.content) if expected.content else self._prose()]
        if expected.tools:
            choices.append(self._calls(rules, expected))
        if not expected.thinking:
            return rules.grammar(rules.rule(*choices))
        thought = rf"{rules.through(expected.thinking[1])} /\n{{0,2}}/"
        if not expected.is_thinking:
            thought = f"({rules.marker(expected.thinking[0])} {thought})?"
        return rules.grammar(f"{thought} {rules.rule(*choices)}")

    def history(self, messages: Messages) -> Messages:
        """Returns the messages as the family's chat template wants them."""
        return messages

    def _read_answer(self, cursor: Cursor, expected: Expected) -> Iterator[Delta]:
        # In a string of JSON, a marker is only text.
        may_call = expected.tools and (not expected.content or cursor.begins(self.opening))
        openings = _after_newlines(self.opening) if may_call else ()
        while True:
            yield from _as("content", cursor.until(*openings, *expected.stop))
            opening = cursor.found
            if opening not in openings:
                return
            deltas = self._read_calls(cursor, expected)
            first = next(deltas, None)
            if first is None:
                yield Delta("content", opening)
                continue
            yield first
            yield from deltas
            if not expected.parallel:
                return
            cursor.skip_space()

    def _read_calls(self, cursor: Cursor, expected: Expected) -> Iterator[Delta]:
        """Reads what follows an opening. If that is no call, it yields and consumes nothing."""
        raise NotImplementedError

    def _prose(self) -> str:
        return "TEXT"

    def _calls(self, rules: Rules, expected: Expected) -> str:
        raise NotImplementedError

    def _opened(self, rules: Rules, expected: Expected) -> str:
        return rules.marker(self.opening) if expected.must_call or expected.content else rules.through(self.opening)


class Qwen(Format):
    """<tool_call>{"name": "f", "arguments": {...}}</tool_call>, which began with Hermes.

    Qwen3-Coder writes tags in place of the JSON. Those are read too, but what is enforced is always JSON.
    """

    opening, closing = "<tool_call>", "</tool_call>"
    markers = (opening, closing)

    def _read_calls(self, cursor: Cursor, expected: Expected) -> Iterator[Delta]:
        called = False
        for delta in _tagged_call(cursor, expected) if cursor.take("<function=") else _json_calls(cursor, expected):
            called = True
            yield delta
        if called and expected.parallel:
            cursor.skip(self.closing)

    def _calls(self, rules: Rules, expected: Expected) -> str:
        call = rules.rule(rf'"\n" {rules.json_call(expected.tools, "arguments")} "\n" {rules.marker(self.closing)}')
        more = rf'("\n" {rules.marker(self.opening)} {call})*' if expected.parallel else ""
        return f"{self._opened(rules, expected)} {call} {more}"


class Llama3(Format):
    """The whole answer is {"name": "f", "parameters": {...}}. Only its name tells it from other JSON."""

    opening = "<|python_tag|>"
    markers = (opening,)

    def history(self, messages: Messages) -> Messages:
        """Its template takes one call in a message."""
        return _one_call_each(messages)

    def _read_answer(self, cursor: Cursor, expected: Expected) -> Iterator[Delta]:
        cursor.take(self.opening)
        called = False
        for delta in _json_calls(cursor, expected, expected.tools) if expected.tools else ():
            called = True
            yield delta
        if called:
            if not expected.parallel:
                return
            cursor.skip_space()
        yield from super()._read_answer(cursor, expected)

    def _read_calls(self, cursor: Cursor, expected: Expected) -> Iterator[Delta]:
        return _json_calls(cursor, expected)

    def _prose(self) -> str:
        return r"/[^{\[\s](?s:.*)/"

    def _calls(self, rules: Rules, expected: Expected) -> str:
        return f"{rules.marker(self.opening)}? {rules.json_call(expected.tools, 'parameters')}"


class Mistral(Format):
    """[TOOL_CALLS] and a list of {"name": "f", "arguments": {...}} or, in later models, [TOOL_CALLS]f[ARGS]{...}."""

    opening = "[TOOL_CALLS]"
    markers = (opening, "[CALL_ID]", "[ARGS]")

    def __init__(self, listed: bool) -> None:
        self._listed = listed

    def history(self, messages: Messages) -> Messages:
        """Its template wants ids of nine letters and digits."""

        def with_short(item: dict[str, Any], key: str) -> dict[str, Any]:
            return item | {key: hashlib.sha256(item[key].encode()).hexdigest()[:9]} if key in item else item

        return [
            message | {"tool_calls": [with_short(call, "id") for call in message["tool_calls"]]}
            if "tool_calls" in message
            else with_short(message, "tool_call_id")
            for message in messages
        ]

    def _read_calls(self, cursor: Cursor, expected: Expected) -> Iterator[Delta]:
        if cursor.begins("[", "{"):
            yield from _json_calls(cursor, expected)
            return
        head = "".join(cursor.until("{"))
        name = re.fullmatch(r"\s*([\w.:-]+)(\[CALL_ID\]\w*)?(\[ARGS\])?\s*", head)
        if name and cursor.found:
            cursor.put_back("{")
            yield Delta("call", name[1])
            yield from _as("arguments", cursor.json_object())
        else:
            cursor.put_back(head + cursor.found)

    def _calls(self, rules: Rules, expected: Expected) -> str:
        if self._listed:
            call = rules.json_call(expected.tools, "arguments")
            more = f'(", " {call})*' if expected.parallel else ""
            return f'{self._opened(rules, expected)} / ?/ "[" {call} {more} "]"'
        named = rf"({rules.marker('[CALL_ID]')} /[a-zA-Z0-9]{{9}}/)? {rules.marker('[ARGS]')}"
        call = rules.rule(*(f'"{name}" {named} {rules.rule(grammar)}' for name, grammar in expected.tools.items()))
        more = f"({rules.marker(self.opening)} {call})*" if expected.parallel else ""
        return f"{self._opened(rules, expected)} {call} {more}"


class Harmony(Format):
    """gpt-oss writes several messages, each with a header that gives its channel and any function that it is for."""

    markers = ("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|call|>", "<|return|>")

    def read(self, pieces: Iterable[str], expected: Expected) -> Iterator[Delta]:
        cursor = Cursor(pieces)
        while True:
            header = "".join(cursor.until("<|message|>"))
            if not cursor.found:
                if "<|" not in header:  # it has answered with no header
                    yield from _as("content", Cursor([header]).until(*expected.stop))
                return
            function = re.search(r"to=(?:functions\.)?([^\s<]+)", header)
            if function and expected.tools:
                yield Delta("call", function[1])
                yield from _as("arguments", cursor.json_object() if cursor.begins("{") else cursor.until("<|call|>"))
                return  # it waits for the result
            if "<|channel|>analysis" in header:
                yield from _as("reasoning", cursor.until("<|end|>", "<|call|>", "<|return|>"))
            else:
                ends = () if expected.content else ("<|end|>", "<|call|>", "<|return|>")
                yield from _as("content", cursor.until(*ends, *expected.stop))
            if cursor.found != "<|end|>" or "<|channel|>final" in header:
                return

    def grammar(self, rules: Rules, expected: Expected) -> str:
        start, channel, constrain, message = map(rules.marker, self.markers[:4])
        content = rules.rule(expected.content or "TEXT")
        choices = [] if expected.must_call else [f'{channel} "final" {message} {content}']
        for name, arguments in expected.tools.items():
            header = f'{channel} "commentary to=functions.{name} " {constrain} "json" {message}'
            choices.append(f"{header} {rules.rule(arguments)}")
        thought = f'{channel} "analysis" {message} {rules.through("<|end|>")} {start} "assistant"'
        return rules.grammar(f"({thought})? {rules.rule(*choices)}")

    def history(self, messages: Messages) -> Messages:
        """Its template reads one call in a message, and beside that either thinking or content."""
        return [
            each | {"thinking": each["reasoning_content"], "content": ""}
            if "tool_calls" in each and "reasoning_content" in each
            else each
            for each in _one_call_each(messages)
        ]


def by_name(name: str, template: str) -> Format:
    return {"qwen": Qwen(), "llama3": Llama3(), "mistral": Mistral("[ARGS]" not in template), "gpt-oss": Harmony()}[
        name
    ]


def name_in(template: str) -> str | None:
    """Recognises a format by what the chat template writes."""
    signs = {"gpt-oss": ["<|channel|>"], "mistral": ["[TOOL_CALLS]"], "llama3": ["ipython", '"parameters"']}
    if "<arg_key>" not in template:  # GLM puts other things in the same tags
        signs["qwen"] = ["<tool_call>"]
    return next((name for name, texts in signs.items() if all(text in template for text in texts)), None)


def _as(kind: Literal["content", "reasoning", "arguments"], pieces: Iterable[str]) -> Iterator[Delta]:
    return (Delta(kind, piece) for piece in pieces)


def _after_newlines(marker: str) -> tuple[str, ...]:
    return marker, f"\n{marker}", f"\n\n{marker}"


def _one_call_each(messages: Messages) -> Messages:
    """Gives each call a message of its own, which its result follows."""
    groups: list[Messages] = []
    asked: dict[str | None, Messages] = {}
    for message in messages:
        for call in message.get("tool_calls", ()):
            asked[call["id"]] = [message | {"tool_calls": [call]}]
            groups.append(asked[call["id"]])
        if message.get("tool_call_id") in asked:
            asked[message["tool_call_id"]].append(message)
        elif "tool_calls" not in message:
            groups.append([message])
    return [message for group in groups for message in group]


def _json_calls(cursor: Cursor, expected: Expected, names: Collection[str] | None = None) -> Iterator[Delta]:
    """Reads one call in JSON, or a list of them. If there is none, it yields and consumes nothing."""
    is_list = cursor.begins("[", "{") == "["
    before = "".join(cursor.until("[")) + "[" if is_list else ""
    called = False
    while cursor.begins("{"):
        before += "".join(cursor.until("{"))
        cursor.put_back("{")
        text, pieces, head = "", cursor.json_object(), None
        while not head and (piece := next(pieces, "")):
            text += piece
            head = _CALL_HEAD.match(text)
        if head and (names is None or head[1] in names):
            yield Delta("call", head[1])
            cursor.put_back(text[head.end() :])
            yield from _as("arguments", cursor.json_object())
            if cursor.take(",", "}") == ",":  # more keys, such as an id
                cursor.put_back("{")
                "".join(cursor.json_object())
        else:
            text += "".join(pieces)
            call = _whole_call(text, names)
            if not call:
                before += text
                break
            yield from call
        if not expected.parallel:
            return
        called, before = True, ""
        cursor.take(",", ";")
    cursor.put_back(before)
    if called and is_list:
        cursor.take("]")


def _tagged_call(cursor: Cursor, expected: Expected) -> Iterator[Delta]:
    """Reads f><parameter=key>value</parameter></function>, where only the schema says if a value is a string."""
    name, separator = "".join(cursor.until(">")), ""
    yield from (Delta("call", name), Delta("arguments", "{"))
    while cursor.take("<parameter="):
        key = "".join(cursor.until(">"))
        value = "".join(cursor.until("</parameter>")).removeprefix("\n").removesuffix("\n")
        written = _as_json(value, expected.types.get(name, {}).get(key, ()))
        yield Delta("arguments", f"{separator}{json.dumps(key, ensure_ascii=False)}: {written}")
        separator = ", "
    if cursor.take("</function>"):
        yield Delta("arguments", "}")


def _as_json(value: str, types: Collection[str]) -> str:
    literal = {"True": "true", "False": "false", "None": "null"}.get(value, value)
    if "string" not in types or (literal == "null" and "null" in types):
        with contextlib.suppress(ValueError):
            return json.dumps(from_json(literal), ensure_ascii=False, allow_nan=False)
    return json.dumps(value, ensure_ascii=False)


def _whole_call(text: str, names: Collection[str] | None) -> list[Delta]:
    """Reads a call that couldn't be streamed: its name comes last, or its arguments are absent or in a string."""
    try:
        call = from_json(text)
    except ValueError:
        return []
    if not call.keys() & {"arguments", "parameters"} and call.keys() - {"name", "type", "id"}:
        return []
    name, arguments = call.get("name"), call.get("arguments", call.get("parameters")) or {}
    if not isinstance(name, str) or (names is not None and name not in names):
        return []
    return [Delta("call", name), Delta("arguments", arguments if isinstance(arguments, str) else json.dumps(arguments))]
