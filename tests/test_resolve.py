"""Finding a model in a folder, or on a stand-in for the Hugging Face hub."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from checkpoints import add_adapter, write_gguf
from ort_cl import errors
from ort_cl.choice import Choice
from ort_cl.source import find_source

EXPORTED = [
    "config.json",
    "tokenizer.json",
    "model.safetensors",
    "onnx/model.onnx",
    "onnx/model.onnx_data",
    "onnx/model_q4.onnx",
    "onnx/model_q4f16.onnx",
    "onnx/model_q4f16.onnx_data",
    "onnx/model_q4f16.onnx_data_1",
]


class Hub(BaseHTTPRequestHandler):
    """Serves the server's files under the name test/open, and only lists them under test/gated."""

    def do_GET(self):
        path, files = urlsplit(self.path).path, self.server.files
        name = path.removeprefix("/test/open/resolve/main/")
        status, body, headers = 200, b"", {}
        if path in ("/api/models/test/open", "/api/models/test/gated"):
            listed = {"id": "test/open", "siblings": [{"rfilename": file} for file in files]}
            body = json.dumps(listed | {"gguf": {"architecture": self.server.architecture}}).encode()
        elif name in files and name != self.server.broken:
            body = files[name]
            headers = {"X-Repo-Commit": self.server.commit * 40, "ETag": hashlib.sha1(body).hexdigest()}
            if self.command == "GET":
                self.server.downloaded.append(name)
        else:
            status, headers = 401, {"X-Error-Code": "GatedRepo" if "/gated/" in path else "RepoNotFound"}
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        """Keeps the test's output quiet."""


