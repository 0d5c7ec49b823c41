"""Lets Ctrl-C stop a call into the library.

Python runs signal handlers only between bytecodes, but it writes each signal's number to a socket at once. A thread
reads that socket during the main thread's calls, and cancels the call in progress.
"""

from __future__ import annotations

import contextlib
import functools
import selectors
import signal
import socket
import threading
from collections.abc import Callable

from .native import Handle, api


def new_cancel() -> Handle:
    cancel = Handle(api().cancel_release)
    api().cancel_create(cancel)
    return cancel


def interruptible(call: Callable[[Handle | None], object], cancel: Handle | None = None) -> None:
    """Calls a function of a cancel handle, and raises KeyboardInterrupt soon after Ctrl-C."""
    if threading.get_ident() != threading.main_thread().ident:
        call(cancel)
        return
    watcher, previous = _watcher(), -1
    watcher.target = cancel or watcher.spare
    try:
        previous = signal.set_wakeup_fd(watcher.writer)
        if previous != -1:  # an event loop is in charge of signals
            signal.set_wakeup_fd(previous)
        call(watcher.target)
        signal.set_wakeup_fd(previous)
    except BaseException:
        signal.set_wakeup_fd(previous)
        watcher.forget()
        raise


class _Watcher:
    def __init__(self) -> None:
        self.spare = self.target = new_cancel()
        self._reader, self._writer = socket.socketpair()  # Windows can't wait for a pipe
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self.writer = self._writer.fileno()
        self._lock = threading.Lock()
        self._fired = False
        threading.Thread(target=self._watch, name="ort_cl Ctrl-C", daemon=True).start()

    def forget(self) -> None:
        """Keeps a signal from cancelling a later call."""
        with self._lock:
            self._signals()
            if self._fired:
                api().cancel_reset(self.target)
            self._fired = False

    def _watch(self) -> None:
        selector = selectors.DefaultSelector()
        selector.register(self._reader, selectors.EVENT_READ)
        while True:
            selector.select()
            with self._lock:
                # A program's own handler may want the call to go on.
                if signal.SIGINT in self._signals() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                    api().cancel_request(self.target)
                    self._fired = True

    def _signals(self) -> bytes:
        with contextlib.suppress(BlockingIOError):
            return self._reader.recv(4096)
        return b""


_watcher = functools.cache(_Watcher)
