"""The page's HTML. What a spec says travels as JSON, and the script only ever shows it as text."""

from __future__ import annotations

import json
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from nnspec.compiler.graph.checked import Model
from nnspec.renderers.page.data import page_data
from nnspec.renderers.page.inspector import Json
from nnspec.renderers.svg import font_faces
from nnspec.renderers.typography import cleaned
from nnspec.templates import render_template

# They are joined into one module, so each may use what those before it define.
SCRIPTS = ("dom", "camera", "drawing", "inspector", "search", "downloads", "page")


def draw_page(
    model: Model,
    view: str = "poster",
    panel: str | None = None,
    theme: str = "light",
    live: bool = False,
) -> str:
    """A page that opens on `model`.

    A `live` page holds no other variant, and follows the server-sent events at `events`: each is
    `{"data": page_data(...)}` or `{"error": "text"}`.
    """
    data = page_data(model, view, panel, theme, all_variants=not live)
    return _document(model.title, theme, live, {"data": data})


def draw_waiting_page(error: str) -> str:
    """A live page that shows `error` until its first poster comes."""
    return _document("nnspec", "light", True, {"error": error})


def _document(title: str, theme: str, live: bool, message: Json) -> str:
    script = "\n".join(_read(f"{name}.js") for name in SCRIPTS)
    return render_template(
        "page.html.jinja",
        title=cleaned(title),
        theme=theme,
        live=live,
        policy=_policy(script, live),
        fonts=font_faces(),
        style=_read("page.css"),
        script=script,
        # Without a `<`, no text can end the script element or open a comment in it.
        message=json.dumps(message, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _read(name: str) -> str:
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


def _policy(script: str, live: bool) -> str:
    """Lets our own script run, and nothing be fetched but a live page's events."""
    digest = b64encode(sha256(script.encode()).digest()).decode()
    rules = [
        "default-src 'none'",
        f"script-src 'sha256-{digest}'",
        "style-src 'unsafe-inline'",
        "font-src data:",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
    ]
    if live:
        rules.append("connect-src 'self'")
    return "; ".join(rules)
