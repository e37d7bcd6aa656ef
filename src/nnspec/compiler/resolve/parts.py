"""Where a checkpoint keeps one part of a model, such as its backbone.

A part that was imported is stored as the spec that it came from stores it. Those rules apply to
its keys alone, and so cannot rename anything else.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nnspec.compiler.graph.checked import Graph, Model
from nnspec.compiler.language.definitions import Origin
from nnspec.compiler.language.layouts import OWN, RENAMED, Layout
from nnspec.compiler.language.loader import load_spec
from nnspec.compiler.resolve.model import resolve
from nnspec.compiler.resolve.renaming import (
    Arrangement,
    Renamer,
    Shapes,
    Stored,
    arrange,
    arrange_by,
    renamed_keys,
    rule_params,
)
from nnspec.core.diagnostics import WeightsError, suggest


class Place(NamedTuple):
    """A model that holds the part too: its keys start with `theirs` there, and `ours` here."""

    model: Model
    theirs: str
    ours: str
    others: Shapes  # the rest of that model


class Part:
    def __init__(self, model: Model, path: str, shapes: Shapes) -> None:
        """`shapes` are those of the whole model's state dict."""
        self.model, self.path = model, path
        self.shapes = {key: shape for key, shape in shapes.items() if _is_in(key, f"{path}.")}
        if not self.shapes:
            depth = path.count(".") + 1
            paths = dict.fromkeys(".".join(key.split(".")[:depth]) for key in shapes)
            hint = suggest(path, paths, "it has some in")
            message = f"{model.name} has no weights in `{path}`"
            raise WeightsError(f"{message}\n  hint: {hint}" if hint else message)
        others = {key: shape for key, shape in shapes.items() if key not in self.shapes}
        self.places = [Place(model, "", "", others)]
        for start, graph, origin in imported_parts(model):
            if f"{path}.".startswith(f"{start}."):
                self.places.insert(0, _place_in(origin, model, graph, start, path))

    def layouts(self) -> list[tuple[Place, str]]:
        """Those of the spec that it came from are first."""
        return [(place, name) for place in self.places for name in (OWN, *place.model.spec.layouts)]

    def arrangement(self, place: Place, name: str) -> Arrangement:
        ours = {place.theirs + key.removeprefix(place.ours): key for key in self.shapes}
        shapes = {**place.others, **{key: self.shapes[own] for key, own in ours.items()}}
        return _restricted(arrange(place.model, name, shapes), ours)

    def alone(self) -> Arrangement:
        """As the part's own `state_dict()` has it."""
        keys = {key: key.removeprefix(f"{self.path}.") for key in self.shapes}
        return self.within(arrange_by(Layout(), self.model, OWN, self.shapes, keys))

    def within(self, whole: Arrangement) -> Arrangement:
        """Its share of an arrangement of its own model."""
        return _restricted(whole, {key: key for key in self.shapes})


def with_imported_rules(model: Model, shapes: Shapes) -> Arrangement:
    """By the model's rename rules, and inside each imported block by those of its spec too."""
    layout, params = model.spec.layouts[RENAMED], rule_params(model)
    own, renamed = Renamer(layout.rename, params), renamed_keys(model, shapes)
    inner: dict[Path, Renamer] = {}
    for start, graph, origin in imported_parts(model):
        if origin.path not in inner:
            source = _source(origin, model, graph)
            rules = (*layout.rename, *source.spec.layouts[RENAMED].rename)
            inner[origin.path] = Renamer(rules, rule_params(source) | params)
        for key in (key for key in shapes if _is_in(key, f"{start}.")):
            outer, rest = [], key
            for old, new in own.scan(key):
                if len(key) - len(rest) < len(start):
                    outer.append(new)
                    rest = rest[len(old) + 1 :]
            renamed[key] = ".".join(filter(None, [*outer, inner[origin.path].renamed(rest)]))
    return arrange_by(layout, model, RENAMED, shapes, renamed)


def imported_parts(model: Model) -> Iterator[tuple[str, Graph, Origin]]:
    """The outermost calls of blocks that other models have given, each with its path."""
    origins = {
        block: library.origin
        for library in model.spec.libraries.values()
        for block in library.blocks.values()
        if library.origin
    }

    def inside(graph: Graph, prefix: str) -> Iterator[tuple[str, Graph, Origin]]:
        for path, block in _blocks_in(graph, prefix):
            if block.definition in origins:
                yield path, block, origins[block.definition]
            else:
                yield from inside(block, f"{path}.")

    return inside(model.graph, "") if origins else iter(())


def _blocks_in(graph: Graph, prefix: str) -> Iterator[tuple[str, Graph]]:
    for node in graph.nodes.values():
        for index, call in enumerate(node.modules):
            if isinstance(call.target, Graph) and call.parameters:
                yield node.path(prefix, index), call.target


def _place_in(origin: Origin, model: Model, graph: Graph, start: str, path: str) -> Place:
    """`graph` is called at `start`, and the part is at `path`, in it or the whole of it."""
    source = _source(origin, model, graph)
    block = source.spec.library.blocks.get(graph.name)
    calls = [("", source.graph)]
    for prefix, caller in calls:
        calls += [(f"{inner}.", called) for inner, called in _blocks_in(caller, prefix)]
    # A block that its own model never calls stands for the first nodes of that model.
    theirs = next((prefix for prefix, called in calls if called.definition is block), "")
    inner = f"{path}.".removeprefix(f"{start}.")
    taken = [theirs + inner] if theirs or inner else [f"{name}." for name in graph.nodes]
    others = {
        key: weight.shape
        for key, weight in source.weights().items()
        if not any(_is_in(key, prefix) for prefix in taken)
    }
    return Place(source, theirs, f"{start}.", others)


def _source(origin: Origin, model: Model, graph: Graph) -> Model:
    """The model that `graph` came from. Its rules see the values that `graph` has been given."""
    source = resolve(load_spec(origin.path), origin.variant)
    given = {name: model.params[ours] for name, ours in origin.params.items()} | graph.params
    return replace(source, params={name: given.get(name, x) for name, x in source.params.items()})


def _is_in(key: str, prefix: str) -> bool:
    return f"{key}.".startswith(prefix)


def _restricted(whole: Arrangement, ours: dict[str, str]) -> Arrangement:
    """Only the tensors that `ours` lists, each under its key in our model."""

    def kept(tensors: dict[str, Stored]) -> dict[str, Stored]:
        return {
            key: stored._replace(
                copies=tuple(
                    {ours[k]: shape for k, shape in copy.items()} for copy in stored.copies
                )
            )
            for key, stored in tensors.items()
            if stored.parts.keys() <= ours.keys()
        }

    tensors, aliases = kept(whole.tensors), kept(whole.aliases)
    others = frozenset({*whole.tensors, *whole.aliases} - {*tensors, *aliases})
    return replace(whole, tensors=tensors, aliases=aliases, others=others)
