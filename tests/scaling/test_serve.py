"""The Ray Serve deployments, through HTTP."""

import http.client
import json
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import openai
import pytest
from ray import serve

import ort_cl
from decoding import reference_greedy
from graphs import saved
from ort_cl.ray import GeneratorServer, OpenAIServer, SessionServer
from ort_cl.serve import Access
from ort_cl.text.tokenizer import Tokenizer

# The second output tells each row how many it ran with.
LOOKUP = """
lookup (int64[n] i) => (float[n] y, int64[n] rows) <float[4] table = {10, 20, 30, inf}> {
    y = Gather(table, i)
    count = Shape(i)
    rows = Expand(count, count)
}
"""
COUNT = """
count (int64 steps, float[32] x) => (float[32] y) {
    y = Loop <body = body (int64 i, bool more, float[32] a) => (bool again, float[32] b) {
        again = Identity(more)
        b = Neg(a)
    }> (steps, "", x)
}
"""
LONGEST = 200_000  # tokens that would take hours


class FailingGenerator(ort_cl.Generator):
    def stream(self, **_):
        yield "Once"
        raise ort_cl.errors.DeviceError("the device was lost")


@pytest.fixture(scope="module")
def llm(random_model, shared):
    folder = random_model(
        vocab_size=320, tie_word_embeddings=False, max_position_embeddings=LONGEST + 99, eos_token_id=[]
    )
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        shutil.copyfile(shared / "llm" / "checkpoint_qwen2" / name, folder / name)
    return folder


