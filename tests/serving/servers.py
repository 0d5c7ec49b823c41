"""Starts `ort-cl serve` on a free port of the loopback, and talks to it."""

import http.client
import json
import os
import re
import subprocess
import tempfile
from contextlib import closing

import openai

from command import command_line
from processes import PATIENCE_SECONDS, eventually
from tiny_checkpoint import write_checkpoint

HELLO = [{"role": "user", "content": "Hello"}]


def endless_model(folder):
    """A tiny model whose answers go on for hours."""
    write_checkpoint(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 200_000, "eos_token_id": []}))
    return folder


class Server:
    def __init__(self, model, *arguments, key=None, warm_up=False):
        arguments = ["serve", model, "--name", "m", "--port", 0, *arguments, *([] if warm_up else ["--no-warm-up"])]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (it lasts as long as the server)
        self.process = subprocess.Popen(
            command_line([*arguments, *(["--api-key", key] if key else [])]), stdout=self._log, stderr=self._log
        )
        eventually(lambda: "Serving" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.port = int(re.search(r":(\d+)/v1", self.log)[1])
        self.url, self._headers = f"http://127.0.0.1:{self.port}/v1", {"Authorization": f"Bearer {key}"}
        # The client then checks every answer against OpenAI's published schema, from which it is generated.
        self.client = openai.OpenAI(
            base_url=self.url, api_key=key or "none", max_retries=0, _strict_response_validation=True
        )

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def chat(self, messages=HELLO, **fields):
        return self.client.chat.completions.create(**{"model": "m", "messages": messages, **fields})

    def send(self, body=None, path="/v1/chat/completions", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, self._headers | headers)
        return closing(connection)

    def ask(self, *arguments, **keywords):
        with self.send(*arguments, **keywords) as connection:
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metric(self, name):
        return float(re.search(rf"^{re.escape(name)} (.*)", self.ask(path="/metrics")[1], re.MULTILINE)[1])

    def wait_until_idle(self):
        names = ["pages_used", "requests_running", "requests_waiting", "requests_admitted"]
        eventually(lambda: not any(self.metric(f"ort_cl_{name}") for name in names))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        try:
            assert self.process.wait(60) == 0, self.log
            assert "Traceback" not in self.log
        finally:
            self.process.kill()
            self._log.close()
