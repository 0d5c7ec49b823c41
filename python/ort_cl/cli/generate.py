"""Answer one prompt with a language model."""

from __future__ import annotations

import argparse
import sys

from ..progress import working
from .answer import print_answer, print_device
from .arguments import add_answer_arguments, add_model_arguments, first_messages, load_generator


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("prompt", help="the text, which follows any that is piped in; - reads standard input alone")
    parser.add_argument("--raw", action="store_true", help="continue the text as it is, without the chat template")
    add_answer_arguments(parser)


def run(args: argparse.Namespace) -> None:
    text = _prompt(args.prompt)
    with load_generator(args) as generator:
        chat = not args.raw and generator.tokenizer.has_chat_template
        if args.system and not chat:
            raise ValueError("--system needs the chat template, which --raw turns off and some models lack")
        print_device(generator)
        print_answer(generator, [*first_messages(args), {"role": "user", "content": text}] if chat else text, args, [])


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
