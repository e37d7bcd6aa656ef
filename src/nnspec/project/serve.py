"""The live preview: redraws a spec whenever it or a file that it uses is saved.

The server listens on loopback and knows two addresses, the page and its stream of events.
It reads no file on a request's behalf.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import watchfiles

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.loader import SUFFIXES, load_spec, locate
from nnspec.compiler.resolve import resolve
from nnspec.compiler.resolve.model import Overrides
from nnspec.core.diagnostics import NnspecError, SpecError
from nnspec.renderers.formats import Look
from nnspec.renderers.page import draw_page, draw_waiting_page, page_data

HOST = "127.0.0.1"
KEEP_ALIVE = 15  # seconds; a write is also how a closed tab is noticed


class Preview:
    """The last good model, and the messages that bring a page up to date."""

    def __init__(self, spec: str, overrides: Overrides, look: Look) -> None:
        (self.path, self.variant), self.overrides, self.look = locate(spec), overrides, look
        self.folders = {self.path.absolute().parent, self.path.resolve().parent}
        self.model: Model | None = None
        self.drawing: str | None = None
        self.error: str | None = None
        self.changed = threading.Condition()
        self.refresh()

    def refresh(self) -> None:
        model, drawing, error, files = self.model, self.drawing, None, []
        try:
            spec = load_spec(self.path)
            files = [source.name for source in spec.libraries]
            fresh = resolve(spec, self.variant, self.overrides)
            data = page_data(
                fresh, self.look.view, self.look.panel, self.look.theme, all_variants=False
            )
            model, drawing = fresh, json.dumps({"data": data})
        except NnspecError as found:
            error = str(found)
            files += [d.file for d in found.diagnostics] if isinstance(found, SpecError) else []
        self.folders |= {Path(file).resolve().parent for file in files if Path(file).is_file()}
        with self.changed:
            self.model, self.drawing, self.error = model, drawing, error
            self.changed.notify_all()

    def page(self) -> str:
        if self.model is None:
            return draw_waiting_page(self.error or "")
        return draw_page(self.model, self.look.view, self.look.panel, self.look.theme, live=True)

    def messages(self) -> list[str]:
        return [*filter(None, [self.drawing, self.error and json.dumps({"error": self.error})])]

    def watch(self, announce: Callable[[str | None], None], stop: threading.Event) -> None:
        """Refreshes on every save until `stop` is set."""
        while not stop.is_set():
            watched, first = set(self.folders), True
            # Whole folders, because editors save by renaming a new file over the old one.
            for saved in watchfiles.watch(
                *watched,
                watch_filter=lambda _, name: (
                    name.lower().endswith(SUFFIXES) or Path(name).name == self.path.name
                ),
                recursive=False,
                step=15,
                debounce=200,
                rust_timeout=100,
                yield_on_timeout=True,
                stop_event=stop,
            ):
                if saved or first:  # a save may have come before the watch began
                    before, first = self.messages(), False
                    self.refresh()
                    if self.messages() != before:
                        announce(self.error)
                if self.folders != watched:
                    break


class Server(ThreadingHTTPServer):
    def __init__(self, preview: Preview, port: int) -> None:
        self.preview = preview
        try:
            super().__init__((HOST, port), _Handler)
        except OSError as error:
            raise NnspecError(
                f"cannot listen on port {port}: {error.strerror}; try --port 0"
            ) from None

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        # Another site can point its own name at loopback, but cannot choose this header.
        if self.headers.get("Host", "").partition(":")[0] not in (HOST, "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN)
        elif self.path == "/events":
            self.stream()
        elif self.path.partition("?")[0] == "/":
            self.begin("text/html")
            self.wfile.write(self.server.preview.page().encode())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def begin(self, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()

    def stream(self) -> None:
        self.begin("text/event-stream")
        preview, sent = self.server.preview, list[str]()
        try:
            while True:
                with preview.changed:
                    fresh = preview.changed.wait_for(lambda: preview.messages() != sent, KEEP_ALIVE)
                    sent[:] = preview.messages()
                events = [f"data: {message}\n\n" for message in sent] if fresh else [":\n\n"]
                self.wfile.write("".join(events).encode())
        except ConnectionError:
            pass

    def log_message(self, format: str, *args: Any) -> None:
        pass
