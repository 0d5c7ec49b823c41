"""Turns a chat request into a prompt, and into what its answer may hold."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json

from .. import errors
from ..generator import Generator
from ..text.schema import has_descriptions, text_types
from ..text.streaming import Decode
from . import formats
from .fields import ChatRequest, Function, Message
from .formats import Expected, Format, Messages, Rules
from .refusal import Refusal

_THINKING = (("<think>", "</think>"), ("[THINK]", "[/THINK]"))
_TOOLS_NOTE = """You can call these functions:
{functions}

To call one, answer in this form. Its result then comes in <tool_response> tags.
<tool_call>
{{"name": NAME, "arguments": {{...}}}}
</tool_call>"""
_SCHEMA_NOTE = "Answer with JSON that fits this schema:\n{schema}"


class Prompt(NamedTuple):
    ids: list[int]
    expected: Expected
    grammar: str | None
    #: The field that asked for the grammar.
    param: str


class Prompter:
    """Knows a model's chat template. tool_format names its format, where the template doesn't show that."""

    def __init__(self, generator: Generator, tool_format: str | None = None) -> None:
        self._generator, self._tokenizer = generator, generator.tokenizer
        self._template = self._tokenizer.chat.source
        self._takes_tools = self._tokenizer.chat.takes_tools
        if not self._takes_tools and tool_format not in (None, "qwen"):
            raise ValueError(f"the chat template has no place for tools, so they can't be in {tool_format}'s format")
        #: None if the template asks for calls in a form that can't be read.
        self.tool_format = (tool_format or formats.name_in(self._template)) if self._takes_tools else "qwen"
        self.format: Format = formats.by_name(self.tool_format or "qwen", self._template)
        known = (pair for pair in _THINKING if pair[1] in self._template or self._tokenizer.id_of(pair[1]) is not None)
        self._thinking = next(known, None)
        self._markers = [*self.format.markers, *(self._thinking or ())]
        self._decode = self._tokenizer.decoder(self._markers)

    def decoder(self, stop: Sequence[str]) -> Decode:
        """Decodes an answer, with the special tokens that its reader looks for."""
        return self._tokenizer.decoder([*self._markers, *stop]) if stop else self._decode

    def prompt(self, request: ChatRequest) -> Prompt:
        functions, must_call = _callable(request)
        schema = _content_schema(request)
        ids = self._encode(request, functions, None if must_call else schema)
        ending = self._decode(ids[-8:]).rstrip()
        thinking = None if self._thinking and ending.endswith(self._thinking[1]) else self._thinking
        expected = Expected(
            tools={f.name: _rule(_arguments_schema(f, must_call or f.strict), "tools") for f in functions},
            types={f.name: _parameter_types(f) for f in functions},
            must_call=must_call,
            parallel=request.parallel_tool_calls,
            content=None if schema is None else _rule(schema, "response_format"),
            stop=request.stop,
            thinking=thinking,
            is_thinking=thinking is not None and ending.endswith(thinking[0]),
        )
        if not (expected.content or must_call or any(function.strict for function in functions)):
            return Prompt(ids, expected, None, "")
        param = "response_format" if expected.content and not must_call else "tools"
        return Prompt(ids, expected, self.format.grammar(Rules(self._marker_id), expected), param)

    def check_tools(self, expected: Expected) -> None:
        """Names the function whose schema can't be enforced, if there is one."""
        for name, rule in expected.tools.items():
            try:
                self._generator.vocabulary.guide(None, None, f"start: {rule}")
            except errors.InvalidArgument as error:
                reason = str(error).partition(": ")[2]
                raise Refusal(400, f"the schema of {name} {reason}", "tools", "invalid_value") from None

    def _marker_id(self, text: str) -> int | None:
        token = self._tokenizer.id_of(text)
        return token if token is not None and self._generator.vocabulary.is_marker(token) else None

    def _encode(self, request: ChatRequest, functions: list[Function], schema: dict[str, Any] | None) -> list[int]:
        if not self._tokenizer.has_chat_template:
            raise Refusal(400, "this model has no chat template; use /v1/completions", "messages")
        if functions and not self.tool_format:
            raise Refusal(
                400, "this model's format for calls is unknown; the server's --tool-format names one", "tools"
            )
        messages = [_plain(message, f"messages[{i}]") for i, message in enumerate(request.messages)]
        # The grammar conveys all but descriptions, and a small model would copy words from the schema.
        if schema and has_descriptions(schema):
            _add_note(messages, _SCHEMA_NOTE.format(schema=json.dumps(schema, ensure_ascii=False)))
        tools = [{"type": "function", "function": f.model_dump(exclude={"strict"})} for f in functions]
        if not self._takes_tools:
            messages, tools = _spelled_out(messages, tools), []
        elif not self._tokenizer.chat.takes_calls(bool(tools)):  # as SmolLM3's doesn't
            messages = [_with_calls_as_text(message) for message in messages]
        else:
            messages = self.format.history(messages)
        variables = self._effort(request.reasoning_effort) | request.chat_template_kwargs
        try:
            return self._tokenizer.encode(messages, tools or None, variables)
        except (ValueError, errors.InvalidArgument) as error:
            raise Refusal(400, str(error), "messages") from None

    def _effort(self, effort: str | None) -> dict[str, Any]:
        if effort is None:
            return {}
        if "reasoning_effort" in self._template:
            return {"reasoning_effort": effort}
        if effort == "none" and ("enable_thinking" in self._template or not self._thinking):
            return {"enable_thinking": False}
        raise Refusal(400, f"this model has no level {effort!r}; leave it out", "reasoning_effort", "unsupported_value")


