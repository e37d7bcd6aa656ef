"""Arithmetic, comparisons and functions of each element."""

import operator
from functools import reduce

import torch
from support.random_ops.draws import (
    DTYPES,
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


@generates("Exp Expm1 Log Log1p Sqrt Rsqrt Reciprocal Erf Sin Cos Tan Atan Abs Neg Detach")
def unary(rng, name):
    inputs = [(shape(rng), dtype(rng))] * (1 + rarely(rng, 0.2))
    return Draw({}, inputs, unbatched(getattr(torch, name.lower())))


@generates("Clamp")
def clamp(rng, name):
    arguments = some(rng, min=[0, -0.5, 1], max=[0.2, 6, -1])

    def limit(x):
        require(x.is_floating_point(), "it takes floats")
        require(arguments.get("min", -9) <= arguments.get("max", 9), "the range is not empty")
        return x.clamp(**arguments)

    return Draw(arguments, [(shape(rng), dtype(rng, "float"))], unbatched(limit))


@generates("Choose Maximum Minimum Atan2")
def elementwise_choice(rng, name):
    sizes, kinds = shape(rng), [dtype(rng, "bool")] * (name == "Choose") + [dtype(rng), dtype(rng)]
    function = torch.where if name == "Choose" else getattr(torch, name.lower())
    return Draw({}, [(broadcastable(rng, sizes), kind) for kind in kinds], unbatched(function))


@generates("Floor Ceil Round Sign")
def rounding(rng, name):
    def to_whole(x):
        require(x.dtype != torch.bool, "it takes numbers")
        return getattr(x, name.lower())()

    return Draw({}, [(shape(rng), dtype(rng))], unbatched(to_whole))


@generates("FloorDivide Remainder")
def whole_division(rng, name):
    sizes, function = shape(rng), torch.remainder if name == "Remainder" else torch.floor_divide
    inputs, numbers = [(broadcastable(rng, sizes), dtype(rng))], []
    if rarely(rng, 0.5):
        numbers.append(rng.choice([0, 2, -2, 0.3, -1.5]))
    else:  # random integers would divide by zero
        inputs.append((broadcastable(rng, sizes), "float"))

    def divide(x, *other):
        require(x.dtype != torch.bool and numbers != [0], "numbers are divided, and not by 0")
        return function(x, *other, *numbers)

    return Draw({"other": numbers[0]} if numbers else {}, inputs, unbatched(divide))


@generates("Pow")
def power(rng, name):
    given = rng.choice([["exponent"]] * 3 + [["base"], ["base"], [], [], ["exponent", "base"]])
    arguments = {key: rng.choice([2, 3, -1, 0.5]) for key in given}
    sizes, count = shape(rng), 2 if not given or rarely(rng) else 1

    def raised(x, *other):
        if "base" in arguments:
            return torch.pow(*arguments.values(), x.double(), *other)
        return torch.pow(x.double(), *other, *arguments.values())

    inputs = [(broadcastable(rng, sizes), dtype(rng)) for _ in range(count)]
    return Draw(arguments, inputs, unbatched(raised))


@generates("Logit")
def logit(rng, name):
    arguments, kind = some(rng, eps=[1e-3, 0.2, None]), dtype(rng)
    if kind != "float" or rarely(rng, 0.5):  # no integer has a finite logit
        arguments["eps"] = 0.01
    inputs = [(shape(rng), kind)] * (2 if rarely(rng, 0.2) else 1)
    return Draw(arguments, inputs, unbatched(lambda x: x.double().logit(**arguments)))


@generates("NanToNum")
def nan_to_num(rng, name):
    arguments = some(rng, nan=[0, 1.5], posinf=[None, 9], neginf=[None, -9.0])

    def replaced(x):
        require(x.is_floating_point(), "it takes floats")
        return x.nan_to_num(**arguments)

    return Draw(arguments, [(shape(rng), dtype(rng))], unbatched(replaced))


@generates("LogicalAnd LogicalOr LogicalXor LogicalNot")
def logic(rng, name):
    sizes, count = shape(rng), 1 if name == "LogicalNot" else 2

    def combine(*xs):
        require(all(x.dtype == torch.bool for x in xs), "it takes bools")
        return getattr(torch, f"logical_{name.removeprefix('Logical').lower()}")(*xs)

    inputs = [(broadcastable(rng, sizes), dtype(rng, "bool")) for _ in range(count)]
    return Draw({}, inputs, unbatched(combine))


@generates("To")
def cast(rng, name):
    kind, inputs = dtype(rng), [(shape(rng), dtype(rng))] * (2 if rarely(rng, 0.2) else 1)
    return Draw({"dtype": kind}, inputs, unbatched(lambda x: x.to(DTYPES[kind])))


@generates("RandnLike RandLike Bernoulli")
def random_draw(rng, name):
    kind = dtype(rng, "float" if rarely(rng, 0.7) else None)
    function = {
        "RandnLike": torch.randn_like,
        "RandLike": torch.rand_like,
        "Bernoulli": lambda x: x.sigmoid().bernoulli(),
    }[name]

    def drawn(x):
        require(kind == "float", "it takes floats")
        return function(x)

    return Draw(
        {},
        [(shape(rng), kind)],
        lambda: drawn,
        not_exported="each runtime draws its own numbers",
        random=True,
        after="Sigmoid" if name == "Bernoulli" else "",
    )
