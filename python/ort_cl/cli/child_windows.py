"""child.py for Windows, where nothing is preloaded, and the console gives Ctrl-C to the command itself."""

from __future__ import annotations

import ctypes
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .. import notices
from ..paths import RUNTIME_VARIABLE, library_path, loader_path

assert sys.platform == "win32"

_RUNTIME, _RENAMED = "onnxruntime.dll", "onnxruntime_stock.dll"


def offer_loader(folder: Path, program: str) -> None:
    """Puts the loader where commands look for ONNX Runtime. Only a program's own folder comes before that."""
    loader, home = loader_path(), Path(shutil.which(program) or program).absolute().parent
    os.environ["ORT_CL_NATIVE_LIBRARY"] = library_path()
    for place in filter(os.path.isabs, os.get_exec_path()):
        if Path(place, _RUNTIME).is_file():
            os.environ.setdefault(RUNTIME_VARIABLE, str(Path(place, _RUNTIME)))
    if (home / _RENAMED).exists():
        os.environ[RUNTIME_VARIABLE] = str(home / _RENAMED)
    elif (home / _RUNTIME).exists():
        notices.warn(
            f"{program} will load {home / _RUNTIME}, and stay on the CPU; rename that to {_RENAMED}, and launch again"
        )
    if RUNTIME_VARIABLE not in os.environ:  # The loader would only hide the system's.
        return
    shutil.copyfile(loader, folder / _RUNTIME)
    # Children inherit both. The first is searched before the system's folder, where Windows 11 has an older copy.
    ctypes.windll.kernel32.SetDllDirectoryW(str(folder))
    os.environ["PATH"] = os.pathsep.join([str(folder), *os.get_exec_path()])


def run_child(command: Sequence[str]) -> int:
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


def end_as(status: int) -> NoReturn:
    sys.exit(status if status < 1 << 31 else status - (1 << 32))  # Python takes a signed number
