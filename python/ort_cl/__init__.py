"""Runs ONNX models on OpenCL devices."""

from . import errors
from .binding import IOBinding
from .device import Device, devices
from .errors import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf, NoSuchFile
from .generator import Generator
from .loaded import NodeArg
from .paths import include_dir, library_path, loader_path
from .plugin import register
from .replace import replace_onnxruntime
from .session import InferenceSession, ModelMetadata
from .settings import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from .value import OrtValue
from .version import __version__

__all__ = [
    "Device",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "Generator",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "devices",
    "disable_telemetry_events",
    "errors",
    "get_available_providers",
    "get_device",
    "include_dir",
    "library_path",
    "loader_path",
    "register",
    "replace_onnxruntime",
    "set_default_logger_severity",
]
