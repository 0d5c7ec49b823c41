"""Times `ort-cl serve` against the Generator inside it: 64 clients at once, and one with and without a JSON schema.

Needs no network. From a checkout, after `make library`:  PYTHONPATH=python python3 bench/serving.py
"""

from __future__ import annotations

import argparse
import functools
import http.client
import json
import multiprocessing
import random
import socket
import statistics
import string
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import ort_cl
from measuring import add_work_argument
from models import Model
from ort_cl import timing
from ort_cl.cli.arguments import add_option_argument
from ort_cl.serve import create_app
from ort_cl.serve.connections import bound_socket, http_server
from shapes import SHAPES

CLIENTS, PROCESSES, REPEATS = 64, 4, 3
TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"
# Random weights never close a string, so each is bounded. The answer ends at its limit of tokens.
RECORD = {"name": {"type": "string", "maxLength": 40}, "age": {"type": "integer", "minimum": 0, "maximum": 120}}
RECORD |= {"role": {"enum": ["admin", "guest"]}, "active": {"type": "boolean"}}
ITEMS = {"type": "object", "properties": RECORD, "required": list(RECORD), "additionalProperties": False}
SCHEMA = {"type": "array", "minItems": 100, "items": ITEMS}

# When each part of an answer arrived, with its share of the answer's tokens. All processes have the same clock.
Arrivals = list[tuple[float, float]]


def write_tokenizer(folder: Path, size: int) -> None:
    """Writes one of so many tokens: the bytes, and then words of up to 12 letters, some with a space before them."""
    rng, letters = random.Random(0), string.ascii_lowercase
    signs = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    words, merges = ["▁", *letters, *(f"▁{letter}" for letter in letters)], {f"▁{c}": ["▁", c] for c in letters}
    while len(signs) + len(words) < size:
        stem, letter = rng.choice(words), rng.choice(letters)
        if len(stem) < 12 and stem + letter not in merges:
            words.append(stem + letter)
            merges[stem + letter] = [stem, letter]
    vocabulary = {token: i for i, token in enumerate(signs + words)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    decoders = [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}]
    description = {
        "version": "1.0",
        "added_tokens": [{"id": i, "content": token, "special": True, **flags} for i, token in enumerate(signs[:3])],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never", "split": True},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": list(merges.values()), "byte_fallback": True},
        "decoder": {"type": "Sequence", "decoders": [*decoders, {"type": "Fuse"}]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(description))
    (folder / "chat_template.jinja").write_text(TEMPLATE)


def over_http(port: int, prompt: int, tokens: int, **fields: Any) -> Arrivals:
    """Each word of the prompt is one token."""
    text = "".join(f" {letter}" for letter in random.choices(string.ascii_lowercase, k=prompt))
    request = {"messages": [{"role": "user", "content": text}], "max_tokens": tokens, "temperature": 0}
    request |= {"ignore_eos": True, "stream": True, "stream_options": {"include_usage": True}, **fields}
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(request))
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(response.read().decode())
        *chunks, (_, last) = [(time.monotonic(), json.loads(line[6:])) for line in response if line[:7] == b"data: {"]
    if [last.get("usage", {}).get(f"{part}_tokens") for part in ("prompt", "completion")] != [prompt, tokens]:
        raise RuntimeError(f"asked for {tokens} tokens after {prompt}, and got {last}")
    sizes = [(moment, len(chunk["choices"][0]["delta"].get("content", ""))) for moment, chunk in chunks]
    total = sum(size for _, size in sizes)
    return [(moment, tokens * size / total) for moment, size in sizes if size] or [(chunks[-1][0], tokens)]


def directly(generator: ort_cl.Generator, prompt: int, tokens: int) -> Arrivals:
    answer = generator.tokens(timing.fresh_prompt(prompt), tokens, temperature=0, ignore_eos=True)
    return [(time.monotonic(), 1) for _ in answer]


def clients(ask: Callable[[int, int], Arrivals], numbers: range, prompt: int, tokens: int) -> list[Arrivals]:
    """Each asks three times. The first answers differ in length, to part them."""

    def client(number: int) -> Arrivals:
        lengths = (max(tokens * (number + 1) // CLIENTS, 1), tokens, tokens)
        return [arrival for length in lengths for arrival in ask(prompt, length)]

    with ThreadPoolExecutor(len(numbers)) as pool:
        return list(pool.map(client, numbers))


def throughput(everyone: list[Arrivals]) -> float:
    """Returns the tokens a second while all the clients were busy."""
    start, end = max(own[0][0] for own in everyone), min(own[-1][0] for own in everyone)
    return sum(tokens for own in everyone for moment, tokens in own if start < moment <= end) / (end - start)


def alone(ask: Callable[[int, int], Arrivals], tokens: int) -> float:
    """Returns one stream's tokens a second, from a short request to the answer's end."""

    def rate() -> float:
        start = time.monotonic()
        return tokens / (ask(16, tokens)[-1][0] - start)

    rate()
    return statistics.median(rate() for _ in range(REPEATS))


@contextmanager
def serving(generator: ort_cl.Generator) -> Iterator[int]:
    """Yields the port."""
    with bound_socket(socket.AF_INET, "127.0.0.1", 0) as listener:
        listener.listen(CLIENTS)
        server = http_server(create_app(generator, "model"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def measure(generator: ort_cl.Generator, others: ProcessPoolExecutor, port: int, prompt: int, tokens: int) -> None:
    local, remote = functools.partial(directly, generator), functools.partial(over_http, port)
    clients(local, range(CLIENTS), prompt, tokens // 8)  # grows the pool of pages
    base = throughput(clients(local, range(CLIENTS), prompt, tokens))
    shares = [others.submit(clients, remote, range(i, CLIENTS, PROCESSES), prompt, tokens) for i in range(PROCESSES)]
    served = throughput([own for share in shares for own in share.result()])
    print(f"{CLIENTS} clients: Generator {base:,.0f} tokens/s, HTTP {served:,.0f} ({served / base:.1%})", flush=True)
    fitted = functools.partial(remote, response_format={"type": "json_schema", "json_schema": {"schema": SCHEMA}})
    free, bound = (others.submit(alone, ask, tokens).result() for ask in (remote, fitted))
    print(f"One client: {free:,.0f} tokens/s, with a schema {bound:,.0f} (costs {1 - bound / free:.1%})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", choices=SHAPES, default="llama-3.1-8b")
    parser.add_argument("--prompt", type=int, default=512, help="tokens in; default: %(default)s")
    parser.add_argument("--tokens", type=int, default=256, help="tokens out; default: %(default)s")
    add_work_argument(parser)
    add_option_argument(parser)
    args = parser.parse_args()
    model = Model(args.model, "int4", SHAPES[args.model]["num_hidden_layers"], args.work)
    with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("spawn")) as others:
        model.build()
        list(others.map(time.sleep, [0.2] * PROCESSES))  # starts them all
        write_tokenizer(model.folder, model.config["vocab_size"])
        with ort_cl.Generator(model.folder, dict(args.option), context_length=4096, speculate=0) as generator:
            generator.warm_up()
            with serving(generator) as port:
                measure(generator, others, port, args.prompt, args.tokens)


if __name__ == "__main__":
    start = time.perf_counter()
    main()
    print(f"Finished in {time.perf_counter() - start:.0f} s", file=sys.stderr)
