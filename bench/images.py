"""Compares storage=image with storage=buffer: the results of the models in $ORT_CL_SHARED, and the times of others.

Needs no network. From a checkout, after `make library`:  PYTHONPATH=python python3 bench/images.py [MODEL.onnx ...]
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import ort_cl
from measuring import TOLERANCE, bound_run, median_time, relative_error

BUFFERS, IMAGES = {"storage": "buffer"}, {"storage": "image"}
NARROW_IMAGES = {**IMAGES, "limits": "image_width=256"}
FORMS = ["genai_qwen2_fp16_cuda", "genai_qwen2_int4_cpu", "optimum_llama"]

# The sizes of each model's inputs, where it leaves them open.
SIZES: dict[str, list[tuple[int, ...]]] = {
    "basic_pitch": [(1, 43844, 1)],
    "magika": [(1, 2048)],
    "silero_vad": [(1, 576), (2, 1, 128), ()],
    "tiny_gpt2": [(2, 5), (2, 5), (2, 8), *[(2, 2, 4, 3, 8)] * 5],
    "yunet": [(1, 3, 96, 128)],
}
Result = tuple[list[Any], int]
TYPES = {"float": np.float32, "float16": np.float16, "int32": np.int32, "int64": np.int64}


def feeds_for(session: ort_cl.InferenceSession, name: str) -> dict[str, Any]:
    rng, feeds = np.random.default_rng(0), {}
    for i, value in enumerate(session.get_inputs()):
        dtype = TYPES[value.type.removeprefix("tensor(").removesuffix(")")]
        shape = SIZES[name][i] if name in SIZES else [size if isinstance(size, int) else 1 for size in value.shape]
        if value.name == "sr":
            data = np.array(16000)
        elif "mask" in value.name:
            data = np.ones(shape)
        else:
            data = rng.uniform(-1, 1, shape) if np.issubdtype(dtype, np.floating) else rng.integers(0, 200, shape)
        feeds[value.name] = data.astype(dtype)
    return feeds


def result_of(path: Path, options: dict[str, str]) -> Result:
    """Returns a model's outputs, or a decoder's logits for a prompt and two steps, and how many tensors were images."""
    if path.parent.parent.name == "llm":
        with ort_cl.Generator(path.parent, options=options, context_length=64) as generator:
            return [generator.logits(list(range(3, 23)), [7, 9])], generator.stats()["image_tensors"]
    session = ort_cl.InferenceSession(path, provider_options=[options])
    return session.run(None, feeds_for(session, path.parent.name)), session.stats()["image_tensors"]


def results_of(path: Path, *settings: dict[str, str]) -> list[Result]:
    return [result_of(path, options) for options in settings]


def agree(path: Path, with_buffers: Future[list[Result]], with_images: Future[list[Result]]) -> bool:
    name = path.parent.name if path.stem == "model" else path.stem
    if error := with_buffers.exception() or with_images.exception():
        print(f"{name:<24} FAILED: {error}", flush=True)
        return False
    ((want, _),), results = with_buffers.result(), with_images.result()
    errors = [np.max([relative_error(*pair) for pair in zip(got, want, strict=True)]) for got, _ in results]
    agreed = all(error <= TOLERANCE["fp16" if "fp16" in name else "fp32"] for error in errors)
    figures = "".join(f"{count:>8}{error:>9.1e}" for (_, count), error in zip(results, errors, strict=True))
    print(f"{name:<24}{figures}{'' if agreed else '  FAILED'}", flush=True)
    return agreed


def milliseconds(path: Path, options: dict[str, str]) -> float:
    session = ort_cl.InferenceSession(path, provider_options=[options])
    return median_time(bound_run(session, **feeds_for(session, ""))[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("timed", nargs="*", type=Path, help="a model with one output, which runs with open sizes at 1")
    timed, checked = parser.parse_args().timed, []
    if shared := os.environ.get("ORT_CL_SHARED"):
        checked = sorted(Path(shared).glob("models/*/model.onnx"))
        checked += [Path(shared, "llm", form, "model.onnx") for form in FORMS]

    # A driver may compile one kernel at a time in each process. These also fill the cache for the timing.
    print(f"{'Model':<24}{'Images':>8}{'Error':>9}{'Narrow':>8}{'Error':>9}", flush=True)
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")) as pool:
        jobs = [
            (path, pool.submit(results_of, path, BUFFERS), pool.submit(results_of, path, IMAGES, NARROW_IMAGES))
            for path in checked + timed
        ]
        failed = [job[0] for job in jobs if not agree(*job)]
    for path in (path for path in timed if path not in failed):
        times = milliseconds(path, BUFFERS), milliseconds(path, IMAGES)
        print(f"{path.stem:<24}{times[0]:.3f} ms with buffers, {times[1]:.3f} ms with images", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
