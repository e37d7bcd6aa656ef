"""The JSON that a page reads: a sheet for each variant."""

from __future__ import annotations

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import RenderError
from nnspec.renderers.layout.sheet import lay_out
from nnspec.renderers.page.inspector import Inspector, Json
from nnspec.renderers.poster.panels import Panels
from nnspec.renderers.poster.views import closed_boxes, poster_of
from nnspec.renderers.svg import draw_svg


def page_data(
    model: Model,
    view: str = "poster",
    panel: str | None = None,
    theme: str = "light",
    all_variants: bool = True,
) -> Json:
    """The SVGs leave the fonts out, since the page holds them once for all."""
    sheets = []
    for variant in model.siblings() if all_variants else [model]:
        try:
            sheets.append(_sheet(variant, view, panel, theme))
        except RenderError:  # another variant may lack the block that `panel` names
            if variant is model:
                raise
    return {"theme": theme, "variant": model.variant, "sheets": sheets}


def _sheet(model: Model, view: str, panel: str | None, theme: str) -> Json:
    poster = poster_of(model, view, panel)
    sheet = lay_out(poster)
    inspector = Inspector(model, poster, family=view == "family")
    closed = closed_boxes(model, Panels(model).all() if view == "family" else poster.panels)
    insides = [inside for inside, _ in closed]
    numbers = {box.id: number for number, (_, boxes) in enumerate(closed) for box in boxes}
    return {
        "variant": model.variant,
        "name": model.name,
        "width": sheet.width,
        "height": sheet.height,
        "svg": draw_svg(sheet, theme, embed_fonts=False),
        "model": inspector.overview(),
        "panels": [inspector.panel(panel) for panel in poster.panels],
        "insides": [draw_svg(lay_out(x), theme, embed_fonts=False) for x in insides],
        "boxes": [
            inspector.box(panel, box) | {"inside": numbers.get(box.id)}
            for panel in poster.panels
            for box in panel.boxes
        ],
    }
