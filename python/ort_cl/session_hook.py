"""Gives the plugin to the sessions of ONNX Runtime's Python package. capi/loader/sessions.c does the same for C.

`ort-cl launch` runs this in any interpreter, so it and its imports need only the standard library of Python 3.8.
"""

from __future__ import annotations

import contextlib
import os
import threading
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

from . import errors, notices
from .paths import library_path

PROVIDER = "OpenCLExecutionProvider"

_CPU = "CPUExecutionProvider"
_ANNOUNCE = {"ort_cl.announce": "1"}
_ADDED = "ort_cl.has_plugin"


def release_of(onnxruntime: Any) -> tuple[int, ...]:
    return tuple(int(number) for number in onnxruntime.__version__.split(".")[:2])


def install(onnxruntime: Any) -> SessionHook:
    """Returns the process's one hook."""
    if not hasattr(onnxruntime, "_ort_cl_hook"):
        onnxruntime._ort_cl_hook = SessionHook(onnxruntime)
    hook: SessionHook = onnxruntime._ort_cl_hook
    return hook


class SessionHook:
    """Takes part in making the sessions that name the provider, and with `default`, all of them."""

    def __init__(self, onnxruntime: Any) -> None:
        self.default = False
        self.options: dict[str, str] = {}
        self.registers_as = PROVIDER
        self._ort = onnxruntime
        self._release = release_of(onnxruntime)
        self._lock = threading.RLock()
        # By id, since a subclass may not be hashable.
        self._placed: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._original = onnxruntime.InferenceSession._create_inference_session
        onnxruntime.InferenceSession._create_inference_session = lambda *given, **more: self._create(*given, **more)
        if hasattr(os, "fork"):
            os.register_at_fork(after_in_child=self._leave_device)

    def is_usable(self, options: dict[str, str], *, named: bool) -> bool:
        """Registers the plugin. If sessions must stay on the CPU it warns, or raises if a device was asked for."""
        given = {name.strip().lower(): value for name, value in options.items()}
        asked = any(given.get(name, os.environ.get(f"ORT_CL_{name.upper()}")) for name in ("device", "device_id"))
        obstacle = self._register()
        if obstacle and asked:
            raise errors.NoDevice(obstacle)
        if not (obstacle or asked or named) and self._devices()[0].device.type.name == "CPU":
            obstacle = (
                "OpenCL shows no GPU, and its CPU runtimes are slower than ONNX Runtime's own; "
                "ORT_CL_DEVICE=cpu uses one anyway"
            )
        if obstacle:
            notices.warn(f"ONNX Runtime's sessions stay on the CPU: {obstacle}", "cpu")
        return not obstacle

    def _devices(self) -> list[Any]:
        return [device for device in self._ort.get_ep_devices() if device.ep_name == PROVIDER]

    def _register(self) -> str:
        """Returns the reason why that can't be done, or nothing."""
        if self._release < (1, 24):
            return (
                f"{os.path.dirname(self._ort.__file__)} is ONNX Runtime {self._ort.__version__}, and plugins need "
                "1.24 or later; pip install --upgrade onnxruntime"
            )
        failures = self._ort.capi.onnxruntime_pybind11_state
        with self._lock:
            try:
                try:
                    if not self._devices():
                        self._ort.register_execution_provider_library(self.registers_as, library_path())
                except failures.NotImplemented:  # the library serves another ONNX Runtime, such as sherpa-onnx's
                    self._ort.register_execution_provider_library(self.registers_as, _copy_of_library())
            except failures.Fail as error:
                return str(error).rpartition("ort_cl: ")[2]
        return ""

    def _create(self, session: Any, providers: Any, provider_options: Any, *rest: Any, **more: Any) -> None:
        others = self._by_name(providers, provider_options)
        named = PROVIDER in others
        notices.is_first(notices.SESSION)
        if not named and (not self.default or self._has_own_choice(session, others)):
            self._original(session, providers, provider_options, *rest, **more)
            return
        options = {**self.options, **others.get(PROVIDER, {}), **(_ANNOUNCE if self.default else {})}
        chosen = {PROVIDER: options, **others} if self.default else dict(others)
        chosen[PROVIDER] = options
        others.pop(PROVIDER, None)
        others = others or {_CPU: {}}
        try:
            usable = self.is_usable(options, named=named)
        except Exception:
            session.disable_fallback()  # or ONNX Runtime would try again, on the CPU
            raise
        if not usable:
            self._load(session, others, *rest, **more)
            return
        self._save_model(session, others, *rest, **more)
        with _not_saving(session._sess_options):
            try:
                self._load_on_device(session, chosen, *rest, **more)
            except Exception as refusal:
                if named:
                    raise
                # If the model is at fault, the program gets the error that it would have had.
                self._load(session, others, *rest, **more)
                notices.warn(f"a session stays on the CPU: {refusal}")
                return
        if self.default:
            session.set_ep_dynamic_options(_ANNOUNCE)
        if not named:
            self._placed[id(session)], session._ort_cl_own_providers = session, others

    def _by_name(self, providers: Any, provider_options: Any) -> dict[str, Any]:
        normalise = self._ort.capi.onnxruntime_inference_collection.check_and_normalize_provider_args
        names, options = normalise(providers, provider_options, _Everything())  # The real call warns of absent ones.
        return {name: options[i] for i, name in enumerate(names)}

    def _has_own_choice(self, session: Any, named: dict[str, Any]) -> bool:
        """Devices that the program has added to its options would be lost if the session were given providers."""
        options = session._sess_options
        if named or self._release < (1, 24) or not options or not options.has_providers() or _has_plugin(options):
            return False
        notices.warn("a session keeps the providers that the program added to its SessionOptions")
        return True

    def _load(self, session: Any, providers: dict[str, Any], *rest: Any, **more: Any) -> None:
        if _has_plugin(session._sess_options):
            warnings.filterwarnings("ignore", ".*SessionOptions has already been configured with providers")
        self._original(session, list(providers), list(providers.values()), *rest, **more)

    def _load_on_device(self, session: Any, providers: dict[str, Any], *rest: Any, **more: Any) -> None:
        if self._release >= (1, 25):
            self._load(session, providers, *rest, **more)
            return
        # 1.24 can't choose a plugin by name.
        session._sess_options = options = session._sess_options or self._ort.SessionOptions()
        if not _has_plugin(options):
            options.add_provider_for_devices(self._devices()[:1], providers[PROVIDER])
            options.add_session_config_entry(_ADDED, "1")
        self._original(session, None, None, *rest, **more)

    def _save_model(self, session: Any, providers: dict[str, Any], disabled_optimizers: Any = None) -> None:
        """ONNX Runtime can't save a model that has compiled nodes, so a session without the plugin does it."""
        if session._sess_options and session._sess_options.optimized_model_filepath:
            saver = object.__new__(self._ort.InferenceSession)
            vars(saver).update(vars(session))
            # That layout for the CPU's convolutions would keep the file off the device.
            self._load(saver, providers, {*(disabled_optimizers or ()), "NchwcTransformer"})

    def _leave_device(self) -> None:
        """A forked child can't use OpenCL, and the program never asked for it."""
        self._lock = threading.RLock()
        for session in self._placed.values():
            session._sess = _Inherited(self, session)
        self._placed.clear()


