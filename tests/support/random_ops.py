"""Random calls of every primitive, each with the same computation in plain PyTorch.

A draw is valid if its reference runs. Where the language is stricter than PyTorch, the reference
says so with `require`. Nothing here imports nnspec.
"""

import operator
from collections.abc import Callable
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

DTYPES = {"float": torch.float64, "int": torch.long, "bool": torch.bool}
REFUSALS = (RuntimeError, ValueError, IndexError, TypeError, AssertionError, ZeroDivisionError)
GENERATORS, REWRITTEN = {}, {}
# These have no `bias` argument in torch 2.10.
LATE_BIAS = ("BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "InstanceNorm2d", "GroupNorm")


class Draw(NamedTuple):
    arguments: dict
    inputs: list[tuple[list[int], str]]  # the written shape and the dtype of each
    # Makes the reference, which takes one sample of each input, with a batch axis of 1.
    reference: Callable[[], Callable]
    sources: tuple[int, ...] = ()  # the inputs that should be the same for every sample
    not_imported: str = ""  # why `import` refuses this call, if it does
    not_exported: str = ""  # why its ONNX form may give another result, if it may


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


@generates("Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d")
def convolution(rng, name):
    axes, groups = int(name[-2]), rng.choice([1, 1, 2, 3])
    channels, out = nudged(rng, [groups * rng.randint(1, 2), groups * rng.randint(1, 2)])
    margins = [per_axis(rng, axes, 0, 2) for _ in range(3)]
    arguments = {"out_channels": out, "kernel_size": per_axis(rng, axes, 1, 3)}
    arguments |= {"groups": groups} if groups > 1 else {}
    arguments |= stated(rng, "in_channels", channels) | some(
        rng,
        stride=[per_axis(rng, axes, 1, 3)],
        dilation=[per_axis(rng, axes, 1, 2)],
        bias=[True, False],
    )
    if "Transpose" in name:
        arguments |= some(rng, padding=margins, output_padding=[per_axis(rng, axes, 0, 1)])
    else:
        modes = ["zeros", "reflect", "replicate", "circular"]
        arguments |= some(rng, padding=[*margins, "same", "valid"], padding_mode=modes)

    def rule():
        require(smallest(arguments, "padding", "output_padding") >= 0, "padding does not crop")
        require(smallest(arguments, "kernel_size", "stride", "dilation") > 0, "windows move")
        one_for_each(arguments, axes)

    sizes = [channels, *shape(rng, axes, 7)]
    kind = dtype(rng, "float")
    draw = float_layer(name, arguments, sizes, kind, rule, spatial=[axes], in_channels=channels)
    mode = arguments.get("padding_mode", "zeros")
    if (axes == 3 and mode != "zeros") or (axes == 1 and mode == "circular"):
        return draw._replace(not_imported="its padding is a call of its own, which no op matches")
    if np.any(
        np.resize(arguments.get("output_padding", 0), axes)
        >= np.resize(arguments.get("stride", 1), axes)
    ):
        return draw._replace(not_exported="onnxruntime needs `output_padding` below the stride")
    return draw


def smallest(arguments, *names):
    values = [arguments.get(name) for name in names]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return min((item for item in items if isinstance(item, int)), default=1)


def one_for_each(arguments, axes):
    lists = [value for value in arguments.values() if isinstance(value, list)]
    require(all(len(value) == axes for value in lists), "a list has one value for each axis")


@generates("MaxPool1d MaxPool2d MaxPool3d AvgPool1d AvgPool2d AvgPool3d")
def pool(rng, name):
    axes = int(name[-2])
    options = {"stride": [per_axis(rng, axes, 1, 3)], "padding": [per_axis(rng, axes, 0, 1)]}
    if "Max" in name:
        options |= {"dilation": [per_axis(rng, axes, 1, 2)], "return_indices": [False]}
    else:
        options |= {"count_include_pad": [True, False]}
        options |= {"divisor_override": [None, 3]} if axes > 1 else {}
    arguments = {"kernel_size": per_axis(rng, axes, 1, 4)}
    arguments |= some(rng, ceil_mode=[True, True, False], **options)
    sizes = [rng.randint(1, 3), *shape(rng, axes, 8)]
    return float_layer(name, arguments, sizes, dtype(rng, "float"), spatial=[axes])


@generates("AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d AdaptiveMaxPool2d")
def adaptive_pool(rng, name):
    axes = int(name[-2])
    size = per_axis(rng, axes, 1, 5)
    if isinstance(size, list) and axes > 1:
        size = [None if rarely(rng, 0.3) else item for item in size]
    arguments, sizes = {"output_size": size}, shape(rng, axes + 1)
    kind = dtype(rng, "float")
    return float_layer(
        name, arguments, sizes, kind, lambda: one_for_each(arguments, axes), spatial=[axes]
    )


@generates("Upsample")
def upsample(rng, name):
    axes = rng.choice([1, 2, 2, 3])
    smooth = [["linear"], ["bilinear", "bicubic"], ["trilinear"]][axes - 1]
    scales = [rng.choice([2, 3, 0.5, 1.5, 0.7, 2.3, 1]) for _ in range(axes)]
    targets = [{"size": per_axis(rng, axes, 1, 7)}, {"scale_factor": rng.choice([scales, *scales])}]
    arguments = rng.choice([{}, targets[0] | targets[1]] if rarely(rng) else targets)
    arguments["mode"] = rng.choice(["nearest", "nearest-exact", "area", "bilinear", *smooth * 2])
    if arguments["mode"] in smooth or rarely(rng):
        arguments |= some(rng, align_corners=[True, False, None])
    arguments |= some(rng, recompute_scale_factor=[True, False, None])
    return float_layer(name, arguments, shape(rng, axes + 1), dtype(rng, "float"))


@generates("PixelShuffle PixelUnshuffle")
def shuffle(rng, name):
    factor, (channels, height, width) = rng.randint(1, 3), [rng.randint(1, 3) for _ in range(3)]
    if name == "PixelShuffle":
        arguments, sizes = {"upscale_factor": factor}, [channels * factor**2, height, width]
    else:
        arguments, sizes = {"downscale_factor": factor}, [channels, height * factor, width * factor]
    sizes = nudged(rng, sizes, 0.3)[rarely(rng) :]
    return float_layer(name, arguments, sizes, dtype(rng, "float"), spatial=[2])


@generates("ZeroPad1d ZeroPad2d ZeroPad3d ConstantPad1d ConstantPad2d CircularPad2d")
@generates("ReflectionPad1d ReflectionPad2d ReplicationPad1d ReplicationPad2d")
def pad(rng, name):
    axes, fills = int(name[-2]), name.startswith(("Zero", "Constant"))
    arguments = {"padding": per_axis(rng, 2 * axes, -2 if fills else 0, 3)}
    sizes = shape(rng, axes + (rng.randint(0, 1) if fills else 1))

    def rule():
        one_for_each(arguments, 2 * axes)
        require(len(sizes) >= axes, "the batch axis stays as it is")
        require(fills or smallest(arguments, "padding") >= 0, "only filled padding crops")

    if name.startswith("Zero"):
        return layer(name, arguments, sizes, dtype(rng), rule)
    arguments |= {"value": rng.choice([0, -2, 1.5])} if fills else {}
    spatial = None if fills else [axes]
    return float_layer(name, arguments, sizes, dtype(rng, "float"), rule, spatial=spatial)


@generates("BatchNorm1d BatchNorm2d BatchNorm3d InstanceNorm2d")
def channel_norm(rng, name):
    spatial = [0, 1] if name == "BatchNorm1d" else [int(name[-2])]
    sizes = [rng.randint(1, 4), *shape(rng, rng.choice(spatial))]
    arguments = stated(rng, "num_features", sizes[0]) | some(
        rng,
        eps=[1e-3, 0.1],
        momentum=[0.03, None],
        affine=[True, False],
        bias=[True, False],
        track_running_stats=[True, False],
    )

    def rule():
        require(arguments.get("num_features", sizes[0]) == sizes[0], "a stated width is checked")
        require("Batch" in name or prod(sizes[1:]) > 1, "it runs in training mode too")

    kind = dtype(rng, "float")
    draw = float_layer(name, arguments, sizes, kind, rule, spatial=spatial, num_features=sizes[0])
    if "Batch" in name and not arguments.get("track_running_stats", True):
        return draw._replace(not_imported="it mixes the samples even in evaluation mode")
    return draw


@generates("GroupNorm")
def group_norm(rng, name):
    groups = rng.randint(1, 3)
    sizes = [*nudged(rng, [groups * rng.randint(1, 3)]), *shape(rng)[:2]][rarely(rng) :]
    channels = sizes[0] if sizes else groups
    arguments = {"num_groups": groups} | stated(rng, "num_channels", channels)
    arguments |= some(rng, eps=[1e-3, 0.1], affine=[True, False], bias=[True, False])

    def rule():
        require(arguments.get("num_channels", channels) == channels, "a stated width is checked")

    return float_layer(name, arguments, sizes, dtype(rng, "float"), rule, num_channels=channels)


@generates("LayerNorm RMSNorm")
def feature_norm(rng, name):
    sizes = shape(rng)
    last = sizes[-1] if sizes else 1
    options = {"bias": [True, False]} if name == "LayerNorm" else {}
    arguments = some(
        rng,
        normalized_shape=[last, nudged(rng, sizes[-2:], 0.3), nudged(rng, sizes)],
        eps=[1e-3, 0.1],
        elementwise_affine=[True, False],
        **options,
    )

    def rule():
        require(sizes, "the batch axis is not normalised")

    return float_layer(name, arguments, sizes, dtype(rng, "float"), rule, normalized_shape=last)


@generates("Linear")
def linear(rng, name):
    sizes = shape(rng)
    width = sizes[-1] if sizes else 1
    arguments = {"out_features": rng.randint(0, 6)} | stated(rng, "in_features", width)
    arguments |= some(rng, bias=[True, False])

    def rule():
        require(sizes, "the batch axis is not mapped")

    return layer(name, arguments, sizes, dtype(rng, "float"), rule, in_features=width)


@generates("Embedding")
def embedding(rng, name):
    arguments = {"num_embeddings": rng.randint(3, 5), "embedding_dim": rng.randint(0, 6)}
    arguments |= some(rng, padding_idx=[None, *range(-6, 6)])
    return layer(name, arguments, shape(rng), dtype(rng, "int"))


@generates("Lookup")
def lookup(rng, name):
    table, indices = [rng.randint(3, 5), *shape(rng)[:2]], (shape(rng), dtype(rng, "int"))

    def pick(rows, picks):
        require(picks.dtype == torch.long, "a bool index would make the shape depend on the data")
        return rows[picks]

    return Draw({}, [(table, dtype(rng)), indices], unbatched(pick), sources=(0,))


ACTIVATIONS = {
    "LeakyReLU": {"negative_slope": [0.2, -1, 0], "inplace": [True, False]},
    "ELU": {"alpha": [0.5, 2], "inplace": [True, False]},
    "GELU": {"approximate": ["none", "tanh", "fast"]},
    "Softplus": {"beta": [0.5, 3], "threshold": [1, 0.2]},
    "Sigmoid": {},
    "Tanh": {},
    "Dropout": {"p": [0, 0.2, 1, 1.5, -0.1], "inplace": [True, False]},
    "Dropout1d": {"p": [0, 0.2, 1, 1.5], "inplace": [True, False]},
    "Dropout2d": {"p": [0, 0.2, 1, 1.5], "inplace": [True, False]},
}


@generates(" ".join(["ReLU ReLU6 SiLU Mish Hardswish Hardsigmoid", *ACTIVATIONS]))
def activation(rng, name):
    arguments = some(rng, **ACTIVATIONS.get(name, {"inplace": [True, False]}))
    rank, spatial = {"Dropout1d": (2, [1]), "Dropout2d": (3, [2])}.get(name, (None, None))
    return float_layer(name, arguments, shape(rng, rank), dtype(rng), spatial=spatial)


@generates("Identity", Identity="it makes no call")
def identity(rng, name):
    inputs = [(shape(rng), dtype(rng))] * (1 + rarely(rng, 0.3))
    return Draw({}, inputs, nn.Identity)


@generates("Softmax LogSoftmax")
def softmax(rng, name):
    sizes = shape(rng)
    dim = axis(rng, len(sizes))
    kind = dtype(rng, "float")
    return layer(name, {"dim": dim}, sizes, kind, lambda: spares_batch(dim, len(sizes) + 1))


@generates("Flatten")
def flatten(rng, name):
    sizes = shape(rng)
    arguments = some(rng, start_dim=[axis(rng, len(sizes))], end_dim=[axis(rng, len(sizes))])
    dims = [arguments.get("start_dim", 1), arguments.get("end_dim", -1)]
    return layer(name, arguments, sizes, dtype(rng), lambda: spares_batch(dims, len(sizes) + 1))


def factors(rng, total):
    """Sizes whose product is `total`, give or take a mistake; some are -1."""
    found = []
    for _ in range(rng.randint(0, 2)):
        found.append(rng.choice([n for n in range(1, total + 1) if total % n == 0]))
        total //= found[-1]
    return [-1 if rarely(rng, 0.25) else size for size in nudged(rng, [*found, total])]


@generates("Unflatten")
def unflatten(rng, name):
    sizes = shape(rng, most=8)
    dim = axis(rng, len(sizes))
    arguments = {"dim": dim, "unflattened_size": factors(rng, [1, *sizes][dim % (len(sizes) + 1)])}
    return layer(name, arguments, sizes, dtype(rng), lambda: spares_batch(dim, len(sizes) + 1))


@generates("Reshape")
def reshape(rng, name):
    sizes = shape(rng)
    wanted = [] if rarely(rng) else factors(rng, prod(sizes))
    return Draw({"shape": wanted}, [(sizes, dtype(rng))], unbatched(lambda x: x.reshape(wanted)))


@generates("Expand")
def expand(rng, name):
    full = shape(rng)
    wanted = [-1 if rarely(rng, 0.2) else size for size in full][rarely(rng) :]
    inputs = [(broadcastable(rng, full), dtype(rng))]
    return Draw({"shape": wanted}, inputs, unbatched(lambda x: x.expand(wanted)))


def along(arguments, inputs, dims, function, added=0):
    """A draw whose reference counts axes with the batch, which `dims` must leave alone."""

    def reference():
        spares_batch(dims, len(inputs[0][0]) + 1 + added)
        return function

    return Draw(arguments, inputs, reference)


@generates("Transpose")
def transpose(rng, name):
    sizes = shape(rng)
    a, b = axis(rng, len(sizes)), axis(rng, len(sizes))
    return along({"dim0": a, "dim1": b}, [(sizes, dtype(rng))], [a, b], lambda x: x.transpose(a, b))


@generates("Permute")
def permute(rng, name):
    sizes = shape(rng)
    rank = len(sizes) + 1
    dims = (
        rng.sample(range(rank), rank) if rarely(rng) else [0, *rng.sample(range(1, rank), rank - 1)]
    )
    dims = [dim - rank * rarely(rng, 0.3) for dim in nudged(rng, dims)]

    def reference():
        require(dims[0] in (0, -rank), "the batch axis stays as it is")
        return lambda x: x.permute(dims)

    return Draw({"dims": dims}, [(sizes, dtype(rng))], reference)


@generates("Roll")
def roll(rng, name):
    sizes = shape(rng)
    dims = [axis(rng, len(sizes)) for _ in range(rng.randint(1, 2))]
    shifts = [rng.randint(-7, 7) for _ in range(len(dims) + rarely(rng))]
    dims, shifts = (v[0] if len(v) == 1 and rarely(rng, 0.6) else v for v in (dims, shifts))
    arguments = {"shifts": shifts, "dims": dims}
    return along(arguments, [(sizes, dtype(rng))], dims, lambda x: torch.roll(x, shifts, dims))


@generates("Concat Stack")
def join(rng, name):
    sizes, stacks = shape(rng), name == "Stack"
    dim = axis(rng, len(sizes) + stacks)
    inputs = []
    for _ in range(rng.randint(1, 3)):
        own = nudged(rng, sizes)[rarely(rng, 0.05) :]
        if not stacks and 0 < abs(dim) <= len(own):
            own[dim - (dim > 0)] = rng.randint(1, 4)
        inputs.append((own, dtype(rng)))
    function = torch.stack if stacks else torch.cat
    return along({"dim": dim}, inputs, dim, lambda *xs: function(xs, dim), added=stacks)


@generates("Chunk")
def chunk(rng, name):
    chunks = rng.randint(1, 3)
    sizes = nudged(rng, [size * chunks for size in shape(rng, most=2)], 0.4)
    dim = axis(rng, len(sizes))

    def cut(x):
        require(x.shape[dim] % chunks == 0, "the parts are equal")
        return list(x.chunk(chunks, dim))

    return along({"chunks": chunks, "dim": dim}, [(sizes, dtype(rng))], dim, cut)


@generates("Split")
def split(rng, name):
    parts, sizes = shape(rng, rng.randint(1, 3), 3), shape(rng)
    dim = axis(rng, len(sizes))
    if 0 < abs(dim) <= len(sizes):
        sizes[dim - (dim > 0)] = max(1, sum(parts) + rarely(rng))
    inputs = [(sizes, dtype(rng))]
    return along({"sizes": parts, "dim": dim}, inputs, dim, lambda x: list(x.split(parts, dim)))


@generates("Slice")
def slice_(rng, name):
    sizes, bounds = shape(rng, most=7), [None, *range(-8, 9)]
    dim, given = axis(rng, len(sizes)), some(rng, start=bounds, stop=bounds, step=[1, 2, 2, 3, -1])
    cut = slice(given.get("start"), given.get("stop"), given.get("step"))
    inputs = [(sizes, dtype(rng))]
    return along(
        {"dim": dim} | given, inputs, dim, lambda x: x.movedim(dim, 0)[cut].movedim(0, dim)
    )


BINARY = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Sub": operator.sub,
    "Div": operator.truediv,
    "Gt": operator.gt,
    "Ge": operator.ge,
    "Lt": operator.lt,
    "Le": operator.le,
    "Eq": operator.eq,
    "Ne": operator.ne,
}


