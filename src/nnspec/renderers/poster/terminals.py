"""A long, numbered run of a panel's inputs or outputs as one box or tag: `p3 … p7`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeVar

from nnspec.renderers.poster.content import Box, Section
from nnspec.renderers.poster.stacks import merge_boxes

Item = TypeVar("Item")
FEWEST = 3  # or one more, if their names are short
_DIGITS = re.compile(r"\d+")


def gather_terminals(section: Section) -> None:
    """Those of a run are wired to the same boxes, and none of the wires goes into a circle."""
    neighbours: dict[Box, list[Box]] = defaultdict(list)
    for source, target, _ in section.edges:
        neighbours[source].append(target)
        neighbours[target].append(source)
    ends = [box for box in section.boxes if box.role != "node" and neighbours[box]]
    plain = [box for box in ends if all(other.form == "box" for other in neighbours[box])]
    first_of: dict[Box, Box] = {}
    for run in numbered_runs(
        {box: box.title for box in plain}, {x: _kind(x, neighbours) for x in plain}
    ):
        first = run[0]
        first.title = span_text(first.title, run[-1].title)
        if len({box.facts for box in run}) > 1:
            common = [x for x in first.facts if all(x in box.facts for box in run)]
            first.facts = (*(x for box in run for x in box.facts if x not in common), *common)
        first_of |= dict.fromkeys(run, first)
    merge_boxes(section, first_of)


def _kind(box: Box, neighbours: dict[Box, list[Box]]) -> object:
    return box.role, box.training_only, box.optional, *dict.fromkeys(neighbours[box])


def numbered_runs(names: Mapping[Item, str], kinds: Mapping[Item, object]) -> list[list[Item]]:
    """The items of one kind whose names differ only in one number, which counts up by one."""
    runs: dict[object, list[list[Item]]] = defaultdict(list)
    for item, name in names.items():
        if numbers := list(_DIGITS.finditer(name)):
            last = numbers[-1]
            stem = name[: last.start()], name[last.end() :]
            own = runs[stem, kinds[item]]
            if not own or names[own[-1][-1]] != str(int(last[0]) - 1).join(stem):
                own.append([])
            own[-1].append(item)
    return [
        run for own in runs.values() for run in own if len(run) >= FEWEST + _is_short(names[run[0]])
    ]


def spans(names: list[str]) -> list[str]:
    """The names, with each numbered run as one."""
    found = dict(enumerate(names))
    for first, *rest in numbered_runs(found, dict.fromkeys(found)):
        found[first] = span_text(names[first], names[rest[-1]])
        found = {place: name for place, name in found.items() if place not in rest}
    return list(found.values())


def span_text(first: str, last: str) -> str:
    """`p3 … p7`, or with long names `aux_0…4_boxes`."""
    if _is_short(first):
        return f"{first} … {last}"
    start, end = (list(_DIGITS.finditer(name))[-1] for name in (first, last))
    return f"{first[: start.end()]}…{last[end.start() :]}"


def _is_short(name: str) -> bool:
    return len(name) <= 4
