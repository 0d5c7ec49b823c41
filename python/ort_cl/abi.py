"""The structs, constants and prototypes of ort_cl.h, for ctypes."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_float, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, ClassVar

API_VERSION = 2

HOST, DEVICE = 0, 1
INPUT, OUTPUT, OVERRIDABLE_INITIALIZER = 0, 1, 2
NONE, SEQUENCE, STRING = -2, -1, 8
NO_DRAFTS = -1


class Sized(ctypes.Structure):
    """A struct that starts with its own size."""

    _fields_: ClassVar[Sequence[Any]] = (("struct_size", c_size_t),)

    def __init__(self, **fields: Any) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


class DeviceInfo(Sized):
    _fields_ = (
        *((name, c_char_p) for name in ("name", "vendor", "platform", "driver", "version", "uuid", "type")),
        ("extensions", c_char_p),
        *((name, c_uint64) for name in ("global_memory", "max_alloc", "local_memory")),
        *((name, c_uint32) for name in ("compute_units", "max_work_group", "compute_capability")),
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
    _fields_ = (("variant", c_char_p), ("precision", c_char_p), ("adapter", c_char_p))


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
        *((name, c_float) for name in ("min_p", "presence_penalty", "frequency_penalty")),
        *((name, c_int32) for name in ("max_length", "random_seed", "logprobs", "alternatives", "constrained")),
    )


class Logprob(ctypes.Structure):
    _fields_ = (("token", c_int32), ("value", c_float))


_handle = _data = c_void_p
_out = POINTER(c_void_p)  # receives a handle, or a string to be freed
_size, _text = c_size_t, c_char_p
_type_and_shape = (c_int32, POINTER(c_int64), _size)
_named_tensors = (POINTER(c_char_p), POINTER(c_void_p), _size)

# The arguments of each function that returns a status, without the prefix ort_cl_.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "set_log_level": (c_int32,),
    "device_count": (POINTER(_size),),
    "device_describe": (_size, POINTER(DeviceInfo)),
    "device_report": (_handle, c_int32, _out),
    "options_create": (_out,),
    "options_set": (_handle, _text, _text),
    "options_set_initializer": (_handle, _text, _handle),
    "options_release": (_handle,),
    "tensor_wrap": (*_type_and_shape, _data, _size, _out),
    "tensor_create_strings": (POINTER(c_int64), _size, POINTER(_text), POINTER(_size), _size, _out),
    "tensor_upload": (_handle, _handle, _out),
    "tensor_upload_to": (_handle, _handle, _out),
    "tensor_describe": (_handle, POINTER(TensorInfo)),
    "tensor_read": (_handle, _data, _size),
    "tensor_write": (_handle, _data, _size),
    "tensor_data": (_handle, _out),
    "tensor_string": (_handle, _size, _out, POINTER(_size)),
    "sequence_create": (POINTER(c_void_p), _size, _out),
    "sequence_item": (_handle, _size, _out),
    "tensor_release": (_handle,),
    "cancel_create": (_out,),
    "cancel_request": (_handle,),
    "cancel_reset": (_handle,),
    "cancel_release": (_handle,),
    "session_create": (_text, _handle, _out),
    "session_create_from_memory": (_data, _size, _text, _handle, _out),
    "model_files": (_text, _out),
    "model_select": (POINTER(_text), _size, POINTER(ModelChoice), _out),
    "model_describe": (_text, POINTER(ModelChoice), _out),
    "model_convert": (_text, _text, POINTER(ModelChoice), POINTER(Conversion), _handle, _handle),
    "session_count": (_handle, c_int32, POINTER(_size)),
    "session_describe": (_handle, c_int32, _size, POINTER(ValueInfo)),
    "session_metadata": (_handle, _out),
    "session_stats": (_handle, _out),
    "session_run": (_handle, *_named_tensors, *_named_tensors, _handle),
    "session_rows_are_independent": (_handle, *_named_tensors, POINTER(c_int32)),
    "session_release": (_handle,),
    "binding_create": (_handle, _out),
    "binding_set_input": (_handle, _text, _handle),
    "binding_set_output": (_handle, _text, _handle),
    "binding_request_output": (_handle, _text, c_int32),
    "binding_clear": (_handle, c_int32),
    "binding_run": (_handle, _handle),
    "binding_output": (_handle, _text, _out),
    "binding_release": (_handle,),
    "generator_create_chosen": (_text, POINTER(ModelChoice), _handle, POINTER(GeneratorConfig), _handle, _out),
    "generator_describe": (_handle, POINTER(GeneratorConfig)),
    "generator_defaults": (_handle, POINTER(Sampling)),
    "generator_start_batch": (_handle, POINTER(_data), POINTER(_size), _size, POINTER(Sampling), _handle, _out),
    "generator_warm_up": (_handle, _handle),
    "generator_logits": (_handle, _data, _size, _data, _size, _handle, _out),
    "generator_stats": (_handle, _out),
    "generator_release": (_handle,),
    "stream_of_prompt": (_handle, _size, _out),
    "stream_read": (_handle, POINTER(c_int32), _size, POINTER(_size)),
    "stream_finish_reason": (_handle, POINTER(c_int32)),
    "stream_reused": (_handle, POINTER(_size)),
    "stream_logprobs": (_handle, _size, POINTER(Logprob), _size, POINTER(_size)),
    "stream_allow": (_handle, _data, _size),
    "stream_release": (_handle,),
}