@generates(" ".join(BINARY))
def binary(rng, name):
    sizes, count = shape(rng), rng.choice([1, 1, 2, 2, 2, 3])
    numbers = [rng.choice([0, 1, 2, -3, 0.1, -1.5, 2.0])] * ((count == 1) != rarely(rng))
    inputs = [(broadcastable(rng, sizes), dtype(rng)) for _ in range(count)]

    def combine(*xs):
        require(len(xs) + len(numbers) > 1, "there are two operands")
        chained = name in ("Add", "Mul") and not numbers
        require(chained or len(xs) + len(numbers) == 2, "only tensors are chained")
        require(name != "Div" or numbers != [0], "nothing is divided by the number 0")
        return reduce(BINARY[name], [*xs, *numbers])

    return Draw({"other": numbers[0]} if numbers else {}, inputs, unbatched(combine))


@generates("Where")
def where(rng, name):
    yes, no = (rng.choice([0, 1, -4, 0.1, -1e9, 2.0]) for _ in range(2))
    inputs = [(shape(rng), "bool" if rarely(rng, 0.7) else dtype(rng))]
    return Draw({"input": yes, "other": no}, inputs, unbatched(lambda x: torch.where(x, yes, no)))


@generates("Exp Log Sqrt Rsqrt Erf Sin Cos Abs")
def unary(rng, name):
    inputs = [(shape(rng), dtype(rng))] * (1 + rarely(rng, 0.2))
    return Draw({}, inputs, unbatched(getattr(torch, name.lower())))


