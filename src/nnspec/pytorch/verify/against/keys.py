"""Finds each of the spec's weights in the module, by the spec's `weights` rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded
from nnspec.compiler.language.layouts import OWN
from nnspec.compiler.resolve.renaming import Arrangement, arrange
from nnspec.core.diagnostics import count, listing
from nnspec.core.tensors import Shape, show_shape, without_ones
from nnspec.pytorch.capture.borrowing import named_weights
from nnspec.pytorch.verify.against.blame import fault_at
from nnspec.pytorch.verify.against.pairing import own_keys
from nnspec.pytorch.weights.loading import save_weights
from nnspec.pytorch.weights.matching import arrange_each, fits, is_counter


@dataclass
class Keys:
    """The layout that fits the module best, under the prefix of any wrappers."""

    model: Model
    arrangement: Arrangement
    prefix: str
    held: dict[str, torch.Tensor]  # all of the module's parameters and buffers

    def theirs(self) -> dict[str, str]:
        """The module's key for each of ours."""
        stored = self.arrangement.tensors
        return {ours: self.prefix + key for key in stored for ours in stored[key].parts}

    def as_captured(self) -> dict[str, str]:
        """The same, with each tied tensor under its first key, as a capture has it."""
        first = self._first_keys()
        pairs = self.theirs().items()
        return {ours: first[id(self.held[key])] for ours, key in pairs if key in self.held}

    def converted(self, built: nn.Module, device: torch.device) -> dict[str, torch.Tensor]:
        """The built model's weights, as the module stores them."""
        state = save_weights(self.model, built, None, self.arrangement.name, None)
        layout = self.model.spec.layouts.get(self.arrangement.name)
        start, own = layout.key_start if layout else "", self.arrangement.tensors
        keys = {self.prefix + key: start + key for key in own if not is_counter(key)}
        return {
            full: state[key].reshape(self.held[full].shape).to(device) for full, key in keys.items()
        }

    def extra(self) -> list[str]:
        """The module's parameters that the spec neither has nor excuses."""
        known, rules = {*self.as_captured().values()}, self.arrangement
        first = self._first_keys()
        return [
            key
            for key, tensor in self.held.items()
            if isinstance(tensor, nn.Parameter)
            and first[id(tensor)] == key
            and key not in known
            and not rules.ignores(key)
            and key.removeprefix(self.prefix) not in rules.constants
        ]

    def check(self, expected: Expanded) -> None:
        """Raises a fault at the first step whose weights are missing, misshapen or wrongly tied."""
        theirs, tied = self.theirs(), dict[int, str]()
        for step in expected.steps:
            for ours in own_keys(step):
                key = theirs[ours]
                if key not in self.held:
                    fault = fault_at(step, f"the module has no `{key}`")
                    fault.hint = self._renaming_advice(key)
                    raise fault
                first = tied.setdefault(id(self.held[key]), key)
                if why := self._misfit(key) or self._wrong_tie(ours, key, first):
                    raise fault_at(step, why)

    def _first_keys(self) -> dict[int, str]:
        return {id(tensor): key for key, tensor in reversed(self.held.items())}

    def _shape(self, key: str) -> Shape:
        return self.arrangement.tensors[key.removeprefix(self.prefix)].shape

    def _misfit(self, key: str) -> str | None:
        found, wanted = tuple(self.held[key].shape), self._shape(key)
        if fits(key, found, wanted):
            return None
        return f"`{key}` is {show_shape(found)} in the module, but {show_shape(wanted)} in the spec"

    def _wrong_tie(self, ours: str, key: str, first: str) -> str | None:
        if first != key:
            return f"`{key}` is the same tensor as `{first}`, but the spec does not share them"
        for alias, stored in self.arrangement.aliases.items():
            other = self.held.get(self.prefix + alias, self.held[key])
            if ours in stored.parts and other is not self.held[key]:
                return (
                    f"the spec shares `{key}` with `{self.prefix}{alias}`, but the module has two"
                )
        return None

    def _renaming_advice(self, key: str) -> str | None:
        shape = without_ones(self._shape(key))
        spare = [x for x in self.extra() if without_ones(self.held[x].shape) == shape]
        if not spare:
            return None
        more = f" and {count(len(spare) - 2, 'other')}" if len(spare) > 2 else ""
        return f"a rule under `weights.rename` could map it to {listing(spare[:2], 'or')}{more}"


def find_keys(model: Model, module: nn.Module) -> Keys:
    held = named_weights(module)
    shapes = {key: tuple(map(int, weight.shape)) for key, weight in model.weights().items()}
    choices: list[tuple[int, Keys]] = []
    layouts = [partial(arrange, model, name, shapes) for name in (*model.spec.layouts, OWN)]
    arrangements, broken = arrange_each(layouts)
    for arrangement in arrangements:
        prefix = _prefix(arrangement, held)
        missing = sum(
            len(stored.parts)
            for key, stored in arrangement.tensors.items()
            if prefix + key not in held and not is_counter(key)
        )
        choices.append((missing, Keys(model, arrangement, prefix, held)))
    missing, best = min(choices, key=lambda choice: choice[0])
    if missing and broken:  # the rules that do not work may be those that it needs
        raise broken[0]
    return best


def _prefix(arrangement: Arrangement, held: Mapping[str, torch.Tensor]) -> str:
    """What stands before the most of the arrangement's keys."""
    votes = Counter({"": 0})
    for key in held:
        starts = (0, *(n + 1 for n, character in enumerate(key) if character == "."))
        votes.update(key[:start] for start in starts if key[start:] in arrangement.tensors)
    return votes.most_common(1)[0][0]
