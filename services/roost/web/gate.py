"""Decides which requests get in.

The token travels in a header, never a cookie: a browser would give a cookie to every other port of this
host, and so to anyone with an account on it. Without a token, any address yields only the empty frame.
"""

import re
from collections.abc import Iterable
from hmac import compare_digest

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

FRAME_PATH = "/static/frame.html"

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PORT = re.compile(r":\d+$")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        b"form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class Gate:
    def __init__(self, app: ASGIApp, names: Iterable[str], token: str, metrics_token: str) -> None:
        self._app = app
        self._names = {name.lower() for name in (*_LOOPBACK, *names)}
        self._token = token
        self._metrics_token = metrics_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        headers, path = Headers(scope=scope), scope["path"]
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        reads = scope["method"] in ("GET", "HEAD")
        tokens = [self._token, *([self._metrics_token] if path == "/metrics" else [])]
        offered = headers.get("authorization", "").encode()
        answer = self._app
        if path == "/healthz":
            pass  # probes come by any name, and learn nothing
        elif _PORT.sub("", host).strip("[]") not in self._names:
            answer = PlainTextResponse("Unknown host name; `roost web --name HOST` adds one.\n", 421)
        elif origin not in (f"http://{host}", f"https://{host}", *([None] if reads else [])):
            answer = PlainTextResponse("Only the dashboard's own pages may ask this.\n", 403)
        elif reads and path.startswith("/static/"):
            pass
        elif reads and not offered and path != "/metrics" and "text/html" in headers.get("accept", ""):
            scope = {**scope, "path": FRAME_PATH}
        elif not any(compare_digest(offered, f"Bearer {token}".encode()) for token in tokens):
            advice = "This needs a bearer token; `roost web --json` says which.\n"
            answer = PlainTextResponse(advice, 401, {"www-authenticate": "Bearer"})
        await answer(scope, receive, send_guarded)
