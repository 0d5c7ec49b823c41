"""Running a function in a fresh process, waiting for other processes, and measuring this one's memory."""

import gc
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

PATIENCE_SECONDS = 120


def in_new_process(function, *arguments, timeout=600):
    """Returns a module-level function's result, or raises what it did. A crash raises BrokenProcessPool."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(function, *arguments).result(timeout)
        finally:  # or leaving the block would wait for one that hangs
            for worker in pool._processes.values():
                worker.kill()


def eventually(condition):
    """Returns the condition's first true result, and fails if none comes."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still untrue after {PATIENCE_SECONDS} s"
        time.sleep(0.02)
    return result


def childless():
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return True
    return False


def status(field):
    """A number from the kernel's account of this process, with sizes in bytes."""
    gc.collect()
    number, *unit = Path("/proc/self/status").read_text().split(f"\n{field}:")[1].splitlines()[0].split()
    return int(number) * (1024 if unit else 1)
