"""Times many requests that share an ort_cl.Generator, on real shapes with random weights, and checks their answers.

Needs no network. From a checkout, after `make library`:  PYTHONPATH=python python3 bench/streams.py
"""

from __future__ import annotations

import argparse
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
from models import Model
from ort_cl import timing
from ort_cl.cli.arguments import add_option_argument
from shapes import SHAPES

PROMPT, TOKENS, REPEATS = 128, 160, 3
GREEDY: dict[str, Any] = {"temperature": 0, "ignore_eos": True}

Work = Callable[[ort_cl.Generator], str]


def median_of(measure: Callable[[], float]) -> float:
    measure()  # which compiles, and grows the pool
    return statistics.median(measure() for _ in range(REPEATS))


def streams(count: int, **settings: Any) -> Work:
    def rate(generator: ort_cl.Generator) -> float:
        return timing.summarise(timing.concurrent_runs(generator, count, PROMPT, TOKENS, **settings))[
            "tokens_per_second"
        ]

    return lambda generator: f"{median_of(lambda: rate(generator)):,.0f} tokens/s"


def prompts(generator: ort_cl.Generator) -> str:
    def rate() -> float:
        runs = timing.concurrent_runs(generator, 32, PROMPT, 1)
        return len(runs) * PROMPT / max(run.times[0] - run.start for run in runs)

    return f"{median_of(rate):,.0f} tokens/s"


def clients(generator: ort_cl.Generator) -> str:
    """Each of 64 sends 512 tokens and reads 256, again and again. The first answers differ in length, to part them."""

    def client(number: int) -> list[timing.Run]:
        return [timing.timed_run(generator, 512, tokens) for tokens in (4 * number + 4, 256, 256)]

    generator.warm_up()
    with ThreadPoolExecutor(64) as pool:
        runs = list(pool.map(client, range(64)))
    start, end = max(own[0].times[0] for own in runs), min(own[-1].times[-1] for own in runs)
    count = sum(start < moment <= end for own in runs for run in own for moment in run.times)
    return f"{count / (end - start):,.0f} new tokens/s"


def interruption(generator: ort_cl.Generator) -> str:
    """Returns the longest wait for a token among 32 streams, while a prompt of 4,000 arrives."""
    generator.warm_up()
    waits = []
    for _ in range(REPEATS):
        late = threading.Timer(0.4, timing.time_to_first_token, (generator, 4000))
        late.start()
        runs = timing.concurrent_runs(generator, 32, PROMPT, TOKENS)
        late.join()
        begun = max(run.times[0] for run in runs)
        waits.append(max(np.diff([moment for moment in run.times if moment >= begun]).max() for run in runs))
    return f"longest wait {1e3 * max(waits):.0f} ms"


# The model, its precision and the work.
ROWS: dict[str, tuple[str, str, Work]] = {
    **{f"int4-{n}": ("llama-2-7b", "int4", streams(n)) for n in (1, 8, 32, 128)},
    "int4-prompts": ("llama-2-7b", "int4", prompts),
    **{f"fp16-{n}": ("llama-2-7b", "fp16", streams(n)) for n in (8, 32)},
    "fp16-clients": ("llama-3.1-8b", "fp16", clients),
    "int4-interruption": ("llama-3.1-8b", "int4", interruption),
    "int4-clients": ("llama-3.1-8b", "int4", clients),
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
        with load(model, args) as generator:
            for name in names:
                print(f"  {name:<20}{ROWS[name][2](generator)}", flush=True)
    return 1 if wrong else 0


def load(model: Model, args: argparse.Namespace) -> ort_cl.Generator:
    return ort_cl.Generator(model.folder, dict(args.option), context_length=4096, speculate=0)


def shared_error(generator: ort_cl.Generator, ids: list[int], want: np.typing.NDArray[Any]) -> float:
    """Returns the largest error in the logits of a request whose steps are shared with 7, 31, 63 and 127 others."""
    errors, steps = [], len(want) - 1
    for others in (7, 31, 63, 127):
        crowd = generator.batch([timing.fresh_prompt(8) for _ in range(others)], 4000, **GREEDY)
        next(crowd)
        errors.append(np.abs(generator.logits(ids[:-steps], ids[-steps:]) - want).max() / np.abs(want).max())
        crowd.close()
    return float(np.max(errors))


if __name__ == "__main__":
    start = time.perf_counter()
    status = main()
    print(f"Finished in {time.perf_counter() - start:.0f} s", file=sys.stderr)
    sys.exit(status)
