"""Programs are built in other processes, so a compiler that crashes or hangs doesn't take the host with it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

import ort_cl
from graphs import assert_all_match
from processes import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere programs are built in place")

JOB = """
import json, numpy as np, ort_cl
from graphs import parse
model = parse("g (float[3, 40] x) => (float[3, 40] y, float[3, 40] z) { y = Softmax(x) z = Erf(x) }")
session = ort_cl.InferenceSession(model.SerializeToString())
y, z = session.run(None, {"x": np.full((3, 40), 9, np.float32)})
np.testing.assert_allclose(y, 1 / 40, 1e-6)
np.testing.assert_allclose(z, 1, 1e-6)
print(json.dumps(session.stats()))
"""
ANSWERING = """
import json, os, ort_cl
with ort_cl.Generator(os.environ["MODEL"]) as generator:
    repeating = {"temperature": 0, "logit_bias": {5: 30.0}, "ignore_eos": True}
    print(next(generator.tokens(range(10, 30), 1, **repeating)), flush=True)
    input()
    before = generator.stats()
    list(generator.tokens(range(30, 50), 40, **repeating))
    print(json.dumps([before, generator.stats()]))
"""
# The first is in generic/softmax's kernel alone, and the second in that of the Erf, which nothing else can compute.
IN_SOFTMAX, IN_MAP = "#define SOFTMAX 1", "erf("


@pytest.fixture
def start(standin, tmp_path):
    """Starts a job on the stand-in driver. Its processes are those whose environment names tmp_path."""

    def start(job=JOB, **variables):
        variables |= {
            "STANDIN_WRAP": os.environ.get("ORT_CL_LIBRARY", "libOpenCL.so.1"),
            "ORT_CL_LIBRARY": str(standin),
            "ORT_CL_CACHE_DIR": str(tmp_path),
            "ORT_CL_OVERLAYS": "none",
        }
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [sys.executable, "-c", job], cwd=Path(__file__).parent, env=os.environ | variables, text=True, **pipes
        )

    yield start
    eventually(lambda: not processes(tmp_path))  # None is left behind.


def processes(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"ORT_CL_CACHE_DIR={folder}\0".encode() in (process / "environ").read_bytes():
                found.append(process)
        except OSError:
            continue
    return found


def finish(job):
    output, log = job.communicate(timeout=300)
    assert job.returncode == 0, log
    return json.loads(output)["implementations"], log


@pytest.mark.long
def test_a_crash_gives_way_and_is_remembered(start):
    ran, log = finish(start(STANDIN_CRASH_ON=IN_SOFTMAX))
    assert "generic/softmax" not in ran
    assert "segmentation fault" in log
    ran, log = finish(start())
    assert "generic/softmax" not in ran
    assert "on an earlier attempt" in log


@pytest.mark.long
def test_the_last_resort_is_built_without_optimisation(start):
    ran, log = finish(start(STANDIN_CRASH_ON=IN_MAP))
    assert "generic/softmax" in ran
    assert "without optimisation" in log


@pytest.mark.long
def test_a_hang_gives_way_until_the_limit_is_raised(start):
    ran, log = finish(start(STANDIN_HANG_ON=IN_SOFTMAX, ORT_CL_COMPILE_TIMEOUT="6"))
    assert "generic/softmax" not in ran
    assert "compile_timeout of 6 s" in log
    assert "generic/softmax" in finish(start())[0]


@pytest.mark.long
def test_a_hung_compiler_ends_with_its_host(start, tmp_path):
    with start(STANDIN_HANG_ON=IN_SOFTMAX) as job:
        eventually(lambda: len(processes(tmp_path)) > 1)
        time.sleep(2)
        job.kill()


@pytest.mark.long
def test_with_no_compilers_the_host_builds(start):
    assert start(STANDIN_CRASH_ON=IN_SOFTMAX, ORT_CL_COMPILERS="0").wait(300) != 0


@pytest.mark.long
@pytest.mark.parametrize(("compilers", "ahead"), [("4", True), ("2", False)])
def test_spare_compilers_build_an_answers_kernels_with_its_prompts(start, random_model, tmp_path, compilers, ahead):
    with start(ANSWERING, MODEL=str(random_model()), ORT_CL_COMPILERS=compilers) as job:
        assert job.stdout.readline() == "5\n"
        eventually(lambda: len(processes(tmp_path)) == 1)
        before, after = json.loads(job.communicate("\n", 300)[0])
    assert after["tokens_accepted"] > 0
    assert (after["programs_built"] == before["programs_built"]) == ahead


@pytest.mark.long
def test_a_case_that_crashes_intels_compiler(shared):
    def tensors(pattern):
        return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in sorted(case.glob(f"*/{pattern}"))]

    case = shared / "cases" / "intel_compiler_crash"
    session = ort_cl.InferenceSession(case / "model.onnx")
    feeds = dict(zip((value.name for value in session.get_inputs()), tensors("input_*"), strict=True))
    assert_all_match(session.run(None, feeds), tensors("output_*"))
