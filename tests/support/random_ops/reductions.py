"""Reductions and rankings along axes."""

from math import prod

import torch
import torch.nn.functional as F
from support.random_ops.draws import (
    along,
    axis,
    dtype,
    generates,
    rarely,
    require,
    shape,
    some,
)


@generates("Mean Sum Prod Amax Amin Argmax Argmin Any All")
def reduction(rng, name):
    sizes = shape(rng)
    dims = [axis(rng, len(sizes)) for _ in range(rng.randint(0, 2))]
    dim = (
        dims
        if rarely(rng, 0.1 if name in ("Argmax", "Argmin", "Prod") else 0.4)
        else axis(rng, len(sizes))
    )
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


@generates("Max Min Sort Argsort")
def ranking(rng, name):
    sizes, kind = shape(rng), dtype(rng)
    dim = axis(rng, len(sizes))
    if name in ("Max", "Min"):
        arguments = {"dim": dim} | some(rng, keepdim=[True, False])
    else:
        arguments = some(rng, dim=[dim], descending=[True, False], stable=[True, False])

    def rank(x):
        require(kind != "bool", "it ranks numbers")
        result = getattr(x, name.lower())(**arguments)
        return result if name == "Argsort" else list(result)

    return along(arguments, [(sizes, kind)], arguments.get("dim", -1), rank)


@generates("Var Std Norm Logsumexp")
def statistic(rng, name):
    sizes, kind = shape(rng), dtype(rng, "float")
    dims = [axis(rng, len(sizes)) for _ in range(rng.choice([1, 1, 2]))]
    options = {"Norm": {"p": [2, 1, 3, 0.5]}, "Logsumexp": {}}
    own = some(rng, **options.get(name, {"correction": [0, 1, 2]}))
    arguments = {"dim": dims if dims[1:] else dims[0]} | some(rng, keepdim=[True, False]) | own

    def summarise(x):
        require(kind == "float", "it takes floats")
        if name in ("Var", "Std"):
            elements = prod(x.shape[dim] for dim in dims)
            require(elements > own.get("correction", 1), "nothing is divided by 0")
        return getattr(x, name.lower())(**arguments)

    return along(arguments, [(sizes, kind)], dims, summarise)


@generates("Normalize")
def normalize(rng, name):
    sizes = shape(rng)
    arguments = some(rng, p=[2, 1, 3], dim=[axis(rng, len(sizes))], eps=[1e-6, 0.9])
    inputs, dim = [(sizes, dtype(rng, "float"))], arguments.get("dim", 1)
    return along(arguments, inputs, dim, lambda x: F.normalize(x, **arguments))
