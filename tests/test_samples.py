"""Every fenced sample in the manual runs. Those that need Ray or a server run in tests/scaling and tests/serving."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from conftest import ROOT
from ort_cl.convert import convert
from samples import (
    PAGES,
    commands_of,
    furnish,
    is_client,
    is_excerpt,
    run_command,
    run_compiled,
    run_python,
    samples_of,
)

SAMPLES = {page.name: samples_of(page) for page in PAGES}
NEEDS_RAY = SAMPLES.pop("scaling.md")
NEEDS_SERVER = SAMPLES.pop("serving.md")
COMMANDS = [(page, line) for page, each in SAMPLES.items() for line in commands_of(each) if "ort-cl serve" not in line]

NOT_RUN = {
    r"make wheel-windows|py -m pip": "make test-windows builds the wheel, and installs it under Wine",
    r"make (demo|test)\b": ".ci/run runs it",
    r"python3 bench/vision\.py": "it needs PyTorch and an NVIDIA GPU",
}
# Commands that would take minutes run with smaller numbers.
SHORTER = {
    r"-fuzztime \w+": "-fuzztime 1x",
    r"(ORT_CL_TEST_(SESSIONS|RUNS))=\d+": r"\1=8",
    r"ORT_CL_TEST_CONTEXT=\d+ ": "",
    r"(bench/llm\.py) --models .*": r"\1 --models tiny --rows decode8 prompt8 --tokens 4 --repeats 1 --work ~/bench",
}
# A sample that needs its surroundings is part of a file that `make test` builds and runs.
EXCERPTED = {
    "go": [*ROOT.glob("core/**/*.go"), *ROOT.glob("clbackend/**/*.go"), ROOT / "examples/go/main.go"],
    "cpp": [ROOT / "examples/cpp/stock_onnxruntime.cpp"],
}


def pages_with(language):
    return [page for page, samples in SAMPLES.items() if language in samples]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Programs are shared with the other tests, but what `ort-cl tune` finds must not reach those."""
    programs = Path(os.environ["XDG_CACHE_HOME"], "ort_cl", "programs")
    programs.mkdir(0o700, parents=True, exist_ok=True)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "programs").symlink_to(programs)
    monkeypatch.setenv("ORT_CL_CACHE_DIR", str(tmp_path / "cache"))
    furnish(tmp_path)
    np.save(tmp_path / "rows.npy", np.array([[1, 10]], np.float32))
    return tmp_path


def test_no_sample_is_left_out():
    for page, samples in SAMPLES.items():
        assert samples.keys() <= {"python", "c", "cpp", "go", "sh", "console", "text"}, page
    assert pages_with("text") == ["architecture.md"], "only its diagram isn't code"
    assert NEEDS_RAY.keys() == NEEDS_SERVER.keys() == {"python", "sh"}
    for pattern in [*NOT_RUN, *SHORTER]:
        assert any(re.search(pattern, line) for _, line in COMMANDS), f"no sample has {pattern}"


@pytest.mark.parametrize("page", pages_with("python"))
def test_python(page, folder):
    run_python("".join(sample for sample in SAMPLES[page]["python"] if not is_client(sample)), folder)


@pytest.mark.parametrize("name", ["run_model.py", "stream_text.py"])
def test_python_example(name, folder):
    assert run_python((ROOT / "examples/python" / name).read_text(), folder).strip()


@pytest.mark.parametrize(("page", "language"), [(page, each) for each in ("c", "cpp") for page in pages_with(each)])
def test_c_and_cpp(page, language, folder):
    convert(folder / "HuggingFaceTB/SmolLM2-135M-Instruct", folder / "smollm2")
    if whole := [sample for sample in SAMPLES[page][language] if not is_excerpt(sample, EXCERPTED.get(language, []))]:
        run_compiled(language, whole, folder)


@pytest.mark.parametrize("page", pages_with("go"))
def test_go(page):
    for sample in SAMPLES[page]["go"]:
        assert is_excerpt(sample, EXCERPTED["go"]), f"no Go file has:\n{sample}"


@pytest.mark.parametrize("line", [line for _, line in COMMANDS if line.startswith("ort-cl ")])
def test_ort_cl_command(line, folder):
    if line.startswith("ort-cl perplexity"):  # it reads what the line before it writes
        convert(folder / "HuggingFaceTB/SmolLM2-135M-Instruct", folder / "smollm2")
    assert run_command(line, folder)


@pytest.mark.long
@pytest.mark.parametrize("page", sorted({page for page, line in COMMANDS if not line.startswith("ort-cl ")}))
def test_commands_for_a_checkout(page, tmp_path):
    go = subprocess.check_output(["go", "env", "GOCACHE", "GOPATH", "GOENV"], text=True).splitlines()
    variables = {"HOME": str(tmp_path), **dict(zip(["GOCACHE", "GOPATH", "GOENV"], go, strict=True))}
    reasons = []
    for line in commands_of(SAMPLES[page]):
        if excuses := [reason for pattern, reason in NOT_RUN.items() if re.match(pattern, line)]:
            reasons.append(f"{line}: {excuses[0]}")
        elif not line.startswith("ort-cl "):
            for pattern, replacement in SHORTER.items():
                line = re.sub(pattern, replacement, line)
            run_command(line, ROOT, **variables)
    if reasons:
        pytest.skip("; ".join(reasons))
