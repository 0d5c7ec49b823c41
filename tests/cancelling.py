"""Stops runs while the stand-in driver hangs in a call, so that they return only if they leave that call behind.

tests/test_host_process.py runs this in a process of its own.
"""

import ctypes
import os
import signal
import sys
import threading
import time

import numpy as np
import onnxruntime

import ort_cl
from graphs import parse

driver = ctypes.CDLL(os.environ["ORT_CL_LIBRARY"])
GRAPH = "g (float[n] x) => (float[n] y) <float[3] w = {1, 2, 4}> { i = Cast<to = 7>(x) y = Gather(w, i) }"
MODEL = parse(GRAPH).SerializeToString()
BUILD, UPLOAD = (b"clBuildProgram",) * 2, (b"clEnqueueWriteBuffer",) * 2
KERNEL = (b"clFinish", b"clEnqueueNDRangeKernel")


def gathering(session):
    def run(options, large, doomed):
        x = np.full(1 << 20 if large else 5, 7 if doomed else 2, np.float32)  # The next run mustn't hear of the 7.
        assert (session.run(None, {"x": x}, options)[0] == 4).all()

    return run


def session():
    return gathering(ort_cl.InferenceSession(MODEL)), ort_cl.RunOptions


def plugin():
    ort_cl.register()
    loaded = onnxruntime.InferenceSession(MODEL, providers=["OpenCLExecutionProvider"], enable_fallback=False)
    return gathering(loaded), onnxruntime.RunOptions


def generator():
    loaded = ort_cl.Generator(sys.argv[2])

    def run(options, stall=None):
        if stall:
            list(loaded.tokens([1, 2, 3], 1))
            driver.standin_stall(*stall)
        return list(loaded.tokens([1, 2, 3], 4, temperature=0, ignore_eos=True, run_options=options))

    return run


def check_stops(call, options, ctrl_c):
    def stop():
        while not driver.standin_stalled():
            time.sleep(0.01)
        asked.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT) if ctrl_c else setattr(options, "terminate", True)

    asked, message = [], ""
    threading.Thread(target=stop, daemon=True).start()
    try:
        try:
            call(options)
        except Exception as error:
            message = str(error)
            time.sleep(0)  # ONNX Runtime raises its own error first.
    except KeyboardInterrupt:
        message = "interrupted"
    assert ("interrupted" if ctrl_c else "cancelled") in message, message
    assert driver.standin_stalled()
    assert time.monotonic() - asked[0] < 1
    driver.standin_stall(b"", b"")
    while driver.standin_stalled():
        time.sleep(0.01)


def stop_runs(load, ctrl_c):
    for stall, large in [(BUILD, False), (KERNEL, False), (KERNEL, True)] + [(UPLOAD, False)] * (load is session):
        run, new_options = load()
        if large:
            run(None, large=False, doomed=False)
        driver.standin_stall(*stall)
        check_stops(lambda options: run(options, large, doomed=True), new_options(), ctrl_c)  # noqa: B023
        run(None, large, doomed=False)


def stop_streams(ctrl_c):
    run = generator()
    driver.standin_stall(*BUILD)
    check_stops(run, ort_cl.RunOptions(), ctrl_c)
    # A step's first launch is waited for in another way than its later ones.
    for stall in (KERNEL, (b"clWaitForEvents", KERNEL[1])):
        check_stops(lambda options, stall=stall: run(options, stall), ort_cl.RunOptions(), ctrl_c)
        assert run(None) == generator()(None)


if __name__ == "__main__":
    assert driver.standin_wrap(os.environ["WRAPPED"].encode())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for ctrl_c in (True,) if sys.argv[1] == "plugin" else (False, True):  # A plugin isn't shown terminate.
        stop_streams(ctrl_c) if sys.argv[1] == "generator" else stop_runs(globals()[sys.argv[1]], ctrl_c)
