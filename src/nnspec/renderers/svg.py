"""Draws a laid-out sheet as SVG. Its structure is public; docs/posters.md describes it.

It uses no template: importing jinja and compiling one would be a fifth of a cold `render`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise

from markupsafe import escape

from nnspec.renderers.layout.frames import Frame
from nnspec.renderers.layout.geometry import Label, Point, Rect, Route, Shape
from nnspec.renderers.layout.sheet import Sheet
from nnspec.renderers.layout.sizing import LOOP
from nnspec.renderers.poster.content import Edge, Group, Panel
from nnspec.renderers.styles import extra_style, font_faces, style_sheet
from nnspec.renderers.typography import POSTER_LETTERING, Lettering, cleaned


def draw_svg(sheet: Sheet, theme: str = "light", embed_fonts: bool = True, unit: str = "pt") -> str:
    """`unit` follows the width and height of a figure, which are in points."""
    fonts = font_faces() if embed_fonts else ""
    box = f"0 0 {sheet.width} {sheet.height}"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {_root(sheet, unit)} viewBox="{box}" role="img">',
        f"<title>{escape(cleaned(sheet.poster.title))}</title>",
        f"<desc>{escape(cleaned(sheet.poster.subtitle))}</desc>",
        f"<style>\n{fonts}{style_sheet(theme)}{extra_style(sheet, theme)}</style>",
        f"<defs>{_markers(sheet)}</defs>",
        f'<rect class="paper" width="{sheet.width}" height="{sheet.height}"/>',
        *(line for frame in sheet.frames for line in _panel(frame, sheet)),
        *_margins(sheet),
        "</svg>\n",
    ]
    return "\n".join(lines)


def _panel(frame: Frame, sheet: Sheet) -> Iterator[str]:
    panel, rect, diagram = frame
    radius = 4 if sheet.points else 6
    yield f'<g class="panel" data-panel="{escape(panel.name)}">'
    yield _rect(rect, _frame_classes(panel), 12)
    for band in diagram.bands:
        yield _rect(band, "band", radius + 2)
    for group, at in diagram.outlines:
        yield _rect(at, _group_classes(group), 7, f' data-group="{escape(group.id)}"')
    yield from _texts(diagram.labels)
    for shape in diagram.shapes:
        yield from _node(shape, radius, sheet.lettering)
    for edge, points in diagram.routes:
        ends = f'data-from="{escape(edge.source.id)}" data-to="{escape(edge.target.id)}"'
        course = f'd="{_path(points)}" marker-end="url(#{_arrow(edge)})"'
        yield f'<path class="wire" {ends}{_wire_flags(edge)} {course}/>'
    faded = any(edge.faint for edge, _ in diagram.routes)
    for dot in diagram.dots:
        classes = "dot arrow-faint" if faded and _is_faint(dot, diagram.routes) else "dot"
        yield _circle(dot, classes, 2.2 if sheet.points else 3.5)
    yield "</g>"


def _node(shape: Shape, radius: int, lettering: Lettering) -> Iterator[str]:
    box, _, rect = shape
    emphasis = f' data-emphasis="{box.emphasis}"' if box.emphasis else ""
    yield f'<g class="node" data-node="{escape(box.id)}"{emphasis}>'
    if box.form == "circle":
        yield _circle(rect.centre, _classes(shape), rect.width // 2)
    else:
        yield _rect(rect, _classes(shape), 2 * radius + 1 if box.form == "tag" else radius)
    yield from _texts(box_text(shape, lettering))
    if box.stacked:
        training = " training" if box.training_only else ""
        yield f'<path class="stack k-{box.kind}{training}" d="{_stack(rect)}"/>'
    if box.looped:
        yield f'<path class="loop k-{box.kind}" d="{_loop(rect)}"/>'
    yield "</g>"


def _margins(sheet: Sheet) -> Iterator[str]:
    yield '<g class="margins">'
    yield from (_rect(at, "current") for at in sheet.highlights)
    yield from (_rect(at, "rule") for at in sheet.rules)
    for at, classes, stacked in sheet.swatches:
        yield _rect(at, classes, 4)
        if stacked:
            yield f'<path class="stack k-layout" d="{_stack(at)}"/>'
    yield from _texts(sheet.labels)
    yield "</g>"


def _texts(labels: Iterable[Label]) -> Iterator[str]:
    for text, x, y, style, role, anchor in labels:
        attributes = f'x="{x}" y="{y}" font-size="{style.size}"'
        if style.bold:
            attributes += ' font-weight="700"'
        if anchor != "start":
            attributes += f' text-anchor="{anchor}"'
        if role != "ink":
            attributes += f' class="{role}"'
        yield f"<text {attributes}>{escape(text)}</text>"


def _rect(at: Rect, classes: str, radius: int = 0, data: str = "") -> str:
    place = f'x="{at.x}" y="{at.y}" width="{at.width}" height="{at.height}"'
    return f'<rect class="{classes}"{data} {place} rx="{radius}"/>'


def _circle(centre: Point, classes: str, radius: float) -> str:
    return f'<circle class="{classes}" cx="{centre[0]}" cy="{centre[1]}" r="{radius}"/>'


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


def _is_faint(dot: Point, routes: list[Route]) -> bool:
    """Whether every wire through a fork is muted."""
    x, y = dot
    return all(
        edge.faint
        for edge, points in routes
        for (a, b), (c, d) in pairwise(points)
        if min(a, c) <= x <= max(a, c) and min(b, d) <= y <= max(b, d)
    )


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
