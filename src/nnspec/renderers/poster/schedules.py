"""A table of the settings of a repeat's copies, where they differ in too many ways for a box."""

from __future__ import annotations

from nnspec.compiler.graph.checked import Graph, Node
from nnspec.compiler.graph.modes import REPEAT
from nnspec.compiler.language.expressions import names_in
from nnspec.renderers.poster.arguments import brief
from nnspec.renderers.poster.content import Box, Panel, Table

MANY, MOST_ROWS = 4, 32  # params that differ between one box's copies; copies in all


def tabulate_copies(panel: Panel) -> None:
    """Every repeat of such a block goes into the table, and its box says which rows it is."""
    repeats = {box: copies for box in panel.boxes if (copies := _copies(box))}
    crowded = [copies[0] for copies in repeats.values() if len(_varying(copies)) >= MANY]
    if panel.table or len(panel.graphs) > 1 or not crowded:
        return
    boxes = {box: x for box, x in repeats.items() if x[0].definition is crowded[0].definition}
    every = [copy for copies in boxes.values() for copy in copies]
    if len(every) > MOST_ROWS:
        return
    names = _varying(every)
    words = [name.removeprefix("with_") for name in names]
    rows = [["Copy", *(_heading(every[0], name) for name in names)]]
    for box, copies in boxes.items():
        kept = (fact for fact in box.facts if not any(word in fact for word in words))
        box.facts = (*kept, f"copies {len(rows)} to {len(rows) + len(copies) - 1} of the table")
        for copy in copies:
            rows.append([str(len(rows)), *(_cell(copy, name) for name in names)])
    panel.table = Table(rows, None)


def _copies(box: Box) -> list[Graph]:
    nodes = box.members[0][1] if box.role == "node" and box.form == "box" else []
    if len(nodes) != 1 or nodes[0].mode is not REPEAT or len(nodes[0].calls) < 2:
        return []
    blocks = [call.target for call in nodes[0].calls if isinstance(call.target, Graph)]
    is_one = len({block.definition for block in blocks}) == 1
    return blocks if is_one and len(blocks) == len(nodes[0].calls) else []


def _varying(copies: list[Graph]) -> list[str]:
    shown = copies[0].definition.shown_params
    names = (name for name in copies[0].params if shown is None or name in shown)
    names = (name for name in names if not name.startswith("out_"))  # the box shows that
    return [name for name in names if len({_cell(copy, name) for copy in copies}) > 1]


def _users(copy: Graph, name: str) -> list[Node]:
    return [
        node
        for node in copy.nodes.values()
        if any(name in names_in(x.formula.expr) for x in node.definition.arguments.values())
    ]


def _heading(copy: Graph, name: str) -> str:
    """With its layer's name, if that alone takes it and is not always there."""
    users = _users(copy, name)
    is_own = len(users) == 1 and users[0].definition.when and users[0].name not in name
    return f"{users[0].name} {name}" if is_own else name.removeprefix("with_")


def _cell(copy: Graph, name: str) -> str:
    """`none` for the setting of a layer that this copy lacks."""
    if type(value := copy.params[name]) is bool:
        return "yes" if value else "no"
    users = _users(copy, name)
    return "none" if users and not any(node.calls for node in users) else brief(value)
