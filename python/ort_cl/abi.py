"""The constants, structs and prototypes of the C API, for ctypes.

Generated from include/ort_cl.h by `go test ./internal/bindings -update`. Do not edit.
"""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_float, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, ClassVar

API_VERSION = 2
OK = 0
FAIL = 1
INVALID_ARGUMENT = 2
NO_SUCH_FILE = 3
INVALID_PROTOBUF = 4
INVALID_GRAPH = 5
NOT_IMPLEMENTED = 6
NO_DEVICE = 7
OUT_OF_MEMORY = 8
DEVICE_ERROR = 9
CANCELLED = 10
LOG_DEBUG = 0
LOG_INFO = 1
LOG_WARNING = 2
LOG_ERROR = 3
LOG_OFF = 4
NONE = -2
SEQUENCE = -1
UNDEFINED = 0
FLOAT32 = 1
UINT8 = 2
INT8 = 3
UINT16 = 4
INT16 = 5
INT32 = 6
INT64 = 7
STRING = 8
BOOL = 9
FLOAT16 = 10
FLOAT64 = 11
UINT32 = 12
UINT64 = 13
COMPLEX64 = 14
COMPLEX128 = 15
BFLOAT16 = 16
FLOAT8_E4M3FN = 17
FLOAT8_E4M3FNUZ = 18
FLOAT8_E5M2 = 19
FLOAT8_E5M2FNUZ = 20
UINT4 = 21
INT4 = 22
FLOAT4_E2M1 = 23
FLOAT8_E8M0 = 24
UINT2 = 25
INT2 = 26
HOST = 0
DEVICE = 1
INPUT = 0
OUTPUT = 1
OVERRIDABLE_INITIALIZER = 2
NO_DRAFTS = -1
UNFINISHED = 0
FINISH_STOP = 1
FINISH_LENGTH = 2
END_OF_STREAM = -1


class Sized(ctypes.Structure):
    """A struct that starts with its own size."""

    _fields_: ClassVar[Sequence[Any]] = (("struct_size", c_size_t),)

    def __init__(self, **fields: Any) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


class DeviceInfo(Sized):
    _fields_ = (
        ("name", c_char_p),
        ("vendor", c_char_p),
        ("platform", c_char_p),
        ("driver", c_char_p),
        ("version", c_char_p),
        ("uuid", c_char_p),
        ("type", c_char_p),
        ("extensions", c_char_p),
        ("global_memory", c_uint64),
        ("max_alloc", c_uint64),
        ("local_memory", c_uint64),
        ("compute_units", c_uint32),
        ("max_work_group", c_uint32),
        ("compute_capability", c_uint32),
        ("has_images", c_int32),
    )


class TensorInfo(Sized):
    _fields_ = (
        ("type", c_int32),
        ("location", c_int32),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("elements", c_size_t),
        ("bytes", c_size_t),
    )


class ValueInfo(Sized):
    _fields_ = (
        ("name", c_char_p),
        ("onnx_type", c_char_p),
        ("type", c_int32),
        ("has_shape", c_int32),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("dim_names", POINTER(c_char_p)),
    )


class ModelChoice(Sized):
    _fields_ = (
        ("variant", c_char_p),
        ("precision", c_char_p),
        ("adapter", c_char_p),
    )


class Conversion(Sized):
    _fields_ = (
        ("calibration", POINTER(c_int32)),
        ("calibration_count", c_size_t),
        ("seed", c_uint64),
        ("random_weights", c_int32),
    )


class GeneratorConfig(Sized):
    _fields_ = (
        ("config_dir", c_char_p),
        ("head_size", c_int32),
        ("context_length", c_int32),
        ("draft", c_char_p),
        ("speculate", c_int32),
        ("draft_choice", POINTER(ModelChoice)),
    )


class Sampling(Sized):
    _fields_ = (
        ("max_new_tokens", c_int32),
        ("top_k", c_int32),
        ("temperature", c_float),
        ("top_p", c_float),
        ("repetition_penalty", c_float),
        ("seed", c_uint64),
        ("end_tokens", POINTER(c_int32)),
        ("end_token_count", c_size_t),
        ("bias_tokens", POINTER(c_int32)),
        ("bias_values", POINTER(c_float)),
        ("bias_count", c_size_t),
        ("min_p", c_float),
        ("presence_penalty", c_float),
        ("frequency_penalty", c_float),
        ("max_length", c_int32),
        ("random_seed", c_int32),
        ("logprobs", c_int32),
        ("alternatives", c_int32),
        ("constrained", c_int32),
    )


class Logprob(ctypes.Structure):
    _fields_ = (
        ("token", c_int32),
        ("value", c_float),
    )


