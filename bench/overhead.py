"""Compares InferenceSession.run on a one-node model with a bare OpenCL launch and read on the same device."""

from __future__ import annotations

import argparse
import ctypes
import os
import statistics
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np
from onnx import parser

import ort_cl

ELEMENTS = 16
MODEL = f'<ir_version: 10, opset_import: ["" : 21]> g (float[{ELEMENTS}] x) => (float[{ELEMENTS}] y) {{ y = Neg(x) }}'
KERNEL = b"kernel void negate(global const float* x, global float* y) { y[get_global_id(0)] = -x[get_global_id(0)]; }"
ALL_DEVICES, DEVICE_NAME, READ_WRITE = 0xFFFFFFFF, 0x102B, 1


def find_device(cl: ctypes.CDLL, name: str) -> c_void_p:
    platforms, devices, count, text = (c_void_p * 16)(), (c_void_p * 16)(), c_uint(), ctypes.create_string_buffer(256)
    cl.clGetPlatformIDs(16, platforms, byref(count))
    for platform in platforms[: count.value]:
        cl.clGetDeviceIDs(c_void_p(platform), c_uint64(ALL_DEVICES), 16, devices, byref(count))
        for device in map(c_void_p, devices[: count.value]):
            cl.clGetDeviceInfo(device, DEVICE_NAME, c_size_t(len(text)), text, None)
            if text.value.decode().strip() == name:
                return device
    raise SystemExit(f"the OpenCL loader doesn't show {name}; set ORT_CL_LIBRARY to one that does")


def bare_calls(name: str, x: Any) -> dict[str, Callable[[], object]]:
    cl = ctypes.CDLL(os.environ.get("ORT_CL_LIBRARY") or "libOpenCL.so.1")

    def create(kind: str, *arguments: Any) -> c_void_p:
        function = cl[f"clCreate{kind}"]
        function.restype = c_void_p
        return c_void_p(function(*arguments, None))

    device, y, size, zero = find_device(cl, name), np.zeros_like(x), c_size_t(x.nbytes), c_size_t(0)
    context = create("Context", None, 1, byref(device), None, None)
    queue = create("CommandQueue", context, device, c_uint64(0))
    program = create("ProgramWithSource", context, 1, byref(c_char_p(KERNEL)), None)
    cl.clBuildProgram(program, 0, None, None, None, None)
    kernel = create("Kernel", program, b"negate")
    buffers = [create("Buffer", context, c_uint64(READ_WRITE), size, None) for _ in "xy"]
    for i, buffer in enumerate(buffers):
        cl.clSetKernelArg(kernel, i, c_size_t(ctypes.sizeof(buffer)), byref(buffer))
    items, source, target = byref(c_size_t(ELEMENTS)), c_void_p(x.ctypes.data), c_void_p(y.ctypes.data)

    def launch_and_read() -> None:
        cl.clEnqueueNDRangeKernel(queue, kernel, 1, None, items, items, 0, None, None)
        cl.clEnqueueReadBuffer(queue, buffers[1], 1, zero, size, target, 0, None, None)

    def write_launch_and_read() -> None:
        cl.clEnqueueWriteBuffer(queue, buffers[0], 0, zero, size, source, 0, None, None)
        launch_and_read()

    write_launch_and_read()
    np.testing.assert_array_equal(y, -x)
    return {"bare launch and read": launch_and_read, "bare write, launch and read": write_launch_and_read}


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--rounds", type=int, default=200, help="of 50 calls each way, in turn")
    rounds = arguments.parse_args().rounds
    session, x = ort_cl.InferenceSession(parser.parse_model(MODEL).SerializeToString()), np.arange(ELEMENTS, dtype="f")
    feeds, device = {"x": x}, session.stats()["device"]
    calls: dict[str, Callable[[], object]] = {
        **bare_calls(device, x),
        "InferenceSession.run": lambda: session.run(None, feeds),
    }
    times: dict[str, list[int]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            for _ in range(50):
                start = time.perf_counter_ns()
                call()
                times[name].append(time.perf_counter_ns() - start)
    np.testing.assert_array_equal(session.run(None, feeds)[0], -x)
    print(f"Median on {device}. The bare calls go through ctypes, which adds about 1 µs to each.")
    for name, nanoseconds in times.items():
        print(f"{statistics.median(nanoseconds) / 1e3:8.1f} µs  {name}")


if __name__ == "__main__":
    main()
