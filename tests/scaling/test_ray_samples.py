"""The samples of docs/scaling.md and the Serve example, each on a cluster of its own, on a free port."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from samples import ROOT, commands_of, furnish, run_command, run_python, samples_of

SAMPLES = samples_of(ROOT / "docs/scaling.md")
BATCH_JOB, SERVER = SAMPLES["python"]
EXAMPLE = (ROOT / "examples/python/ray_serve.py").read_text()
_PATIENCE_SECONDS = 300


@pytest.fixture
def folder(tmp_path, ray_home, monkeypatch):
    monkeypatch.setenv("HOME", str(ray_home))
    monkeypatch.setenv("RAY_ADDRESS", "local")  # never a cluster that is already running
    furnish(tmp_path)
    return tmp_path


@contextmanager
def serving(source, folder, applications):
    """Ray's processes end with their group."""
    (folder / "server.py").write_text(source)
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "server.py"], cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
    try:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (shown := (folder / "log").read_text()).count(" is ready at ") < applications:
            assert server.poll() is None, shown
            assert time.monotonic() < deadline, shown
            time.sleep(0.5)
        yield
    finally:
        server.send_signal(signal.SIGINT)
        try:
            server.wait(60)
        except subprocess.TimeoutExpired:
            os.killpg(server.pid, signal.SIGKILL)


def test_the_batch_job(folder):
    assert "'y'" in run_python(BATCH_JOB, folder)


@pytest.mark.parametrize(
    ("source", "commands"),
    [(SERVER, commands_of(SAMPLES)), (EXAMPLE, [line for line in EXAMPLE.splitlines() if line.startswith("curl")])],
    ids=["page", "example"],
)
def test_serving(source, commands, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    with serving(source.replace("8000", port), folder, applications=len(commands)):
        for line in commands:
            assert run_command(line.replace("8000", port).replace("curl", "curl --fail --noproxy '*'"), folder)