@generates("Pow")
def power(rng, name):
    exponent, inputs = rng.choice([2, 3, -1, 0.5]), [(shape(rng), dtype(rng))] * (1 + rarely(rng))
    return Draw({"exponent": exponent}, inputs, unbatched(lambda x: x.double() ** exponent))


@generates("Clamp")
def clamp(rng, name):
    arguments = some(rng, min=[0, -0.5, 1], max=[0.2, 6, -1])

    def limit(x):
        require(x.is_floating_point(), "it takes floats")
        require(arguments.get("min", -9) <= arguments.get("max", 9), "the range is not empty")
        return x.clamp(**arguments)

    return Draw(arguments, [(shape(rng), dtype(rng, "float"))], unbatched(limit))


@generates("Choose Maximum Minimum")
def elementwise_choice(rng, name):
    sizes, kinds = shape(rng), [dtype(rng, "bool")] * (name == "Choose") + [dtype(rng), dtype(rng)]
    function = torch.where if name == "Choose" else getattr(torch, name.lower())
    return Draw({}, [(broadcastable(rng, sizes), kind) for kind in kinds], unbatched(function))


@generates("Cumsum Unbind Select Flip")
def on_an_axis(rng, name):
    sizes = shape(rng)
    dim, index = axis(rng, len(sizes)), rng.randint(-3, 3)
    dims = [dim, axis(rng, len(sizes))][: rng.randint(1, 2)]
    arguments, function = {
        "Cumsum": ({"dim": dim}, lambda x: x.cumsum(dim)),
        "Unbind": ({"dim": dim}, lambda x: list(x.unbind(dim))),
        "Select": ({"dim": dim, "index": index}, lambda x: x.select(dim, index)),
        "Flip": ({"dims": dims}, lambda x: x.flip(dims)),
    }[name]
    return along(arguments, [(sizes, dtype(rng))], arguments.get("dims", dim), function)


