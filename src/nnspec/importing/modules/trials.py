"""Runs of the module, at the sizes and with the weights that an import needs."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import fx, nn

from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import BATCH, Fold
from nnspec.importing.modules.branches import Variation
from nnspec.importing.modules.constructs import rewrite
from nnspec.importing.modules.examples import Example
from nnspec.importing.modules.experts import fold_experts
from nnspec.importing.modules.frequencies import exact_tables
from nnspec.importing.modules.idioms import fold_idioms
from nnspec.importing.modules.loops import fold_loops
from nnspec.importing.modules.readouts import fold_readouts
from nnspec.pytorch.capture import Captured, capture
from nnspec.pytorch.capture.borrowing import borrowed, named_weights
from nnspec.pytorch.modules import typical_weight
from nnspec.pytorch.sensitive import sensitise

Weights = dict[str, torch.Tensor]
LARGEST_WEIGHT = 1e12  # that training could have left


@dataclass(eq=False)
class Trial:
    shapes: list[Shape]  # of one sample
    batch: int
    inputs: list[torch.Tensor]  # as the module takes them
    weights: Weights  # in place of the module's own
    captured: Captured
    variation: Variation | None = None  # what was done to the inputs
    has_constructs: bool = False


@dataclass(frozen=True)
class Subject:
    """A module, an example of its inputs, and a way of running it."""

    module: nn.Module
    example: Example
    batch_axes: tuple[int | None, ...]  # of each input, if it has one
    float64: bool = True
    noisy: bool = True  # a blank example would hide most faults
    constructs: bool = False  # whether each run's experts, loops and idioms are rewritten
    weightless: bool = False  # whether its parameters are taken to have no values
    smaller: tuple[Shape, ...] = ()  # the sizes that it is run at, if not the example's

    @property
    def samples(self) -> list[torch.Tensor]:
        pairs = zip(self.example.tensors, self.batch_axes, strict=True)
        return [x if axis is None else x.select(axis, 0) for x, axis in pairs]

    @property
    def example_shapes(self) -> list[Shape]:
        return [tuple(x.shape) for x in self.samples]

    @property
    def shapes(self) -> list[Shape]:
        return list(self.smaller) or self.example_shapes

    @property
    def has_batch(self) -> bool:
        return any(axis is not None for axis in self.batch_axes)

    @cached_property
    def exact_tables(self) -> Weights:
        return exact_tables(self.module)

    @cached_property
    def has_values(self) -> bool:
        return not self.weightless and not any(
            x.is_meta for x in named_weights(self.module).values()
        )

    def folds(self, batch: int) -> list[Fold | None]:
        return [None if axis is None else Fold(axis, batch=batch) for axis in self.batch_axes]

    def run(
        self,
        shapes: list[Shape],
        batch: int,
        weights: Weights,
        variation: Variation | None = None,
        training: bool = False,
    ) -> Trial:
        inputs = self._inputs(shapes, batch)
        if variation:
            inputs = list(map(variation, inputs))
        captured = self._capture(inputs, weights, training=training)
        experts = partial(fold_experts, module=self.module, batch=batch)
        folders: list[Callable[[Captured], bool]]
        folders = [fold_readouts, experts, fold_loops, fold_idioms]
        folded = self.constructs and rewrite(captured, folders)
        # Each run would otherwise keep its own float64 copy of the weights.
        captured.attributes = {
            key: tensor
            for key, tensor in captured.attributes.items()
            if not (isinstance(tensor, nn.Parameter) and tensor.is_floating_point())
            or key.startswith("_constant")
        }
        return Trial(shapes, batch, inputs, weights, captured, variation, folded)

    def with_one_sample(self, trial: Trial) -> Trial:
        """Only its inputs are new: it is not run."""
        inputs = self._inputs(trial.shapes, 1)
        varied = list(map(trial.variation, inputs)) if trial.variation else inputs
        return replace(trial, batch=1, inputs=varied)

    def without_weights(self, trial: Trial) -> Trial:
        """The same at the example's size, where only the calls and their shapes are wanted."""
        return self.again(trial, shapes=self.example_shapes, weights=self.blanks)

    @cached_property
    def blanks(self) -> Weights:
        parameters = self.module.named_parameters(remove_duplicate=False)
        floats = ((name, weight) for name, weight in parameters if weight.is_floating_point())
        return {name: torch.empty_like(weight, device="meta") for name, weight in floats}

    def again(self, trial: Trial, **changes: Any) -> Trial:
        """Takes the arguments of `run` that are to differ."""
        same = {name: vars(trial)[name] for name in ("shapes", "batch", "weights", "variation")}
        return self.run(**same | changes)

    def _capture(self, inputs: list[torch.Tensor], weights: Weights, **options: Any) -> Captured:
        given = self.example.called_with(inputs)
        weights = self.blanks if self.weightless else weights
        weights = weights | self.exact_tables if self.float64 else weights
        return capture(
            self.module, given, weights=weights, float64=self.float64, frames=True, **options
        )

    def values_in(self, trial: Trial, names: Collection[str]) -> tuple[Trial, Weights]:
        """Some tensors, by the names of their nodes, with the outputs of the run that gave them."""
        found: Weights = {}

        def keep(node: fx.Node, tensor: torch.Tensor) -> None:
            if node.name in names:
                found[node.name] = tensor.clone()

        if not names:
            return trial, found
        again = self._capture(trial.inputs, trial.weights, observe=keep)
        return replace(trial, captured=replace(trial.captured, results=again.results)), found

    def batch_first(self, trial: Trial) -> list[torch.Tensor]:
        """A trial's inputs as the spec takes them. Each sample gets a copy of a shared one."""
        return [
            x.expand(trial.batch, *x.shape) if axis is None else x.movedim(axis, 0)
            for x, axis in zip(trial.inputs, self.batch_axes, strict=True)
        ]

    def _inputs(self, shapes: list[Shape], batch: int) -> list[torch.Tensor]:
        """Different samples, made of the example's values so that indices stay in range."""
        generator, made = torch.Generator().manual_seed(0), []
        for x, shape, batch_axis in zip(self.samples, shapes, self.batch_axes, strict=True):
            for axis, size in enumerate(shape):
                if size != x.shape[axis]:
                    x = x.index_select(axis, torch.arange(size, device=x.device) % x.shape[axis])
            rows = [x.roll(n, -1) if x.dim() else x for n in range(batch)]
            if x.is_floating_point() and self.float64:
                rows = [row.double() for row in rows]
            if x.is_floating_point() and self.noisy:
                # Seeded by sample, so that a larger batch starts with the same ones.
                seed = int(torch.randint(1 << 30, (), generator=generator))
                rows = [row + _noise(row, seed + n) for n, row in enumerate(rows)]
            made.append(rows[0] if batch_axis is None else torch.stack(rows, batch_axis))
        return made

    def unfilled_weights(self) -> Weights:
        """Random ones for the parameters that hold whatever `torch.empty` found in memory."""
        parameters = list(self.module.named_parameters(remove_duplicate=False))
        unfilled = {id(x): x for _, x in parameters if self.has_values and _is_unfilled(x)}
        drawn = {key: _noise(x, seed) / 10 for seed, (key, x) in enumerate(unfilled.items())}
        return {name: drawn[id(x)] for name, x in parameters if id(x) in drawn}

    def sensitive_weights(self, batch: int = BATCH) -> Weights:
        """Random ones that keep each branch strong."""
        if not self.has_values:
            return {}
        own = named_weights(self.module)
        copies = {key: tensor.detach().clone() for key, tensor in own.items()}
        dtype, given = typical_weight(self.module).dtype, self._inputs(self.shapes, batch)
        inputs = [x.to(dtype) if x.is_floating_point() else x for x in given]
        with borrowed(self.module, copies, False, None):
            sensitise(_Caller(self.module, self.example), *inputs)
            drawn = named_weights(self.module)
            # Integers and fixed tables are part of the design, and stay as they are.
            return {key: drawn[key].data for key in own if own[key].is_floating_point()}


def _is_unfilled(weight: torch.Tensor) -> bool:
    if not (weight.is_floating_point() and weight.element_size() > 1 and weight.numel()):
        return False
    low, high = map(float, weight.detach().aminmax())
    return not -LARGEST_WEIGHT < low <= high < LARGEST_WEIGHT  # which a NaN fails too


def _noise(like: torch.Tensor, seed: int) -> torch.Tensor:
    return torch.rand(like.shape, generator=torch.Generator().manual_seed(seed)).to(like)


class _Caller(nn.Module):
    """Takes one after another the tensors that a module takes nested, or by keyword."""

    def __init__(self, module: nn.Module, example: Example) -> None:
        super().__init__()
        self.module, self.example = module, example

    def forward(self, *inputs: torch.Tensor) -> Any:
        given = self.example.called_with(inputs)
        return self.module(**given) if isinstance(given, dict) else self.module(*given)
