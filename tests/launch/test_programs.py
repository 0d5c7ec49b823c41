"""Other people's programs, unchanged, give the CPU's results under `ort-cl launch`: on OpenCL, and with no driver."""

import json
import re
import sys

import numpy as np
import onnx
import pytest

import ort_cl
from launching import HERE, LAUNCH, MATMUL, NEWEST, NO_DRIVER, ROOT, run, runtime_in
from matching import FP32_MODEL, assert_matches

JOBS = [sys.executable, HERE / "programs/jobs.py"]


@pytest.fixture
def agreed(counted):
    """Returns a program's results, and for each of its sessions the nodes that stayed on the CPU."""

    def check(*command, **variables):
        want = json.loads(run(*command, **variables).stdout)
        on_opencl, no_driver = counted(*LAUNCH, *command, **variables), run(*LAUNCH, *command, **variables, **NO_DRIVER)
        for done in (on_opencl, no_driver):
            for key, got in json.loads(done.stdout).items():
                if np.array(want[key]).dtype.kind == "f":
                    assert_matches(np.array(got), np.array(want[key]), FP32_MODEL, key)
                else:
                    assert got == want[key]
        assert on_opencl.launches > 0
        (warning,) = no_driver.said
        assert "sessions stay on the CPU" in warning
        reports = [re.search(r"runs on OpenCL device .*; (\d+) of \d+ nodes stay", line) for line in on_opencl.said]
        assert all(reports), on_opencl.said
        return want, [int(report[1]) for report in reports]

    return check


def test_sherpa_onnx(agreed, shared, tmp_path):
    model = onnx.load(shared / "models/gtcrn/model.onnx")
    # The copy that sherpa-onnx's makers publish has this metadata.
    metadata = {"model_type": "gtcrn", "version": 1, "sample_rate": 16000, "window_type": "hann_sqrt"}
    metadata |= {"n_fft": 512, "hop_length": 256, "window_length": 512}
    for cache in model.graph.input[1:]:
        metadata[f"{cache.name}_shape"] = ",".join(str(dim.dim_value) for dim in cache.type.tensor_type.shape.dim)
    onnx.helper.set_model_props(model, {name: str(value) for name, value in metadata.items()})
    onnx.save(model, tmp_path / "gtcrn.onnx")
    results, left = agreed(*JOBS, "sherpa_onnx", tmp_path / "gtcrn.onnx")
    assert (np.abs(results["samples"]).max() > 1e-3, set(left)) == (True, {0})


def test_onnxruntime_genai(agreed, shared):
    results, left = agreed(*JOBS, "genai", shared / "llm/genai_qwen2_fp32_cpu")
    assert (len(results["tokens"]), left) == (12, [0])


def test_rapidocr_in_a_worker(agreed):
    results, left = agreed(*JOBS, "rapidocr", "OPEN 2468")
    assert (results["text"], left) == (["OPEN 2468"], [0, 0, 0])


def test_a_scikit_learn_pipeline_keeps_its_classifier_on_the_cpu(agreed, tmp_path):
    from skl2onnx import to_onnx
    from sklearn.decomposition import PCA
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows = np.random.default_rng(0).normal(size=(200, 1024)).astype(np.float32)
    steps = StandardScaler(), PCA(128, random_state=0), RandomForestClassifier(5, max_depth=3, random_state=0)
    model = to_onnx(make_pipeline(*steps).fit(rows, rows[:, 0] > 0), rows[:1])
    (tmp_path / "pipeline.onnx").write_bytes(model.SerializeToString())
    _, left = agreed(*JOBS, "pipeline", tmp_path / "pipeline.onnx")
    assert left == [sum(node.op_type not in ("Sub", "MatMul", "Identity") for node in model.graph.node)]


def test_onnxruntime_node(agreed):
    results = agreed("node", HERE / "programs/matmul.js", MATMUL, NODE_PATH=ROOT / "build/launch/node_modules")
    assert results == ({"y": [31, 42, -5.5, -7]}, [0])


def test_a_go_program_that_loads_the_runtime_by_its_path(agreed, counted, tmp_path, monkeypatch):
    run("go", "build", "-buildvcs=false", "-o", tmp_path / "matmul", cwd=HERE / "programs/go")
    results, left = agreed(tmp_path / "matmul", runtime_in(NEWEST), MATMUL)
    assert (results, left) == ({"y": [31, 42, -5.5, -7]}, [0])

    monkeypatch.setenv("ORT_CL_ONNXRUNTIME", "")
    given_the_loader = counted(tmp_path / "matmul", ort_cl.loader_path(), MATMUL)
    assert (json.loads(given_the_loader.stdout), given_the_loader.launches) == (results, 1)
