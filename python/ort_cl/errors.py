"""The library's errors. Those that ONNX Runtime also has go by its names."""

from __future__ import annotations


class Error(RuntimeError):
    """The base of every error that the library reports."""


class Fail(Error):
    """A failure with no more specific type."""


class InvalidArgument(Error):
    """A wrong name, type, shape or option."""


class NoSuchFile(Error):
    """The model, or a file that it names, is absent."""


class InvalidProtobuf(Error):
    """The file is not an ONNX model."""


class InvalidGraph(Error):
    """The model breaks ONNX's rules."""


class NotImplemented(Error):
    """The model is valid, and uses something that ort_cl lacks."""


class NoDevice(Fail):
    """There is no OpenCL device, or not the one that was asked for."""


class OutOfMemory(Fail):
    """The device, or the option memory_limit, has too little memory."""


class DeviceError(Fail):
    """The OpenCL driver reported a fault."""


class Cancelled(Fail):
    """RunOptions.terminate stopped the run."""


# The keys are ort_cl_status.
BY_STATUS: dict[int, type[Error]] = {
    2: InvalidArgument,
    3: NoSuchFile,
    4: InvalidProtobuf,
    5: InvalidGraph,
    6: NotImplemented,
    7: NoDevice,
    8: OutOfMemory,
    9: DeviceError,
    10: Cancelled,
}
