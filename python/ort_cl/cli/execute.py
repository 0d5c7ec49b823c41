"""Run a Python program with ort_cl in place of onnxruntime."""

from __future__ import annotations

import argparse
import atexit
import os
import runpy
import sys
from pathlib import Path

from .. import notices
from ..errors import Error
from ..native import create_options
from ..replace import has_had_session, replace_onnxruntime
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
    try:
        export_options(args.option)
    except Error as error:
        sys.exit(f"ort-cl exec: {error}")
    replace_onnxruntime()
    atexit.register(_admit_no_session, os.getpid())
    sys.argv = args.program
    if args.module:
        sys.path[0] = os.getcwd()
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(program).resolve().parent)
        runpy.run_path(program, run_name="__main__")


def export_options(options: list[tuple[str, str]]) -> None:
    """Checks options, and makes them the defaults of this process and its children."""
    if options:  # without any, the library stays unloaded, so that the program can still fork
        create_options(dict(options))
    os.environ.update({f"ORT_CL_{name.strip().upper()}": value for name, value in options})


def _admit_no_session(process: int) -> None:
    if os.getpid() == process and not has_had_session():
        notices.warn(
            "this process made no session through `import onnxruntime`; "
            "ort-cl launch also reaches native libraries and child processes"
        )
