"""SmolLM2, quantised by llama.cpp, must give that program's token ids and perplexity."""

import json
import re
import shutil
import subprocess
from pydoc_data.topics import topics

import ml_dtypes  # noqa: F401 (NumPy needs it to read bf16)
import numpy as np
import pytest

from checkpoints import write_gguf
from command import ort_cl_command
from ort_cl.text.tokenizer import Tokenizer

WINDOW, WINDOWS = 512, 3
PROSE = "\n".join(topics[name][:2600] for name in ("objects", "naming", "exceptions"))
TEXTS = {
    "prose": PROSE,
    "code": "def f(x):\n\tif x>=0:  return x**2 # it's 3.14159e-10\r\n\n\n    pass   ",
    "scripts": "日本語のテキスト, Привет, مرحبا, नमस्ते, naïve café, e\u0301 and \u00a0€1,234,567",
    "emoji": "🙂🙂 👩‍👩‍👧 🇫🇷 ✓",
    "special": "<|im_start|>user\nI'LL say we've<|im_end|>\n<|im_start|> <|endoftext|>",
}


def llama_cpp(tool, *arguments):
    done = subprocess.run([f"llama-{tool}", *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def unquantised(smollm2, tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "smollm2.gguf"
    yield write_gguf(smollm2, path, lambda name, weights: (weights.astype(np.float32), None))
    shutil.rmtree(path.parent)


@pytest.mark.parametrize("name", TEXTS)
def test_token_ids(unquantised, tmp_path, name):
    (tmp_path / "text").write_bytes(TEXTS[name].encode())
    theirs = llama_cpp("tokenize", "-m", unquantised, "-f", tmp_path / "text", "--ids", "--no-escape")
    assert Tokenizer(unquantised).encode(TEXTS[name]) == json.loads(theirs.stdout)


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_K_M", "Q8_0", "Q2_K", "IQ4_XS"])
def test_perplexity(unquantised, tmp_path, kind):
    """llama.cpp scores the second half of each whole window."""
    model, text, tokenizer = tmp_path / "model.gguf", tmp_path / "text", Tokenizer(unquantised)
    text.write_text(tokenizer.decode(tokenizer.encode(PROSE)[: WINDOW * WINDOWS]), encoding="utf-8")
    llama_cpp("quantize", unquantised, model, kind)
    log = llama_cpp("perplexity", "-m", model, "-f", text, "-c", WINDOW, "--no-escape").stderr
    theirs = float(re.search(r"Final estimate: PPL = ([\d.]+)", log)[1])
    ours = ort_cl_command("perplexity", model, text, "--window", WINDOW, "--skip", WINDOW // 2, "--json")
    report = json.loads(ours.stdout)
    print(f"{kind}: {report['perplexity']:.4f}, and {theirs:.4f} in llama.cpp")
    assert report["tokens"] == WINDOWS * (WINDOW // 2 - 1)
    assert report["perplexity"] == pytest.approx(theirs, rel=0.01)
