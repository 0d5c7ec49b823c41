"""Running a function in a fresh process, and measuring a process's memory."""

import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def in_new_process(function, *arguments, timeout=600):
    """Returns a module-level function's result, or raises what it did. A crash raises BrokenProcessPool."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(function, *arguments).result(timeout)
        finally:  # or leaving the block would wait for one that hangs
            for worker in pool._processes.values():
                worker.kill()


def status(field):
    """A number from the kernel's account of this process, with sizes in bytes."""
    gc.collect()
    number, *unit = Path("/proc/self/status").read_text().split(f"\n{field}:")[1].splitlines()[0].split()
    return int(number) * (1024 if unit else 1)
