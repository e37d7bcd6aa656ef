"""A poster's content: panels of boxes and edges, with no positions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nnspec.compiler.graph.checked import Graph, Node


@dataclass(eq=False)
class Group:
    """A block that a figure has opened in place."""

    id: str
    title: str
    tally: str = ""  # `× 32`
    part: bool = False  # it is a main part of the model
    inset: bool = False  # it stands apart from the network
    training_only: bool = False
    mark: str = ""
    emphasis: str = ""


@dataclass(eq=False)
class Box:
    id: str
    title: str
    kind: str
    # A tag is a stub that continues under the same name elsewhere. A circle holds one symbol.
    # A pin is never drawn: it is where a wire crosses the outline of a group.
    form: Literal["box", "circle", "tag", "pin"] = "box"
    role: Literal["input", "output", "node"] = "node"
    name: str = ""  # of that input, output or node in the spec
    key: str = ""  # unique in its section; a tag's repeats have none
    facts: tuple[str, ...] = ()
    inside: tuple[str, ...] = ()  # those of them that say what a closed block holds
    doc: str = ""
    tag: str = ""  # its result's name, such as `B3`, which the title shows too
    named: bool = False  # its title shows its node's name
    stacked: bool = False  # it stands for several copies
    in_a_row: bool = False  # they are nodes of their own, and each feeds the next
    looped: bool = False  # it runs again on its own result
    training_only: bool = False
    shared: bool = False
    optional: bool = False
    level: tuple[int, ...] = ()  # the spatial size of its result
    mark: str = ""  # one of themes.MARKS, in a diff
    emphasis: str = ""  # `strong` or `faint`, if anything is highlighted
    groups: tuple[Group, ...] = ()  # those that hold it, outermost first
    # For each call of the panel's block, the graph and the nodes that the box stands for.
    members: list[tuple[Graph, list[Node]]] = field(default_factory=list)
    defined_in: list[str] = field(default_factory=list)  # the panels of the block that it calls


class Edge(NamedTuple):
    """The edges into a box come in operand order."""

    source: Box
    target: Box
    port: tuple[int, ...] = ()  # which of the source's results

    @property
    def training_only(self) -> bool:
        return self.source.training_only or self.target.training_only

    @property
    def removed(self) -> bool:
        return "removed" in (self.source.mark, self.target.mark)

    @property
    def faint(self) -> bool:
        return self.source.emphasis == self.target.emphasis == "faint"


class WireName(NamedTuple):
    edge: Edge
    text: str
    at_target: bool  # it is true only of the wire's last stretch, after any fork


@dataclass
class Section:
    """One diagram. Its boxes come after those that feed them."""

    boxes: list[Box]
    edges: list[Edge]
    title: str = ""
    flow: str = ""  # `down` or `right`; empty leaves it to the layout
    id: str = ""  # what its boxes' ids start with
    wire_names: list[WireName] = field(default_factory=list)  # shown where there is room


class Table(NamedTuple):
    rows: list[list[str]]  # the first is the heading
    current: int | None  # the row of the variant that is drawn


@dataclass(eq=False)
class Panel:
    name: str
    title: str
    sections: list[Section]
    main: bool = False  # a part of the model itself, not a block's definition
    subtitle: str = ""
    notes: list[str] = field(default_factory=list)
    graphs: list[Graph] = field(default_factory=list)
    node: Node | None = None  # of the model's graph, for a main part
    covers: list[Graph] = field(default_factory=list)  # simpler calls, whose sizes it lists too
    table: Table | None = None  # the value of each letter in its boxes, call by call
    mark: str = ""  # in a diff, of the node that a main part is

    @property
    def boxes(self) -> list[Box]:
        return [box for section in self.sections for box in section.boxes]

    @property
    def training_only(self) -> bool:
        return all(box.training_only for box in self.boxes)


@dataclass
class Poster:
    title: str
    subtitle: str
    panels: list[Panel]
    table: Table | None = None
    remarks: list[str] = field(default_factory=list)
    source: str = ""
    fingerprint: str = ""
    bare: bool = False  # panels alone, for a page that brings its own heading

    @property
    def boxes(self) -> list[Box]:
        return [box for panel in self.panels for box in panel.boxes]
