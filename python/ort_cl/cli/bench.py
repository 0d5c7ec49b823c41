"""Measure a language model's tokens a second."""

from __future__ import annotations

import argparse
import json
import statistics

from .. import timing
from ..progress import working
from .arguments import add_model_arguments, load_generator


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    sizes = {
        "--prompt": (512, "the timed prompt's length"),
        "--after": (128, "the length of the prompt before decoding"),
        "--tokens": (64, "tokens timed in each decoding run"),
        "--repeats": (3, "runs whose median is reported"),
    }
    for flag, (default, meaning) in sizes.items():
        parser.add_argument(flag, type=_positive, default=default, metavar="N", help=f"{meaning} (default: {default})")
    parser.add_argument("--json", action="store_true", help="print JSON, with the last token's stats")


def run(args: argparse.Namespace) -> None:
    with load_generator(args) as generator, working("Measuring"):
        prompt = statistics.median(timing.prompt_rates(generator, args.prompt, args.repeats))
        decode = statistics.median(timing.decode_rates(generator, args.after, args.tokens, args.repeats))
        stats = generator.stats()
    if args.json:
        print(json.dumps({"prompt_tokens_per_second": prompt, "decode_tokens_per_second": decode, **stats}, indent=2))
        return
    print(f"Device: {stats['device']}, holding {stats['device_bytes'] / 1e6:,.0f} MB")
    print(f"Prompt of {args.prompt}: {prompt:,.1f} tokens/s")
    print(f"Decode after {args.after}: {decode:,.1f} tokens/s, {stats['launches']} launches a token")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"got {text!r}, want a positive integer")
    return int(text)
