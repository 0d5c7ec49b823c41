"""Warnings about stock ONNX Runtime's sessions, and marks for `ort-cl launch`. capi/loader/report.c does the same."""

from __future__ import annotations

import os
import sys

# A launch's processes share a folder, with a file for each thing that has happened.
FOLDER_VARIABLE = "ORT_CL_LAUNCH_DIR"
SESSION = "session"

_seen: set[str] = set()


def is_first(topic: str) -> bool:
    """Notes that something has happened, and reports whether that is new to this process and its launch."""
    if topic in _seen:
        return False
    _seen.add(topic)
    try:
        open(os.path.join(os.environ[FOLDER_VARIABLE], topic), "x").close()
    except FileExistsError:
        return False
    except (KeyError, OSError):  # there is no launch, or this process has outlived it
        pass
    return True


def warn(message: str, topic: str | None = None) -> None:
    """With a topic, only the first is written. It bypasses logging, which the program may have sent to its output."""
    hidden = os.environ.get("ORT_CL_LOG", "").strip().lower() in ("error", "off", "3", "4")
    if not hidden and sys.stderr and (topic is None or is_first(topic)):
        print(f"ort_cl warning: {message}", file=sys.stderr, flush=True)
