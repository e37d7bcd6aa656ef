"""The CSS that an SVG carries: its theme's colours, and its fonts."""

from __future__ import annotations

from base64 import b64encode
from functools import cache

from nnspec.core.diagnostics import RenderError, listing
from nnspec.renderers import typography
from nnspec.renderers.layout.sheet import Sheet
from nnspec.renderers.themes import KINDS, THEMES, Theme, mix
from nnspec.templates import fill_in, render_template


def theme_named(name: str) -> Theme:
    if name not in THEMES:
        raise RenderError(f"there is no theme `{name}`; choose {listing(THEMES, 'or')}")
    return THEMES[name]


@cache
def style_sheet(theme: str) -> str:
    colours = theme_named(theme)
    kinds = [
        f".poster .k-{kind}{{fill:{colours.fill(kind)};stroke:{colours.outline(kind)}}}"
        for kind in KINDS
    ]
    marks = []
    for mark, colour in colours.marks.items():
        dashes = ";stroke-dasharray:8 4" if mark == "removed" else ""
        marks.append(f".poster .{mark}{{stroke:{colour};stroke-width:4{dashes}}}")
    return fill_in(
        "poster.css",
        **colours._asdict(),
        family=typography.FAMILY,
        band=mix(colours.paper, colours.frame, 0.09),
        current=colours.fill("conv"),
        kinds="\n".join(kinds),
        marks="\n".join(marks),
    )


def extra_style(sheet: Sheet, theme: str) -> str:
    """The rules that most posters have no use for."""
    boxes, rules = sheet.poster.boxes, ""
    if any(box.training_only for box in boxes):
        rules += ".poster .training,.poster [data-training]{stroke-dasharray:6 4}\n"
    if any(box.optional and box.role == "node" for box in boxes):
        rules += ".poster .optional{stroke-dasharray:2 4;stroke-width:2;stroke-linecap:round}\n"
    if any(box.looped for box in boxes):
        rules += (
            ".poster .loop{fill:none;stroke-width:2;stroke-linecap:round;stroke-linejoin:round}\n"
        )
    if sheet.points or any(box.emphasis or box.mark for box in boxes):
        colours = theme_named(theme)
        rules += render_template("figure.css.jinja", theme=colours, marks=colours.marks, mix=mix)
    return rules


@cache
def font_faces() -> str:
    rules = []
    for name, weight in (("regular", 400), ("bold", 700)):
        data = b64encode((typography.FONTS / f"{name}.woff2").read_bytes()).decode()
        source = f"src:url(data:font/woff2;base64,{data})"
        rules.append(
            f'@font-face{{font-family:"{typography.FAMILY}";font-weight:{weight};{source}}}\n'
        )
    return "".join(rules)
