"""Arithmetic, comparisons and functions of each element."""

import operator
from functools import reduce

import torch
from support.random_ops.draws import (
    Draw,
    broadcastable,
    dtype,
    generates,
    rarely,
    require,
    shape,
    some,
    unbatched,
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
