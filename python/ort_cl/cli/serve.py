"""Serve a model through an HTTP API in the manner of OpenAI's."""

from __future__ import annotations

import argparse
import os
import signal
import socket
import sys
from contextlib import closing
from typing import TYPE_CHECKING

from ..extras import needs
from ..progress import working
from .arguments import add_model_arguments, load_generator

if TYPE_CHECKING:
    from ..generator import Generator
    from ..serve import Embedder

_KEY_VARIABLE = "ORT_CL_API_KEY"


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--name", help="what requests call the model; default: as it is given here")
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any that is free; default: %(default)s")
    key = parser.add_mutually_exclusive_group()
    key.add_argument("--api-key", metavar="KEY", help=f"what clients must send; default: ${_KEY_VARIABLE}")
    key.add_argument("--no-api-key", action="store_true", help="let anyone who can reach --host use the model")
    for name, meaning in {"origin": "admit web pages from here", "host": "answer to this name too"}.items():
        parser.add_argument(f"--allow-{name}", action="append", default=[], metavar=name.upper(), help=meaning)
    formats = ["qwen", "llama3", "mistral", "gpt-oss"]
    parser.add_argument("--tool-format", choices=formats, help="default: what the chat template shows")
    parser.add_argument("--max-requests", type=int, metavar="N", help="running or waiting; default: 512")
    parser.add_argument("--max-request-bytes", type=int, metavar="N", help="default: 4 MiB")
    parser.add_argument("--no-warm-up", action="store_true", help="start at once, and compile as requests need it")


def run(args: argparse.Namespace) -> None:
    with needs("serving", "pip install 'ort-cl[serve]'"):
        from ..serve.connections import bound_socket, http_server
    from .. import serve
    from ..serve.access import is_loopback

    key = os.environ.get(_KEY_VARIABLE) if args.api_key is None and not args.no_api_key else args.api_key
    family, address = _resolve(args.host, args.port)
    access = serve.Access(key, not is_loopback(address), args.allow_host, args.allow_origin)
    if access.remote and not key and not args.no_api_key:
        raise ValueError(f"other machines can reach {address}; give --api-key, or --no-api-key to let anyone in")
    given = {"max_requests": args.max_requests, "max_request_bytes": args.max_request_bytes}
    limits = {name: limit for name, limit in given.items() if limit is not None}
    # Taking the port comes first, so that a mistake shows before a long download.
    with bound_socket(family, address, args.port) as listener, closing(_load(args)) as model:
        name = args.name or args.model
        app = serve.create_app(model, name, access, tool_format=args.tool_format, **limits)
        print(f"Device: {model.stats()['device']}", file=sys.stderr)
        if not args.no_warm_up:
            with working("Compiling kernels for every load; --no-warm-up leaves that until they are needed"):
                model.warm_up()
        server = http_server(app)
        # uvicorn lets the answers end, and then raises the signal again. With this that is a clean exit.
        signal.signal(signal.SIGTERM, server.handle_exit)
        listener.listen(server.config.backlog)
        host = f"[{address}]" if family == socket.AF_INET6 else address
        print(f"Serving {name} at http://{host}:{listener.getsockname()[1]}/v1", file=sys.stderr, flush=True)
        server.run([listener])


def _load(args: argparse.Namespace) -> Generator | Embedder:
    from ..serve import Embedder, is_embedding_model

    if not is_embedding_model(args.model):
        return load_generator(args)
    if args.precision or args.tool_format:
        raise ValueError("--precision and --tool-format are for language models, and this one makes embeddings")
    return Embedder(args.model, dict(args.option), variant=args.variant, context_length=args.context_length)


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, str]:
    """IPv4 comes first, since clients that are given localhost all try it."""
    if not 0 <= port < 2**16:
        raise ValueError(f"--port: got {port}, want 0 to 65535")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        raise ValueError(f"--host {host!r}: {error.strerror}; give an address of this machine") from None
    return min((family, str(address[0])) for family, _, _, _, address in found)
