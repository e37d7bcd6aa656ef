"""Reductions and rankings along axes."""

import torch
from support.random_ops.draws import (
    along,
    axis,
    dtype,
    generates,
    rarely,
    shape,
    some,
)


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
