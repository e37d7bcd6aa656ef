"""Chooses the rules by which to read a checkpoint: the model's, or those of what it imports."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.layouts import AUTO, OWN, RENAMED
from nnspec.compiler.resolve.parts import Part, imported_parts, with_imported_rules
from nnspec.compiler.resolve.renaming import Arrangement, Shapes, arrange
from nnspec.core.diagnostics import NnspecError, WeightsError, listing
from nnspec.pytorch.weights.configs import Config
from nnspec.pytorch.weights.matching import Arranger, Match, State, best_match


class Search:
    """The ways in which a checkpoint may hold a model, or the part of it at the path `into`."""

    def __init__(self, model: Model, shapes: Shapes, names: str, into: str | None) -> None:
        self.model, self.shapes, self.names = model, shapes, names
        self.part = part = None if into is None else Part(model, into, shapes)
        layouts: list[tuple[str, Arranger]]
        if part is None:
            layouts = [(x, partial(arrange, model, x, shapes)) for x in (OWN, *model.spec.layouts)]
        else:
            layouts = [(x, partial(part.arrangement, place, x)) for place, x in part.layouts()]
            layouts.append((OWN, part.alone))
        check_names(names, list(dict.fromkeys([AUTO, *(name for name, _ in layouts)])))
        self.layouts = [layout for name, layout in layouts if names in (AUTO, name)]

    def best(self, state: State, config: Config, strict: bool) -> tuple[Match, str | None]:
        """The best match, and the path of the part that it fills, if not the whole model."""
        found = best_match(self.layouts, state, config, strict)
        imported = [path for path, _, _ in imported_parts(self.model)] if found.faults else []
        if imported and self.names in (AUTO, RENAMED):
            with suppress(NnspecError):  # those rules were written for another model
                other = best_match([self._with_imported_rules], state, config, strict)
                found = other if len(other.fitting) > len(found.fitting) else found
        if self.part:
            return found, self.part.path
        if found.recognised or self.names != AUTO:
            return found, None
        # A block further down could be any of the checkpoint's layers.
        for path in (path for path in imported if path in self.model.graph.nodes):
            layouts = Search(self.model, self.shapes, AUTO, path).layouts
            other = best_match(layouts, state, config, strict=False)
            if other.fitting and strict:
                message = f"the checkpoint holds only a part of {self.model.name}"
                raise WeightsError(f'{message}\n  hint: load it with `into="{path}"`')
            if other.fitting:
                return other, path
        return found, None

    def _with_imported_rules(self) -> Arrangement:
        whole = with_imported_rules(self.model, self.shapes)
        return self.part.within(whole) if self.part else whole


def check_names(names: str, choices: list[str]) -> None:
    if names not in choices:
        raise WeightsError(f"`names` must be {listing(choices, 'or')}, not {names!r}")
