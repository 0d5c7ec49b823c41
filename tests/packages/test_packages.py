"""Packages from PyPI, unchanged, give on OpenCL what they give on onnxruntime's CPU provider."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from matching import FP32_MODEL, assert_matches
from ort_cl.choice import Choice
from ort_cl.hub import Repository

OPENCL = "OpenCLExecutionProvider"


@pytest.fixture
def run(tmp_path):
    def job(name, source, launcher=(), provider=()):
        script, out = Path(__file__).with_name("jobs.py"), tmp_path / "results.npz"
        subprocess.run([sys.executable, *launcher, script, name, source, out, *provider], check=True)
        return dict(np.load(out))

    return job


def agreed(run, name, source="", takes_providers=False):
    """Returns the results on onnxruntime, having checked those of each way onto OpenCL."""
    want = run(name, source)
    assert want.pop("providers").tolist() == ["CPUExecutionProvider"]
    for way in [{"launcher": ["-m", "ort_cl", "exec"]}, *[{"provider": [OPENCL]}] * takes_providers]:
        got = run(name, source, **way)
        assert got.pop("providers").tolist() == [OPENCL]
        for key, value in want.items():
            if value.dtype.kind == "f":
                assert_matches(got[key], value, FP32_MODEL, f"{key} with {way}")
            else:
                assert got[key].tolist() == value.tolist()
    return want


@pytest.fixture(scope="module")
def voice():
    path = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{path}.json")
    return hf_hub_download("rhasspy/piper-voices", path)


def test_magika(run):
    assert agreed(run, "magika")["labels"].tolist() == ["python", "markdown", "go"]


def test_fastembed(run):
    folder = Repository("Xenova/all-MiniLM-L6-v2").download(Choice()).parent.parent
    fox, paraphrase, stocks = agreed(run, "fastembed", folder, takes_providers=True)["vectors"]
    assert fox @ paraphrase > 0.5 > fox @ stocks


def test_faster_whispers_voice_detector(run, voice, tmp_path):
    audio, silence = run("piper", voice)["audio"], np.zeros(3 * 16000)
    speech = np.interp(np.arange(0, len(audio), 22050 / 16000), np.arange(len(audio)), audio)
    np.save(tmp_path / "speech.npy", np.concatenate([silence, speech, silence, speech]).astype(np.float32))
    assert len(agreed(run, "faster_whisper", tmp_path / "speech.npy")["spans"]) == 2


@pytest.mark.heavy
def test_piper(run, voice):
    assert len(agreed(run, "piper", voice)["audio"]) > 22050


@pytest.mark.heavy
def test_optimum(run, smollm2, tmp_path):
    export = ["export", "onnx", "--model", smollm2, "--task", "text-generation-with-past", tmp_path / "onnx"]
    subprocess.run([sys.executable, "-m", "optimum.commands.optimum_cli", *export], check=True)
    assert "Paris" in str(agreed(run, "optimum", tmp_path / "onnx", takes_providers=True)["text"])
