"""The inputs that an exported file is tried on, each with what the model makes of them.

The exporter saw one batch of 2 at the declared size, so the trials have other batch sizes and,
if sizes are dynamic, a larger and a smaller one. Values have both signs, and are large enough to
saturate an activation. A sample of zeros finds a lost epsilon, and masks every key.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor, fx, nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.tensors import Axis, tensors
from nnspec.core.tensors import Tensor as TensorType
from nnspec.pytorch.export.assumptions import Sizes
from nnspec.pytorch.modules import random_inputs, typical_weight
from nnspec.pytorch.private import tree_leaves

Resize = Callable[[Axis, int], int]  # from a free axis and its place, counted from the end
# How the model, or a layer in it, turns down a size.
REFUSALS = (RuntimeError, ValueError, IndexError)


class Trial(NamedTuple):
    inputs: dict[str, Tensor]
    outputs: list[Tensor]

    def __str__(self) -> str:
        return ", ".join(f"{name} of {list(x.shape)}" for name, x in self.inputs.items())


def trials(
    model: Model, module: nn.Module, dynamic_sizes: bool, doubtful: Iterable[Sizes]
) -> Iterator[Trial]:
    """The `doubtful` sizes come last, if the model takes them."""
    # When it is called as a module, an optimised copy prints a traceback for a size it refuses.
    forward = module.forward if isinstance(module, fx.GraphModule) else module

    def run(batch: int, sizes: Sizes) -> Trial:
        inputs = _inputs(model, typical_weight(module), batch, sizes)
        results = tree_leaves(forward(*(x.clone() for x in inputs.values())))
        return Trial(inputs, [result for result in results if result is not None])

    def accepted(batch: int, attempts: Iterable[Sizes]) -> Iterator[Trial]:
        for sizes in attempts:
            try:
                trial = run(batch, sizes)
            except REFUSALS:
                continue
            yield trial

    declared = _resized(model, lambda axis, place: axis.size)
    # BatchNorm without running statistics may refuse a lone sample.
    first = next(accepted(1, [declared]), None) or run(2, declared)
    yield first
    yield run(3, declared)
    if dynamic_sizes and not all(axis.pinned for axes in model.axes.values() for axis in axes):
        batch = len(next(iter(first.inputs.values())))
        for direction in (1, -1):
            attempts = (_resized(model, resize) for resize in _resizes(direction))
            yield from islice(accepted(batch, attempts), 1)
        yield from accepted(batch, doubtful)


def _resizes(direction: int) -> list[Resize]:
    """From the most awkward, which few models take, to the most regular."""
    return [
        lambda axis, place: axis.size + direction * (axis.stride * place + 1),
        lambda axis, place: axis.size + direction * axis.stride * place,
        lambda axis, place: axis.size + direction * axis.stride,
        lambda axis, place: int(axis.size * 2.0**direction),
    ]


def _resized(model: Model, resize: Resize) -> Sizes:
    return {
        name: tuple(
            int(axis.size) if axis.pinned else max(int(resize(axis, len(axes) - index)), 1)
            for index, axis in enumerate(axes)
        )
        for name, axes in model.axes.items()
    }


def _inputs(model: Model, like: Tensor, batch: int, sizes: Sizes) -> dict[str, Tensor]:
    types = [
        TensorType(shape, declared.dtype)
        for name, shape in sizes.items()
        for declared in tensors(model.graph.inputs[name])
    ]
    inputs = random_inputs(types, batch, like.dtype, like.device, _spread)
    return dict(zip(sizes, inputs, strict=True))


def _spread(noise: Tensor) -> Tensor:
    if len(noise) == 3:  # a positive sample, for the models that take no other
        return torch.stack([noise[0], -noise[1], torch.zeros_like(noise[2])])
    return 8 * (noise - 0.5)
