"""Times a model's first result in a new process, with empty caches and then with warm ones.

A model is an image model's file or a language model's folder. From a checkout, after `make library`:

    PYTHONPATH=python python3 bench/startup.py MODEL...
"""

from __future__ import annotations

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import ort_cl
from measuring import empty_caches
from ort_cl import timing

PROMPT, CONTEXT, REQUESTS = 128, 4096, 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--warm-up", action="store_true", help="also time a language model's warm_up()")
    args = parser.parse_args()
    for model in args.models:
        with empty_caches():
            for state in ("empty", "warm"):
                print(f"{model.name}, {state} caches: {in_new_process(first_result, model)}", flush=True)
        if args.warm_up and model.is_dir():
            with empty_caches():
                print(f"{model.name}, warm_up() with empty caches: {in_new_process(warm_up, model)}", flush=True)


def in_new_process(measure: Callable[[Path], str], model: Path) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, model).result()


def first_result(model: Path) -> str:
    start = time.perf_counter()
    ort_cl.devices()
    driver = time.perf_counter() - start
    if model.is_dir():
        generator = ort_cl.Generator(model, context_length=CONTEXT)
        timing.time_to_first_token(generator, PROMPT)
    else:
        session = ort_cl.InferenceSession(model)
        (image,) = session.get_inputs()
        shape = [size if isinstance(size, int) else 1 for size in image.shape]
        session.run(None, {image.name: np.ones(shape, np.float16 if image.type == "tensor(float16)" else np.float32)})
    return f"{time.perf_counter() - start:.2f} s, of which loading the drivers takes {driver:.2f} s"


def warm_up(model: Path) -> str:
    """Also counts the programs that are built afterwards, for requests of random lengths that come up to 64 at once."""
    generator = ort_cl.Generator(model, context_length=CONTEXT)
    start = time.perf_counter()
    generator.warm_up()
    seconds, built = time.perf_counter() - start, generator.stats()["programs_built"]
    rng, requests = np.random.default_rng(0), 0
    while requests < REQUESTS:
        lengths = 2 ** rng.uniform(0, 11, rng.integers(1, 65))
        answers = [generator.tokens(timing.fresh_prompt(int(n)), int(rng.integers(1, 40)), top_p=0.9) for n in lengths]
        requests += len([list(answer) for answer in answers])
    late = generator.stats()["programs_built"] - built
    return f"{seconds:.1f} s for {built} programs, and {late} more in {requests} requests"


if __name__ == "__main__":
    main()
