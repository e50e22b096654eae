"""Token authentication, host and origin checks, and security headers."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port is allowed, for SSH tunnels. Any other host name would be DNS rebinding.
_THIS_MACHINE = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    # OpenSeadragon adds a style sheet, and decodes tiles in a worker that it makes from a blob.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; worker-src blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    # Nothing of a patient stays in the browser's cache on disk.
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AuthMiddleware:
    def __init__(self, app: ASGIApp, port: int) -> None:
        self.token = secrets.token_hex(24)
        self._app = app
        # A browser keeps one set of cookies for all the ports of a host.
        self._cookie = f"slidescribe-{port}"
        self._single_use: set[str] = set()

    def single_use_token(self) -> str:
        self._single_use.add(token := secrets.token_hex(24))
        return token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        host, offered = request.headers.get("host", ""), request.query_params.get("token", "")
        in_link = self._is_token(offered) or offered in self._single_use
        self._single_use.discard(offered)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if in_link and app is self._app:
                    headers.append("Set-Cookie", f"{self._cookie}={self.token}; Path=/; HttpOnly; SameSite=Strict")
            await send(message)

        app = self._app
        if not _THIS_MACHINE.fullmatch(host):
            app = _refusal("This server answers only to 127.0.0.1 and localhost.", scope)
        elif request.headers.get("origin", f"http://{host}") != f"http://{host}":
            app = _refusal("This server answers only to its own page.", scope)
        elif not in_link and not self._is_token(request.cookies.get(self._cookie, "")):
            app = _refusal("Open the link that `slidescribe review` printed. Each start makes a new one.", scope)
        await app(scope, receive, send_with_headers)

    def _is_token(self, text: str) -> bool:
        return text.isascii() and secrets.compare_digest(text, self.token)


def _refusal(reason: str, scope: Scope) -> ASGIApp:
    return PlainTextResponse(reason, 403) if scope["path"] == "/" else JSONResponse({"detail": reason}, 403)
