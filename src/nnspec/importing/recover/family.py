"""Several settings of one model, and the params that explain how they differ.

A *variant* is a setting that the spec lists. A *probe* is the first variant with some of its
arguments changed. It shows which numbers follow which argument, and is not listed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nnspec.importing.recover.formulas import fit
from nnspec.importing.recover.steps import Formula, Origin, Program

MOST_PARTS = 4  # of a width that another is written as a share of


@dataclass(eq=False)
class Member:
    programs: Sequence[Program]  # at each input size that was tried, with the example's first
    origin: Origin
    variant: str | None = None
    # Its numeric arguments, each under the expression that reads it: `width`, or `depths[0]`.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    is_probe: bool = False
    worked_out: dict[object, Any] = field(default_factory=dict)  # so that it is done only once


class UnfitError(Exception):
    """No formula follows these arguments, or if there are none, their changing together."""

    def __init__(self, arguments: Iterable[str]) -> None:
        super().__init__()
        self.arguments = set(arguments)


class Family:
    def __init__(self, members: Sequence[Member], any_numbers: bool = False) -> None:
        """With `any_numbers`, a whole number that no formula gives is no fault."""
        self.any_numbers = any_numbers
        self.members, self.first = members, members[0]
        self.variants = [member for member in members if not member.is_probe]
        self.table: dict[str, dict[Member, Any]] = {}  # the params that are no arguments
        self.widths: list[str] = []  # those of them of which others may be multiples
        self.details: set[str] = set()  # and those that a reader can do without
        self.counted: dict[str, str] = {}  # for each that is a depth, the class that it repeats
        self.ends: dict[str, int] = {}  # for some depths, the copies that are not in its repeat
        self.unfit: list[set[str]] = []
        self.formulas: dict[object, str | None] = {}

    @property
    def names(self) -> set[str]:
        return {*self.table, *map(param_of, self.first.arguments)}

    @property
    def has_variants(self) -> bool:
        return self.first.variant is not None

    def value(self, column: Mapping[Member, Any], name: str) -> Any:
        """The value, a formula, or a new param that is called something like `name`."""
        if len(set(column.values())) == 1:
            return next(iter(column.values()))
        for depth, ends in self.ends.items():  # the number of a last copy
            for less in range(1, ends + 1):
                if self.table.get(depth) == {member: x + less for member, x in column.items()}:
                    return Formula(f"{depth} - {less}")
        options = (f"{name}{n or ''}" for n in range(len(self.names) + 1))
        free = next(option for option in options if option not in self.names)
        return self.formula(column) or self.param(column, free, is_width=False, is_detail=True)

    def formula(
        self, column: Mapping[Member, Any], is_width: bool = False, counted: str | None = None
    ) -> Formula | None:
        """Of the params that there are already. `counted` is the class, if it is a depth."""
        probes = [x for x in column if x.is_probe and column[x] != column.get(self.first)]
        if probes:
            moved = (self.changed(probe) for probe in probes)
            return self._fitted(column, [names[0] for names in moved if len(names) == 1])
        listed = {member: value for member, value in column.items() if not member.is_probe}
        for name, values in self.table.items():
            # Two small numbers agree by chance too often to tie unlike parts together.
            if len(listed) <= 2 and counted not in (None, self.counted.get(name, "")):
                continue
            if all((type(values.get(x)), values.get(x)) == (type(v), v) for x, v in listed.items()):
                return Formula(name)
            if all(type(v) is bool and values.get(x) is (not v) for x, v in listed.items()):
                return Formula(f"not {name}")
        for name in self.widths if is_width else ():
            if text := _multiple(listed, self.table[name], name):
                return Formula(text)
        return None

    def changed(self, probe: Member) -> list[str]:
        return [name for name, x in probe.arguments.items() if x != self.first.arguments[name]]

    def _fitted(self, column: Mapping[Member, Any], names: list[str]) -> Formula:
        if self.any_numbers and all(type(value) is int for value in column.values()):
            return Formula(str([*column.values()]))
        names, key = list(dict.fromkeys(names)), repr([*map(id, column), *column.values()])
        if key not in self.formulas:
            settings = [member.arguments for member in column]
            self.formulas[key] = fit(list(column.values()), settings, names)
        if text := self.formulas[key]:
            return Formula(text)
        self.unfit.append(set(names))
        return Formula("none")

    def param(
        self, column: Mapping[Member, Any], name: str, is_width: bool, is_detail: bool
    ) -> Formula:
        if is_detail:
            self.details.add(name)
        self.table[name] = {x: value for x, value in column.items() if not x.is_probe}
        if is_width:
            self.widths.append(name)
        return Formula(name)

    def check(self) -> None:
        """Blames as few arguments as it can, and fractions before whole numbers."""
        blamed: set[str] = set()
        for names in sorted(filter(None, self.unfit), key=len):
            if blamed.isdisjoint(names):
                blamed |= {x for x in names if type(self.first.arguments[x]) is float} or names
        if self.unfit:
            raise UnfitError(blamed)

    def values(self, member: Member, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Of every param. One that a variant does not use has the value that another gives it."""
        found = as_params(member.arguments if arguments is None else arguments)
        for name, values in self.table.items():
            found[name] = values.get(member, next(iter(values.values())))
        return found


def param_of(argument: str) -> str:
    return argument.partition("[")[0]


def as_params(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """With the items of each list put together again."""
    found: dict[str, Any] = {}
    for name, value in arguments.items():
        is_item = re.fullmatch(r"\w+\[\d+\]", name)
        found[param_of(name)] = (*found.get(param_of(name), ()), value) if is_item else value
    return found


def _multiple(column: Mapping[Member, Any], bases: Mapping[Member, Any], name: str) -> str | None:
    if not all(type(x) is int and type(bases.get(member)) is int for member, x in column.items()):
        return None
    (member, value), *_ = column.items()
    for parts in range(1, MOST_PARTS + 1):
        times = value * parts // (bases[member] or 1)
        if times > 0 and all(x * parts == times * bases[other] for other, x in column.items()):
            text = name if times == 1 else f"{times} * {name}"
            return text if parts == 1 else f"{text} // {parts}"
    return None
