"""Convert a safetensors checkpoint to ONNX."""

from __future__ import annotations

import argparse

from ..convert import convert
from ..formats import PRECISIONS
from .arguments import add_option_argument, read_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a folder with config.json and safetensors files, or a Hugging Face id")
    parser.add_argument("out", help="the folder to create")
    parser.add_argument("--precision", choices=PRECISIONS, help="default: fp16, or int4 with --calibrate")
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument("--calibrate", metavar="TEXT_FILE", help="guide int4 by the activations on this text")
    weights.add_argument("--random-weights", action="store_true", help="build from config.json alone, for benchmarks")
    parser.add_argument("--seed", type=int, default=0, help="for --random-weights (default: %(default)s)")
    add_option_argument(parser)


def run(args: argparse.Namespace) -> None:
    model = convert(
        args.source,
        args.out,
        args.precision or ("int4" if args.calibrate else "fp16"),
        calibration=read_text(args.calibrate) if args.calibrate else None,
        options=dict(args.option),
        random_weights=args.random_weights,
        seed=args.seed,
    )
    print(model)
