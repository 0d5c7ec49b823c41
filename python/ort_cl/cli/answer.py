"""Streams an answer to standard output, and its speed to standard error."""

from __future__ import annotations

import argparse
import itertools
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from ..generator import Generator
from ..progress import working
from .arguments import sampling
from .terminal import printable

if TYPE_CHECKING:
    from ..text.chat import Messages

# The first token compiles the prompt's kernels, and the second those of a step.
_WARMING_TOKENS = 2


def print_device(generator: Generator) -> None:
    print(f"Device: {generator.stats()['device']}", file=sys.stderr)


def print_answer(
    generator: Generator, prompt: str | Messages, args: argparse.Namespace, shown: list[str], **settings: Any
) -> None:
    """Appends each piece of text to shown, so that the caller has them after Ctrl-C too."""
    ids = generator.tokenizer.encode(prompt)
    compiled, times = generator.stats()["compile_seconds"], [time.perf_counter()]
    answer = generator.tokens(ids, args.max_new_tokens, **sampling(args), **settings)
    with closing(answer):
        with working("Reading the prompt; the first use also compiles kernels"):
            tokens = _timed(answer, times)
            first = list(itertools.islice(tokens, 1))
            compiling = generator.stats()["compile_seconds"] - compiled
            first += itertools.islice(tokens, _WARMING_TOKENS - 1)
        try:
            for piece in generator.tokenizer.stream(itertools.chain(first, tokens), prompt, ids, args.stop):
                shown.append(piece)
                print(printable(piece) if sys.stdout.isatty() else piece, end="", flush=True)
        finally:
            print(flush=True)
        cut_off = answer.finish_reason == "length"

    count, steady = len(times) - 1, times[_WARMING_TOKENS:]
    facts = [f"loaded and compiled in {compiling:.2f} s"] if compiling else []
    facts.append(
        f"{len(ids)} prompt tokens" + (f" in {max(times[1] - times[0] - compiling, 0):.2f} s" if count else "")
    )
    facts.append(f"{count} new")
    if len(steady) > 1:
        facts[-1] += f" at {(len(steady) - 1) / (steady[-1] - steady[0]):,.1f} tokens/s"
    if cut_off:
        facts.append("cut off by " + ("--max-new-tokens" if count == args.max_new_tokens else "the context"))
    print(f"[{'; '.join(facts)}]", file=sys.stderr)


def _timed(tokens: Iterable[int], times: list[float]) -> Iterator[int]:
    for token in tokens:
        times.append(time.perf_counter())
        yield token