@pytest.fixture(scope="module")
def port(cluster, llm, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    serve.start(http_options={"host": "127.0.0.1", "port": free})
    folder = tmp_path_factory.mktemp("served")
    lookup = ort_cl.InferenceSession(saved(folder / "lookup.onnx", LOOKUP))
    replicas = OpenAIServer.options(num_replicas=2, ray_actor_options={"num_cpus": 0})
    applications = {
        "lookup": SessionServer.bind(lookup, join_rows=True, batch_wait_seconds=0.3, max_request_bytes=10_000),
        "apart": SessionServer.bind(lookup, batch_wait_seconds=0.3),
        "count": SessionServer.bind(saved(folder / "count.onnx", COUNT)),
        "failing": GeneratorServer.bind(FailingGenerator(llm)),
        "openai": replicas.bind(llm, name="m", access=Access("key"), warm_up=False),
        "llm": GeneratorServer.bind(ort_cl.Generator(llm), max_new_tokens=LONGEST, max_request_bytes=500_000),
    }
    for name, application in applications.items():
        serve.run(application, name=name, route_prefix=f"/{name}")
    yield free
    serve.shutdown()


def send(port, path, body, method="POST"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request(
        method, path, body if isinstance(body, bytes) else json.dumps(body), {"Authorization": "Bearer key"}
    )
    return closing(connection)


def ask(port, path, body, method="POST"):
    with send(port, path, body, method) as connection:
        response = connection.getresponse()
        return response.status, response.read().decode()


def ask_together(port, path, bodies):
    with ThreadPoolExecutor(len(bodies)) as pool:
        return list(pool.map(lambda body: ask(port, path, body), bodies))


def test_requests_share_a_run(port):
    answers = ask_together(port, "/lookup", [{"inputs": {"i": i}} for i in ([0], [2, 1], [3])])
    outputs = [json.loads(text)["outputs"] for _, text in answers]
    assert [output["y"] for output in outputs] == [[10], [30, 20], [None]]
    assert any(output["rows"][0] > len(output["y"]) for output in outputs)


def test_requests_whose_rows_would_interact_run_apart(port):
    answers = ask_together(port, "/apart", [{"inputs": {"i": i}} for i in ([0], [2, 1], [1])])
    assert [json.loads(text)["outputs"]["rows"] for _, text in answers] == [[1], [2, 2], [1]]


def test_wrong_requests_to_a_session_harm_no_other(port):
    wrong = [[9], [1.5], ["1"], [[0], [1]], [[0], 1], 1, None, [2**70]]
    bodies = [b"{", b"\xff", b"[" * 9000, [], {}, {"inputs": {"j": [0]}}, *({"inputs": {"i": i}} for i in wrong)]
    *refused, large, right = ask_together(
        port, "/lookup", [*bodies, {"inputs": {"i": [0] * 9000}}, {"inputs": {"i": [1]}}]
    )
    assert [(status, list(json.loads(text))) for status, text in refused] == [(400, ["error"])] * len(bodies)
    assert large[0] == 413
    assert json.loads(right[1])["outputs"]["y"] == [20]
    assert ask(port, "/lookup", b"", "GET")[0] == 405


def test_a_number_that_would_overflow_is_refused(port):
    assert ask(port, "/count", {"inputs": {"steps": 1, "x": [1e40] * 32}})[0] == 400


def test_a_client_that_leaves_stops_its_run(port):
    with send(port, "/count", {"inputs": {"steps": 2**60, "x": [1] * 32}}) as connection:
        connection.sock.settimeout(3)
        with pytest.raises(TimeoutError):
            connection.getresponse()
    status, text = ask(port, "/count", {"inputs": {"steps": 3, "x": [1] * 32}})
    assert (status, json.loads(text)) == (200, {"outputs": {"y": [-1] * 32}})


def test_concurrent_streams_get_the_text_they_would_alone(port, llm):
    tokenizer = Tokenizer(llm / "model.onnx")
    questions = [[{"role": "user", "content": text}] for text in ("One", "One more", "Two, three", "日本")]
    greedy = [{"messages": messages, "max_new_tokens": 24, "temperature": 0} for messages in questions]
    sampled = [{"prompt": "Once", "max_new_tokens": 24, "temperature": 1, "seed": seed} for seed in range(3)]
    alone = [ask(port, "/llm", body) for body in greedy + sampled]
    assert len(set(alone)) == len(alone)
    assert ask_together(port, "/llm", greedy + sampled) == alone
    for messages, (_, text) in zip(questions, alone, strict=False):
        assert text == tokenizer.decode(reference_greedy(llm, tokenizer.encode(messages), 24))


def test_wrong_requests_to_a_generator_harm_no_other(port):
    right = {"prompt": "Once", "max_new_tokens": 24, "temperature": 0}
    changes = [
        {"prompt": 1},
        {"prompt": ""},
        {"prompt": "\ud800"},
        {"prompt": "a." * 240_000},
        {"top_p": 2},
        {"top_k": 2**40},
        {"temperature": np.nan},
        {"stop": [1]},
        {"max_new_tokens": LONGEST + 1},
        {"colour": "blue"},
    ]
    bodies = [b"", {}, {"messages": ["Hi"]}, *(right | change for change in changes)]
    *refused, large, answer = ask_together(port, "/llm", [*bodies, {"prompt": "a" * 600_000}, right])
    assert [status for status, _ in refused] == [400] * len(bodies)
    assert large[0] == 413
    assert answer == ask(port, "/llm", right)
    assert answer[0] == 200


def test_a_stream_that_fails_midway_doesnt_look_finished(port):
    with pytest.raises(http.client.IncompleteRead):
        ask(port, "/failing", {"prompt": "Once", "max_new_tokens": 100})


def test_a_client_that_leaves_stops_its_stream(port):
    with send(port, "/llm", {"prompt": "Once", "temperature": 1}) as connection, connection.getresponse() as response:
        assert len(response.read(20)) == 20
        assert ask(port, "/llm", {"prompt": "Beside it", "max_new_tokens": 4})[0] == 200
    assert ask(port, "/llm", {"prompt": "Twice", "max_new_tokens": 4})[0] == 200


def test_replicas_answer_openais_client(port, llm):
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/openai/v1", api_key="key", max_retries=0)
    tokenizer, messages = Tokenizer(llm / "model.onnx"), [{"role": "user", "content": "One"}]

    def answer(_):
        chunks = client.chat.completions.create(model="m", messages=messages, max_tokens=24, temperature=0, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    with ThreadPoolExecutor(6) as pool:
        texts = set(pool.map(answer, range(6)))
    assert texts == {tokenizer.decode(reference_greedy(llm, tokenizer.encode(messages), 24))}
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.PermissionDeniedError):
        client.models.list(extra_headers={"Host": "evil.example"})

    with client.completions.create(model="m", prompt="Once", stream=True) as endless:
        next(endless)
    deadline = time.monotonic() + 60
    # Twenty in a row reach both replicas.
    while not all("\nort_cl_pages_used 0.0" in ask(port, "/openai/metrics", b"", "GET")[1] for _ in range(20)):
        assert time.monotonic() < deadline
