"""Times one decoding loop, with its cache bound on the device, through stock ONNX Runtime and on ort_cl's own session.

Needs onnxruntime 1.24 or later. From a checkout, after `make library`:  PYTHONPATH=python python3 bench/plugin.py
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

import ort_cl
from measuring import TOLERANCE, add_work_argument, relative_error
from models import Model
from ort_cl.cli.arguments import add_option_argument
from ort_cl.formats import PRECISIONS
from ort_cl.plugin import VENDOR_ID
from ort_cl.settings import PROVIDER
from reference import Array
from shapes import SHAPES

ALLOWED_OVERHEAD = 0.15


def numpy_type(declared: Any) -> Any:
    return np.float16 if declared.type == "tensor(float16)" else np.float32


class Loop:
    """Decodes through the IOBinding API that the two kinds of session share."""

    def __init__(self, session: Any, allocate: Callable[[list[int], Any], Any], cache_shape: list[int]) -> None:
        self._session, self._binding = session, session.io_binding()
        self._declared_logits = next(value for value in session.get_outputs() if value.name == "logits")
        self._logits: Array = np.empty((1, 0, 0))
        self._takes_positions = any(value.name == "position_ids" for value in session.get_inputs())
        self._caches = []
        for value in session.get_inputs():
            if value.name.startswith("past_key_values"):
                self._caches.append(allocate(cache_shape, numpy_type(value)))
                self._binding.bind_ortvalue_input(value.name, self._caches[-1])
                self._binding.bind_ortvalue_output(value.name.replace("past_key_values", "present"), self._caches[-1])

    def step(self, ids: list[int], past: int) -> Array:
        self._binding.bind_cpu_input("input_ids", np.array([ids], np.int64))
        self._binding.bind_cpu_input("attention_mask", np.ones((1, past + len(ids)), np.int64))
        if self._takes_positions:
            self._binding.bind_cpu_input("position_ids", past + np.arange(len(ids))[None])
        if self._logits.shape[1] != len(ids):
            declared = self._declared_logits
            self._logits = np.empty((1, len(ids), declared.shape[2]), numpy_type(declared))
            self._binding.bind_output(
                "logits", "cpu", 0, self._logits.dtype, self._logits.shape, self._logits.ctypes.data
            )
        self._session.run_with_iobinding(self._binding)
        logits: Array = self._logits[0, -1].copy()
        return logits

    def time(self, ids: list[int], prompt: int) -> tuple[float, Array]:
        """Returns the seconds for each token after the prompt, and the last logits."""
        logits = self.step(ids[:prompt], 0)
        start = time.perf_counter()
        for past in range(prompt, len(ids)):
            logits = self.step(ids[past : past + 1], past)
        return (time.perf_counter() - start) / (len(ids) - prompt), logits


def standalone(path: Path, options: dict[str, str], cache_shape: list[int]) -> Loop:
    session = ort_cl.InferenceSession(path, provider_options=[options])
    allocate = ort_cl.OrtValue.ortvalue_from_shape_and_type
    return Loop(session, lambda shape, dtype: allocate(shape, dtype, "opencl", session=session), cache_shape)


def plugin(path: Path, options: dict[str, str], cache_shape: list[int]) -> Loop:
    ort_cl.register()
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    default = next(device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER)
    settings.add_provider_for_devices([default], options)
    session = onnxruntime.InferenceSession(path, settings, enable_fallback=False)
    device_id = default.device.device_id
    allocate = onnxruntime.OrtValue.ortvalue_from_shape_and_type
    return Loop(session, lambda shape, dtype: allocate(shape, dtype, "gpu", device_id, VENDOR_ID), cache_shape)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--model", choices=SHAPES, default="llama-2-7b")
    add("--precision", choices=PRECISIONS, default="int4")
    add("--layers", type=int, help="keep only this many layers")
    add("--prompt", type=int, default=128, help="tokens before the timed ones (default: %(default)s)")
    add("--tokens", type=int, default=96, help="tokens timed in each run (default: %(default)s)")
    add("--repeats", type=int, default=5, help="runs whose median is reported (default: %(default)s)")
    add_work_argument(parser)
    add_option_argument(parser)
    args = parser.parse_args()

    model = Model(args.model, args.precision, args.layers or SHAPES[args.model]["num_hidden_layers"], args.work)
    model.build()
    config, length = model.config, args.prompt + args.tokens
    cache_shape = [1, config["num_key_value_heads"], length, config["hidden_size"] // config["num_attention_heads"]]
    ids = np.random.default_rng(0).integers(config["vocab_size"], size=length).tolist()
    loops = [way(model.folder / "model.onnx", dict(args.option), cache_shape) for way in (standalone, plugin)]

    # The first round compiles, and checks. The ways then take turns, so that a drifting clock affects both.
    want, got = (loop.time(ids, args.prompt)[1].astype(np.float32) for loop in loops)
    difference = relative_error(got, want)
    rounds = [[loop.time(ids, args.prompt)[0] for loop in loops] for _ in range(args.repeats)]
    alone, through_ort = map(statistics.median, zip(*rounds, strict=True))
    overhead = through_ort / alone - 1

    print(f"{args.model} {args.precision}, {model.layers} layers, after a prompt of {args.prompt}")
    for name, seconds in [("Standalone", alone), (f"ONNX Runtime {onnxruntime.__version__}", through_ort)]:
        print(f"{name:<20} {1e3 * seconds:8.3f} ms a token {1 / seconds:8,.0f} tokens a second")
    print(f"Overhead {overhead:.1%} (the aim is at most {ALLOWED_OVERHEAD:.0%}); the logits differ by {difference:.1e}")
    if not difference <= TOLERANCE["fp16"]:  # NaN fails too
        print("FAILED: the logits don't match, so the speeds mean nothing", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
