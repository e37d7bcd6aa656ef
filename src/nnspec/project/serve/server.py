"""The preview's server. It listens on loopback, and reads no file on a request's behalf.

It knows two addresses: the page, and the stream of events for one variant.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty
from typing import Any
from urllib.parse import parse_qsl

from nnspec.core.diagnostics import NnspecError
from nnspec.project.serve.preview import Preview

HOST = "127.0.0.1"
KEEP_ALIVE = 2  # seconds; a write is also how a closed tab is noticed
RETRY = 500  # milliseconds between a tab's tries to reach a server that has stopped


class Server(ThreadingHTTPServer):
    allow_reuse_address = os.name != "nt"  # there, it lets two servers share a port

    def __init__(self, preview: Preview, ports: Sequence[int]) -> None:
        """Listens on the first of `ports` that is free."""
        self.preview = preview
        for port in ports:
            try:
                super().__init__((HOST, port), _Handler)
                return
            except OSError as error:
                if error.errno != errno.EADDRINUSE or port == ports[-1]:
                    message = f"cannot listen on port {port}: {error.strerror}; try --port 0"
                    raise NnspecError(message) from None

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    disable_nagle_algorithm = True  # or the end of a poster waits for the start to be acknowledged

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        with suppress(ConnectionError):  # the tab has closed
            # Another site can point its own name at loopback, but cannot choose this header.
            if self.headers.get("Host", "").partition(":")[0] not in (HOST, "localhost"):
                self.send_error(HTTPStatus.FORBIDDEN)
            elif path == "/events":
                self.stream(dict(parse_qsl(query)).get("variant"))
            elif path == "/":
                self.begin("text/html")
                self.wfile.write(self.server.preview.page().encode())
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    def begin(self, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()

    def stream(self, variant: str | None) -> None:
        with self.server.preview.listening(variant) as messages:
            self.begin("text/event-stream")
            self.wfile.write(f"retry: {RETRY}\n\n".encode())
            while True:
                try:
                    event = f"data: {messages.get(timeout=KEEP_ALIVE)}\n\n"
                except Empty:
                    event = ":\n\n"
                self.wfile.write(event.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
