"""Reads a poster back from its SVG, through the public structure alone, and checks its geometry."""

import re
from collections import defaultdict
from itertools import combinations, pairwise
from math import hypot
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from nnspec.compiler.language.loader import bundled_folder
from nnspec.project.targets import check_targets

SVG = "{http://www.w3.org/2000/svg}"
UNLABELLED = sorted((Path(__file__).parents[1] / "renderers/posters/specs").glob("*.yaml"))


def bundled_variants():
    return [f"{m.spec.name}:{m.variant}" for m in check_targets([str(bundled_folder())]).models]


class Area(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other):
        return (
            self.left < other.right
            and other.left < self.right
            and self.top < other.bottom
            and other.top < self.bottom
        )

    def holds(self, other):
        return (
            self.left <= other.left
            and other.right <= self.right
            and self.top <= other.top
            and other.bottom <= self.bottom
        )

    @property
    def size(self):
        return (self.right - self.left) * (self.bottom - self.top)


class Node(NamedTuple):
    area: Area
    round: bool
    lines: list

    def touches(self, x, y):
        left, top, right, bottom = self.area
        if self.round:
            return hypot(x - (left + right) / 2, y - (top + bottom) / 2) == (right - left) / 2
        inside = left <= x <= right and top <= y <= bottom
        return inside and (x in (left, right) or y in (top, bottom))


class Wire(NamedTuple):
    source: str
    target: str
    port: str
    points: list

    @property
    def runs(self):
        pairs = pairwise(self.points)
        return [Area(min(a, c), min(b, d), max(a, c), max(b, d)) for (a, b), (c, d) in pairs]


class Panel(NamedTuple):
    area: Area
    nodes: dict
    wires: list
    lines: list
    groups: dict


def _area(shape):
    def get(*names):
        return [float(shape.get(name)) for name in names]

    if shape.tag == f"{SVG}circle":
        x, y, r = get("cx", "cy", "r")
        return Area(x - r, y - r, x + r, y + r)
    x, y, width, height = get("x", "y", "width", "height")
    return Area(x, y, x + width, y + height)


def _wire(path):
    assert re.fullmatch(r"M\d+ \d+([HV]\d+)+", path.get("d")), path.get("d")
    points = [tuple(map(int, re.match(r"M(\d+) (\d+)", path.get("d")).groups()))]
    for step, value in re.findall(r"([HV])(\d+)", path.get("d")):
        x, y = points[-1]
        points.append((int(value), y) if step == "H" else (x, int(value)))
    return Wire(path.get("data-from"), path.get("data-to"), path.get("data-port", ""), points)


class Picture:
    def __init__(self, svg):
        self.root = ElementTree.fromstring(svg)
        self.width, self.height = map(int, self.root.get("viewBox").split()[2:])
        self.is_figure = "figure" in self.root.get("class").split()
        self.lines = [text.text for text in self.root.iter(f"{SVG}text")]
        self.panels = {}
        for group in self.root.findall(f"{SVG}g[@class='panel']"):
            found = group.findall(f"{SVG}g[@class='node']")
            nodes = {
                node.get("data-node"): Node(
                    _area(node[0]),
                    node[0].tag == f"{SVG}circle",
                    [text.text for text in node.iter(f"{SVG}text")],
                )
                for node in found
            }
            assert len(nodes) == len(found) and group.get("data-panel") not in self.panels
            wires = [_wire(path) for path in group.findall(f"{SVG}path[@class='wire']")]
            lines = [text.text for text in group.findall(f"{SVG}text")]
            frames = {x.get("data-group"): _area(x) for x in group.findall("*[@data-group]")}
            panel = Panel(_area(group[0]), nodes, wires, lines, frames)
            self.panels[group.get("data-panel")] = panel
        self.nodes = {k: n for panel in self.panels.values() for k, n in panel.nodes.items()}
        assert len(self.nodes) == sum(len(panel.nodes) for panel in self.panels.values())

    def faults(self):
        sheet, found = Area(0, 0, self.width, self.height), []
        if not self.is_figure and not 0.4 <= self.height / self.width <= 2.5:
            found.append(f"the sheet is {self.width} by {self.height}")
        for (a, one), (b, other) in combinations(self.panels.items(), 2):
            found += [f"{a} overlaps {b}"] * one.area.overlaps(other.area)
        for name, panel in self.panels.items():
            found += [f"{name} leaves the sheet"] * (not sheet.holds(panel.area))
            found += _panel_faults(panel)
        return found

    def crossings(self):
        points = set()
        for panel in self.panels.values():
            for one, other in _different_tensors(panel):
                for a in one.runs:
                    for b in other.runs:
                        if a.overlaps(b):
                            points.add((max(a.left, b.left), max(a.top, b.top)))
        return len(points)

    def coverage(self):
        return sum(panel.area.size for panel in self.panels.values()) / (self.width * self.height)


