"""Measure a model's speed, and each kernel's time on the device."""

from __future__ import annotations

import argparse
import json
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from .. import timing
from ..profiling import Kernel, Trace, operators
from ..progress import working
from .arguments import load_generator
from .feeds import make_feeds
from .terminal import printable, size
from .workload import Stats, add_workload_arguments, is_language_model, load_session, profile_runs, profile_tokens

_SHOWN_ROWS = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_workload_arguments(parser)
    sizes = {
        "--repeats": (5, "runs whose median is reported"),
        "--prompt": (512, "for a language model, the timed prompt's length"),
        "--after": (128, "the length of its prompt before decoding"),
        "--tokens": (64, "tokens timed in each of its decoding runs"),
        "--streams": (1, "how many requests decode at once"),
    }
    for flag, (default, meaning) in sizes.items():
        parser.add_argument(flag, type=_positive, default=default, metavar="N", help=f"{meaning} (default: {default})")
    parser.add_argument("--trace", type=Path, metavar="FILE.json", help="write the kernels' times for Perfetto")


def run(args: argparse.Namespace) -> None:
    speeds, stats, profiles = _language_model(args) if is_language_model(args) else _model(args)
    kernels = _median_kernels(profiles)
    if args.trace:
        trace = Trace()
        trace.add_kernels(kernels)
        trace.write(args.trace)
    if args.json:
        print(
            json.dumps({**speeds, **stats, "kernels": [{**kernel, **_rates([kernel])} for kernel in kernels]}, indent=2)
        )
        return
    _print_table(kernels)
    print(f"\nDevice: {stats['device']}, holding {size(stats['device_bytes'])}")
    if "run_seconds" in speeds:
        print(f"A run, with its copies: {1e3 * speeds['run_seconds']:,.3f} ms, {stats['launches']} launches")
    else:
        print(f"Prompt of {args.prompt}: {speeds['prompt_tokens_per_second']:,.1f} tokens/s")
        rate, streams = speeds["decode_tokens_per_second"], f" in {args.streams} streams" * (args.streams > 1)
        print(f"Decode after {args.after}: {rate:,.1f} tokens/s{streams}, {stats['launches']} launches a step")
        for name, label in {"first_token": "To the first token", "between_tokens": "Between tokens"}.items():
            median, p99 = (1e3 * speeds[f"{name}_{figure}"] for figure in ("median", "p99"))
            print(f"{label}: median {median:,.2f} ms, 99th percentile {p99:,.2f} ms")


# Profiling slows a run down, so both of these load the model twice.
def _language_model(args: argparse.Namespace) -> tuple[dict[str, float], Stats, list[Stats]]:
    with load_generator(args, speculate=0) as generator, working("Measuring"):
        prompt = statistics.median(timing.prompt_rates(generator, args.prompt, args.repeats))
        tokens = timing.with_untimed(args.tokens)
        rounds = [timing.concurrent_runs(generator, args.streams, args.after, tokens) for _ in range(1 + args.repeats)]
        stats = generator.stats()
    speeds = timing.latencies([run for runs in rounds[1:] for run in runs])  # The first round compiles.
    speeds["decode_tokens_per_second"] = statistics.median(map(timing.throughput, rounds[1:]))
    speeds["prompt_tokens_per_second"] = prompt
    return speeds, stats, profile_tokens(args, args.after, args.repeats, args.streams)


def _model(args: argparse.Namespace) -> tuple[dict[str, float], Stats, list[Stats]]:
    session, seconds = load_session(args), []
    feeds = make_feeds(session, args)
    with working("Measuring"):
        for _ in range(1 + args.repeats):
            start = time.perf_counter()
            session.run(None, feeds)
            seconds.append(time.perf_counter() - start)
        stats, session = session.stats(), load_session(args, profile=True)
        profiles = profile_runs(session, feeds, args.repeats)
    return {"first_run_seconds": seconds[0], "run_seconds": statistics.median(seconds[1:])}, stats, profiles


def _median_kernels(profiles: list[Stats]) -> list[Kernel]:
    """Returns the kernels of the run whose total is the median, since control flow may give each run its own."""
    runs = sorted((stats.get("kernels", []) for stats in profiles), key=_nanoseconds)
    return list(runs[len(runs) // 2])


def _nanoseconds(kernels: list[Kernel]) -> int:
    return sum(kernel["nanoseconds"] for kernel in kernels)


def _rates(kernels: list[Kernel]) -> dict[str, float | None]:
    elapsed = _nanoseconds(kernels)
    totals = {
        "gigabytes_per_second": sum(k["bytes"] for k in kernels),
        "gigaflops_per_second": sum(k["flops"] for k in kernels),
    }
    return {rate: total / elapsed if total and elapsed else None for rate, total in totals.items()}


def _print_table(kernels: list[Kernel]) -> None:
    """Like kernels, such as those of a model's layers, share a row."""
    groups = defaultdict[Any, list[Kernel]](list)
    for kernel in kernels:
        groups[kernel["implementation"], operators(kernel), kernel["bytes"], kernel["flops"]].append(kernel)
    rows, total = sorted(groups.values(), key=_nanoseconds, reverse=True), _nanoseconds(kernels)
    print(f"{'Share':>6} {'Count':>6} {'µs each':>10} {'GB/s':>9} {'GFLOP/s':>9}  Kernel")
    for row in rows[:_SHOWN_ROWS]:
        elapsed, name = _nanoseconds(row), f"{row[0]['implementation']}  {printable(operators(row[0]))}"
        rates = " ".join(f"{rate:9,.2f}" if rate else f"{'-':>9}" for rate in _rates(row).values())
        print(f"{elapsed / max(total, 1):6.1%} {len(row):6} {elapsed / len(row) / 1e3:10,.1f} {rates}  {name}")
    if rest := [kernel for row in rows[_SHOWN_ROWS:] for kernel in row]:
        print(f"{_nanoseconds(rest) / max(total, 1):6.1%} {len(rest):6}{'':33}others; --json lists them")
    print(f"{len(kernels)} kernels take {total / 1e6:,.3f} ms on the device")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"got {text!r}, want a positive integer")
    return int(text)
