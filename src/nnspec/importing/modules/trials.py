"""Runs of the module, in float64, at the sizes and with the weights that an import needs."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx, nn

from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import BATCH
from nnspec.importing.modules.branches import Variation
from nnspec.pytorch.capture import Captured, RunError, capture
from nnspec.pytorch.capture.borrowing import borrowed, named_weights
from nnspec.pytorch.modules import typical_weight
from nnspec.pytorch.sensitive import sensitise

Example = torch.Tensor | Sequence[torch.Tensor] | Mapping[str, torch.Tensor]
STRIDE = 32  # the step that most image models can take


@dataclass(eq=False)
class Trial:
    inputs: list[torch.Tensor]
    weights: dict[str, torch.Tensor]  # in place of the module's own
    captured: Captured
    variation: Variation | None = None  # what was done to the inputs


class Subject:
    """A module, and an example of its inputs."""

    def __init__(self, module: nn.Module, example: Example) -> None:
        if not isinstance(module, nn.Module):
            raise NnspecError(f"expected a torch.nn.Module, not a {type(module).__name__}")
        if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
            raise NnspecError("TorchScript hides its modules' calls; import the original module")
        self.module, self.keywords = module, isinstance(example, Mapping)
        given = list(example.values()) if isinstance(example, Mapping) else example
        self.example = list(given) if isinstance(given, Sequence) else [given]
        if not self.example or not all(map(_is_batch, self.example)):
            raise NnspecError(
                "the example must be a tensor with the batch first, or a tuple or dict of them"
            )
        if any(tensor.is_meta for tensor in named_weights(module).values()):
            raise NnspecError("the module is on the meta device, so its outputs cannot be compared")
        self.shapes = [tuple(x.shape[1:]) for x in self.example]
        self.names = list(example) if isinstance(example, Mapping) else self._parameter_names()

    def _parameter_names(self) -> list[str]:
        parameters = inspect.signature(self.module.forward).parameters.values()
        names = [
            p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
        return (names + ["x"] * len(self.example))[: len(self.example)]

    def run(
        self,
        shapes: list[Shape],
        batch: int,
        weights: dict[str, torch.Tensor],
        variation: Variation | None = None,
    ) -> Trial:
        inputs = self._inputs(shapes, batch)
        if variation:
            inputs = list(map(variation, inputs))
        captured = capture(self.module, self._arguments(inputs), weights=weights, float64=True)
        # Each run would otherwise keep its own float64 copy of the weights.
        captured.attributes = {
            key: tensor
            for key, tensor in captured.attributes.items()
            if not (isinstance(tensor, nn.Parameter) and tensor.is_floating_point())
            or key.startswith("_constant")
        }
        return Trial(inputs, weights, captured, variation)

    def _arguments(self, inputs: list[torch.Tensor]) -> Any:
        return dict(zip(self.names, inputs, strict=True)) if self.keywords else inputs

    def varied(self, trial: Trial, variation: Variation | None) -> Trial:
        return self.run(self.shapes, len(trial.inputs[0]), trial.weights, variation)

    def values_in(self, trial: Trial, names: Collection[str]) -> dict[str, torch.Tensor]:
        """Some tensors of a run, by the names of their nodes, from running it again."""
        found = {}

        def keep(node: fx.Node, tensor: torch.Tensor) -> None:
            if node.name in names:
                found[node.name] = tensor.clone()

        if names:
            given = self._arguments(trial.inputs)
            capture(self.module, given, weights=trial.weights, float64=True, observe=keep)
        return found

    def _inputs(self, shapes: list[Shape], batch: int) -> list[torch.Tensor]:
        """Different samples, made of the example's values so that indices stay in range."""
        generator, made = torch.Generator().manual_seed(0), []
        for x, shape in zip(self.example, shapes, strict=True):
            x = x.detach()[:1]
            for axis, size in enumerate(shape, 1):
                x = x.index_select(axis, torch.arange(size, device=x.device) % x.shape[axis])
            x = torch.cat([x.roll(n, -1) for n in range(batch)])
            if x.is_floating_point():  # a blank example would hide most faults
                x = x.double() + torch.rand(x.shape, generator=generator).to(x.device)
            made.append(x)
        return made

    def own_run(self) -> Trial:
        """With the module's own weights, and another batch size than that of the other runs."""
        try:
            return self.run(self.shapes, 1, {})
        except RunError:  # some modules squeeze a batch of 1 away
            return self.run(self.shapes, BATCH + 1, {})

    def sensitive_run(self) -> Trial:
        """With random weights that keep each branch strong."""
        try:
            weights = self._sensitive_weights()
        except Exception:  # whatever the module's own code raises; a capture says where
            self.run(self.shapes, BATCH, {})
            raise
        return self.run(self.shapes, BATCH, weights)

    def _sensitive_weights(self) -> dict[str, torch.Tensor]:
        own = named_weights(self.module)
        copies = {key: tensor.detach().clone() for key, tensor in own.items()}
        dtype, given = typical_weight(self.module).dtype, self._inputs(self.shapes, BATCH)
        inputs = [x.to(dtype) if x.is_floating_point() else x for x in given]
        caller = _Caller(self.module, self.names if self.keywords else None)
        with borrowed(self.module, copies, False, None):
            sensitise(caller, *inputs)
            drawn = named_weights(self.module)
            # Integers and fixed tables are part of the design, and stay as they are.
            return {key: drawn[key].data for key in own if own[key].is_floating_point()}

    def other_sizes(self, like: Trial) -> list[Trial]:
        """Runs at the first way of changing the size that the module accepts.

        One size is a round one. Another is odd, to show any padding that follows the size.
        """
        for axes in self._resizable():
            trials = []
            for resize in (_round, _odd):
                shapes = [
                    tuple(resize(n, own.index(a)) if a in own else n for a, n in enumerate(shape))
                    for shape, own in zip(self.shapes, axes, strict=True)
                ]
                try:
                    trials.append(self.run(shapes, BATCH, like.weights, like.variation))
                except RunError:
                    continue
            if trials:
                return trials
        return []

    def _resizable(self) -> Iterator[list[list[int]]]:
        """Axes to change together, in each input: an image's sides, or a sequence's length."""
        options = []
        for x, shape in zip(self.example, self.shapes, strict=True):
            if len(shape) > 2:
                options.append([list(range(1, len(shape)))])
            elif len(shape) == 1 and x.is_floating_point() and len(self.shapes) > 1:
                options.append([[], [0]])
            else:
                options.append([[axis] for axis in range(len(shape))] or [[]])
        for turn in range(max(map(len, options))):
            if any(axes := [own[min(turn, len(own) - 1)] for own in options]):
                yield axes


def _round(size: int, turn: int) -> int:
    """Each axis gets another size, so that height and width cannot be mistaken."""
    if size >= 8 * STRIDE:  # a smaller run is quicker
        size = size % STRIDE + size // (2 * STRIDE) * STRIDE
    return size + (turn + 1) * (STRIDE if size >= STRIDE else size)


def _odd(size: int, turn: int) -> int:
    return (_round(size, 0) - STRIDE if size >= 8 * STRIDE else size) + 1 + 2 * turn


def _is_batch(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dim() > 0 and value.numel() > 0


class _Caller(nn.Module):
    """Takes by position what a module takes by keyword."""

    def __init__(self, module: nn.Module, names: list[str] | None) -> None:
        super().__init__()
        self.module, self.names = module, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        if self.names is None:
            return self.module(*inputs)
        return self.module(**dict(zip(self.names, inputs, strict=True)))
