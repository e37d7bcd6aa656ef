"""The JSON that a page reads: a sheet for each variant."""

from __future__ import annotations

from dataclasses import replace

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import RenderError
from nnspec.renderers.layout.sheet import Sheet, lay_out
from nnspec.renderers.page.calls import Json
from nnspec.renderers.page.inspector import Inspector
from nnspec.renderers.page.scopes import Scopes
from nnspec.renderers.poster.content import Poster, Table
from nnspec.renderers.poster.panels import Panels
from nnspec.renderers.poster.variants import variant_table
from nnspec.renderers.poster.views import closed_boxes, poster_of
from nnspec.renderers.svg import draw_svg


def page_data(
    model: Model,
    view: str = "poster",
    panel: str | None = None,
    theme: str = "light",
    all_variants: bool = True,
    highlight: tuple[str, ...] = (),
    hide: tuple[str, ...] = (),
) -> Json:
    """The SVGs leave the fonts out, since the page holds them once for all."""
    sheets = []
    for variant in model.siblings() if all_variants else [model]:
        try:
            poster = poster_of(variant, view, panel, highlight, hide)
            sheets.append(_sheet(variant, poster, view, theme))
        except RenderError:  # another variant may lack the block that `panel` names
            if variant is model:
                raise
    return {"theme": theme, "variant": model.variant, "sheets": sheets}


def draft_data(model: Model, view: str, panel: str | None, theme: str, names: list[str]) -> Json:
    """The picture alone, made without checking another variant.

    The table has a row for each of `names`, which is blank but for the model's own.
    """
    poster = poster_of(replace(model, find_siblings=lambda alone: [alone]), view, panel)
    if view == "poster" and panel is None and len(names) > 1:
        heading, own = variant_table([model], model, {}).rows
        rows = [own if x == model.variant else [x, *["…"] * (len(own) - 1)] for x in names]
        poster.table = Table([heading, *rows], names.index(model.variant) + 1)
    return _picture(lay_out(poster), theme)


def _picture(sheet: Sheet, theme: str) -> Json:
    svg = draw_svg(sheet, theme, embed_fonts=False)
    return {"width": sheet.width, "height": sheet.height, "svg": svg}


def _sheet(model: Model, poster: Poster, view: str, theme: str) -> Json:
    sheet = lay_out(poster)
    inspector = Inspector(model, poster, family=view == "family")
    closed = closed_boxes(model, Panels(model).all() if view == "family" else poster.panels)
    insides = [inside for inside, _ in closed]
    numbers = {box.id: number for number, (_, boxes) in enumerate(closed) for box in boxes}
    return {
        "variant": model.variant,
        "name": model.name,
        **_picture(sheet, theme),
        **Scopes(model, list(map(inspector.own, poster.panels)), sheet).tables(),
        "model": inspector.overview(),
        "panels": [inspector.panel(panel) for panel in poster.panels],
        "insides": [draw_svg(lay_out(x), theme, embed_fonts=False) for x in insides],
        "boxes": [
            inspector.box(panel, box) | {"inside": numbers.get(box.id)}
            for panel in poster.panels
            for box in panel.boxes
        ],
    }
