"""The page's HTML. What a spec says travels as JSON, and the script only ever shows it as text."""

from __future__ import annotations

import json
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from nnspec.compiler.graph.checked import Model
from nnspec.renderers.page.calls import Json
from nnspec.renderers.page.data import page_data
from nnspec.renderers.styles import font_faces
from nnspec.renderers.typography import cleaned
from nnspec.templates import render_template

# They are joined into one module, so each may use what those before it define.
SCRIPTS = (
    *("dom", "camera", "drawing", "paths", "address", "sections", "inspector", "search"),
    *("variants", "downloads", "navigation", "controls", "problems", "live", "page"),
)
STYLES = ("page", "marks", "inspector", "live", "screens")


def draw_page(
    model: Model,
    view: str = "poster",
    panel: str | None = None,
    theme: str = "light",
    live: bool = False,
    highlight: tuple[str, ...] = (),
    hide: tuple[str, ...] = (),
) -> str:
    """A page that opens on `model`.

    A `live` page holds no other variant, and follows the server-sent events at `events`, which
    docs/page.md lists.
    """
    data = page_data(model, view, panel, theme, not live, highlight, hide)
    return _document(model.title, theme, live, {"data": data})


def draw_waiting_page(error: str) -> str:
    """A live page that shows `error` until its first poster comes."""
    return draw_live_page({"error": error}, "light")


def draw_live_page(message: Json, theme: str) -> str:
    """A live page that starts as if it had received `message`."""
    return _document("nnspec", theme, True, message)


def _document(title: str, theme: str, live: bool, message: Json) -> str:
    script = "\n".join(_read(f"{name}.js") for name in SCRIPTS)
    return render_template(
        "page.html.jinja",
        title=cleaned(title),
        theme=theme,
        live=live,
        policy=_policy(script, live),
        fonts=font_faces(),
        style="\n".join(_read(f"{name}.css") for name in STYLES),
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
