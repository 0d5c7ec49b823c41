"""Who may use the server."""

from __future__ import annotations

import hmac
import ipaddress
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from .refusal import Refusal

_LOCAL_HOST = r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?"
_LOCAL_ORIGIN = rf"https?://{_LOCAL_HOST}"


@dataclass(frozen=True)
class Access:
    """By default only programs on this machine, and pages that come from it, get an answer.

    remote admits other machines. hosts are more names that a local request may use, as one through a proxy does.
    origins are more web pages that may call, such as "https://chat.example.com".
    """

    api_key: str | None = field(default=None, repr=False)
    remote: bool = False
    hosts: Collection[str] = ()
    origins: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.api_key is not None and not re.fullmatch(r"[!-~]+", self.api_key):
            raise ValueError("the API key must be ASCII letters, digits or signs, and not empty")

    def guard(self, app: ASGIApp) -> ASGIApp:
        # A browser asks whether it may call before it sends the key.
        asked = CORSMiddleware(
            self._with_key(app), self.origins, ["GET", "POST"], ["*"], allow_origin_regex=_LOCAL_ORIGIN
        )

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            reason = self._why_foreign(scope) if scope["type"] == "http" else None
            await (Refusal(403, reason).response() if reason else asked)(scope, receive, send)

        return guarded

    def _why_foreign(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        origin, host = headers.get("origin"), headers.get("host", "localhost").lower()
        if origin is not None and not re.fullmatch(_LOCAL_ORIGIN, origin) and not {origin, "*"} & {*self.origins}:
            return f"pages from {origin!r} may not call this server; --allow-origin admits them"
        if self.remote:
            return None
        if scope.get("client") and not is_loopback(scope["client"][0]):
            return "this server answers only its own machine; give it an API key to admit others"
        # A web page can point its own name at the loopback, and then call with no Origin.
        if not re.fullmatch(_LOCAL_HOST, host) and re.sub(r":[0-9]+$", "", host) not in map(str.lower, self.hosts):
            return f"the host {host!r} isn't this machine; use localhost, or admit it with --allow-host"
        return None

    def _with_key(self, app: ASGIApp) -> ASGIApp:
        async def checked(scope: Scope, receive: Receive, send: Send) -> None:
            if self.api_key and scope["type"] == "http" and not _is_health_check(scope):
                scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
                if scheme.lower() != "bearer" or not hmac.compare_digest(key.strip().encode(), self.api_key.encode()):
                    refusal = Refusal(401, "send the API key as 'Authorization: Bearer KEY'", code="invalid_api_key")
                    return await refusal.response()(scope, receive, send)
            return await app(scope, receive, send)

        return checked


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


def _is_health_check(scope: Scope) -> bool:
    return bool(scope["path"].removeprefix(scope.get("root_path", "")) == "/health")