@generates("IndexSelect")
def index_select(rng, name):
    sizes = [size + 2 for size in shape(rng)]  # every random index is in range
    dim, picks = axis(rng, len(sizes)), (shape(rng, 1), dtype(rng, "int"))

    def pick(x, indices):
        require(indices.dim() == 2, "the indices are one list")
        return x.index_select(dim, indices[0])

    return along({"dim": dim}, [(sizes, dtype(rng)), picks], dim, pick)._replace(sources=(1,))


@generates("Convolve")
def convolve(rng, name):
    axes, groups = rng.randint(1, 3), rng.choice([1, 1, 2])
    out, each = groups * rng.randint(1, 2), rng.randint(1, 2)
    kernel = nudged(rng, [out, each, *(rng.randint(1, 3) for _ in range(axes))])
    shapes = [[groups * each, *(rng.randint(2, 6) for _ in range(axes))], kernel]
    shapes += [nudged(rng, [out])] * rarely(rng, 0.5)
    arguments = {"groups": groups} | some(rng, stride=[2], padding=[1, [1] * axes], dilation=[2])

    def slide(x, *weights):
        require(all(each.is_floating_point() for each in (x, *weights)), "it takes floats")
        return getattr(F, f"conv{axes}d")(x, *(weight[0] for weight in weights), **arguments)

    inputs = [(sizes, dtype(rng, "float")) for sizes in shapes]
    return Draw(arguments, inputs, lambda: slide, sources=(1, 2))


