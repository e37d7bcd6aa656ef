"""Picks the renderer for a file's suffix."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import RenderError, listing, suggest
from nnspec.renderers.layout.sheet import Sheet, lay_out
from nnspec.renderers.poster.views import poster_of
from nnspec.renderers.svg import draw_svg

if TYPE_CHECKING:
    from nnspec.compiler.graph.difference import Difference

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
    figure: str | None = None  # one that the spec keeps, whose choices fill in the others


def names(given: str | Iterable[str]) -> tuple[str, ...]:
    """One name or several, as `Look` holds them."""
    return (given,) if isinstance(given, str) else tuple(given)


def check_request(suffix: str, look: Look, allowed: tuple[str, ...] = SUFFIXES) -> None:
    """Refuses a format that we lack, or an option that it would ignore."""
    if suffix not in allowed:
        raise RenderError(f"the file name must end in {listing(allowed, 'or')}")
    if look.scale != 1 and suffix != ".png":
        raise RenderError("a scale applies only to PNG")
    is_figure = look.view == "figure" or look.figure is not None
    if look.figure is not None and look.view not in ("poster", "figure"):
        raise RenderError(f"a figure is not drawn in the {look.view} view")
    if (look.width is not None or look.open) and not is_figure:
        raise RenderError("a width, and blocks to open, apply only to the figure view")
    if suffix == ".dot" and (look.view != "poster" or look.panel or is_figure):
        raise RenderError("DOT holds the whole graph, so it takes no view or panel")
    if is_figure and suffix not in PICTURES:
        raise RenderError(f"a figure's file name must end in {listing(PICTURES, 'or')}")
    if (look.highlight or look.hide) and suffix not in (*PICTURES, ".html"):
        raise RenderError("only a picture or a page can highlight or hide nodes")
    if look.width is not None:
        from nnspec.renderers.figure.paper import Paper

        Paper.parse(look.width)


def render(model: Model, suffix: str, look: Look) -> str | bytes:
    check_request(suffix, look)
    if suffix == ".dot":
        from nnspec.renderers.text.dot import draw_dot

        return draw_dot(model, look.theme)
    if suffix == ".html":
        from nnspec.renderers.page import draw_page

        return draw_page(
            model, look.view, look.panel, look.theme, highlight=look.highlight, hide=look.hide
        )
    return picture(model, suffix, look)


def picture(
    model: Model,
    suffix: str,
    look: Look,
    difference: Difference | None = None,
    all_panels: bool = False,
) -> str | bytes:
    """With a `difference`, `model` is the new one of the two."""
    look = _with_kept_choices(model, look)
    if look.view == "figure":
        sheet = _figure(model, look, difference)
    else:
        sheet = _poster(model, look, difference, all_panels)
    if suffix == ".svg":
        return draw_svg(sheet, look.theme)
    from nnspec.renderers.converting import draw_pdf, draw_png

    return (
        draw_png(sheet, look.theme, look.scale) if suffix == ".png" else draw_pdf(sheet, look.theme)
    )


def _with_kept_choices(model: Model, look: Look) -> Look:
    if look.figure is None:
        return look
    figures = model.spec.figures
    if look.figure not in figures:
        hint = suggest(look.figure, figures, "it keeps") or "they go under `poster`, in `figures`"
        raise RenderError(f"{model.spec.name} keeps no figure `{look.figure}`; {hint}")
    kept = figures[look.figure]
    return look._replace(
        view="figure",
        theme=kept.theme if kept.theme and look.theme == Look().theme else look.theme,
        width=look.width or kept.width,
        open=look.open or kept.open,
        highlight=look.highlight or kept.highlight,
        hide=look.hide or kept.hide,
    )


def _poster(model: Model, look: Look, difference: Difference | None, all_panels: bool) -> Sheet:
    poster = poster_of(model, look.view, look.panel, look.highlight, look.hide)
    if difference:
        from nnspec.renderers.poster.marking import mark_poster
        from nnspec.renderers.text.diff import diff_heading

        mark_poster(poster, difference, all_panels or look.view == "overview" or bool(look.panel))
        (poster.title, poster.subtitle), poster.table = diff_heading(difference), None
    return lay_out(poster)


def _figure(model: Model, look: Look, difference: Difference | None) -> Sheet:
    from nnspec.renderers.figure.fitting import figure_of

    return figure_of(
        model, look.width, look.open, look.highlight, look.hide, look.panel, difference
    )
