"""Talk with a language model."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import sys

from ..errors import InvalidArgument
from .answer import print_answer, print_device
from .arguments import add_answer_arguments, add_model_arguments, first_messages, load_generator


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_answer_arguments(parser)


def run(args: argparse.Namespace) -> None:
    with load_generator(args) as generator:
        if not generator.tokenizer.has_chat_template:
            raise ValueError(f"{args.model} has no chat template; use 'ort-cl generate', or an instruction-tuned model")
        print_device(generator)
        if sys.stdin.isatty():
            print("Ctrl-C stops an answer, /clear starts again, and Ctrl-D leaves.", file=sys.stderr)
            with contextlib.suppress(ImportError):
                importlib.import_module("readline")  # gives input() editing and history
        messages = first_messages(args)
        while (text := _next_message()) is not None:
            if text == "/clear":
                messages = first_messages(args)
                continue
            question = {"role": "user", "content": text}
            shown: list[str] = []
            try:
                print_answer(generator, [*messages, question], args, shown)
            except KeyboardInterrupt:
                print("[stopped]", file=sys.stderr)
            except InvalidArgument as error:
                if messages == first_messages(args):
                    raise
                print(f"{error}; /clear starts again", file=sys.stderr)  # the conversation has outgrown the context
                continue
            messages += [question, {"role": "assistant", "content": "".join(shown)}]


def _next_message() -> str | None:
    prompt, text = "> " if sys.stdin.isatty() else "", ""
    while not text:
        try:
            text = input(prompt).strip()
        except EOFError:
            print(end="\n" if prompt else "")
            return None
        except KeyboardInterrupt:  # one that comes just too late for an answer mustn't lose the conversation
            if not prompt:
                raise
            print("\nCtrl-D leaves.", file=sys.stderr)
    return text
