"""Reads a chat's messages: from a line editor on a terminal, and a line each from a pipe."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from ..extras import llm_extra

with llm_extra("chatting"):
    from prompt_toolkit import PromptSession
    from prompt_toolkit.application import create_app_session
    from prompt_toolkit.history import FileHistory, History, InMemoryHistory
    from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
    from prompt_toolkit.keys import Keys
    from prompt_toolkit.output import create_output


def is_command(text: str) -> bool:
    return re.fullmatch(r"/[a-z?]+", text) is not None


def history_path() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "ort_cl", "chat_history")


def read_messages() -> Iterator[str]:
    lines = _typed() if sys.stdin.isatty() else sys.stdin
    return (text for line in lines if (text := line.strip()))


def _typed() -> Iterator[str]:
    with create_app_session(output=create_output(always_prefer_tty=True)):  # answers may be going to a file
        session = PromptSession[str]("> ", history=_history(), key_bindings=_keys())
        while True:
            try:
                yield session.prompt()
            except EOFError:
                return
            except KeyboardInterrupt:  # one that comes just too late for an answer mustn't lose the conversation
                print("Ctrl-D leaves.", file=sys.stderr)


def _history() -> History:
    path = history_path()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    except OSError as error:
        print(f"Messages won't be saved in {path} ({error.strerror}); XDG_STATE_HOME moves it", file=sys.stderr)
        return InMemoryHistory()
    return FileHistory(path)


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    @keys.add("enter")
    @keys.add("c-j")
    def enter(event: KeyPressEvent) -> None:
        # Not every terminal marks a paste, but only a paste has more text right behind its line breaks.
        pasted = any(not isinstance(press.key, Keys) for press in event.app.key_processor.input_queue)
        if pasted and not is_command(event.current_buffer.text):
            new_line(event)
        else:
            event.current_buffer.validate_and_handle()

    return keys
