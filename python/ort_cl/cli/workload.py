"""What explain and bench run: a model on its inputs, or a language model's token loop."""

from __future__ import annotations

import argparse
import os
from typing import Any

from .. import timing
from ..progress import working
from ..session import InferenceSession
from .arguments import add_model_arguments, load_generator
from .feeds import Feeds, add_feed_arguments

Stats = dict[str, Any]


def add_workload_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_feed_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print every detail as JSON")


def load_session(args: argparse.Namespace, **options: Any) -> InferenceSession:
    return InferenceSession(args.model, provider_options=[dict(args.option) | options])


def is_language_model(args: argparse.Namespace) -> bool:
    """Giving inputs or shapes has a decoder run once, like any other model."""
    if args.inputs or args.shape:
        return False
    if args.variant or args.precision or not os.path.isfile(args.model):
        return True
    return any(value.name.startswith("past_key_values") for value in load_session(args).get_inputs())


def profile_runs(session: InferenceSession, feeds: Feeds, repeats: int) -> list[Stats]:
    """Returns each run's stats, after one run to warm up."""
    runs = []
    for _ in range(1 + repeats):
        session.run(None, feeds)
        runs.append(session.stats())
    return runs[1:]


def profile_tokens(args: argparse.Namespace, after: int, repeats: int, streams: int = 1) -> list[Stats]:
    """Returns the stats of a decoding step after a prompt, from each of several runs, once its kernels have run."""
    with load_generator(args, speculate=0, profile=True) as generator, working("Profiling"):
        return [timing.step_stats(generator, streams, after) for _ in range(1 + repeats)][1:]