def _callable(request: ChatRequest) -> tuple[list[Function], bool]:
    """Returns the functions that the answer may call, and whether it must call one."""
    choice, offered = request.tool_choice, {tool.function.name: tool.function for tool in request.tools}
    if len(offered) < len(request.tools):
        raise Refusal(400, "two functions have the same name", "tools")
    if choice.type == "function" and choice.function:
        names, must_call = [choice.function.name], True
        request.parallel_tool_calls = False
    elif choice.type == "allowed_tools" and choice.allowed_tools:
        names = [tool.function.name for tool in choice.allowed_tools.tools]
        must_call = choice.allowed_tools.mode == "required"
    elif choice.type in ("function", "allowed_tools"):
        raise Refusal(400, "is required", f"tool_choice.{choice.type}", "missing_required_parameter")
    else:
        names, must_call = [] if choice.type == "none" else list(offered), choice.type == "required"
    if unknown := [name for name in names if name not in offered]:
        raise Refusal(400, f"{unknown[0]!r} isn't among the tools", "tool_choice")
    if must_call and not names:
        raise Refusal(400, "requires a call, and there are no tools", "tool_choice")
    return [offered[name] for name in dict.fromkeys(names)], must_call


def _arguments_schema(function: Function, is_enforced: bool) -> dict[str, Any]:
    """A schema that isn't enforced may have anything in it. A plain one gets no arguments but those that it names."""
    if not is_enforced:
        return {"type": "object"}
    schema = {"type": "object", **(function.parameters or {"properties": {}})}
    is_plain = schema.keys() <= {"type", "properties", "required", "title", "description", "$defs", "$schema"}
    named, required = schema.get("properties"), schema.get("required", [])
    is_whole = isinstance(named, dict) and isinstance(required, list) and all(str(key) in named for key in required)
    return schema | {"additionalProperties": False} if is_plain and is_whole else schema


def _rule(schema: dict[str, Any], param: str) -> str:
    from ..text.grammar import json_rule

    try:
        return json_rule(schema)
    except errors.InvalidArgument as error:
        raise Refusal(400, str(error).partition(": ")[2], param, "invalid_value") from None


def _parameter_types(function: Function) -> dict[str, set[str]]:
    properties = function.parameters.get("properties")
    if not isinstance(properties, dict):
        return {}
    return {key: text_types(schema, function.parameters) for key, schema in properties.items()}


def _content_schema(request: ChatRequest) -> dict[str, Any] | None:
    wanted = request.response_format
    if (wanted.type == "json_schema") != (wanted.json_schema is not None):
        raise Refusal(400, "goes with the type json_schema, which needs it", "response_format.json_schema")
    if wanted.json_schema:
        schema, purpose = wanted.json_schema.schema_, wanted.json_schema.description
        descriptions = dict.fromkeys(map(str, filter(None, [purpose, schema.get("description")])))
        return schema | {"description": "\n".join(descriptions)} if purpose else schema
    return {"type": "object"} if wanted.type == "json_object" else None


def _plain(message: Message, where: str) -> dict[str, Any]:
    """Returns a message as chat templates take it."""
    if message.content is None and message.role != "assistant":
        raise Refusal(400, "is required", f"{where}.content", "missing_required_parameter")
    if message.role == "tool" and message.tool_call_id is None:
        raise Refusal(400, "is required", f"{where}.tool_call_id", "missing_required_parameter")
    for i, part in enumerate(message.content or ()):
        if part.type not in part.model_fields_set:
            raise Refusal(400, "is required", f"{where}.content[{i}].{part.type}", "missing_required_parameter")
    plain = message.model_dump(
        include={"name", "reasoning_content", "tool_calls", "tool_call_id"}, exclude_defaults=True
    )
    for i, call in enumerate(plain.get("tool_calls", ())):
        try:
            arguments = from_json(call["function"].get("arguments") or "{}")
        except ValueError:  # the model's own mistake, which it should see
            arguments = message.tool_calls[i].function.arguments
        call["type"], call["function"]["arguments"] = "function", arguments
    text = "\n".join(part.text or part.refusal for part in message.content or ()) or message.refusal
    return {"role": "system" if message.role == "developer" else message.role, "content": text, **plain}


def _with_calls_as_text(message: dict[str, Any]) -> dict[str, Any]:
    calls = [json.dumps(call["function"], ensure_ascii=False) for call in message.get("tool_calls", ())]
    text = "\n".join(filter(None, [message["content"], *(f"<tool_call>\n{call}\n</tool_call>" for call in calls)]))
    return {key: value for key, value in message.items() if key != "tool_calls"} | {"content": text}


def _spelled_out(messages: Messages, tools: list[dict[str, Any]]) -> Messages:
    """Writes tools, calls and results into the text, for a template that has no place for them."""
    written: Messages = []
    for i, message in enumerate(messages):
        text = message["content"]
        if message["role"] != "tool":
            written.append(_with_calls_as_text(message))
        elif i and messages[i - 1]["role"] == "tool":
            written[-1]["content"] += f"\n<tool_response>\n{text}\n</tool_response>"
        else:
            written.append({"role": "user", "content": f"<tool_response>\n{text}\n</tool_response>"})
    if tools:
        functions = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
        _add_note(written, _TOOLS_NOTE.format(functions=functions))
    return written


def _add_note(messages: Messages, note: str) -> None:
    """Puts it in the first message, since some templates refuse a system message."""
    messages[0]["content"] = f"{note}\n\n{messages[0]['content']}"
