"""What a draw is, and the parts that generators are made of."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

DTYPES = {"float": torch.float64, "int": torch.long, "bool": torch.bool}
REFUSALS = (RuntimeError, ValueError, IndexError, TypeError, AssertionError, ZeroDivisionError)
GENERATORS, REWRITTEN = {}, {}
# These have no `bias` argument in torch 2.10.
LATE_BIAS = ("BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm")
LATE_BIAS += ("InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d")


class Draw(NamedTuple):
    arguments: dict
    inputs: list[tuple[list[int], str]]  # the written shape and the dtype of each
    # Makes the reference, which takes one sample of each input, with a batch axis of 1.
    reference: Callable[[], Callable]
    sources: tuple[int, ...] = ()  # the inputs that should be the same for every sample
    not_imported: str = ""  # why `import` refuses this call, if it does
    not_exported: str = ""  # why its ONNX form may give another result, if it may
    random: bool = False  # if true, the reference takes the whole batch, under the model's seed
    after: str = ""  # an op that its input first goes through, to come into range


def generates(names, **rewritten):
    """Registers a generator. Keywords name the ops that are imported as others, and say why."""

    def register(function):
        GENERATORS.update(dict.fromkeys(names.split(), function))
        return function

    REWRITTEN.update(rewritten)
    return register


def require(holds, rule):
    if not holds:
        raise ValueError(rule)


def spares_batch(dims, rank):
    dims = dims if isinstance(dims, list) else [dims]
    require(dims and all(dim not in (0, -rank) for dim in dims), "the batch axis stays as it is")


def unbatched(function):
    """A reference for a function of the written shapes alone."""
    return lambda: lambda *xs: function(*(x[0] for x in xs))[None]


def rarely(rng, chance=0.1):
    return rng.random() < chance


def shape(rng, rank=None, most=5):
    if rank is None or rarely(rng, 0.06):
        rank = rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4])
    return [rng.randint(1, most) for _ in range(rank)]


def dtype(rng, usual=None):
    return usual if usual and not rarely(rng) else rng.choice(["float", "float", "int", "bool"])


def some(rng, **options):
    """A value for about half of the options, so that the defaults are tried too."""
    return {name: rng.choice(values) for name, values in options.items() if rarely(rng, 0.5)}


def axis(rng, rank):
    """An axis of a tensor with `rank` written axes; now and then the batch, or none at all."""
    if not rank or rarely(rng):
        return rng.choice([0, -rank - 1, rank + 1, -rank - 2])
    return rng.choice([1, -1]) * rng.randint(1, rank)


def per_axis(rng, axes, low, high):
    def one():
        return low - 1 if rarely(rng, 0.02) else rng.randint(low, high)

    return one() if rarely(rng, 0.5) else [one() for _ in range(axes + 2 * rarely(rng, 0.04))]


def nudged(rng, sizes, chance=0.15):
    """`sizes`, now and then with one of them changed."""
    wrong = rng.randrange(len(sizes)) if sizes and rarely(rng, chance) else None
    return [size + (n == wrong) for n, size in enumerate(sizes)]


def broadcastable(rng, sizes):
    kept = sizes[rng.choice([0, rng.randint(0, len(sizes))]) :]
    return nudged(rng, [1 if rarely(rng, 0.2) else size for size in kept])


def layer(name, arguments, sizes, kind, rule=lambda: None, spatial=None, **inferred):
    def reference():
        require(spatial is None or len(sizes) - 1 in spatial, "axis 0 is the batch, not channels")
        rule()
        given = {k: tuple(v) if isinstance(v, list) else v for k, v in arguments.items()}
        if name not in LATE_BIAS:
            return getattr(nn, name)(**inferred | given)
        bias = given.pop("bias", True)
        norm = getattr(nn, name)(**inferred | given)
        if not bias:
            norm.bias = None
        return norm

    return Draw(arguments, [(sizes, kind)], reference)


def float_layer(name, arguments, sizes, kind, rule=lambda: None, **options):
    """A layer that takes only floats, though some of PyTorch's kernels allow more."""

    def rules():
        require(kind == "float", "layers take floats")
        rule()

    return layer(name, arguments, sizes, kind, rules, **options)


def stated(rng, name, width):
    return {name: width + rarely(rng, 0.4)} if rarely(rng, 0.2) else {}


def smallest(arguments, *names):
    values = [arguments.get(name) for name in names]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return min((item for item in items if isinstance(item, int)), default=1)


def one_for_each(arguments, axes):
    lists = [value for value in arguments.values() if isinstance(value, list)]
    require(all(len(value) == axes for value in lists), "a list has one value for each axis")


def along(arguments, inputs, dims, function, added=0):
    """A draw whose reference counts axes with the batch, which `dims` must leave alone."""

    def reference():
        spares_batch(dims, len(inputs[0][0]) + 1 + added)
        return function

    return Draw(arguments, inputs, reference)
