"""Finds how a module can be run: where its inputs have the batch, and which sizes it takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import gcd, prod
from typing import NamedTuple

import torch
from torch import nn

from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import BATCH
from nnspec.importing.modules.branches import Variation, is_mask
from nnspec.importing.modules.examples import Example
from nnspec.importing.modules.trials import Subject, Trial
from nnspec.pytorch.capture import RunError
from nnspec.pytorch.differences import disagreement

STRIDE = 32  # the step that most image models can take
WORTH_SHRINKING = 6  # times as many pixels
BatchAxes = tuple[int | None, ...]
Resize = Callable[[int, int], int]  # of an axis, from its size and its turn among the axes


class Way(NamedTuple):
    constructs: bool = True  # whether experts, loops and idioms are looked for
    follow_branches: bool = False  # whether only the example's path is taken
    variation: Variation | None = None  # what is done to every input
    one_sample: bool = False
    may_shrink: bool = True  # whether the numbers may be proved at a smaller size
    weightless: bool = False  # whether all is run as if on the meta device
    batches: bool = True  # whether several samples are ever run together


def first_run(module: nn.Module, example: Example, way: Way) -> tuple[Subject, Trial]:
    """With the module's own weights. Raises the module's error if it refuses the example itself."""
    axes, variation = _batch_axes(module, example), way.variation
    subject = Subject(module, example, axes, constructs=way.constructs, weightless=way.weightless)
    weights = subject.unfilled_weights()
    for shapes in _smaller(subject.shapes) if way.may_shrink else ():
        with suppress(RunError):
            small = replace(subject, smaller=shapes)
            return small, small.run(small.shapes, 1, weights, variation)
    for other in (subject, replace(subject, noisy=False), replace(subject, float64=False)):
        for batch in (1, BATCH + 1) if other.has_batch else (1,):  # some squeeze a batch of 1 away
            with suppress(RunError):
                return other, other.run(other.shapes, batch, weights, variation)
    as_given = replace(
        subject, batch_axes=(None,) * len(example.tensors), float64=False, noisy=False
    )
    return as_given, as_given.run(as_given.shapes, 1, weights, variation)


def _smaller(shapes: list[Shape]) -> Iterator[tuple[Shape, ...]]:
    """Sizes at which large images are much quicker to run.

    Each side keeps its remainder, or is a whole fraction of itself, as windows may need.
    """
    if not (images := [shape[1:] for shape in shapes if len(shape) > 2]):
        return
    sides = max(images, key=prod)  # any others stay as they are
    bases = (2 * STRIDE, 4 * STRIDE, 8 * STRIDE) if len(sides) == 2 else (STRIDE // 2, STRIDE)
    sizes = [tuple(min(x, base + x % min(base, STRIDE)) for x in sides) for base in bases]
    sizes += [tuple(x // n for x in sides) for n in (5, 4, 3) if gcd(*sides) % n == 0]
    for small in dict.fromkeys(sizes):
        if WORTH_SHRINKING * prod(small) <= prod(sides) and prod(small) >= prod(sizes[0]):
            yield tuple((x[0], *small) if x[1:] == sides else x for x in shapes)


def _batch_axes(module: nn.Module, example: Example) -> BatchAxes:
    """The first guess under which a sample's results do not depend on its neighbours."""
    shapes = [tuple(x.shape) for x in example.tensors]
    first = tuple(0 if shape else None for shape in shapes)
    if all(shape[:1] in ((), (1,)) for shape in shapes):
        return first
    guesses = [_matching(shapes, 0), first, _matching(shapes, 1)]
    running = []
    for guess in dict.fromkeys(guesses):
        subject = Subject(module, example, guess, float64=False)
        with suppress(RunError):
            if subject.has_batch and _keeps_samples_apart(subject):
                return guess
            running.append(guess)
    return first if first in running else (None,) * len(shapes)


def _matching(shapes: list[Shape], axis: int) -> BatchAxes:
    """That axis, in the inputs where it has the size that it has in the first."""
    size = next((shape[axis] for shape in shapes if len(shape) > axis), None)
    return tuple(axis if shape[axis : axis + 1] == (size,) else None for shape in shapes)


