"""Wrong requests, limits, clients that leave and stopping, on a tiny model."""

import json
import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from starlette.testclient import TestClient

from command import ort_cl_command
from ort_cl.serve import Access, connections
from processes import PATIENCE_SECONDS, eventually
from servers import HELLO, Server, endless_model

RIGHT = {"messages": HELLO, "max_tokens": 3}
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": {"uniqueItems": True}}}}}


def fitting(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


WRONG = [
    ({"messages": []}, "messages"),
    ({"messages": None}, "messages"),
    ({"messages": [{"role": "pirate", "content": "a"}]}, "messages[0].role"),
    ({"messages": [{"role": "user"}]}, "messages[0].content"),
    ({"messages": [{"role": "user", "content": 1}]}, "messages[0].content"),
    ({"messages": [{"role": "tool", "content": "a"}]}, "messages[0].tool_call_id"),
    ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages[0].content[0].type"),
    ({"messages": [{"role": "user", "content": "a", "images": ["a"]}]}, "messages[0].images"),
    ({"messages": [{"role": "assistant", "content": "a", "prefix": True}]}, "messages[0].prefix"),
    ({"chat_template_kwargs": {"continue_final_message": True}}, "messages"),
    ({"max_tokens": 1.5}, "max_tokens"),
    ({"temperature": 3}, "temperature"),
    ({"temperature": "1"}, "temperature"),
    ({"max_tokens": 0}, "max_tokens"),
    ({"max_tokens": 2**40}, "max_tokens"),
    ({"n": 0}, "n"),
    ({"n": 33}, "n"),
    ({"stop": ["a"] * 17}, "stop"),
    ({"messages": [{"role": "user", "content": [{"type": "text", "content": "a"}]}]}, "messages[0].content[0].text"),
    ({"top_logprobs": 2}, "top_logprobs"),
    ({"logit_bias": {"a": 1}}, "logit_bias.a"),
    ({"logit_bias": {"9999": 1}}, "logit_bias"),
    ({"audio": {"voice": "a"}}, "audio"),
    ({"functions": []}, "functions"),
    ({"web_search_options": {}}, "web_search_options"),
    ({"modalities": ["audio"]}, "modalities[0]"),
    ({"reasoning_effort": "high"}, "reasoning_effort"),
    ({"tool_choice": "required"}, "tool_choice"),
    ({"tool_choice": "often"}, "tool_choice"),
    ({"tools": [TOOL], "tool_choice": {"type": "function", "function": {"name": "g"}}}, "tool_choice"),
    ({"tools": [TOOL, TOOL]}, "tools"),
    ({"tools": [TOOL], "tool_choice": "required"}, "tools"),
    ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
    (fitting({"const": 2**53 + 1}), "response_format"),
    (fitting({"type": "colour"}), "response_format"),
    (fitting({"uniqueItems": True, "x-guidance": {"lenient": True}}), "response_format"),
    (fitting({"const": "a" * 200_000}), "response_format"),
]
MALFORMED = [b"", b"{", b"[]", b"\xff", b"[" * 9000, b'{"messages": "\\ud800"}', b'{"temperature": NaN}']


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return endless_model(tmp_path_factory.mktemp("served") / "model")


@pytest.fixture(scope="module")
def server(model):
    limits = ["--max-requests", 32, "--max-request-bytes", 300_000, "--allow-origin", "https://chat.example"]
    with Server(model, "--precision", "fp32", *limits, warm_up=True) as started:
        yield started


def test_a_wrong_field_is_named(server):
    for change, param in WRONG:
        status, text = server.ask(RIGHT | change)
        error = json.loads(text)["error"]
        assert (status, error["param"], error["type"]) == (400, param, "invalid_request_error")
        assert error.keys() == {"message", "type", "param", "code"}
    for change in ({"suffix": "a"}, {"best_of": 2}, {"echo": True, "logprobs": 1}, {"prompt": ""}, {"prompt": [999]}):
        status, text = server.ask({"prompt": "a", "max_tokens": 1} | change, COMPLETIONS)
        assert (status, json.loads(text)["error"]["param"]) == (400, next(iter(change)))
    assert [server.ask(body)[0] for body in MALFORMED] == [400] * len(MALFORMED)
    assert [server.ask(path=path)[0] for path in (CHAT, "/v2", "/v1/models/x")] == [405, 404, 404]
    assert server.ask({"input": "a"}, "/v1/embeddings")[0] == 400
    assert "the schema of f " in server.ask(RIGHT | {"tools": [TOOL], "tool_choice": "required"})[1]
    assert "Chat Completions" in server.ask({"input": "a"}, "/v1/responses")[1]


def test_what_changes_no_answer_is_accepted(server):
    extras = {"audio": None, "tools": [TOOL], "user": "a", "store": False, "metadata": {}, "stop": None, "n": 1.0}
    assert server.ask(b"\xef\xbb\xbf" + json.dumps(RIGHT | extras).encode())[0] == 200


def test_a_client_may_offer_http_2(server):
    assert server.ask(RIGHT, Connection="Upgrade, HTTP2-Settings", Upgrade="h2c")[0] == 200
    assert "WARNING" not in server.log


@pytest.mark.parametrize("reads", [True, False])
def test_only_a_client_that_reads_nothing_is_dropped(monkeypatch, reads):
    size, received = 32 << 20, 0
    monkeypatch.setattr(connections.Connection, "patience", 2)
    server = connections.http_server(Starlette(routes=[Route("/", lambda _: Response(bytes(size)))]))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        running = thread.submit(server.run, [listener])
        with socket.create_connection(listener.getsockname()) as client:
            client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            client.recv(1)
            server.should_exit = True
            while reads and (piece := client.recv(1 << 20, socket.MSG_WAITALL)):
                received += len(piece)
                time.sleep(0.15)
            running.result(PATIENCE_SECONDS)
    assert (received > size) == reads


def test_a_large_body_is_refused_before_it_arrives(server):
    assert server.ask(b"", **{"Content-Length": str(1 << 40)})[0] == 413
    assert server.ask(iter([b" " * 300_001]))[0] == 413


def test_foreign_hosts_and_pages_are_refused(server):
    for headers, status in [
        ({"Host": "evil.example"}, 403),
        ({"Host": "localhost.evil.example:80"}, 403),
        ({"Origin": "http://127.0.0.1.evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "[::1]:8000", "Origin": "http://localhost:3000"}, 200),
        ({"Origin": "https://chat.example"}, 200),
    ]:
        assert server.ask(RIGHT, **headers)[0] == status, headers


@pytest.mark.parametrize(
    ("access", "status"), [(Access(), 403), (Access(remote=True), 200), (Access("key", remote=True), 401)]
)
def test_another_machine(access, status):
    """The client is a mock, which opens no connection."""
    client = TestClient(access.guard(Response()), "http://localhost", client=("192.0.2.1", 1))
    assert client.get("/").status_code == status


def test_mistakes_show_before_the_model_is_loaded():
    def message(*arguments):
        return ort_cl_command("serve", "absent.onnx", *arguments, status=1).stderr

    assert "--no-api-key" in message("--host", "0.0.0.0")
    assert "not empty" in message("--api-key", "")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in message("--port", taken.getsockname()[1])


@pytest.mark.parametrize("fields", [{}, {"stream": True}, fitting({"type": "string", "minLength": 50_000})])
def test_a_full_server_refuses_and_clients_that_leave_free_their_pages(server, fields):
    with ExitStack() as sent:
        for _ in range(2):
            sent.enter_context(server.send({"messages": HELLO, "n": 16, **fields}))
        eventually(lambda: server.metric("ort_cl_requests_running") == 32)
        assert server.ask(RIGHT)[0] == 429
        assert server.ask(path="/health")[0] == 200
    server.wait_until_idle()
    assert server.ask(RIGHT)[0] == 200


def test_an_answer_runs_to_the_end_of_the_context_and_sigterm_lets_it(tmp_path):
    model = endless_model(tmp_path / "model")
    (model / "generation_config.json").write_text('{"max_new_tokens": 5}')
    with Server(model, "--precision", "fp32", "--context-length", 1000) as server:
        chunks = server.chat(stream=True, stream_options={"include_usage": True})
        next(chunks)
        server.process.send_signal(signal.SIGTERM)
        *_, ending, last = chunks
        assert ending.choices[0].finish_reason == "length"
        assert last.usage.total_tokens >= 1000
        assert server.process.wait(60) == 0


def test_soak(server):
    def request(seed):
        rng = random.Random(seed)
        messages = [{"role": "user", "content": "".join(rng.choices("abcé ", k=rng.randrange(12)))}]
        extra = rng.choice([{}, {}, {"n": 2}, {"logprobs": True}, {"stop": "a"}, fitting({"enum": ["é", seed]})])
        body, kind = {"messages": messages, "stream": rng.random() < 0.5, **extra}, rng.random()
        if kind < 0.15:
            assert server.ask(rng.choice([*MALFORMED, *(RIGHT | change for change, _ in WRONG[:-1])]))[0] in (400, 429)
        elif kind < 0.2:  # it leaves while sending
            with server.send(b'{"messages"', **{"Content-Length": "99"}):
                pass
        elif kind < 0.35:  # or while it waits or reads
            with server.send(body) as connection:
                if body["stream"]:
                    connection.getresponse().close()
        else:
            status, text = server.ask(body | {"max_tokens": rng.randint(1, 4)})
            assert status == 429 or (status == 200 and '"finish_reason":"' in text), text
            return status == 200
        return False

    def memory_after(seeds):
        with ThreadPoolExecutor(8) as pool:
            assert sum(pool.map(request, seeds)) > 0.55 * len(seeds)
        server.wait_until_idle()
        return server.metric("process_resident_memory_bytes"), server.metric("process_open_fds")

    (before, files_before), (after, files) = memory_after(range(2000)), memory_after(range(2000, 5000))
    print(f"{before / 2**20:.0f} MiB after 2,000 requests, and {after / 2**20:.0f} after 5,000")
    assert after - before < 16 << 20
    assert files <= files_before + 2
    assert "Hello" not in server.log
