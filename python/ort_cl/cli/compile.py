"""Compile a model's kernels for ranges of sizes, so that later sessions compile nothing."""

from __future__ import annotations

import argparse
import signal

from ..progress import working
from .arguments import add_option_argument
from .workload import load_session


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an ONNX file")
    meaning = "each free dimension's sizes: batch=1, length=2:512, width=32:640:32, or by input and axis, 'x[3]=8:64'"
    parser.add_argument("ranges", nargs="+", metavar="NAME=FIRST[:LAST[:STEP]]", help=meaning)
    add_option_argument(parser)


def run(args: argparse.Namespace) -> None:
    # Each program is saved as it is built, so Ctrl-C may simply end the process.
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        with working("Compiling"):
            stats = load_session(args, compile_for=",".join(args.ranges)).stats()
    finally:
        signal.signal(signal.SIGINT, previous)
    print(f"Built {stats['programs_built']} programs for {stats['device']}. Sessions with this cache_dir use them.")
