"""Finds out by trial how a user's shape rule depends on the sizes of the model's input.

A `Size` remembers its axes through `+ - * //` alone, and a rule in Python may use anything. So
the rule is asked again at other sizes. When in doubt, an axis counts as built in.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from nnspec.compiler.ops.base import Inputs, Op
from nnspec.core.tensors import Axis, Bundle, Shape, Tensor, axes_of, tensors, varying

_TRIALS: tuple[Callable[[int], int], ...] = (
    lambda size: size + 1,
    lambda size: size * 2,
    lambda size: size * 3,
    lambda size: size * 1024,
    lambda size: max(size // 2, 1),
    lambda size: 1,
)


class _Answer(NamedTuple):
    shapes: list[Shape]
    built_in: object  # all that may not change


def with_dependence(op: Op, inputs: Inputs, result: Tensor | Bundle) -> Tensor | Bundle:
    """`result`, with each size marked by the axes that move it. Pins those that move more."""
    declared = _answer(op, inputs)
    shapes = [list(shape) for shape in declared.shapes]
    for axis in axes_of(tuple(tensor.shape for tensor in inputs)):
        answers = list(_answers(op, inputs, axis))
        if not answers or any(answer.built_in != declared.built_in for answer in answers):
            axis.pinned = True
            continue
        for answer in answers:
            for shape, other in zip(shapes, answer.shapes, strict=True):
                for index, size in enumerate(other):
                    if size != shape[index]:
                        shape[index] = varying(shape[index], [axis])
    return _reshaped(result, iter(shapes))


def _answer(op: Op, inputs: Inputs) -> _Answer:
    results = tensors(op.infer(inputs))
    kinds = [(tensor.rank, tensor.dtype) for tensor in results]
    built_in = kinds, op.widths(inputs), op.weights(inputs)
    return _Answer([tensor.shape for tensor in results], built_in)


def _answers(op: Op, inputs: Inputs, axis: Axis) -> Iterator[_Answer]:
    for trial in _TRIALS:
        resized = [
            x.with_shape(trial(int(n)) if axis in axes_of(n) else int(n) for n in x.shape)
            for x in inputs
        ]
        if resized != list(inputs):
            try:
                yield _answer(op, resized)
            except Exception:  # however the rule refuses this size
                continue


def _reshaped(result: Tensor | Bundle, shapes: Iterator[list[int]]) -> Tensor | Bundle:
    if isinstance(result, Tensor):
        return result.with_shape(next(shapes))
    return Bundle(tuple(item and _reshaped(item, shapes) for item in result.items), result.names)
