"""Run a Python program with ort_cl in place of onnxruntime."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from pathlib import Path

from ..errors import Error
from ..native import create_options
from ..replace import replace_onnxruntime
from .arguments import add_option_argument


def configure(parser: argparse.ArgumentParser) -> None:
    add_option_argument(parser)
    parser.add_argument("-m", dest="module", action="store_true", help="the program is a module, as with python -m")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script, and its arguments")


def run(args: argparse.Namespace) -> None:
    if not args.program:
        sys.exit("ort-cl exec: name a script, or a module after -m")
    program = args.program[0]
    if not args.module and not os.path.exists(program):
        sys.exit(f"ort-cl exec: {program}: no such file")
    os.environ.update({f"ORT_CL_{name.strip().upper()}": value for name, value in args.option})
    try:
        if args.option:  # without any, the library stays unloaded, so that the program can still fork
            create_options(dict(args.option))
    except Error as error:
        sys.exit(f"ort-cl exec: {error}")
    replace_onnxruntime()
    sys.argv = args.program
    if args.module:
        sys.path[0] = os.getcwd()
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(program).resolve().parent)
        runpy.run_path(program, run_name="__main__")
