"""Draws a laid-out sheet as SVG. Its structure is public; docs/posters.md describes it."""

from __future__ import annotations

from base64 import b64encode
from functools import cache, partial
from itertools import pairwise

from nnspec.core.diagnostics import RenderError, listing
from nnspec.renderers import typography
from nnspec.renderers.layout.geometry import Label, Point, Rect, Route, Shape
from nnspec.renderers.layout.sheet import Sheet
from nnspec.renderers.layout.sizing import LOOP
from nnspec.renderers.poster.content import Edge, Group, Panel
from nnspec.renderers.themes import KINDS, THEMES, Theme, mix
from nnspec.renderers.typography import POSTER_LETTERING, Lettering
from nnspec.templates import render_template


def theme_named(name: str) -> Theme:
    if name not in THEMES:
        raise RenderError(f"there is no theme `{name}`; choose {listing(THEMES, 'or')}")
    return THEMES[name]


def draw_svg(sheet: Sheet, theme: str = "light", embed_fonts: bool = True, unit: str = "pt") -> str:
    """`unit` follows the width and height of a figure, which are in points."""
    return render_template(
        "poster.svg.jinja",
        sheet=sheet,
        fonts=font_faces() if embed_fonts else "",
        style=style_sheet(theme) + _extra_style(sheet, theme),
        root=_root(sheet, unit),
        markers=_markers(sheet),
        radius=4 if sheet.points else 6,
        dot_radius=2.2 if sheet.points else 3.5,
        cleaned=typography.cleaned,
        classes=_classes,
        frame_classes=_frame_classes,
        group_classes=_group_classes,
        box_text=partial(box_text, lettering=sheet.lettering),
        path=_path,
        wire_flags=_wire_flags,
        arrow=_arrow,
        dot_classes=_dot_classes,
        stack=_stack,
        loop_arrow=_loop,
    )


@cache
def style_sheet(theme: str) -> str:
    return render_template(
        "poster.css.jinja",
        theme=theme_named(theme),
        kinds=KINDS,
        marks=theme_named(theme).marks,
        mix=mix,
        family=typography.FAMILY,
    )


def _extra_style(sheet: Sheet, theme: str) -> str:
    """The rules that most posters have no use for."""
    boxes, rules = sheet.poster.boxes, ""
    if any(box.training_only for box in boxes):
        rules += ".poster .training,.poster [data-training]{stroke-dasharray:6 4}\n"
    if any(box.looped for box in boxes):
        rules += (
            ".poster .loop{fill:none;stroke-width:2;stroke-linecap:round;stroke-linejoin:round}\n"
        )
    if sheet.points or any(box.emphasis or box.mark for box in boxes):
        colours = theme_named(theme)
        rules += render_template("figure.css.jinja", theme=colours, marks=colours.marks, mix=mix)
    return rules


def _root(sheet: Sheet, unit: str) -> str:
    if sheet.points is None:
        return f'class="poster" width="{sheet.width}" height="{sheet.height}"'
    height = sheet.points * sheet.height / sheet.width
    return f'class="poster figure" width="{sheet.points:g}{unit}" height="{height:g}{unit}"'


def _markers(sheet: Sheet) -> str:
    size = 'markerWidth="10" markerHeight="10" refX="8"'
    if sheet.points:
        size = 'viewBox="0 0 10 10" markerWidth="7" markerHeight="7" refX="9"'
    used = (_arrow(route.edge) for frame in sheet.frames for route in frame.diagram.routes)
    return "".join(
        f'<marker id="{name}" markerUnits="userSpaceOnUse" {size} refY="5" orient="auto">'
        f'<path class="{name}" d="M0 0.5L10 5L0 9.5Z"/></marker>'
        for name in dict.fromkeys(["arrow", *used])
    )


def _arrow(edge: Edge) -> str:
    return "arrow-removed" if edge.removed else "arrow-faint" if edge.faint else "arrow"


def _wire_flags(edge: Edge) -> str:
    flags = f' data-port="{".".join(map(str, edge.port))}"' if edge.port else ""
    if edge.training_only:
        flags += ' data-training=""'
    if edge.removed:
        flags += ' data-removed=""'
    elif edge.faint:
        flags += ' data-emphasis="faint"'
    return flags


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


def _classes(shape: Shape) -> str:
    box = shape.box
    classes = ["outline", f"k-{box.kind}" if box.form == "box" else "k-input"]
    if box.shared:
        classes.append("shared")
    if box.optional:
        classes.append("optional")
    if box.training_only:
        classes.append("training")
    if box.mark:
        classes.append(box.mark)
    return " ".join(classes)


def _frame_classes(panel: Panel) -> str:
    classes = ["frame", "main"] if panel.main else ["frame"]
    if panel.main and panel.training_only:
        classes.append("training")
    return " ".join(filter(None, [*classes, panel.mark]))


def _group_classes(group: Group) -> str:
    classes = ["group", "inset" if group.inset else "part" if group.part else "opened"]
    if group.training_only:
        classes.append("training")
    return " ".join(filter(None, [*classes, group.emphasis, group.mark]))


def box_text(shape: Shape, lettering: Lettering = POSTER_LETTERING) -> list[Label]:
    box, face, rect = shape
    x, y = rect.centre
    if box.form == "circle":
        return [
            Label(
                box.title,
                x,
                y + round(lettering.symbol.size * 0.35),
                lettering.symbol,
                anchor="middle",
            )
        ]
    if box.looped:
        x -= LOOP // 2
    title = lettering.tag if box.form == "tag" else lettering.title
    lines = [(line, title, "ink") for line in face.title]
    lines += [(line, lettering.detail, "muted") for line in face.details]
    y -= (sum(style.leading for _, style, _ in lines) + 1) // 2
    labels = []
    for text, style, role in lines:
        labels.append(Label(text, x, y + style.size, style, role, "middle"))
        y += style.leading
    return labels


def _dot_classes(dot: Point, routes: list[Route]) -> str:
    """A fork is muted if every wire through it is."""
    x, y = dot
    muted = any(edge.faint for edge, _ in routes) and all(
        edge.faint
        for edge, points in routes
        for (a, b), (c, d) in pairwise(points)
        if min(a, c) <= x <= max(a, c) and min(b, d) <= y <= max(b, d)
    )
    return "dot arrow-faint" if muted else "dot"


def _path(points: list[Point]) -> str:
    steps = (f"V{y}" if x == before else f"H{x}" for (before, _), (x, y) in pairwise(points))
    return f"M{points[0][0]} {points[0][1]}{''.join(steps)}"


def _stack(rect: Rect) -> str:
    """The edge of a second card, showing behind a box that has copies."""
    return f"M{rect.right} {rect.y + 4}q4 0 4 5V{rect.bottom - 2}q0 6-6 6H{rect.x + 9}q-5 0-5-4"


def _loop(rect: Rect) -> str:
    """Most of a circle, and an arrowhead at its end. It stays inside the box, clear of wires."""
    x, y = rect.right - LOOP + 5, rect.centre[1]
    return f"M{x + 9} {y + 4}a10 10 0 1 1 0-9m1-6v6h-6"
