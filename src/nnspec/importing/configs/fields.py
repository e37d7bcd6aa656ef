"""A config's numbers as a spec's arguments, and the changes that give it other values of them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from nnspec.importing.configs.building import changed, sections
from nnspec.importing.configs.reading import Config
from nnspec.importing.configs.shrinking import DEPTH, HEADS, SHARED_HEADS, WIDTH, shrinkings
from nnspec.importing.factories import param_name
from nnspec.importing.probes import Arguments
from nnspec.importing.recover.family import as_params, param_of
from nnspec.importing.settings import numbers_in

NOT_SHAPING = re.compile(r"_|init(ializer)?_|[be]os_token")
LONGEST_LIST = 8
DEEPEST = 12  # small setting, which must still have a layer of each kind


class Fields:
    def __init__(self, config: Config) -> None:
        self.config, self.values = config, _flat(config.completed())
        # The lists that have an item for each layer, and the field that counts those layers.
        self.tables = {
            name: depth
            for depth, count in self.values.items()
            if DEPTH.fullmatch(_last(depth)) and type(count) is int and count > 1
            for name, value in self.values.items()
            if _section(name) == _section(depth) and isinstance(value, list) and len(value) == count
            if _section(depth) + "depths" not in self.values
        }
        derived = self._derived()
        self.field_of = {
            _param(name): name
            for name, value in self.values.items()
            if name not in self.tables
            and name not in derived
            and not NOT_SHAPING.match(_last(name))
            and "label2id" not in name.split(".")
            if 0 < len(numbers_in({name: value})) <= LONGEST_LIST
            if type(value) is not int or value  # a 0 switches something off
            if all(part.isidentifier() for part in name.split("."))
        }
        self.full = self.arguments_of({})

    def _derived(self) -> set[str]:
        """The fields that are not written down, and that follow those that are."""
        written = _flat(self.config.fields)
        for changes in shrinkings(self.config):
            with suppress(Exception):  # the library may refuse a part of the changes
                own = {name: x for name, x in changes.items() if name in written}
                other = _flat(changed(self.config, own).completed())
                return {k for k, x in self.values.items() if k not in written and other.get(k) != x}
        return set()

    @property
    def claims(self) -> dict[str, str]:
        """The fields that a checkpoint's config must agree on, each with its param."""
        pairs = self.field_of.items()
        return {name: param for param, name in pairs if not re.search("drop|token", name)}

    def is_depth(self, argument: str) -> bool:
        return bool(DEPTH.fullmatch(_last(self.field_of[param_of(argument)])))

    def arguments_of(self, changes: Mapping[str, Any]) -> Arguments:
        values = {param: self.values[name] for param, name in self.field_of.items()}
        for param, name in self.field_of.items():
            if (
                numbers_in({param: changes.get(name)}).keys()
                == numbers_in({param: values[param]}).keys()
            ):
                values[param] = changes[name]
        return numbers_in(values)

    def changes(self, arguments: Arguments) -> dict[str, Any]:
        """A list with an item for each layer is cut, or goes on as it began."""
        found = {self.field_of[param]: x for param, x in as_params(arguments).items()}
        found = {name: list(x) if isinstance(x, tuple) else x for name, x in found.items()}
        for name, depth in self.tables.items():
            table = self.values[name]
            found[name] = [table[n % len(table)] for n in range(found.get(depth, len(table)))]
        return {name: value for name, value in found.items() if value != self.values[name]}

    def small_settings(self) -> Iterator[Arguments]:
        """The smallest first."""
        for changes in shrinkings(self.config):
            for name, depth in self.tables.items():
                kinds = list(map(repr, self.values[name]))
                needed = max(map(kinds.index, kinds)) + 1
                if depth in changes:
                    changes[depth] = max(
                        changes[depth], needed if needed <= DEEPEST else len(kinds)
                    )
            changes = self._with_equals(changes)
            if grouped := self._with_grouped_heads(changes):
                yield self.arguments_of(changes | grouped)
            yield self.arguments_of(changes)

    def _with_equals(self, changes: dict[str, Any]) -> dict[str, Any]:
        """A width that equals another keeps doing so, since code may test just that."""
        widths = {
            (_section(name), self.values[name]): new
            for name, new in changes.items()
            if WIDTH.fullmatch(_last(name)) and type(new) is int
        }
        numbers = (name for name in self.field_of.values() if type(self.values[name]) is int)
        keys = {name: (_section(name), self.values[name]) for name in numbers}
        return {name: widths[key] for name, key in keys.items() if key in widths} | changes

    def _with_grouped_heads(self, changes: Mapping[str, Any]) -> dict[str, int]:
        """Code for fewer heads of keys than of queries also serves for as many, but not back."""
        found: dict[str, int] = {}
        for name in self.field_of.values():
            queries = _section(name) + "num_attention_heads"
            if SHARED_HEADS.fullmatch(_last(name)) and queries in changes:
                found |= {name: HEADS // 2, queries: 2 * HEADS}
        return found


def _flat(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        f"{prefix}{name}": value
        for prefix, part in sections(dict(fields))
        for name, value in part.items()
        if not isinstance(value, dict)
    }


def _section(name: str) -> str:
    return name.removesuffix(_last(name))


def _last(name: str) -> str:
    return name.rpartition(".")[2]


def _param(name: str) -> str:
    """`text_hidden_size` for `text_config.hidden_size`, and `rope_theta` for one of `rope_…`."""
    *path, last = name.split(".")
    words = [part.partition("_")[0] for part in path]
    return param_name("_".join([*(word for word in words if not last.startswith(word)), last]))
