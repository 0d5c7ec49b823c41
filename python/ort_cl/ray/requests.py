"""Reading an HTTP request, and refusing one."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from .. import errors


class Refusal(Exception):
    """The request is at fault."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


# What a request can cause, unlike a failing device.
CLIENT_ERRORS = (Refusal, errors.InvalidArgument, errors.OutOfMemory, ValueError)


def json_response(body: Any, status: int = 200) -> Response:
    return Response(json.dumps(body), status, {"Allow": "POST"} if status == 405 else None, "application/json")


def refusal(error: Exception) -> Response:
    status = error.status if isinstance(error, Refusal) else 413 if isinstance(error, errors.OutOfMemory) else 400
    return json_response({"error": str(error)}, status)


async def read_object(request: Request, keys: Collection[str], most_bytes: int) -> dict[str, Any]:
    """Returns the body, which must be a JSON object with none but these keys."""
    if request.method != "POST":
        raise Refusal(405, f"POST a JSON object with keys among {list(keys)}")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            raise Refusal(413, f"the request is over {most_bytes} bytes")
    try:
        value = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body is not valid JSON: {error}") from None
    if not isinstance(value, dict) or not value.keys() <= set(keys):
        raise Refusal(400, f"want a JSON object with keys among {list(keys)}")
    return value
