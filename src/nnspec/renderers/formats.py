"""Picks the renderer for a file's suffix."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import RenderError, listing
from nnspec.renderers.layout.sheet import lay_out
from nnspec.renderers.poster.content import Poster
from nnspec.renderers.poster.views import poster_of
from nnspec.renderers.svg import draw_svg

PICTURES = (".svg", ".png", ".pdf")
SUFFIXES = (*PICTURES, ".html", ".dot")


class Look(NamedTuple):
    view: str = "poster"
    panel: str | None = None
    theme: str = "light"
    scale: float = 1
    width: str | None = None  # of a figure: `3.3in`, or `7inx5.5in` to limit its height too
    open: tuple[str, ...] = ()  # the blocks that a figure opens in place
    highlight: tuple[str, ...] = ()  # patterns for the paths of nodes, or the names of blocks
    hide: tuple[str, ...] = ()


def names(given: str | Iterable[str]) -> tuple[str, ...]:
    """One name or several, as `Look` holds them."""
    return (given,) if isinstance(given, str) else tuple(given)


def check_request(suffix: str, look: Look, allowed: tuple[str, ...] = SUFFIXES) -> None:
    """Refuses a format that we lack, or an option that it would ignore."""
    if suffix not in allowed:
        raise RenderError(f"the file name must end in {listing(allowed, 'or')}")
    if look.scale != 1 and suffix != ".png":
        raise RenderError("a scale applies only to PNG")
    if suffix == ".dot" and (look.view != "poster" or look.panel):
        raise RenderError("DOT holds the whole graph, so it takes no view or panel")


def render(model: Model, suffix: str, look: Look) -> str | bytes:
    check_request(suffix, look)
    if suffix == ".dot":
        from nnspec.renderers.text.dot import draw_dot

        return draw_dot(model, look.theme)
    if suffix == ".html":
        from nnspec.renderers.page import draw_page

        return draw_page(model, look.view, look.panel, look.theme)
    return picture(poster_of(model, look.view, look.panel), suffix, look)


def picture(poster: Poster, suffix: str, look: Look) -> str | bytes:
    sheet = lay_out(poster)
    if suffix == ".svg":
        return draw_svg(sheet, look.theme)
    from nnspec.renderers.converting import draw_pdf, draw_png

    return (
        draw_png(sheet, look.theme, look.scale) if suffix == ".png" else draw_pdf(sheet, look.theme)
    )
