"""Streams an answer to standard output, and its speed to standard error."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ..generator import Generator
from ..text.streaming import decode_stream, until_stop
from .arguments import sampling

if TYPE_CHECKING:
    from ..text.tokenizer import Messages


def print_device(generator: Generator) -> None:
    print(f"Device: {generator.stats()['device']}", file=sys.stderr)


def print_answer(generator: Generator, prompt: str | Messages, args: argparse.Namespace, shown: list[str]) -> None:
    """Appends each piece of text to shown, so that the caller has them after Ctrl-C too."""
    ids = generator.tokenizer.encode(prompt)
    times = [time.perf_counter()]
    tokens = _timed(generator.tokens(ids, args.max_new_tokens, **sampling(args)), times)
    text = decode_stream(generator.tokenizer.decode, tokens, ids if isinstance(prompt, str) else ())
    for piece in until_stop(text, args.stop):
        shown.append(piece)
        print(piece, end="", flush=True)
    print(flush=True)

    count = len(times) - 1
    facts = [f"{len(ids)} prompt tokens" + (f" in {times[1] - times[0]:.2f} s" if count else "")]
    facts.append(f"{count} new" + (f" at {(count - 1) / (times[-1] - times[1]):,.1f} tokens/s" if count > 1 else ""))
    if count == args.max_new_tokens:
        facts.append("cut off by --max-new-tokens")
    print(f"[{'; '.join(facts)}]", file=sys.stderr)


def _timed(tokens: Iterable[int], times: list[float]) -> Iterator[int]:
    for token in tokens:
        times.append(time.perf_counter())
        yield token
