"""What flows along a wire: a tensor's type, a list of them, or nothing.

A size that depends on an axis of the model's input is a `Size`, an int that remembers those
axes through arithmetic. Whatever builds such a size into the model calls `fixed`, and the
compiled model then refuses other sizes on those axes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from nnspec.core.diagnostics import Fault

# `float` follows the model's precision. `precise` does too, but never goes below float32.
Dtype = Literal["bool", "int", "float", "precise"]
DTYPES: tuple[Dtype, ...] = ("bool", "int", "float")  # those that a spec can store or take
PROMOTION: tuple[Dtype, ...] = (*DTYPES, "precise")
Shape: TypeAlias = tuple[int, ...]


@dataclass(eq=False)
class Axis:
    """One written axis of a model input."""

    name: str
    size: int
    pinned: bool = False
    stride: int = 1  # the most that any layer has shrunk it
    largest: int | None = None  # the spec's `max_shape`

    def pin(self) -> None:
        """Builds its size into the model."""
        self.pinned = True


class BatchAxis(Axis):
    """The batch, once `AcrossBatch` has made it a written axis."""

    def pin(self) -> None:
        hint = "a model takes any batch size, so no weight or setting may depend on it"
        raise Fault("batch-axis", "the batch size cannot be built into the model", hint=hint)


BATCH_AXIS = BatchAxis("batch", 1)


class Tracked(int):
    """An int whose subclass decides what the results of shape arithmetic remember."""

    @classmethod
    def combine(cls, symbol: str, left: int, right: int, value: int) -> int:
        raise NotImplementedError


def _track(name: str, symbol: str) -> None:
    def forwards(self: Tracked, other: Any) -> Any:
        value = function(self, other)
        return value if value is NotImplemented else self.combine(symbol, self, other, value)

    def backwards(self: Tracked, other: Any) -> Any:
        value = reflected(self, other)
        return value if value is NotImplemented else self.combine(symbol, other, self, value)

    function, reflected = getattr(int, f"__{name}__"), getattr(int, f"__r{name}__")
    setattr(Tracked, f"__{name}__", forwards)
    setattr(Tracked, f"__r{name}__", backwards)


_track("add", "+")
_track("sub", "-")
_track("mul", "*")
_track("floordiv", "//")


class Size(Tracked):
    """A size that changes with the input's."""

    axes: frozenset[Axis]
    stride: int = 1

    @classmethod
    def combine(cls, symbol: str, left: int, right: int, value: int) -> int:
        size = Size(value)
        if not isinstance(left, Size):
            size.axes = axes_of(right)
            return size
        size.axes = left.axes | right.axes if isinstance(right, Size) else left.axes
        size.stride = left.stride
        if symbol == "*" and right > 0:
            size.stride = max(1, size.stride // int(right))
        if symbol == "//" and right > 0:
            size.stride *= int(right)
            for axis in left.axes:
                axis.stride = max(axis.stride, size.stride)
        return size


class BatchSize(Size):
    """The size of the batch as a written axis. It is 1, so that costs stay those of one sample."""

    axes = frozenset([BATCH_AXIS])

    def __new__(cls, value: int = 1) -> BatchSize:
        return super().__new__(cls, value)

    def __str__(self) -> str:
        return "batch"


class Measure(float):
    """A fraction that changes with the input's size, such as `x.shape[2] / 2`."""

    axes: frozenset[Axis]


_NO_AXES: frozenset[Axis] = frozenset()


def axes_of(value: object) -> frozenset[Axis]:
    if isinstance(value, tuple):
        return _NO_AXES.union(*[axes_of(item) for item in value if type(item) is not int])
    return getattr(value, "axes", _NO_AXES)


def varying(value: Any, axes: Iterable[Axis]) -> Any:
    """`value`, with each number in it marked as depending on `axes` too."""
    if isinstance(value, tuple):
        return tuple(varying(item, axes) for item in value)
    if not axes or isinstance(value, bool) or not isinstance(value, int | float):
        return value
    marked = Size(value) if isinstance(value, int) else Measure(value)
    marked.axes = axes_of(value).union(axes)
    return marked


def derived(value: int, *sources: object) -> int:
    """A size worked out from `sources` by more than arithmetic."""
    size: int = varying(value, axes_of(sources))
    return size


def fixed(value: Any) -> Any:
    """`value` as built into the model, which pins the input axes that it depends on."""
    if isinstance(value, tuple):
        return tuple(map(fixed, value))
    if not hasattr(value, "axes"):
        return value
    for axis in value.axes:
        axis.pin()
    return int(value) if isinstance(value, Size) else float(value)


def common(left: int, right: int) -> int:
    """The size of two equal axes. If only one of them could vary, it no longer may."""
    if isinstance(left, Size) != isinstance(right, Size):
        fixed((left, right))
        return int(left)
    return left


@dataclass(frozen=True, slots=True)
class Tensor:
    shape: Shape  # as written, without the batch axis
    dtype: Dtype = "float"
    batched: bool = True  # false for a source, whose batch of 1 stretches to fit
    bare: bool = False  # true after `Unbatch`, which drops even that

    @property
    def rank(self) -> int:
        """The number of axes in PyTorch, where the batch counts."""
        return len(self.shape) + 1

    def with_shape(self, shape: Iterable[int]) -> Tensor:
        return Tensor(tuple(shape), self.dtype, self.batched)

    def written_at(self, batch: int) -> Shape:
        """Its written shape in a run with this many samples."""
        return tuple(batch if isinstance(size, BatchSize) else size for size in self.shape)

    def shape_at(self, batch: int) -> Shape:
        """Its shape in PyTorch, in a run with this many samples."""
        if self.bare:
            return self.written_at(batch)
        return (batch if self.batched else 1, *self.written_at(batch))

    def __str__(self) -> str:
        return show_shape(self.shape) + ("" if self.dtype == "float" else f" ({self.dtype})")


@dataclass(frozen=True, slots=True)
class Bundle:
    """The language's list: several results, named if they are a block's outputs."""

    items: tuple[Value, ...]
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"[{', '.join('none' if item is None else str(item) for item in self.items)}]"


Value: TypeAlias = Tensor | Bundle | None


def show_shape(shape: Iterable[object]) -> str:
    return " × ".join(map(str, shape)) or "a scalar"


def without_ones(shape: Iterable[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


def leaves(value: Value, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Value]]:
    """Every tensor or `none` inside `value`, with the indices that lead to it."""
    if isinstance(value, Bundle):
        for index, item in enumerate(value.items):
            yield from leaves(item, (*path, index))
    else:
        yield path, value


def item_at(value: Value, path: Iterable[int]) -> Value:
    for index in path:
        assert isinstance(value, Bundle)
        value = value.items[index]
    return value


def tensors(value: Value) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, Tensor)]


def identity(value: Value) -> object:
    """A hashable key that, unlike equality, tells varying sizes from fixed ones."""
    if isinstance(value, Tensor):
        return value, tuple(getattr(size, "axes", None) for size in value.shape)
    if isinstance(value, Bundle):
        return value.names, tuple(map(identity, value.items))
    return None


def shape_data(value: Value) -> Any:
    """A shape as a list of ints, and a list of tensors as a list of those.

    The axis that `AcrossBatch` makes is the word `batch`.
    """
    if isinstance(value, Bundle):
        return [shape_data(item) for item in value.items]
    if value is None:
        return None
    return [str(size) if isinstance(size, BatchSize) else int(size) for size in value.shape]
