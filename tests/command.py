"""Runs ort-cl as a user does: in a pipe, or on a terminal."""

import os
import pty
import select
import subprocess
import sys
import termios
import time

_PATIENCE_SECONDS = 300


def command_line(arguments):
    return [sys.executable, "-m", "ort_cl", *map(str, arguments)]


def ort_cl_command(*arguments, status=0, stdin=None, env=None):
    done = subprocess.run(
        command_line(arguments),
        input=stdin and stdin.encode(),
        env=os.environ | (env or {}),
        capture_output=True,
        timeout=_PATIENCE_SECONDS,
        check=False,
    )
    # Text mode would rewrite carriage returns.
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


class Terminal:
    """A pseudo-terminal that controls the command, so that typing Ctrl-C sends it SIGINT."""

    def __init__(self, *arguments, kind="dumb"):
        self._keyboard, screen = pty.openpty()
        line = ["setsid", "--ctty", *command_line(arguments)]
        self.process = subprocess.Popen(
            line,
            stdin=screen,
            stdout=screen,
            stderr=screen,
            env=os.environ | {"TERM": kind, "PROMPT_TOOLKIT_NO_CPR": "1"},
        )
        os.close(screen)
        self._unread = b""

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def read_through(self, text):
        """Waits for text, and returns what was shown up to its end."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while text.encode() not in self._unread:
            ready, _, _ = select.select([self._keyboard], [], [], max(deadline - time.monotonic(), 0))
            assert ready, f"no {text!r} in {self._unread!r}"
            try:
                self._unread += os.read(self._keyboard, 4096)
            except OSError:
                raise AssertionError(f"the command ended without {text!r}: {self._unread!r}") from None
        before, found, self._unread = self._unread.partition(text.encode())
        return (before + found).decode()

    def wait_for_editor(self):
        """A plain terminal shows the prompt before the editor takes the keys over, and a Ctrl-D in between is lost."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while termios.tcgetattr(self._keyboard)[3] & termios.ICANON:
            assert time.monotonic() < deadline, "the command never waited for a key"
            time.sleep(0.001)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)
