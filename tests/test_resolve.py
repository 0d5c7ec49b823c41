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

import pytest

from ort_cl.resolve import resolve_model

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
            body = json.dumps({"id": "test/open", "siblings": [{"rfilename": file} for file in files]}).encode()
        elif name in files and name != self.server.broken:
            body = files[name]
            headers = {"X-Repo-Commit": "1" * 40, "ETag": hashlib.sha1(body).hexdigest()}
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
    server.files, server.downloaded, server.broken = {name: name.encode() for name in EXPORTED}, [], None

    def resolve(*arguments):
        # The hub's client reads its settings on import, hence a process.
        env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
        code = "import sys, ort_cl.resolve as r; print(r.resolve_model(*sys.argv[1:]), end='')"
        return subprocess.run([sys.executable, "-c", code, *arguments], env=env, capture_output=True, text=True)

    server.resolve = resolve
    threading.Thread(target=server.serve_forever).start()
    yield server
    server.shutdown()
    server.server_close()


def test_downloads_only_the_chosen_variant_and_then_works_offline(hub):
    online = hub.resolve("test/open", "q4f16")
    assert (online.returncode, online.stderr) == (0, "")
    assert Path(online.stdout).read_text() == "onnx/model_q4f16.onnx"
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


def test_converts_a_repository_without_onnx_files_once(hub, shared):
    hub.files = {file.name: file.read_bytes() for file in (shared / "llm/checkpoint_llama").iterdir()}
    model = Path(hub.resolve("test/open").stdout)
    made = model.stat().st_mtime_ns
    assert (model.parent / "tokenizer.json").is_file()
    assert Path(hub.resolve("test/open").stdout) == model
    assert model.stat().st_mtime_ns == made
    assert len(hub.downloaded) == len(set(hub.downloaded))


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
        (EXPORTED, "int8", None),
        (["a.onnx", "b.onnx"], None, None),
        (["config.json"], None, None),
    ],
)
def test_chooses_in_a_folder(tmp_path, files, variant, chosen):
    (tmp_path / "onnx").mkdir()
    for file in files:
        (tmp_path / file).touch()
    if chosen:
        assert resolve_model(tmp_path, variant) == tmp_path / chosen
    else:
        with pytest.raises(FileNotFoundError, match=tmp_path.name):
            resolve_model(tmp_path, variant)


def test_each_precision_has_its_own_conversion(shared):
    fp32, int4 = (resolve_model(shared / "llm/checkpoint_llama", precision=p) for p in ("fp32", "int4"))
    assert b"MatMulNBits" in int4.read_bytes()
    assert b"MatMulNBits" not in fp32.read_bytes()
