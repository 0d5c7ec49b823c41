"""A model's chat templates, and what they do with the messages and tools that they are given."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .template import ChatTemplate

Tools = Sequence[Mapping[str, Any]]
Messages = Sequence[Mapping[str, Any]]

# A template silently drops what it doesn't read, so it is tried on these.
_QUESTION, _ANSWER = {"role": "user", "content": "Which?"}, {"role": "assistant", "content": ""}
_FUNCTION = {"name": "f", "description": "", "parameters": {"type": "object", "properties": {}}}
_TOOLS = [{"type": "function", "function": _FUNCTION}]
_CALL = {"id": "123456789", "type": "function", "function": {"name": "f", "arguments": {}}}


class Chat:
    """Has the templates of a tokenizer's config, and those of the files in folder, which win."""

    def __init__(self, folder: Path, config: Mapping[str, Any]) -> None:
        self._folder, self._sources = folder, _find_templates(folder, config)
        self._tokens = {
            key: value["content"] if isinstance(value, dict) else value
            for key, value in config.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }
        self._templates: dict[str, ChatTemplate] = {}
        self._takes_calls: dict[bool, bool] = {}

    @property
    def has_template(self) -> bool:
        return "default" in self._sources

    @property
    def source(self) -> str:
        """The template that is used with tools, or ""."""
        return self._sources.get("tool_use") or self._sources.get("default", "")

    @functools.cached_property
    def takes_tools(self) -> bool:
        return "tools" in self.source and _may_differ(self._tried([_QUESTION]), self._tried([_QUESTION], _TOOLS))

    def takes_calls(self, with_tools: bool) -> bool:
        """Whether a message's tool_calls are written. A prompt with tools may have another template."""
        if with_tools not in self._takes_calls:
            tools, calling = _TOOLS if with_tools else None, _ANSWER | {"tool_calls": [_CALL]}
            without, with_call = (self._tried([_QUESTION, answer], tools) for answer in (_ANSWER, calling))
            self._takes_calls[with_tools] = _may_differ(without, with_call)
        return self._takes_calls[with_tools]

    def render(self, messages: Messages, tools: Tools | None, variables: Mapping[str, Any]) -> str:
        if tools and self.source and not self.takes_tools:
            raise ValueError(f"{self._folder}: the model's chat template has no place for tools; leave them out")
        if taken := {"messages", "tools"} & set(variables):
            raise ValueError(f"chat_template_kwargs: can't set {min(taken)!r}, which is an argument of its own")
        if variables.get("continue_final_message"):
            raise ValueError(
                "chat_template_kwargs: continue_final_message isn't supported; give the prompt as a string"
            )
        text = self._render_whole(messages, tools, variables)
        if dropped := self._dropped_instructions(messages, tools, variables):
            return self._render_whole(_said_by_the_user(messages, dropped), tools, variables)
        return text

    def _render_whole(self, messages: Messages, tools: Tools | None, variables: Mapping[str, Any]) -> str:
        return self._render([*map(_in_parts, messages)] if self._needs_parts else messages, tools, variables)

    def _dropped_instructions(self, messages: Messages, tools: Tools | None, variables: Mapping[str, Any]) -> list[int]:
        """Finds the system messages that aren't written. Mistral Nemo's template drops one after a tool's result."""
        # Looking for their own text would fail where a template edits it, as SmolLM3's takes /no_think out.
        marks = {i: f"ORTCL{i}MARK" for i, m in enumerate(messages) if m["role"] == "system" and _text_of(m)}
        if not marks:
            return []
        marked = [_begun_with(marks[i], message) if i in marks else message for i, message in enumerate(messages)]
        text = self._render_whole(marked, tools, variables)
        return [i for i, mark in marks.items() if mark not in text]

    @functools.cached_property
    def _needs_parts(self) -> bool:
        """Whether content that is a string is dropped, as by some templates for models with vision."""
        as_string, as_parts = self._tried([_QUESTION]), self._tried([_in_parts(_QUESTION)])
        return (
            as_string is not None and _QUESTION["content"] not in as_string and _QUESTION["content"] in (as_parts or "")
        )

    def _tried(self, messages: Messages, tools: Tools | None = None) -> str | None:
        """Returns None if the template wants more than that. It says so itself when a prompt lacks something."""
        try:
            return self._render(messages, tools, {})
        except ValueError:
            return None

    def _render(self, messages: Messages, tools: Tools | None, variables: Mapping[str, Any]) -> str:
        name = "tool_use" if tools is not None and "tool_use" in self._sources else "default"
        if name not in self._sources:
            raise ValueError(f"{self._folder}: the model has no chat template; give the prompt as a string")
        if name not in self._templates:
            self._templates[name] = ChatTemplate(self._sources[name], str(self._folder))
        return self._templates[name].render(messages, {**self._tokens, **variables, "tools": tools})


def _find_templates(folder: Path, config: Mapping[str, Any]) -> dict[str, str]:
    files = {file.stem: file for file in folder.glob("additional_chat_templates/*.jinja")}
    files["default"] = folder / "chat_template.jinja"
    listed = config.get("chat_template") or []
    if isinstance(listed, str):
        listed = [{"name": "default", "template": listed}]
    sources = {entry["name"]: entry["template"] for entry in listed}
    return sources | {name: file.read_text(encoding="utf-8-sig") for name, file in files.items() if file.is_file()}


def _may_differ(first: str | None, second: str | None) -> bool:
    return first is None or first != second


def _in_parts(message: Any) -> Any:
    is_text = isinstance(message, Mapping) and isinstance(message.get("content"), str)
    return {**message, "content": [{"type": "text", "text": message["content"]}]} if is_text else message


def _text_of(message: Mapping[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(part.get("text", "") for part in content if isinstance(part, Mapping))
    return content if isinstance(content, str) else ""


def _begun_with(text: str, message: Mapping[str, Any]) -> Mapping[str, Any]:
    content = message.get("content") or ""
    is_text = isinstance(content, str)
    return {**message, "content": text + content if is_text else [{"type": "text", "text": text}, *content]}


def _said_by_the_user(messages: Messages, moved: Sequence[int]) -> Messages:
    """Puts each of those messages at the start of the user's next one, or else of the last."""
    users = [i for i, message in enumerate(messages) if message["role"] == "user"]
    if not users:
        raise ValueError(f"message {moved[0]}: the chat template drops it, and there is no user's message to put it in")
    written = list(messages)
    for i in reversed(moved):
        host = next((user for user in users if user > i), users[-1])
        written[host] = _begun_with(_text_of(messages[i]) + "\n\n", written[host])
    return [message for i, message in enumerate(written) if i not in moved]
