"""The socket, on loopback only, and the thread that serves it."""

import socket
import threading
import webbrowser
from contextlib import suppress
from typing import Self

import uvicorn

from slidescribe.errors import SlidescribeError
from slidescribe.web.app import review_app
from slidescribe.web.auth import AuthMiddleware
from slidescribe.web.session import Session

LOOPBACK = "127.0.0.1"
# The browser remembers the reviewer's name for one port.
USUAL_PORT = 8710

_SHUTDOWN_WAIT_S = 2
# Windows does not interrupt a wait that has no limit.
_WAKE_EVERY_S = 0.5


class ReviewServer:
    """A review server in a background thread. It serves until it is closed or the program ends."""

    def __init__(self, session: Session, port: int | None) -> None:
        self._session = session
        try:
            app, listener = review_app(session), _listen(port)
        except SlidescribeError:
            session.close()
            raise
        self.port: int = listener.getsockname()[1]
        self._auth = AuthMiddleware(app, self.port)
        self.url = self._link(self._auth.token)
        # No access log: addresses hold the token and the names of slides.
        config = uvicorn.Config(
            self._auth,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_SHUTDOWN_WAIT_S,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ReviewServer at {self.url}>"

    def open_in_browser(self) -> None:
        # Other users of the machine can read a browser's command line, so this link works only once.
        webbrowser.open(self._link(self._auth.single_use_token()))

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(_WAKE_EVERY_S)

    def close(self) -> None:
        self._server.should_exit = True
        self.wait()
        self._session.close()

    def _link(self, token: str) -> str:
        return f"http://{LOOPBACK}:{self.port}/?token={token}"


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(SlidescribeError):
            return _listen(USUAL_PORT)
    try:
        listener = socket.create_server((LOOPBACK, port or 0))
    except (OSError, OverflowError) as error:
        raise SlidescribeError(f"Port {port} is taken, or not allowed. Choose another, or leave out --port.") from error
    # Connections inherit this. Without it a small tile waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
