"""Answer one prompt with a language model."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from ..jsonfile import read_json
from ..progress import working
from .answer import print_answer, print_device
from .arguments import add_answer_arguments, add_model_arguments, first_messages, load_generator


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("prompt", help="the text, which follows any that is piped in; - reads standard input alone")
    parser.add_argument("--raw", action="store_true", help="continue the text as it is, without the chat template")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json-schema", metavar="SCHEMA", help="answer in JSON that fits this: a file, or JSON itself")
    form.add_argument("--regex", metavar="PATTERN", help="answer with text that matches this")
    add_answer_arguments(parser)


def run(args: argparse.Namespace) -> None:
    text, schema = _prompt(args.prompt), _schema(args.json_schema)
    with load_generator(args) as generator:
        chat = not args.raw and generator.tokenizer.has_chat_template
        if args.system and not chat:
            raise ValueError("--system needs the chat template, which --raw turns off and some models lack")
        print_device(generator)
        prompt = [*first_messages(args), {"role": "user", "content": text}] if chat else text
        print_answer(generator, prompt, args, [], json_schema=schema, regex=args.regex)


def _schema(given: str | None) -> dict[str, Any] | None:
    if given is None:
        return None
    if not given.lstrip().startswith("{"):
        return read_json(Path(given))
    try:
        return dict(json.loads(given))
    except json.JSONDecodeError as error:
        raise ValueError(f"--json-schema: isn't valid JSON ({error})") from None


def _prompt(given: str) -> str:
    if sys.stdin is None:
        return "" if given == "-" else given
    if given == "-":
        return sys.stdin.read()
    if sys.stdin.isatty():
        return given
    with working("Reading standard input; give </dev/null if there is none"):
        piped = sys.stdin.read().rstrip("\n")
    return f"{piped}\n\n{given}" if piped else given