@generates("Mean Sum Amax Argmax")
def reduction(rng, name):
    sizes = shape(rng)
    dims = [axis(rng, len(sizes)) for _ in range(rng.randint(0, 2))]
    dim = dims if rarely(rng, 0.1 if name == "Argmax" else 0.4) else axis(rng, len(sizes))
    arguments = {"dim": dim} | some(rng, keepdim=[True, False])
    function = getattr(torch, name.lower())
    return along(arguments, [(sizes, dtype(rng))], dim, lambda x: function(x, **arguments))


@generates("TopK")
def top_k(rng, name):
    sizes, kind = shape(rng), dtype(rng)
    arguments = {"k": rng.randint(1, 3)} | some(
        rng, dim=[axis(rng, len(sizes))], largest=[True, False], sorted=[True, False]
    )
    dim = arguments.get("dim", -1)
    draw = along(arguments, [(sizes, kind)], dim, lambda x: list(x.topk(**arguments)))
    if kind == "int" or not arguments.get("sorted", True):
        return draw._replace(
            not_exported="each runtime orders ties and unsorted results its own way"
        )
    return draw


def product_dtypes(rng, count):
    usual = rng.choice(["float", "float", "float", "int"])
    return [dtype(rng, usual) for _ in range(count)]


def of_one_numeric_dtype(xs):
    require(len({x.dtype for x in xs}) == 1 and xs[0].dtype != torch.bool, "products are numeric")


