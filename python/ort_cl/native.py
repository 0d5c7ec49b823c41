"""Loads the library and owns its handles."""

from __future__ import annotations

import ctypes
import functools
import json
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, NoReturn

from . import abi, errors
from .paths import library_path

Options = Mapping[str, Any]


@functools.cache
def api() -> SimpleNamespace:
    """Returns the C functions without their prefix, wrapped to raise errors.

    The library is loaded here, never at import, because a process that has loaded it can't fork a working child.
    """
    path = library_path()
    library = ctypes.CDLL(path)
    if library.ort_cl_api_version() < abi.API_VERSION:
        raise errors.Fail(f"{path} is older than this Python package; build or install the two together")
    # A daemon thread may still be in the driver at exit. Unlike atexit's, this hook runs when none can go in again.
    ctypes.pythonapi.Py_AtExit(library.ort_cl_wait_for_calls)
    last_error, free = library.ort_cl_last_error, library.ort_cl_free
    last_error.restype = ctypes.c_char_p
    free.argtypes, free.restype = [ctypes.c_void_p], None

    def check(status: Any, *_: Any) -> Any:
        if status:
            raise errors.BY_STATUS.get(status, errors.Fail)(last_error().decode(errors="replace"))
        return status

    functions = SimpleNamespace(free=free, check=check, library=library)
    for name, arguments in abi.PROTOTYPES.items():
        function = library[f"ort_cl_{name}"]
        function.argtypes, function.restype = arguments, ctypes.c_int32
        if not name.endswith("_release"):  # finalisers call these, also in forked children, where every call fails
            function.errcheck = check
        setattr(functions, name, function)
    return functions


class Handle(ctypes.c_void_p):
    """A handle that is released when closed or collected. Pass it to the C function that is to fill it."""

    def __init__(self, release: Callable[[int], int], value: int | None = None) -> None:
        super().__init__(value)
        self._release = release

    def close(self) -> None:
        value, self.value = self.value, None
        if value:
            self._release(value)

    __del__ = close

    def __reduce__(self) -> NoReturn:
        raise TypeError("this object holds memory of this process; pickle NumPy arrays, a session or a generator")


def call_for_json(function: Callable[..., int], *arguments: Any) -> dict[str, Any]:
    """Calls a function that returns a JSON object in a string of its own."""
    text = ctypes.c_void_p()
    function(*arguments, text)
    try:
        return dict(json.loads(ctypes.string_at(text)))
    finally:
        api().free(text)


def c_text(text: str) -> bytes:
    """Encodes a name, value or path. C would silently cut it at a NUL."""
    if "\0" in text:
        raise errors.InvalidArgument(f"{text!r} contains a NUL character")
    return text.encode(errors="surrogateescape")


def create_options(options: Options) -> Handle:
    handle = Handle(api().options_release)
    api().options_create(handle)
    for name, value in options.items():
        api().options_set(handle, c_text(name), c_text(str(value)))
    return handle
