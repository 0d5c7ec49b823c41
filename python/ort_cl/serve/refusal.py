"""Errors, as OpenAI's clients expect them."""

from __future__ import annotations

import logging
from typing import Any

from starlette.responses import JSONResponse

from .. import errors

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_log = logging.getLogger("ort_cl")


class Refusal(Exception):
    """Why a request gets no answer. param is the field at fault."""

    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(f"{param}: {message}" if param else message)
        self.status, self.param, self.code = status, param, code

    @classmethod
    def of(cls, error: Exception) -> Refusal:
        """What a request caused isn't logged, since the message may quote it."""
        if isinstance(error, Refusal):
            return error
        if isinstance(error, errors.InvalidArgument | ValueError):
            return cls(400, str(error))
        if isinstance(error, errors.OutOfMemory):
            return cls(413, str(error))
        _log.error("a request failed", exc_info=error)
        return cls(500, str(error) if isinstance(error, errors.Error) else "the server failed; its log says where")

    def body(self) -> dict[str, Any]:
        kind = (
            "server_error"
            if self.status >= 500
            else "rate_limit_error"
            if self.status == 429
            else "invalid_request_error"
        )
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status, _HEADERS.get(self.status))
