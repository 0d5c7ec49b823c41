"""Talk with a language model."""

from __future__ import annotations

import argparse
import sys

from ..errors import InvalidArgument
from ..generator import Generator
from .answer import print_answer, print_device
from .arguments import add_answer_arguments, add_model_arguments, first_messages, load_generator

_HELP = """\
/clear     start a new conversation
/help      show this
/exit      leave, as Ctrl-D does
Ctrl-C     stop an answer
Alt-Enter  start a new line; pasted lines are one message too
Up, Ctrl-R recall and search earlier messages, which are saved in {history}"""

# Old turns are dropped to leave an answer this part of the context, or --max-new-tokens if that is less.
_ANSWER_SHARE = 1 / 4

Message = dict[str, str]


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_answer_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from .editor import history_path, is_command, read_messages

    with load_generator(args) as generator:
        if not generator.tokenizer.has_chat_template:
            raise ValueError(f"{args.model} has no chat template; use 'ort-cl generate', or an instruction-tuned model")
        print_device(generator)
        if sys.stdin.isatty():
            print("Ctrl-C stops an answer, Ctrl-D leaves, and /help lists the commands.", file=sys.stderr)
        turns: list[Message] = []
        for text in read_messages():
            if text == "/exit":
                break
            if text == "/clear":
                turns = []
            elif is_command(text):
                unknown = "" if text in ("/help", "/?") else f"There is no command {text}.\n"
                print(unknown + _HELP.format(history=history_path()), file=sys.stderr)
            else:
                turns = _answer(generator, turns, {"role": "user", "content": text}, args)


def _answer(generator: Generator, turns: list[Message], question: Message, args: argparse.Namespace) -> list[Message]:
    """Returns the conversation after the answer."""

    def length(earlier: list[Message]) -> int:
        return len(generator.tokenizer.encode([*first_messages(args), *earlier, question]))

    kept, context = turns, generator.context_length or sys.maxsize
    if (alone := length([])) >= context:
        problem = f"that message takes {alone} tokens, which leaves no room in the context of {context}; shorten it"
        if not sys.stdin.isatty():
            raise InvalidArgument(problem)
        print(f"[{problem}]", file=sys.stderr)
        return turns
    while kept and length(kept) + min(args.max_new_tokens, context * _ANSWER_SHARE) > context:
        kept = kept[2:]
    if dropped := (len(turns) - len(kept)) // 2:
        oldest = "the oldest turn" if dropped == 1 else f"the {dropped} oldest turns"
        print(f"[dropped {oldest} to fit the context of {context} tokens]", file=sys.stderr)

    shown: list[str] = []
    try:
        print_answer(generator, [*first_messages(args), *kept, question], args, shown)
    except KeyboardInterrupt:
        print("[stopped]", file=sys.stderr)
    return [*kept, question, {"role": "assistant", "content": "".join(shown)}]
