"""Norms, linear layers, embeddings and activations."""

from math import prod

from support.random_ops.draws import (
    Draw,
    axis,
    dtype,
    float_layer,
    generates,
    layer,
    nudged,
    rarely,
    require,
    shape,
    some,
    spares_batch,
    stated,
)
from torch import nn


@generates("BatchNorm1d BatchNorm2d BatchNorm3d InstanceNorm1d InstanceNorm2d InstanceNorm3d")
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


IN_PARTS = "PyTorch writes it with simpler calls"
ACTIVATIONS = {
    "LeakyReLU": {"negative_slope": [0.2, -1, 0], "inplace": [True, False]},
    "ELU": {"alpha": [0.5, 2], "inplace": [True, False]},
    "GELU": {"approximate": ["none", "tanh", "fast"]},
    "Softplus": {"beta": [0.5, 3], "threshold": [1, 0.2]},
    "CELU": {"alpha": [0.5, 2, 0], "inplace": [True, False]},
    "SELU": {"inplace": [True, False]},
    "RReLU": {"lower": [0, 0.2, 0.6], "upper": [0.4, 0.5]},
    "PReLU": {"num_parameters": [1, 2, 3], "init": [0.1]},
    "Hardtanh": {"min_val": [-0.5, 0, 2], "max_val": [0.3, 2], "inplace": [True, False]},
    "Hardshrink": {"lambd": [0.2, 1]},
    "Softshrink": {"lambd": [0.2, 1, -1]},
    "LogSigmoid": {},
    "Softsign": {},
    "Tanhshrink": {},
    "AlphaDropout": {"p": [0, 0.2, 1.5], "inplace": [True, False]},
    "Dropout3d": {"p": [0, 0.2, 1, 1.5], "inplace": [True, False]},
    "Sigmoid": {},
    "Tanh": {},
    "Dropout": {"p": [0, 0.2, 1, 1.5, -0.1], "inplace": [True, False]},
    "Dropout1d": {"p": [0, 0.2, 1, 1.5], "inplace": [True, False]},
    "Dropout2d": {"p": [0, 0.2, 1, 1.5], "inplace": [True, False]},
}


@generates(
    " ".join(["ReLU ReLU6 SiLU Mish Hardswish Hardsigmoid", *ACTIVATIONS]),
    Softsign=IN_PARTS,
    Tanhshrink=IN_PARTS,
)
def activation(rng, name):
    arguments = some(rng, **ACTIVATIONS.get(name, {"inplace": [True, False]}))
    rank, spatial = {"Dropout1d": (2, [1]), "Dropout2d": (3, [2]), "Dropout3d": (4, [3])}.get(
        name, (None, None)
    )
    return float_layer(name, arguments, shape(rng, rank), dtype(rng), spatial=spatial)


@generates("Identity", Identity="it makes no call")
def identity(rng, name):
    inputs = [(shape(rng), dtype(rng))] * (1 + rarely(rng, 0.3))
    return Draw({}, inputs, nn.Identity)


@generates("Softmax LogSoftmax Softmin GLU", Softmin=IN_PARTS)
def softmax(rng, name):
    sizes = shape(rng)
    dim = axis(rng, len(sizes))
    kind = dtype(rng, "float")
    return layer(name, {"dim": dim}, sizes, kind, lambda: spares_batch(dim, len(sizes) + 1))


@generates("Threshold")
def threshold(rng, name):
    arguments = {"threshold": rng.choice([0, 0.5, -1]), "value": rng.choice([0, 3, -0.5])}
    return float_layer(name, arguments, shape(rng), dtype(rng))


@generates("FeatureAlphaDropout")
def feature_dropout(rng, name):
    sizes = shape(rng)

    def rule():
        require(sizes, "it drops channels")

    return float_layer(name, some(rng, p=[0, 0.2, 1.5]), sizes, dtype(rng, "float"), rule)


@generates("LocalResponseNorm", LocalResponseNorm=IN_PARTS)
def response_norm(rng, name):
    arguments = {"size": rng.randint(1, 4)} | some(rng, alpha=[0.3, 1], beta=[0.5, 2], k=[2, 0.5])
    return float_layer(name, arguments, shape(rng), dtype(rng, "float"))


@generates("Bilinear")
def bilinear(rng, name):
    leading, first, second = shape(rng)[:2], rng.randint(1, 4), rng.randint(1, 4)
    shapes = [[*leading, first], [*nudged(rng, leading, 0.3), second]]
    arguments = {"out_features": rng.randint(1, 4)} | some(rng, bias=[True, False])
    inputs = [(sizes, dtype(rng, "float")) for sizes in shapes]
    return Draw(arguments, inputs, lambda: nn.Bilinear(first, second, **arguments))


@generates("StochasticDepth", StochasticDepth="its code is a Dropout1d of one channel")
def stochastic_depth(rng, name):
    arguments = some(rng, p=[0, 0.2, 1, 1.5])
    return float_layer("Dropout", arguments, shape(rng), dtype(rng))
