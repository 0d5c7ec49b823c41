"""Run any program that uses stock ONNX Runtime, with OpenCL as its first provider."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

from .. import notices
from ..paths import loader_path
from .arguments import add_option_argument
from .execute import export_options

if sys.platform == "win32":
    from .child_windows import end_as, offer_loader, run_child
else:
    from .child import end_as, run_child

_STARTUP = Path(__file__).resolve().parent.parent / "startup"


def configure(parser: argparse.ArgumentParser) -> None:
    add_option_argument(parser)
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="a command and its arguments")


def run(args: argparse.Namespace) -> None:
    command = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not command:
        raise ValueError("name a command, as in: ort-cl launch -- python app.py")
    export_options(args.option)
    if sys.platform != "win32":  # which has no preloading
        _preload(loader_path())
    _prepend("PYTHONPATH", str(_STARTUP))
    if os.path.isdir(os.environ.get(notices.FOLDER_VARIABLE, "")):  # an outer launch will report
        end_as(run_child(command))
    with tempfile.TemporaryDirectory(prefix="ort-cl-launch-", ignore_cleanup_errors=True) as folder:
        os.chmod(folder, 0o1733)  # A server's workers may run as another user.
        os.environ[notices.FOLDER_VARIABLE] = folder
        if sys.platform == "win32":
            offer_loader(Path(folder), command[0])
        status = run_child(command)
        if not Path(folder, notices.SESSION).exists():
            notices.warn(f"no ONNX Runtime session was reached, so launch put nothing of {command[0]} on OpenCL")
    sys.stderr.flush()
    end_as(status)


def _preload(library: str) -> None:
    if " " in library:  # LD_PRELOAD splits at spaces too
        _prepend("LD_LIBRARY_PATH", os.path.dirname(library))
        library = os.path.basename(library)
    # It goes last, since sanitizers and allocators must be first.
    os.environ["LD_PRELOAD"] = os.pathsep.join(filter(None, [os.environ.get("LD_PRELOAD"), library]))


def _prepend(variable: str, folder: str) -> None:
    if os.pathsep in folder:
        raise ValueError(f"{variable} can't name {folder}; install ort_cl where the path has no {os.pathsep!r}")
    os.environ[variable] = os.pathsep.join(filter(None, [folder, os.environ.get(variable)]))
