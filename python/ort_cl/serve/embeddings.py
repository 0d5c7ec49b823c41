"""/v1/embeddings."""

from __future__ import annotations

import base64
from typing import Any

from ..settings import RunOptions
from .embedder import Embedder
from .fields import EmbeddingRequest
from .refusal import Refusal


def embeddings(embedder: Embedder, request: EmbeddingRequest, run_options: RunOptions) -> dict[str, Any]:
    rows = []
    for i, given in enumerate(request.input):
        if not given:
            raise Refusal(400, "is empty", f"input[{i}]")
        if not isinstance(given, str) and not embedder.is_framed(given):
            message = "has ids that aren't from this model's tokenizer, with its special tokens; send the text"
            raise Refusal(400, f"{message} (in LangChain, with check_embedding_ctx_length=False)", f"input[{i}]")
        rows.append(embedder.encode(given) if isinstance(given, str) else given)
        if len(rows[-1]) > embedder.context_length:
            message = f"this model's maximum context length is {embedder.context_length} tokens"
            raise Refusal(
                400, f"{message}, and it has {len(rows[-1])}; split it", f"input[{i}]", "context_length_exceeded"
            )
    vectors = embedder.embed(rows, request.dimensions, run_options).astype("<f4")
    packed, tokens = request.encoding_format == "base64", sum(map(len, rows))
    data = [
        {
            "object": "embedding",
            "index": i,
            "embedding": base64.b64encode(vector).decode() if packed else vector.tolist(),
        }
        for i, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": request.model, "usage": usage}
