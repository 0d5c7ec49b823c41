"""Chat templates. They come from the internet, so they run in Jinja's sandbox."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jinja2
from jinja2 import ext, nodes, parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

# Templates test these with `is none`, which an undefined name is not.
_DEFAULTS = {"tools": None, "documents": None, "add_generation_prompt": True}


class ChatTemplate:
    """A template, with the settings and helpers that model authors write them for."""

    def __init__(self, source: str, where: str) -> None:
        self._where = where
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[ext.loopcontrols, _Generation]
        )
        sandbox.filters["tojson"] = _to_json
        try:
            self._template = sandbox.from_string(source, {"raise_exception": _refuse, "strftime_now": time.strftime})
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(f"{where}: line {error.lineno} of the chat template: {error.message}") from None

    def render(self, messages: Sequence[Mapping[str, Any]], variables: Mapping[str, Any]) -> str:
        for i, message in enumerate(messages):
            if not isinstance(message, Mapping) or "role" not in message:
                raise ValueError(
                    f"message {i}: got {message!r}, want a dict such as {{'role': 'user', 'content': 'Hi'}}"
                )
        try:
            return self._template.render({**_DEFAULTS, **variables}, messages=messages)
        except Exception as error:  # a template is a program, which can raise anything
            raise ValueError(f"{self._where}: the chat template failed: {error}") from None


class _Generation(ext.Extension):
    """{% generation %} marks the assistant's text for training, and renders as what it encloses."""

    tags = {"generation"}  # noqa: RUF012  (Jinja declares it for instances)

    def parse(self, parser: parser.Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _refuse(reason: str) -> NoReturn:
    raise jinja2.TemplateError(reason)


def _to_json(value: Any, **settings: Any) -> str:
    """Jinja's own filter escapes HTML, which a prompt must not."""
    return json.dumps(value, **{"ensure_ascii": False, **settings})
