"""Runs a command as if it were this process: with its streams, its signals and, in the end, its status."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

_NAMES = ("HUP", "INT", "QUIT", "ABRT", "USR1", "USR2", "ALRM", "TERM", "WINCH")
_FORWARDED = [signal.Signals[f"SIG{name}"] for name in _NAMES]
_SET_PARENT_DEATH_SIGNAL = 1

# Ctrl-C, like any signal to the process group, reaches the command by itself, and mustn't be passed on as well. Nothing
# says how a signal was sent. So another process in the group holds them blocked, and is asked whether it has one too.
_WITNESS = """
import signal, sys
for number in sys.stdin:
    print("group" if signal.sigtimedwait([int(number)], 0.02) else "alone", flush=True)
"""


def run_child(command: Sequence[str]) -> int:
    """Returns the exit status, or minus the signal that ended the command."""
    ignored = [number for number in _FORWARDED if signal.getsignal(number) == signal.SIG_IGN]
    prctl = ctypes.CDLL(None).prctl

    def prepare() -> None:
        prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)  # the one signal that can't be passed on
        for number in _FORWARDED:
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

    received = _catch_signals()
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _WITNESS],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED),
    ) as witness:
        try:
            child = subprocess.Popen(command, close_fds=False, preexec_fn=prepare)
        except OSError as error:
            print(f"ort-cl launch: {command[0]}: {error.strerror}", file=sys.stderr)
            sys.exit(127 if isinstance(error, FileNotFoundError) else 126)  # as a shell does
        # The other end of a pipe must see it close when the command closes it.
        for stream in (0, 1):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        threading.Thread(target=_forward, args=(received, child, witness), daemon=True).start()
        return child.wait()


def _catch_signals() -> int:
    """Returns a pipe that gets each signal's number as a byte.

    A Python handler would run only when the main thread next wakes, which may be when the command has ended.
    """
    # If a standard stream is closed, the pipe is first given its number.
    reader, writer = (fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3) for end in os.pipe())
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in _FORWARDED:
        signal.signal(number, lambda *_: None)
    return reader


def _forward(received: int, child: subprocess.Popen[bytes], witness: subprocess.Popen[str]) -> None:
    assert witness.stdin
    assert witness.stdout
    while True:
        number, has_it = os.read(received, 1)[0], False
        with contextlib.suppress(OSError, ValueError):  # the witness or the command has ended
            print(number, file=witness.stdin, flush=True)
            has_it = witness.stdout.readline() == "group\n" and os.getpgid(child.pid) == os.getpgrp()
        if not has_it:
            child.send_signal(number)


def end_as(status: int) -> NoReturn:
    """Ends this process as run_child's command ended."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or this process's core would replace the command's
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)
