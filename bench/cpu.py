"""Times real models on a CPU OpenCL runtime beside ONNX Runtime's CPU provider, and checks them against it.

Downloads about 400 MB. From a checkout, after `make library`:  PYTHONPATH=python python3 bench/cpu.py
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download

import ort_cl
from measuring import TOLERANCE, median_time, relative_error
from ort_cl.cli.arguments import add_option_argument
from ort_cl.convert import convert
from plugin import Loop
from resnet18 import resnet18

TOKENS, STEPS = 128, 32
COLUMNS = "{:<30} {:>8} {:>13} {:>6} {:>8}"
Options = dict[str, str]
Result = tuple[float, float, float]  # our milliseconds, ONNX Runtime's, and the error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_option_argument(parser)
    options = {"device": "cpu", **dict(parser.parse_args().option)}
    works: dict[str, Callable[[Options], Result]] = {
        f"all-MiniLM-L6-v2, {TOKENS} tokens": minilm,
        "ResNet-18, one image": resnet,
        "SmolLM2-135M, a decoding step": smollm2,
    }
    print(COLUMNS.format("Median milliseconds, fp32", "ort_cl", "ONNX Runtime", "Ratio", "Error"))
    errors = []
    for name, work in works.items():
        ours, theirs, error = work(options)
        errors.append(error)
        print(COLUMNS.format(name, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}", f"{error:.1e}"), flush=True)
    if all(error <= TOLERANCE["fp32"] for error in errors):
        return 0
    print("FAILED: a result doesn't match ONNX Runtime's", file=sys.stderr)
    return 1


def sessions(model: Any, options: Options) -> list[Any]:
    return [ort_cl.InferenceSession(model, provider_options=[options]), onnxruntime.InferenceSession(model)]


def compare(model: Any, feeds: dict[str, Any], options: Options) -> Result:
    ours, theirs = (partial(session.run, None, feeds) for session in sessions(model, options))
    return median_time(ours), median_time(theirs), relative_error(ours()[0], theirs()[0])


def minilm(options: Options) -> Result:
    ids = np.random.default_rng(0).integers(1000, 20000, (1, TOKENS))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return compare(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), feeds, options)


def resnet(options: Options) -> Result:
    model = resnet18(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")).SerializeToString()
    return compare(model, {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}, options)


def smollm2(options: Options) -> Result:
    """Both keep their cache in place."""
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = sessions(convert("HuggingFaceTB/SmolLM2-135M-Instruct", folder, "fp32"), options)
    _, heads, _, size = next(value.shape for value in theirs.get_inputs() if value.name.startswith("past_key_values"))
    shape, ids = [1, heads, TOKENS + STEPS, size], list(range(1000, 1000 + TOKENS + STEPS))
    on_device = partial(ort_cl.OrtValue.ortvalue_from_shape_and_type, device_type="opencl", session=ours)
    loops = Loop(ours, on_device, shape), Loop(theirs, onnxruntime.OrtValue.ortvalue_from_shape_and_type, shape)
    got, want = (loop.time(ids, TOKENS)[1] for loop in loops)
    first, second = (1e3 * statistics.median(loop.time(ids, TOKENS)[0] for _ in range(3)) for loop in loops)
    return first, second, relative_error(got, want)


if __name__ == "__main__":
    sys.exit(main())
