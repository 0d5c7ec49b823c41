"""Fails each OpenCL call of a job in turn. A process loads one driver, so this is a script.

usage: driver_faults.py JOB FOLDER, with ORT_CL_LIBRARY the stand-in, and WRAPPED the runtime behind it
"""

import ctypes
import gc
import itertools
import os
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ort_cl
from decoding import reference_greedy
from graphs import assert_all_match, parse, reference
from plugin_sessions import load_on_plugin

HEADER = Path(__file__).parent.parent / "internal" / "standin" / "driver" / "standin.h"
CALLS = re.findall(r"F\((cl\w+),", HEADER.read_text())
STATUSES = {-4: "CL_MEM_OBJECT_ALLOCATION_FAILURE", -5: "CL_OUT_OF_RESOURCES", -6: "CL_OUT_OF_HOST_MEMORY"}
# A cached program can be compiled again, a recording has its list, and nobody could act on a failed release.
SURVIVABLE = (
    r"cl(CreateProgramWithBinary|BuildProgram|(Create|Finalize)?Command(B|ND)|Re(lease|tainMem)|EnqueueUnmap|Finish)"
)
# Kernels are built on one thread while weights are uploaded on another, so these can overlap a call that is failing.
BUILDING = r"cl(CreateProgram|BuildProgram|CreateKernel|GetKernelWorkGroupInfo)"

driver = ctypes.CDLL(os.environ["ORT_CL_LIBRARY"])
driver.standin_failed.restype = ctypes.c_char_p


def configure(**settings):
    for name, value in settings.items():
        driver.standin_set(name.encode(), str(value).encode())
    driver.standin_reset()


def count(name):
    return driver.standin_count(name.encode())


def since_failure():
    return {name: calls for name in CALLS if (calls := driver.standin_since_failure(name.encode()))}


class Session:
    """A gather that checks its indices, a weight that the device transposes, and a size that is read back."""

    def __init__(self, _):
        rng = np.random.default_rng(0)
        self.model = parse("""g (int64[n] ids) => (float[n, 130] y, int64[1, m] where) {
            rows = Gather(w, ids) y = MatMul(rows, w) where = NonZero(ids)
        }""")
        self.model.graph.initializer.append(onnx.numpy_helper.from_array(rng.random((130, 130), np.float32), "w"))
        self.feeds = {"ids": np.array([3, 0, 129])}
        self.want = reference(self.model).run(None, self.feeds)

    def load(self):
        return ort_cl.InferenceSession(self.model.SerializeToString())

    def use(self, session):
        assert_all_match(session.run(None, self.feeds), self.want)


class Plugin(Session):
    def load(self):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        return load_on_plugin(self.model.SerializeToString(), only=False, options=options)


class Generator:
    compilers = 2

    def __init__(self, folder):
        self.folder, self.prompt = Path(folder), [5, 9, 200]
        self.want = reference_greedy(self.folder, self.prompt, 3)

    def load(self):
        return ort_cl.Generator(self.folder, {"compilers": self.compilers})

    def use(self, generator):
        got = list(generator.tokens(self.prompt, 3, temperature=0, repetition_penalty=1, ignore_eos=True))
        assert got == self.want, f"got {got}, want {self.want}, after {driver.standin_failed()} failed"


class GeneratorAhead(Generator):
    """With so many compilers it builds its kernels ahead, and once more if that fails."""

    compilers = 4


def attempt(job):
    """Returns the message of the error that loading or using gives, or None."""
    loaded = None
    try:
        loaded = job.load()
        job.use(loaded)
    except AssertionError:
        raise
    except Exception as error:
        message = str(error)
    else:
        return None
    if loaded and "is lost" in message:
        before = since_failure()
        with pytest.raises(Exception, match="is lost"):
            job.use(loaded)
        if not isinstance(job, Plugin):
            assert since_failure() == before, "a lost device was called again"
            assert all(re.match(BUILDING, name) for name in before), f"{message}, and then {before}"
    elif loaded:
        job.use(loaded)
    return message


def objects():
    gc.collect(0)
    return count("objects")


def calls_of(job):
    configure()
    assert attempt(job) is None
    return [count(name) for name in CALLS]


def sweep(job, every):
    configure(fail_at=1, fail_with=-6)
    if not isinstance(job, Plugin):  # ONNX Runtime asks for devices once
        assert "clGetPlatformIDs" in attempt(job)
    configure(fail_at="")
    assert attempt(job) is None
    gc.collect()
    # A step that happens to be slow is waited for once more, so only the calls that every run makes can be failed.
    calls = dict(zip(CALLS, np.min([calls_of(job) for _ in range(3)], axis=0).tolist(), strict=True))
    # The process keeps a context, and the plugin a queue and some spare blocks, however many sessions there have been.
    kept, tried, statuses = objects(), 0, itertools.cycle(STATUSES)
    for name, total in calls.items():
        for n in range(1, total + 1) if every else sorted({1, (total + 1) // 2, total} if total else ()):
            status = next(statuses)
            configure(fail_only=name, fail_at=n, fail_with=status)
            message, where = attempt(job), f"{name} number {n} of {total}, with {status}"
            assert driver.standin_failed() == name.encode(), where
            if message is None:
                # A generator that runs out of memory tries again with less, and attempt has checked its answer.
                retried = isinstance(job, Generator) and status != -5
                retried = retried or (isinstance(job, GeneratorAhead) and re.match(BUILDING, name))
                assert retried or re.match(SURVIVABLE, name), f"{where} was ignored"
            else:
                assert f"{name} failed with {STATUSES[status]}" in message, f"{where}: {message}"
                assert status == -5 or re.search(r"\d+ bytes allocated", message), f"{where}: {message}"
            assert objects() <= kept, f"{where} leaked {objects() - kept} objects"
            configure(fail_at="")
            assert attempt(job) is None, f"after {where}"
            assert objects() == kept, where
            tried += 1
    print(f"Failed {tried} of {sum(calls.values())} calls")


if __name__ == "__main__":
    assert driver.standin_wrap(os.environ["WRAPPED"].encode())
    configure(command_buffer="1.0.0")
    sweep(globals()[sys.argv[1]](sys.argv[2]), every=bool(os.environ.get("ORT_CL_TEST_EVERY_CALL")))