@pytest.fixture
def hub(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files, server.downloaded, server.broken = (
        {name: json.dumps({name: 0}).encode() for name in EXPORTED},
        [],
        None,
    )
    server.architecture, server.commit = None, "1"

    def resolve(*arguments):
        # The hub's client reads its settings on import, hence a process.
        env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
        code = "import sys, ort_cl.source as s; print(s.find_source(*sys.argv[1:]).path, end='')"
        return subprocess.run([sys.executable, "-c", code, *arguments], env=env, capture_output=True, text=True)

    server.resolve = resolve
    threading.Thread(target=server.serve_forever).start()
    yield server
    server.shutdown()
    server.server_close()


def test_downloads_only_the_chosen_variant_and_then_works_offline(hub):
    online = hub.resolve("test/open", "q4f16")
    assert (online.returncode, online.stderr) == (0, "")
    assert Path(online.stdout).read_bytes() == hub.files["onnx/model_q4f16.onnx"]
    assert sorted(hub.downloaded) == sorted(["config.json", "tokenizer.json", *EXPORTED[-3:]])

    hub.shutdown()
    hub.server_close()
    offline = hub.resolve("test/open", "q4f16")
    assert offline.stdout == online.stdout
    assert "using the cached copy" in offline.stderr
    assert "not in the cache, and the Hugging Face hub can't be reached" in hub.resolve("test/other").stderr


@pytest.mark.parametrize("missing", ["tokenizer.json", "onnx/model.onnx_data"])
def test_a_download_that_breaks_off_leaves_no_model(hub, missing):
    hub.broken = missing
    assert hub.resolve("test/open").returncode != 0
    assert "config.json" in hub.downloaded
    assert "onnx/model.onnx" not in hub.downloaded


def test_a_checkpoint_is_downloaded_only_if_it_is_supported(hub, shared):
    hub.files = {file.name: file.read_bytes() for file in (shared / "llm/checkpoint_llama").iterdir()}
    supported, hub.files["config.json"] = hub.files["config.json"], b'{"model_type": "mamba"}'
    assert 'model_type is "mamba"' in hub.resolve("test/open").stderr
    assert "model.safetensors" not in hub.downloaded
    hub.files["config.json"], hub.commit = supported, "2"
    assert Path(hub.resolve("test/open").stdout).name == "model.safetensors"


def test_an_adapter_with_a_config_finds_its_checkpoint(hub, checkpoint, tmp_path):
    hub.files, adapter = {file.name: file.read_bytes() for file in checkpoint.iterdir()}, tmp_path / "adapter"
    add_adapter(checkpoint, adapter, np.random.default_rng(0), base_model_name_or_path="test/open")
    (adapter / "config.json").write_bytes(hub.files["config.json"])
    assert Path(hub.resolve(str(adapter)).stdout).read_bytes() == hub.files["model.safetensors"]


def test_a_variant_downloads_its_one_gguf_file(hub, checkpoint, tmp_path):
    hub.files = dict.fromkeys(["m-Q4_K_S.gguf", "m-Q4_K_M.gguf", "config.json"], b"")
    hub.files["m-Q4_K_M.gguf"], hub.architecture = write_gguf(checkpoint, tmp_path / "m").read_bytes(), "mamba"
    assert "its architecture is 'mamba'" in hub.resolve("test/open", "Q4_K_M").stderr
    assert hub.downloaded == []
    hub.architecture = "qwen2"
    online = hub.resolve("test/open", "Q4_K_M").stdout
    assert hub.downloaded == [Path(online).name] == ["m-Q4_K_M.gguf"]
    hub.shutdown()
    hub.server_close()
    assert hub.resolve("test/open", "Q4_K_M").stdout == online


@pytest.mark.parametrize(
    ("repository", "message"),
    [("test/gated", "gated; accept its terms"), ("test/absent", "neither a local path nor a repository")],
)
def test_explains_a_refusal(hub, repository, message):
    assert message in hub.resolve(repository).stderr


@pytest.mark.parametrize(
    ("files", "variant", "chosen"),
    [
        (EXPORTED, None, "onnx/model.onnx"),
        (EXPORTED, "q4", "onnx/model_q4.onnx"),
        (["decoder.onnx"], None, "decoder.onnx"),
        (["model.onnx", "onnx/model.onnx"], None, "model.onnx"),
        (["onnx/decoder_model.onnx", "onnx/decoder_model_merged.onnx"], None, "onnx/decoder_model_merged.onnx"),
        (["cpu/model.onnx", "gpu/int4/a.onnx"], "cpu", "cpu/model.onnx"),
        (["cpu/model.onnx", "gpu/int4/a.onnx"], "int4", "gpu/int4/a.onnx"),
        (["cpu/int4/model.onnx", "gpu/int4/model.onnx"], "gpu/int4", "gpu/int4/model.onnx"),
        (["cpu/model.onnx", "gpu/model.onnx"], "./gpu/", "gpu/model.onnx"),
        (["model.ONNX"], None, "model.ONNX"),
        (["._a.onnx", "a.onnx"], None, "a.onnx"),
        (["cpu/int4/model.onnx", "gpu/int4/model.onnx"], "int4", None),
        (EXPORTED, "int8", None),
        (["a.onnx", "b.onnx"], None, None),
        (["config.json"], None, None),
    ],
)
def test_chooses_in_a_folder(tmp_path, files, variant, chosen):
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text("{}")
    if chosen:
        assert find_source(tmp_path, variant).path == tmp_path / chosen
    else:
        with pytest.raises(errors.Error, match=tmp_path.name):
            find_source(tmp_path, variant)


GGUF = ["m.BF16.gguf", "m.F16.gguf", "m-Q4_K.gguf", "m-Q4_K_M.gguf", "mmproj-F16.gguf"]
GGUF += ["mtp-m-F16.gguf", "m-UD-Q4_K.gguf", "m-Q4_K-00001-of-00002.gguf", "m-Q4_K-00002-of-00002.gguf"]
PARTS = ["Q8_0/m-00002-of-00002.gguf", "Q8_0/m-00001-of-00002.gguf"]


@pytest.mark.parametrize(("variant", "files"), [("f16", GGUF[1:2]), ("Q4_K", GGUF[2:3]), ("Q8_0", PARTS)])
def test_chooses_among_gguf_files(variant, files):
    assert Choice(variant).select(GGUF + PARTS)["weights"] == files
    assert Choice(variant, "bf16").select([*GGUF, *PARTS, "model.safetensors"])["weights"] == files
    with pytest.raises(errors.InvalidArgument, match="doesn't apply to an ONNX file"):
        Choice(variant, "bf16").select([f"model_{variant}.onnx"])


@pytest.mark.parametrize("index", ["model.safetensors.index.json", "gptq-4bit.safetensors.index.json"])
def test_shards_may_have_any_names(index):
    shards = ["layers-0.safetensors", "pytorch_model-00001-of-00002.safetensors"]
    assert Choice().select([index, "consolidated.safetensors", *shards])["weights"] == [*shards, index]
