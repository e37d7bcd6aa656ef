"""Ops that read or write where a tensor of indices says."""

import torch
import torch.nn.functional as F
from support.random_ops.draws import (
    Draw,
    along,
    axis,
    broadcastable,
    dtype,
    generates,
    nudged,
    rarely,
    require,
    shape,
    some,
    unbatched,
)


@generates("Lookup")
def lookup(rng, name):
    table, indices = [rng.randint(3, 5), *shape(rng)[:2]], (shape(rng), dtype(rng, "int"))

    def pick(rows, picks):
        require(picks.dtype == torch.long, "a bool index would make the shape depend on the data")
        return rows[picks]

    return Draw({}, [(table, dtype(rng)), indices], unbatched(pick), sources=(0,))


@generates("IndexSelect")
def index_select(rng, name):
    sizes = [size + 2 for size in shape(rng)]  # every random index is in range
    dim, picks = axis(rng, len(sizes)), (shape(rng, 1), dtype(rng, "int"))

    def pick(x, indices):
        require(indices.dim() == 2, "the indices are one list")
        return x.index_select(dim, indices[0])

    return along({"dim": dim}, [(sizes, dtype(rng)), picks], dim, pick)._replace(sources=(1,))


def integer_indices(picks):
    require(picks.dtype == torch.long, "indices are integers")
    return picks


@generates("Gather Scatter ScatterAdd")
def gather_or_scatter(rng, name):
    sizes = [size + 2 for size in shape(rng, most=3)]  # every random index is in range
    dim, kind = axis(rng, len(sizes)), dtype(rng)
    picked = nudged(rng, [rng.choice([size, size, size - 1]) for size in sizes])
    inputs, arguments = [(sizes, kind), (picked, dtype(rng, "int"))], {"dim": dim}
    if name == "Scatter" and rarely(rng, 0.4):
        arguments["value"] = rng.choice([0, 1])
    elif name != "Gather":
        inputs.append((rng.choice([picked, picked, sizes]), dtype(rng, kind)))

    def move(x, picks, *values):
        method = {"Gather": x.gather, "Scatter": x.scatter, "ScatterAdd": x.scatter_add}[name]
        numbers = [arguments["value"]] if "value" in arguments else []
        return method(dim, integer_indices(picks), *values, *numbers)

    return along(arguments, inputs, dim, move)


@generates("Index")
def index(rng, name):
    inputs = [([size + 2 for size in shape(rng)], dtype(rng)), (shape(rng)[:2], dtype(rng, "int"))]
    return Draw({}, inputs, unbatched(lambda x, picks: x[integer_indices(picks)[None]][0]))


@generates("OneHot")
def one_hot(rng, name):
    classes, inputs = rng.randint(3, 5), [(shape(rng), dtype(rng, "int"))]
    return Draw({"num_classes": classes}, inputs, unbatched(lambda x: F.one_hot(x, classes)))


@generates("MaskedFill")
def masked_fill(rng, name):
    sizes, kind, value = shape(rng), dtype(rng), rng.choice([0, 1, -4, 0.1, -1e9])
    inputs = [(broadcastable(rng, sizes), kind), (broadcastable(rng, sizes), dtype(rng, "bool"))]

    def fill(x, mask):
        require(torch.tensor(value).to(x.dtype).item() == value, "the dtype holds the value")
        return x.masked_fill(mask, value)

    return Draw({"value": value}, inputs, unbatched(fill))


@generates("Tril Triu")
def triangle(rng, name):
    arguments, function = some(rng, diagonal=[-2, -1, 0, 1, 7]), getattr(torch, name.lower())
    inputs = [(shape(rng), dtype(rng))]
    return Draw(arguments, inputs, unbatched(lambda x: function(x, **arguments)))
