"""Times many requests that share an ort_cl.Generator, on real shapes with random weights, and checks their answers.

Needs no network. From a checkout, after `make library`:  PYTHONPATH=python python3 bench/streams.py
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import numpy as np

import ort_cl
from measuring import TOLERANCE, add_work_argument
from models import Model, logit_errors
from ort_cl import timing
from ort_cl.cli.arguments import add_option_argument
from shapes import SHAPES

PROMPT, TOKENS, REPEATS = 128, 160, 3
GREEDY: dict[str, Any] = {"temperature": 0, "ignore_eos": True}

Load = Callable[..., ort_cl.Generator]
Work = Callable[[Load], str]


def median_of(measure: Callable[[], float]) -> float:
    measure()  # which compiles, and grows the pool
    return statistics.median(measure() for _ in range(REPEATS))


def streams(count: int, **settings: Any) -> Work:
    def rate(generator: ort_cl.Generator) -> float:
        return timing.throughput(timing.concurrent_runs(generator, count, PROMPT, TOKENS, **settings))

    def work(load: Load) -> str:
        generator = load()
        return f"{median_of(lambda: rate(generator)):,.0f} tokens/s"

    return work


def prompts(load: Load) -> str:
    generator = load()

    def rate() -> float:
        runs = timing.concurrent_runs(generator, 32, PROMPT, 1)
        return len(runs) * PROMPT / max(run.times[0] - run.start for run in runs)

    return f"{median_of(rate):,.0f} tokens/s"


def clients(load: Load) -> str:
    """Each of 64 sends 512 tokens and reads 256, again and again. The first answers differ in length, to part them."""

    def client(number: int) -> list[timing.Run]:
        return [timing.timed_run(generator, 512, tokens) for tokens in (4 * number + 4, 256, 256)]

    generator = load()
    generator.warm_up()
    with ThreadPoolExecutor(64) as pool:
        runs = list(pool.map(client, range(64)))
    start, end = max(own[0].times[0] for own in runs), min(own[-1].times[-1] for own in runs)
    count = sum(start < moment <= end for own in runs for run in own for moment in run.times)
    return f"{count / (end - start):,.0f} new tokens/s"


def interruption(load: Load) -> str:
    """Returns the longest wait for a token among 32 streams, while a prompt of 4,000 arrives."""
    generator = load()
    generator.warm_up()
    waits = []
    for _ in range(REPEATS):
        late = threading.Timer(0.4, timing.time_to_first_token, (generator, 4000))
        late.start()
        runs = timing.concurrent_runs(generator, 32, PROMPT, TOKENS)
        late.join()
        begun = max(run.times[0] for run in runs)
        waits.append(max(np.diff([moment for moment in run.times if moment >= begun]).max() for run in runs))
    return "longest waits " + ", ".join(f"{1e3 * wait:.0f}" for wait in waits) + " ms"


def drafts(load: Load) -> str:
    """A bias makes every draft right, and sampling at a high temperature makes nearly all text new."""

    def rate(speculate: int, **settings: Any) -> float:
        generator = load(speculate=speculate)
        return median_of(lambda: timing.timed_run(generator, PROMPT, 2 * TOKENS, **settings).steady_rate)

    right, new = {"logit_bias": {7: 1e4}}, {"temperature": 2, "top_k": 0}
    cost, loss = 5 * rate(0, **right) / rate(4, **right), 1 - rate(4, **new) / rate(0, **new)
    return f"checking four costs {cost:.2f} steps; with none that match, {loss:.1%} slower"


# The model, its precision and the work.
ROWS: dict[str, tuple[str, str, Work]] = {
    **{f"int4-{n}": ("llama-2-7b", "int4", streams(n)) for n in (1, 8, 32, 128)},
    "int4-prompts": ("llama-2-7b", "int4", prompts),
    "int4-drafts": ("llama-2-7b", "int4", drafts),
    **{f"fp16-{n}": ("llama-2-7b", "fp16", streams(n)) for n in (8, 32)},
    "fp16-clients": ("llama-3.1-8b", "fp16", clients),
    "int4-interruption": ("llama-3.1-8b", "int4", interruption),
    "int4-clients": ("llama-3.1-8b", "int4", clients),
    "experts-32": ("qwen3-30b-a3b", "int4", streams(32)),
    "hybrid-32": ("qwen3.5-4b", "int4", streams(32)),
    "greedy": ("qwen2.5-0.5b", "int4", streams(1)),
    "sampling": ("qwen2.5-0.5b", "int4", streams(1, temperature=0.7, top_p=0.9, top_k=0, repetition_penalty=1.1)),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--model", choices=SHAPES, help="use this shape for every row")
    add_work_argument(parser)
    add_option_argument(parser)
    args = parser.parse_args()
    work: dict[Model, list[str]] = {}
    for name in args.rows:
        shape, precision, _ = ROWS[name]
        shape = args.model or shape
        work.setdefault(Model(shape, precision, SHAPES[shape]["num_hidden_layers"], args.work), []).append(name)
    with ProcessPoolExecutor(len(work), multiprocessing.get_context("spawn")) as pool:
        references = {model: pool.submit(model.checked.reference, 200, 4) for model in work}
        list(pool.map(Model.build, [model for model in work if model != model.checked]))
    wrong = False
    for model, names in work.items():
        with load(model.checked, args) as generator:
            error = shared_error(generator, *references[model].result())
        wrong |= not error <= TOLERANCE[model.precision]
        print(f"{model.shape} {model.precision}: logit error {error:.1e} beside other streams", flush=True)
        for name in names:
            print(f"  {name:<20}{ROWS[name][2](functools.partial(load, model, args))}", flush=True)
    return 1 if wrong else 0


def load(model: Model, args: argparse.Namespace, speculate: int = 0) -> ort_cl.Generator:
    return ort_cl.Generator(model.folder, dict(args.option), context_length=4096, speculate=speculate)


def shared_error(generator: ort_cl.Generator, ids: list[int], want: np.typing.NDArray[Any]) -> float:
    """Returns the largest error in the logits of a request whose steps are shared with 7, 31, 63 and 127 others."""
    errors, steps = [], len(want) - 1
    for others in (7, 31, 63, 127):
        crowd = generator.batch([timing.fresh_prompt(8) for _ in range(others)], 4000, **GREEDY)
        next(crowd)
        errors.append(logit_errors(generator.logits(ids[:-steps], ids[-steps:]), want).max())
        crowd.close()
    return float(np.max(errors))


if __name__ == "__main__":
    start = time.perf_counter()
    status = main()
    print(f"Finished in {time.perf_counter() - start:.0f} s", file=sys.stderr)
    sys.exit(status)