@generates("MatMul")
def matmul(rng, name):
    leading, (rows, inner, columns) = shape(rng)[:2], [rng.randint(1, 4) for _ in range(3)]
    left = [inner] if rarely(rng, 0.25) else [*broadcastable(rng, leading), rows, inner]
    right = [inner] if rarely(rng, 0.25) else [*broadcastable(rng, leading), inner, columns]
    shapes = [nudged(rng, left), [] if rarely(rng, 0.05) else right]

    def product(a, b):
        of_one_numeric_dtype([a, b])
        return a @ b

    return Draw({}, list(zip(shapes, product_dtypes(rng, 2), strict=True)), unbatched(product))


@generates("Einsum")
def einsum(rng, name):
    sizes = {letter: rng.randint(1, 4) for letter in "aijK"}
    hidden = shape(rng)[:2] if rarely(rng, 0.3) else None
    terms, shapes = [], []
    for _ in range(rng.choice([1, 2, 2, 2, 3])):
        pick = rng.choices if rarely(rng) else rng.sample
        letters = pick(list(sizes), k=rng.randint(0, 3))
        own = nudged(rng, [1 if rarely(rng) else sizes[letter] for letter in letters])
        if hidden is not None:
            place = rng.randint(0, len(letters))
            letters.insert(place, "...")
            own[place:place] = broadcastable(rng, hidden)
        terms.append("".join(letters))
        shapes.append(own)
    used = [letter for letter in sizes if letter in "".join(terms) or rarely(rng, 0.03)]
    used = rng.sample(used, rng.randint(0, len(used))) + ["..."] * (hidden is not None)
    result, batch = "".join(rng.sample(used, len(used))), "" if rarely(rng, 0.05) else "b"
    equation = f"{', '.join(f'b{term}' for term in terms)} -> {batch}{result}"

    def product(*xs):
        require(batch, "the batch axis stays as it is")
        of_one_numeric_dtype(xs)
        return torch.einsum(f"{','.join(terms)}->{result}", *xs)

    inputs = list(zip(shapes, product_dtypes(rng, len(shapes)), strict=True))
    return Draw({"equation": equation}, inputs, unbatched(product))


