"""child.py for Windows, where the console gives Ctrl-C to the command itself."""

from __future__ import annotations

import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import NoReturn


def run_child(command: Sequence[str]) -> int:
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


def end_as(status: int) -> NoReturn:
    sys.exit(status if status < 1 << 31 else status - (1 << 32))  # Python takes a signed number
