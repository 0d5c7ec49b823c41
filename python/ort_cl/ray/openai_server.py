"""The application of `ort-cl serve`, as a Ray Serve deployment."""

from __future__ import annotations

import os
from typing import Any

from ray import serve
from starlette.types import ASGIApp

from ..generator import Generator
from ..native import Options
from ..serve import Access, Embedder, create_app, is_embedding_model
from ..serve.app import MAX_REQUEST_BYTES, MAX_REQUESTS


# Requests beyond a full step's wait in Serve's router, from which an idle replica can take them.
@serve.deployment(max_ongoing_requests=256, max_queued_requests=MAX_REQUESTS)
@serve.ingress()
class OpenAIServer:
    """Answers OpenAI's clients. name is what they call the model. Keywords that aren't here are Generator's."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        options: Options | None = None,
        *,
        name: str | None = None,
        access: Access | None = None,
        tool_format: str | None = None,
        max_requests: int = MAX_REQUESTS,
        max_request_bytes: int = MAX_REQUEST_BYTES,
        warm_up: bool = True,
        **settings: Any,
    ) -> None:
        kind = Embedder if is_embedding_model(model) else Generator
        loaded = kind(model, options, **settings)
        limits = {"max_requests": max_requests, "max_request_bytes": max_request_bytes}
        self._app = create_app(loaded, name or str(model), access, tool_format=tool_format, **limits)
        if warm_up:
            loaded.warm_up()

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._app
