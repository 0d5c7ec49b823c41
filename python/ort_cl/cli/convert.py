"""Convert a Llama or Qwen2 checkpoint to ONNX."""

from __future__ import annotations

import argparse

from ..extras import llm_extra
from ..formats import PRECISIONS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a folder with config.json and safetensors files, or a Hugging Face id")
    parser.add_argument("out", help="the folder to create")
    parser.add_argument("--precision", choices=PRECISIONS, default="fp16", help="default: %(default)s")
    parser.add_argument("--random-weights", action="store_true", help="build from config.json alone, for benchmarks")
    parser.add_argument("--seed", type=int, default=0, help="for --random-weights (default: %(default)s)")


def run(args: argparse.Namespace) -> None:
    with llm_extra("converting a checkpoint"):
        from ..convert import convert
    print(convert(args.source, args.out, args.precision, random_weights=args.random_weights, seed=args.seed))