class _Inherited:
    """Stands for a session's native half in a forked child, and loads it again on the CPU when it is first used."""

    def __init__(self, hook: SessionHook, session: Any) -> None:
        self._parts, self._kept = (hook, session), session._sess

    def __getattr__(self, name: str) -> Any:
        hook, session = self._parts
        with hook._lock:
            if session._sess is self:
                notices.warn("sessions that a forked process inherits run on the CPU there; spawn avoids that", "fork")
                _abandoned.append(self._kept)
                session._sess_options = session._sess_options_initial
                with _not_saving(session._sess_options):
                    hook._load(session, session._ort_cl_own_providers)
        return getattr(session._sess, name)


# Closing these would wait for threads that a forked child doesn't have.
_abandoned: list[Any] = []


def _copy_of_library() -> str:
    """Returns a path that loads as another library."""
    if not hasattr(os, "memfd_create"):
        raise errors.Fail("ort_cl serves one ONNX Runtime in a process, and another came first")
    copy = os.memfd_create("libort_cl.so")
    with open(library_path(), "rb") as original, open(copy, "wb", closefd=False) as file:
        file.write(original.read())
    return f"/proc/self/fd/{copy}"


class _Everything:
    def __contains__(self, _: object) -> bool:
        return True


def _has_plugin(options: Any) -> bool:
    try:
        return bool(options and options.get_session_config_entry(_ADDED))
    except RuntimeError:
        return False


@contextlib.contextmanager
def _not_saving(options: Any) -> Iterator[None]:
    """Python has no way to copy SessionOptions."""
    path = options.optimized_model_filepath if options else ""
    if path:
        options.optimized_model_filepath = ""
    try:
        yield
    finally:
        if path:
            options.optimized_model_filepath = path
