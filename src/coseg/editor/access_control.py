"""Rejecting every request that does not come from this launch's page."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 1 << 20

# Checking the host name prevents DNS rebinding. Any port is allowed, so that an SSH tunnel works.
_LOOPBACK_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_DEFAULT_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class AccessControlMiddleware:
    """Requires the token as the first path segment. A cookie would also go to other loopback servers."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._prefix = app, f"/{token}/"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        handler = self._check_request(scope["path"], Headers(scope=scope)) or self._app
        # The application gets the path without the token, because FastAPI quotes paths in its exceptions.
        path = "/" + scope["path"].removeprefix(self._prefix)
        await handler({**scope, "path": path, "raw_path": None}, receive, send_with_headers)

    def _check_request(self, path: str, headers: Headers) -> PlainTextResponse | None:
        """Return the error response, or None if the request is allowed."""
        host = headers.get("host", "")
        if not _LOOPBACK_HOST_PATTERN.fullmatch(host):
            return PlainTextResponse("The Host header must be 127.0.0.1 or localhost.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Cross-origin requests are not allowed.", 403)
        if not secrets.compare_digest(path[: len(self._prefix)].encode(), self._prefix.encode()):
            return PlainTextResponse("Invalid token. Open the full URL that this launch printed.", 403)
        if "transfer-encoding" in headers:
            return PlainTextResponse("A request body needs a Content-Length header.", 411)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse(f"The request body exceeds {MAX_BODY_BYTES:,} bytes.", 413)
        return None
