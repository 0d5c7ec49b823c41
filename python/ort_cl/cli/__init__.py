"""The ort-cl command. Each subcommand is a module with `configure(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import codecs
import errno
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from ..errors import Error
from ..version import __version__
from . import bench, chat, compile, convert, devices, execute, explain, generate, launch, perplexity, run, serve, tune

_COMMANDS = {
    "devices": devices,
    "run": run,
    "generate": generate,
    "chat": chat,
    "serve": serve,
    "convert": convert,
    "perplexity": perplexity,
    "explain": explain,
    "bench": bench,
    "tune": tune,
    "compile": compile,
    "launch": launch,
    "exec": execute,
}

_REMEDIES = {
    errno.ENOSPC: "free some space, or choose a place on another disk",
    errno.EDQUOT: "free some space, or choose a place on another disk",
    errno.EROFS: "choose a place that can be written",
    errno.EACCES: "check its permissions",
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="ort-cl", description="Runs ONNX models on OpenCL devices.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        command.configure(subparsers.add_parser(name, help=command.__doc__, description=command.__doc__))
    args, later = parser.parse_known_args(argv)
    # Before Python 3.12, argparse doesn't look for more files after a flag.
    if later and ("inputs" not in args or any(word.startswith("-") for word in later)):
        parser.error(f"unrecognized arguments: {' '.join(later)}")
    elif later:
        args.inputs = [*args.inputs, *later]
    if args.command == "exec":  # the program's own errors keep their tracebacks
        execute.run(args)
        return 0
    if args.command in ("generate", "chat") and isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        codecs.register_error("stdin", _refuse_input)
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="stdin", newline=None)  # a file from any system
    for stream in (sys.stdout, sys.stderr):  # On Windows, a pipe would get the local code page.
        if os.name == "nt" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        _COMMANDS[args.command].run(args)
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would complain
        return 141  # 128 + SIGPIPE, which Windows lacks
    except (Error, OSError, ValueError, ModuleNotFoundError) as error:
        print(f"ort-cl {args.command}: {_explained(error)}", file=sys.stderr)
        return 1
    return 0


def _refuse_input(error: UnicodeError) -> NoReturn:
    raise ValueError("standard input isn't UTF-8 text; convert it, for example with iconv") from error


def _explained(error: Exception) -> str:
    if not isinstance(error, OSError) or not error.errno:
        return str(error)
    where = f"{error.filename}: " if error.filename else ""
    return "; ".join(filter(None, [f"{where}{error.strerror}", _REMEDIES.get(error.errno)]))
