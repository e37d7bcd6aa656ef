"""Ops without inputs."""

from math import prod

import torch
from support.random_ops.draws import (
    DTYPES,
    Draw,
    dtype,
    generates,
    nudged,
    rarely,
    require,
    shape,
    some,
    unbatched,
)
from torch import nn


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
