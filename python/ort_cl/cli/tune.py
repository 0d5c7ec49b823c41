"""Time a model's candidate kernels on this device, and save the fastest for later runs."""

from __future__ import annotations

import argparse
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from .. import timing
from ..progress import bar
from .arguments import add_model_arguments, load_generator
from .feeds import add_feed_arguments, make_feeds
from .workload import Stats, is_language_model, load_session

_POLL_SECONDS = 0.2


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_feed_arguments(parser)
    parser.add_argument("--level", type=int, choices=(1, 2), default=1, help="1 times a few candidates, and 2 many")
    meaning = "for a language model, a prompt's length to tune for; may be repeated (default: 32 and 256)"
    parser.add_argument("--prompt", type=int, action="append", metavar="N", help=meaning)


def run(args: argparse.Namespace) -> None:
    if is_language_model(args):
        with load_generator(args, enable_auto_tune=args.level) as generator:
            prompts = [timing.fresh_prompt(length) for length in args.prompt or (32, 256)]
            stats = _watch(lambda: [list(generator.tokens(p, 2, ignore_eos=True)) for p in prompts], generator.stats)
    else:
        session = load_session(args, enable_auto_tune=args.level)
        feeds = make_feeds(session, args)
        stats = _watch(lambda: session.run(None, feeds), session.stats)
    if stats.get("tuned"):
        print(f"Tuned {stats['tuned']} products on {stats['device']}. Sessions with this cache_dir use the results.")
    else:
        print(f"Nothing is left to tune on {stats['device']} at level {args.level}.")


def _watch(work: Callable[[], object], stats: Callable[[], Stats]) -> Stats:
    # Each product's result is saved as it is found, so Ctrl-C may simply end the process.
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        with ThreadPoolExecutor(1) as pool, bar("Tuning") as show:
            running = pool.submit(work)
            while not wait([running], _POLL_SECONDS).done:
                now = stats()
                show(now.get("tuned", 0), now.get("to_tune", 0))
            running.result()
    finally:
        signal.signal(signal.SIGINT, previous)
    return stats()