def _different_tensors(panel):
    pairs = combinations(panel.wires, 2)
    return [(a, b) for a, b in pairs if (a.source, a.port) != (b.source, b.port)]


def _panel_faults(panel):
    for (a, one), (b, other) in combinations(panel.nodes.items(), 2):
        if one.area.overlaps(other.area):
            yield f"{a} overlaps {b}"
    for name, node in panel.nodes.items():
        if not panel.area.holds(node.area):
            yield f"{name} leaves its panel"
    for name, frame in panel.groups.items():
        others = {**panel.groups, **{key: node.area for key, node in panel.nodes.items()}}
        for other, area in others.items():
            if frame.overlaps(area) and not (frame.holds(area) or area.holds(frame)):
                yield f"{other} lies across the frame {name}"
        if not panel.area.holds(frame):
            yield f"the frame {name} leaves its panel"
    lanes = defaultdict(list)
    for wire in panel.wires:
        what = f"the wire from {wire.source} to {wire.target}"
        ends = (wire.source, wire.points[0]), (wire.target, wire.points[-1])
        if not all(panel.nodes[name].touches(*point) for name, point in ends):
            yield f"{what} misses an end"
        for run in wire.runs:
            if not panel.area.holds(run):
                yield f"{what} leaves its panel"
            yield from (
                f"{what} crosses {n}" for n, b in panel.nodes.items() if run.overlaps(b.area)
            )
            upright = run.left == run.right
            at, extent = (run.left, run[1::2]) if upright else (run.top, run[::2])
            for near in range(at - 3, at + 4):
                for tensor, (start, end) in lanes.get((upright, near), ()):
                    if (
                        tensor != (wire.source, wire.port)
                        and start <= extent[1]
                        and extent[0] <= end
                    ):
                        yield f"{what} runs along one from {tensor[0]}"
            lanes[upright, at].append(((wire.source, wire.port), extent))


def operands(panel, name, sideways=False):
    """The sources of a box's wires, in the order in which they meet it."""
    arriving = [wire for wire in panel.wires if wire.target == name]
    arriving.sort(key=lambda wire: wire.points[-1][sideways])
    return [(wire.source, wire.port) for wire in arriving]


MEASURE = """() => {
    const area = element => { const b = element.getBBox(); return [b.x, b.y, b.x + b.width, b.y + b.height]; };
    return [...document.querySelectorAll("text")].map(text => ({
        text: text.textContent,
        area: area(text),
        node: text.closest(".node")?.dataset.node,
        panel: text.closest(".panel")?.dataset.panel,
    }));
}"""


def text_faults(page, svg):
    """Measures all text in the browser, against the boxes, the wires and the other text."""
    picture = Picture(svg)
    page.set_content(svg)
    page.evaluate("() => Promise.all([...document.fonts].map(font => font.load()))")
    texts = page.evaluate(MEASURE)
    assert len(texts) == len(picture.lines)
    loose, faults = [], []
    for text in texts:
        area, panel = Area(*text["area"]), picture.panels.get(text["panel"])
        if text["node"]:
            holder, obstacles = picture.nodes[text["node"]].area, []
        elif panel:
            holder = panel.area
            obstacles = [node.area for node in panel.nodes.values()]
            obstacles += [run for wire in panel.wires for run in wire.runs]
        else:
            holder = Area(0, 0, picture.width, picture.height)
            obstacles = [other.area for other in picture.panels.values()]
        if not holder.holds(area) or any(map(area.overlaps, obstacles + loose)):
            faults.append(text["text"])
        loose += [] if text["node"] else [area]
    return faults
