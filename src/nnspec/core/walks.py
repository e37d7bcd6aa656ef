"""Walks over anything that leads to more of its kind: blocks, classes, steps or traced calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def reachable(starts: Iterable[Item], following: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """`starts` and all that they lead to, nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for item in found:
        for other in following(item):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def innermost_first(root: Item, children: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """Every item from `root` down, each after its children."""
    done: dict[Item, None] = {}

    def visit(item: Item) -> None:
        if item not in done:
            for child in children(item):
                visit(child)
            done[item] = None

    visit(root)
    return list(done)


def period(items: list[str]) -> int:
    """The length of the shortest stretch that they repeat, or 0 if there is none."""
    sizes = range(1, len(items) // 2 + 1)
    return next((size for size in sizes if items == items[:size] * (len(items) // size)), 0)
