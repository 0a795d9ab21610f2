"""Keeps other sites' pages, and clients without the token, away from the service."""

import base64
import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refusal(status: int, message: str, **headers: str) -> Response:
    return JSONResponse({"detail": message.encode(errors="replace").decode()}, status, headers)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = scope["type"] == "http" and self._refuse(scope, Headers(scope=scope))
        await (refused or self._app)(scope, receive, send)

    def _refuse(self, scope: Scope, headers: Headers) -> Response | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # Another site's name can be pointed at loopback, which makes its page same-origin.
        if not self._token and not is_loopback(re.sub(r":\d+$", "", host)):
            return refusal(403, "Use localhost or 127.0.0.1, or start the service with a token.")
        link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not link
        if foreign or origin not in (None, f"http://{host}", f"https://{host}"):
            return refusal(403, "Another site's page may not use this service.")
        if self._token and scope["path"] not in ("/healthz", "/readyz"):
            offered = _credential(headers.get("authorization", ""))
            if not hmac.compare_digest(offered, self._token.encode()):
                message = "Send the token as 'Authorization: Bearer TOKEN', or as the password."
                return refusal(401, message, **{"WWW-Authenticate": 'Basic realm="rankgauge"'})
        return None


def _credential(authorization: str) -> bytes:
    """A bearer token, or the password that a browser asked its user for."""
    scheme, _, value = authorization.partition(" ")
    try:
        if scheme.lower() == "basic":
            return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
    return value.encode("latin-1") if scheme.lower() == "bearer" else b""
