"""Fixtures: the shared reference data, downloads, models converted for the tests, and the stand-in driver."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ort_cl.choice import Choice
from ort_cl.convert import convert
from ort_cl.hub import Repository
from shapes import SHAPES

ROOT = Path(__file__).resolve().parent.parent

# A job that a shell starts in the background ignores Ctrl-C, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def unavailable(reason):
    """Skips visibly, except in CI, which must run everything."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    if given := os.environ.get("ORT_CL_SHARED"):
        candidates = [Path(given)]
    else:
        candidates = [ROOT.parent / "shared", ROOT / "shared"]
    for folder in candidates:
        if (folder / "llm").is_dir():
            return folder.resolve()
    return unavailable(f"the reference data isn't in {candidates[0]}; set ORT_CL_SHARED to its folder")


@pytest.fixture(scope="session")
def smollm2():
    """The folder of a real checkpoint."""
    try:
        return Repository("HuggingFaceTB/SmolLM2-135M-Instruct").download(Choice(precision="fp16")).parent
    except OSError as error:
        return unavailable(f"SmolLM2 can't be downloaded: {error}")


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """Builds a tiny Qwen2 with random weights, and returns its folder. Keywords override its config."""

    def build(precision="fp32", seed=0, **config):
        source = tmp_path_factory.mktemp("random")
        (source / "config.json").write_text(json.dumps({**SHAPES["tiny"], "max_position_embeddings": 512, **config}))
        return convert(source, source / "onnx", precision, random_weights=True, seed=seed).parent

    return build


@pytest.fixture
def checkpoint(shared, tmp_path):
    """A writable copy of the tiny Qwen2."""
    folder = shutil.copytree(shared / "llm/checkpoint_qwen2", tmp_path / "chéck point", copy_function=shutil.copyfile)
    folder.chmod(0o700)
    return folder


@pytest.fixture(scope="session")
def standin(tmp_path_factory):
    """The path of a driver that wraps a real one, counts its calls and misbehaves on request."""
    path = tmp_path_factory.mktemp("standin") / "libstandin.so"
    subprocess.run([ROOT / "internal/standin/driver/build", path], check=True)
    return path


@pytest.fixture(autouse=True)
def _same_draws(request):
    """Starts a module's `rng` again, so that a test's data doesn't depend on which tests ran before it."""
    if isinstance(rng := getattr(request.module, "rng", None), np.random.Generator):
        rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory):
    """Keeps conversions and compiled programs out of the user's cache. Downloads stay in the hub's own.

    ORT_CL_TEST_CACHE names a folder for them that several workers and runs share.
    """
    private = os.environ.get("ORT_CL_TEST_CACHE") or str(tmp_path_factory.mktemp("cache"))
    with pytest.MonkeyPatch.context() as patch:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(cache / "huggingface")))
        patch.setenv("POCL_CACHE_DIR", os.environ.get("POCL_CACHE_DIR", str(cache / "pocl" / "kcache")))
        patch.setenv("XDG_CACHE_HOME", private)
        patch.setenv("XDG_STATE_HOME", private)
        # So that child processes import this checkout, as the tests do.
        patch.setenv("PYTHONPATH", str(ROOT / "python"), prepend=os.pathsep)
        yield
