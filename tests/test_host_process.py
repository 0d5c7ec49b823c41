"""What the library leaves alone in the process around it. Each test needs a process of its own."""

import os
import signal
import subprocess
import sys

import pytest

from conftest import ROOT
from graphs import saved

PRELUDE = f"""
import ctypes, os, signal, sys, threading, time, numpy as np, ort_cl
MATMUL, X = {str(ROOT / "examples/matmul.onnx")!r}, np.array([[1, 10]], np.float32)

def check(session):
    assert session.run(None, {{"x": X}})[0].tolist() == [[31, 42]]

def seconds_to_stop(call):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.monotonic()
    try:
        call()
        time.sleep(1)
    except KeyboardInterrupt:
        return time.monotonic() - start - 0.3
"""


def run(script, *arguments):
    ran = subprocess.run(
        [sys.executable, "-c", PRELUDE + script, *arguments], capture_output=True, text=True, timeout=300
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_a_forked_child_gets_an_error(random_model):
    script = """
session, generator = ort_cl.InferenceSession(MATMUL), ort_cl.Generator(sys.argv[1])
for _ in range(3):  # A repeated run takes a shorter way.
    check(session)
if os.fork() == 0:
    load = lambda: ort_cl.InferenceSession(MATMUL)
    for attempt in (*[lambda: check(session)] * 2, load, ort_cl.devices, lambda: generator.tokens([1])):
        try:
            attempt()
        except ort_cl.errors.Fail as error:
            print(error)
    sys.exit(7)  # which runs the finalisers
assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
check(session)
"""
    assert ["spawn" in line for line in run(script, random_model()).splitlines()] == [True] * 5


def test_a_child_that_was_forked_before_the_first_use_works():
    run("""
if os.fork() != 0:
    assert os.wait()[1] == 0
check(ort_cl.InferenceSession(MATMUL))
""")


@pytest.mark.parametrize("cached", [False, True])
def test_signal_handlers_survive(cached):
    names = ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "PIPE", "CHLD"]
    numbers = [int(getattr(signal, f"SIG{name}")) for name in names]
    script = f"""
caught = []
for number in {numbers}:
    signal.signal(number, lambda number, _: caught.append(number))
check(ort_cl.InferenceSession(MATMUL, provider_options=[{{}} if {cached} else {{"cache_dir": ""}}]))
for number in {numbers}:
    signal.raise_signal(number)
print(caught)
"""
    if cached:
        run(script)
    assert run(script) == f"{numbers}\n"


@pytest.mark.parametrize("profile", ["0", "1"])
def test_ctrl_c_stops_a_long_run_without_a_loop(profile, tmp_path):
    """The input grows until a run takes two seconds on this device."""
    steps = "\n".join(f"m{i + 1} = MatMul(m{i}, m{i})" for i in range(600))
    graph = f"""g (float[n] x) => (float y) <int64[1] axis = {{1}}> {{
        column = Unsqueeze(x, axis)
        m0 = Mul(column, x)
        {steps}
        y = ReduceSum<keepdims = 0>(m600)
    }}"""
    script = """
session = ort_cl.InferenceSession(sys.argv[1], provider_options=[{"cache_dir": "", "profile": sys.argv[2]}])
size, took = 128, 0
run = lambda: session.run(None, {"x": np.zeros(size, np.float32)})
while took < 2:
    built, start = session.stats()["programs_built"], time.monotonic()
    run()
    if session.stats()["programs_built"] == built and (took := time.monotonic() - start) < 2:
        size = 64 + int(size * min(2, (2 / took) ** (1 / 3))) // 64 * 64
print(seconds_to_stop(run))
size = 128
assert run()[0] == 0
"""
    assert float(run(script, saved(tmp_path / "long.onnx", graph), profile)) < 1


@pytest.mark.parametrize("way", ["session", "plugin", "generator"])
def test_cancelling_leaves_a_slow_driver_call_behind(way, random_model, standin):
    runtime = os.environ.get("ORT_CL_LIBRARY") or os.environ.get("ORT_CL_TEST_SUBGROUP_LIBRARY") or "libOpenCL.so.1"
    settings = {"ORT_CL_LIBRARY": str(standin), "WRAPPED": runtime}
    line = [sys.executable, ROOT / "tests" / "cancelling.py", way, random_model(num_hidden_layers=1)]
    done = subprocess.run(line, env=os.environ | settings, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr[-3000:]


def test_exit_during_an_abandoned_compilation(random_model):
    script = """
generator = ort_cl.Generator(sys.argv[1], {"cache_dir": ""})
ctypes.pythonapi.Py_IncRef(ctypes.py_object(generator))
print(seconds_to_stop(lambda: list(generator.tokens([1, 2, 3], 5))))
"""
    assert float(run(script, random_model())) < 1


def test_the_wait_at_exit_needs_no_signal_stack():
    run("""
wait = ctypes.CDLL(ort_cl.library_path()).ort_cl_wait_for_calls
ort_cl.devices()
disabled = (ctypes.c_size_t * 3)(0, 2, 0)  # as faulthandler leaves it
assert ctypes.CDLL(None).sigaltstack(disabled, None) == 0

def preempt():
    for _ in range(3000):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGURG)
        os.sched_yield()

(thread := threading.Thread(target=preempt)).start()
while thread.is_alive():
    wait()
""")


@pytest.mark.parametrize("daemon_is_running", [False, True])
def test_exit_with_live_sessions(daemon_is_running, random_model):
    run(
        f"""
session, leaked, generator = *map(ort_cl.InferenceSession, [MATMUL] * 2), ort_cl.Generator(sys.argv[1])
check(session)
check(leaked)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(leaked))
stream = generator.tokens([1, 2], ignore_eos=True)
next(stream), next(stream)

def work():
    while True:
        list(ort_cl.Generator(sys.argv[1], {{"cache_dir": ""}}).tokens([1, 2, 3], 5))

if {daemon_is_running}:
    threading.Thread(target=work, daemon=True).start()
    time.sleep(0.5)
""",
        random_model(),
    )


def test_closing_a_generator_that_is_in_use(random_model):
    script = """
generator = ort_cl.Generator(sys.argv[1])
stream = generator.tokens([1, 2], 400, ignore_eos=True)
next(stream)
closer = threading.Thread(target=generator.close)
closer.start()
print(len(list(stream)))
closer.join()
try:
    generator.tokens([1])
except ort_cl.InvalidArgument as error:
    print(error)
"""
    count, message = run(script, random_model()).splitlines()
    assert (count, "closed" in message) == ("399", True), message
