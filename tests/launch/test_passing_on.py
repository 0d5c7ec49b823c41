"""`ort-cl launch` passes on statuses, signals and streams, and leaves other programs alone."""

import ctypes
import os
import signal
import subprocess
import sys

import pytest

from command import Terminal
from launching import LAUNCH, run

COUNTS_SIGNALS = """
import signal, sys
numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP]
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
signal.alarm(60)  # so that a lost signal fails its test, and doesn't hang it
print("ready", flush=True)
while (number := signal.sigwait(numbers)) != signal.SIGHUP:
    print(signal.Signals(number).name, flush=True)
sys.exit(9)
"""


def start(*command, **keywords):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*LAUNCH, *command], start_new_session=True, text=True, **pipes, **keywords)


def test_streams_arguments_and_status_and_the_one_thing_that_it_says():
    with start("sh", "-c", 'cat; echo "$@"; echo oops >&2; exit 42', "sh", "--", "-o", "a b") as launch:
        out, errors = launch.communicate("typed\n")
    assert (launch.returncode, out) == (42, "typed\n-- -o a b\n")
    assert (
        errors == "oops\nort_cl warning: no ONNX Runtime session was reached, so launch put nothing of sh on OpenCL\n"
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL, signal.SIGSEGV, signal.SIGPIPE])
def test_it_ends_by_the_signal_that_ended_the_command(number):
    run(*LAUNCH, "sh", "-c", f"ulimit -c 0; kill -{int(number)} $$", status=-number)


def test_each_signal_arrives_once():
    with start(sys.executable, "-c", COUNTS_SIGNALS) as launch:
        assert launch.stdout.readline() == "ready\n"
        for send, number in [(os.killpg, signal.SIGINT), (os.kill, signal.SIGUSR1), (os.kill, signal.SIGTERM)]:
            send(launch.pid, number)
            assert launch.stdout.readline() == f"{number.name}\n"
        launch.send_signal(signal.SIGHUP)
        assert (launch.stdout.read(), launch.wait()) == ("", 9)


@pytest.mark.parametrize("prepare", [None, lambda: os.close(0)], ids=["with input", "input closed"])
def test_a_signal_arrives_whichever_thread_the_system_gives_it_to(prepare):
    with start(sys.executable, "-c", COUNTS_SIGNALS, preexec_fn=prepare) as launch:
        assert launch.stdout.readline() == "ready\n"
        launch.send_signal(signal.SIGUSR1)  # once this has arrived, every thread has started
        assert launch.stdout.readline() == "SIGUSR1\n"
        for thread in os.listdir(f"/proc/{launch.pid}/task"):
            assert ctypes.CDLL(None).tgkill(launch.pid, int(thread), signal.SIGTERM) == 0
            assert launch.stdout.readline() == "SIGTERM\n"
        launch.send_signal(signal.SIGHUP)
        assert launch.wait() == 9


def test_ctrl_c_on_a_terminal_arrives_once():
    with Terminal("launch", "--", sys.executable, "-c", COUNTS_SIGNALS) as terminal:
        terminal.read_through("ready")
        terminal.type("\x03")
        terminal.read_through("SIGINT")
        terminal.process.send_signal(signal.SIGUSR1)
        assert "SIGINT" not in terminal.read_through("SIGUSR1")


def test_killing_it_ends_the_command():
    with start("sh", "-c", "echo ready; exec sleep 600") as launch:
        launch.stdout.readline()
        launch.kill()
        assert launch.communicate(timeout=60)[0] == ""


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "grep '^Sig[BI]' /proc/self/status; ls /proc/self/fd"],
        [sys.executable, "-c", "import sys; print(sys.path, 'numpy' in sys.modules, 'ort_cl' in sys.modules)"],
    ],
    ids=["signals and files", "Python's state"],
)
def test_other_programs_are_left_alone(command):
    assert run("nohup", *LAUNCH, *command).stdout == run("nohup", *command).stdout


def test_nothing_heavy_is_loaded_into_them():
    assert run(*LAUNCH, "grep", "-cE", r"libort_cl\.so|libonnxruntime", "/proc/self/maps", status=1).stdout == "0\n"


def test_mistakes_are_named():
    assert run(*LAUNCH, "no-such-program", status=127).stderr.startswith("ort-cl launch: no-such-program: No such")
    assert "name a command" in run(*LAUNCH, status=1).stderr
    assert "valid options" in run(*LAUNCH[:-1], "-o", "devise=gpu", "--", "true", status=1).stderr