# The arguments of each function that returns a status.
# fmt: off
PROTOTYPES: dict[str, list[Any]] = {
    "set_log_level": [c_int32],
    "device_count": [POINTER(c_size_t)],
    "device_describe": [c_size_t, POINTER(DeviceInfo)],
    "device_report": [c_void_p, c_int32, POINTER(c_void_p)],
    "options_create": [POINTER(c_void_p)],
    "options_set": [c_void_p, c_char_p, c_char_p],
    "options_set_initializer": [c_void_p, c_char_p, c_void_p],
    "options_use_opencl": [c_void_p, c_void_p, c_void_p],
    "options_release": [c_void_p],
    "tensor_create": [c_int32, c_void_p, c_size_t, c_void_p, c_size_t, POINTER(c_void_p)],
    "tensor_wrap": [c_int32, c_void_p, c_size_t, c_void_p, c_size_t, POINTER(c_void_p)],
    "tensor_create_strings": [c_void_p, c_size_t, POINTER(c_char_p), c_void_p, c_size_t, POINTER(c_void_p)],
    "tensor_allocate": [c_void_p, c_int32, c_void_p, c_size_t, POINTER(c_void_p)],
    "tensor_upload": [c_void_p, c_void_p, POINTER(c_void_p)],
    "tensor_upload_to": [c_void_p, c_void_p, POINTER(c_void_p)],
    "tensor_wrap_opencl": [c_void_p, c_int32, c_void_p, c_size_t, c_void_p, c_size_t, POINTER(c_void_p)],
    "tensor_describe": [c_void_p, POINTER(TensorInfo)],
    "tensor_read": [c_void_p, c_void_p, c_size_t],
    "tensor_write": [c_void_p, c_void_p, c_size_t],
    "tensor_data": [c_void_p, POINTER(c_void_p)],
    "tensor_string": [c_void_p, c_size_t, POINTER(c_void_p), POINTER(c_size_t)],
    "sequence_create": [POINTER(c_void_p), c_size_t, POINTER(c_void_p)],
    "sequence_item": [c_void_p, c_size_t, POINTER(c_void_p)],
    "tensor_release": [c_void_p],
    "cancel_create": [POINTER(c_void_p)],
    "cancel_request": [c_void_p],
    "cancel_reset": [c_void_p],
    "cancel_release": [c_void_p],
    "session_create": [c_char_p, c_void_p, POINTER(c_void_p)],
    "session_create_from_memory": [c_void_p, c_size_t, c_char_p, c_void_p, POINTER(c_void_p)],
    "model_files": [c_char_p, POINTER(c_void_p)],
    "session_count": [c_void_p, c_int32, POINTER(c_size_t)],
    "session_describe": [c_void_p, c_int32, c_size_t, POINTER(ValueInfo)],
    "session_metadata": [c_void_p, POINTER(c_void_p)],
    "session_stats": [c_void_p, POINTER(c_void_p)],
    "session_run": [c_void_p, POINTER(c_char_p), POINTER(c_void_p), c_size_t, POINTER(c_char_p), POINTER(c_void_p), c_size_t, c_void_p],
    "session_rows_are_independent": [c_void_p, POINTER(c_char_p), POINTER(c_void_p), c_size_t, POINTER(c_int32)],
    "session_release": [c_void_p],
    "binding_create": [c_void_p, POINTER(c_void_p)],
    "binding_set_input": [c_void_p, c_char_p, c_void_p],
    "binding_set_output": [c_void_p, c_char_p, c_void_p],
    "binding_request_output": [c_void_p, c_char_p, c_int32],
    "binding_clear": [c_void_p, c_int32],
    "binding_run": [c_void_p, c_void_p],
    "binding_output": [c_void_p, c_char_p, POINTER(c_void_p)],
    "binding_release": [c_void_p],
    "model_select": [POINTER(c_char_p), c_size_t, POINTER(ModelChoice), POINTER(c_void_p)],
    "model_describe": [c_char_p, POINTER(ModelChoice), POINTER(c_void_p)],
    "model_convert": [c_char_p, c_char_p, POINTER(ModelChoice), POINTER(Conversion), c_void_p, c_void_p],
    "generator_create": [c_char_p, c_void_p, POINTER(GeneratorConfig), POINTER(c_void_p)],
    "generator_create_chosen": [c_char_p, POINTER(ModelChoice), c_void_p, POINTER(GeneratorConfig), c_void_p, POINTER(c_void_p)],
    "generator_describe": [c_void_p, POINTER(GeneratorConfig)],
    "generator_defaults": [c_void_p, POINTER(Sampling)],
    "generator_warm_up": [c_void_p, c_void_p],
    "generator_start": [c_void_p, c_void_p, c_size_t, POINTER(Sampling), c_void_p, POINTER(c_void_p)],
    "generator_start_batch": [c_void_p, POINTER(c_void_p), c_void_p, c_size_t, POINTER(Sampling), c_void_p, POINTER(c_void_p)],
    "generator_logits": [c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p, POINTER(c_void_p)],
    "generator_stats": [c_void_p, POINTER(c_void_p)],
    "generator_release": [c_void_p],
    "stream_next": [c_void_p, POINTER(c_int32)],
    "stream_next_batch": [c_void_p, POINTER(c_int32), c_size_t],
    "stream_of_prompt": [c_void_p, c_size_t, POINTER(c_void_p)],
    "stream_read": [c_void_p, POINTER(c_int32), c_size_t, POINTER(c_size_t)],
    "stream_finish_reason": [c_void_p, POINTER(c_int32)],
    "stream_reused": [c_void_p, POINTER(c_size_t)],
    "stream_logprobs": [c_void_p, c_size_t, POINTER(Logprob), c_size_t, POINTER(c_size_t)],
    "stream_allow": [c_void_p, c_void_p, c_size_t],
    "stream_release": [c_void_p],
}