@generates("ScaledDotProductAttention")
def attention(rng, name):
    heads, (queries, keys, width, out) = shape(rng)[:2], [rng.randint(1, 4) for _ in range(4)]
    shapes = [[*heads, queries, width], [*heads, keys, width], [*heads, keys, out]]
    inputs = [
        (nudged(rng, sizes, 0.07), "int" if rarely(rng, 0.03) else "float") for sizes in shapes
    ]
    if rarely(rng, 0.5):
        inputs.append((broadcastable(rng, [*heads, queries, keys]), dtype(rng)))
    arguments = some(rng, scale=[None, 0.3, 1, -2.0], is_causal=[True, False])

    def attend(q, k, v, mask=None):
        require(q.shape[:-2] == k.shape[:-2] == v.shape[:-2], "each head has its own keys")
        require(mask is None or not arguments.get("is_causal"), "there is one mask")
        if mask is not None:
            mask = mask.expand(*q.shape[:-1], k.shape[-2])
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            return F.scaled_dot_product_attention(q, k, v, mask, **arguments)

    return Draw(arguments, inputs, unbatched(attend))


@generates("Parameter")
def parameter(rng, name):
    sizes = [size - rarely(rng, 0.3) for size in shape(rng, most=3)]
    arguments = {"shape": sizes} | some(rng, init=[0, 1, -0.5, "normal"])
    arguments |= some(rng, std=[0.02, 3]) if arguments.get("init") == "normal" else {}
    arguments |= some(rng, trained=[True, False])
    if rarely(rng, 0.3):
        arguments = {"shape": sizes, "init": [1] * (prod(sizes) + rarely(rng))}
        arguments |= some(rng, trained=[True, False])

    class Holder(nn.Module):
        def __init__(self):
            super().__init__()
            if isinstance(arguments.get("init"), list):
                torch.tensor(arguments["init"]).view(sizes)
            self.tensor = nn.Parameter(torch.empty(sizes), arguments.get("trained", True))

        def forward(self):
            return self.tensor[None]

    return Draw(arguments, [], Holder)


@generates("Constant")
def constant(rng, name):
    kind, sizes = dtype(rng), shape(rng, most=3)
    numbers = {"float": [0, 2, -0.1, 1e-7], "int": [0, 1, -5], "bool": [True, False]}[kind]

    def nested(sizes):
        return [nested(sizes[1:]) for _ in range(sizes[0])] if sizes else rng.choice(numbers)

    value = nested(rng.choice([[], sizes, [prod(sizes)]]))
    value = [value, [value]] if rarely(rng) else value
    arguments = {"value": value} | some(rng, shape=[nudged(rng, sizes, 0.3)] * 3 + [None])
    arguments |= {} if kind == "float" else {"dtype": kind}

    def make():
        tensor, wanted = torch.tensor(value, dtype=DTYPES[kind]), arguments.get("shape")
        if wanted is None:
            return tensor
        return tensor.reshape(wanted) if tensor.dim() else tensor.expand(wanted)

    return Draw(arguments, [], unbatched(make))


@generates("Arange")
def arange(rng, name):
    arguments = {"end": rng.choice([1, 4, 7, 2.5, 3.0, -3])} | some(
        rng, start=[0, 1, -2, 0.5, 6], step=[1, 2, 3, 0.1, 0.7, -1, 0], dtype=[None, "float", "int"]
    )
    bounds = [arguments.get("start", 0), arguments["end"], arguments.get("step", 1)]

    def make():
        whole = all(isinstance(bound, int) for bound in bounds)
        require(whole or arguments.get("dtype") != "int", "fractions are not cut to integers")
        return torch.arange(*bounds, dtype=DTYPES.get(arguments.get("dtype")))

    return Draw(arguments, [], unbatched(make))