def _keeps_samples_apart(subject: Subject) -> bool:
    fewer, more = (subject.run(subject.shapes, n, {}).captured.results for n in (2, 3))
    for name in fewer.keys() & more.keys():
        few, many = fewer[name], more[name]
        if few.dim() != many.dim() or disagreement(many[tuple(map(slice, few.shape))], few):
            return False
    return len(fewer) < len(more) or any(x.shape != more[name].shape for name, x in fewer.items())


class OtherSizes(NamedTuple):
    fitted: list[Trial]  # formulas are made from these
    held_out: Callable[[], list[Trial]]  # and must then hold for these


def other_sizes(subject: Subject, like: Trial) -> OtherSizes:
    """Runs at the first way of changing the size that the module accepts.

    They are wide and tall, so that no axis is taken for another, and odd as well as round, to
    show any padding that follows the size.
    """
    for axes in _resizable(subject):

        def first_of(*ways: Resize, axes: list[list[int]] = axes) -> list[Trial]:
            for resize in ways:
                shapes = [
                    tuple(resize(n, own.index(a)) if a in own else n for a, n in enumerate(shape))
                    for shape, own in zip(like.shapes, axes, strict=True)
                ]
                with suppress(RunError):
                    return [subject.again(like, shapes=shapes)]
            return []

        fitted = [] if subject.smaller else first_of(_wide, _tall)  # or it is run at two already
        if fitted or subject.smaller:
            fitted += first_of(_wide_and_odd, _tall)
            for group in _apart(subject, axes)[1:]:
                fitted += first_of(_wide, axes=group)
            return OtherSizes(fitted, partial(first_of, _unseen_and_odd, _unseen))
    return OtherSizes([], list)


def _resizable(subject: Subject) -> Iterator[list[list[int]]]:
    """Axes to change together, in each input: an image's sides, or a sequence's length."""
    options: list[list[list[int]]] = []
    for x, axis in zip(subject.samples, subject.batch_axes, strict=True):
        if axis is None and subject.has_batch:
            options.append([[]])
        elif x.dim() > 2:
            options.append([list(range(1, x.dim()))])
        elif x.dim() == 1 and x.is_floating_point() and len(subject.samples) > 1:
            options.append([[], [0]])
        else:
            options.append([[axis] for axis in range(x.dim())] or [[]])
    # All inputs at once, and then each alone, as for an image with a prompt of fixed size.
    for turn in range(max(map(len, options))):
        if any(axes := [own[min(turn, len(own) - 1)] for own in options]):
            yield axes
    yield from _apart(subject, [own[0] for own in options])


def _apart(subject: Subject, axes: list[list[int]]) -> list[list[list[int]]]:
    """Each input alone, with the masks that follow it, since its size may be its own."""
    groups: list[list[int]] = []
    for index, x in enumerate(subject.samples):
        if groups and is_mask(torch.stack([x, x])) and x.shape == subject.samples[index - 1].shape:
            groups[-1].append(index)
        elif axes[index]:
            groups.append([index])
    alone = [[own if n in group else [] for n, own in enumerate(axes)] for group in groups[:3]]
    return alone if len(alone) > 1 else []


def _stepped(size: int, steps: int) -> int:
    if size >= 8 * STRIDE:  # a smaller run is quicker
        size = size % STRIDE + size // (2 * STRIDE) * STRIDE
    return size + steps * min(size, STRIDE)


def _wide(size: int, turn: int) -> int:
    return _stepped(size, (turn + 1) % 3)


def _tall(size: int, turn: int) -> int:
    return _stepped(size, (2, 0, 1)[turn % 3])


def _wide_and_odd(size: int, turn: int) -> int:
    """So wide that its sides still differ at a stride of 128."""
    return _stepped(size, (0, 3, 0)[turn % 3]) + (5, 1, 3)[turn % 3]


def _unseen(size: int, turn: int) -> int:
    return _stepped(size, (1, 3, 0)[turn % 3])


def _unseen_and_odd(size: int, turn: int) -> int:
    """Tall, since the fitted size is wide."""
    return _stepped(size, 0) + (6, 3, 4)[turn % 3]
