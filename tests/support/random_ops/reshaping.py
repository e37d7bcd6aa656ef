"""Ops that move elements: reshapes, joins and cuts."""

from math import prod

import torch
from support.random_ops.draws import (
    Draw,
    along,
    axis,
    broadcastable,
    dtype,
    generates,
    layer,
    nudged,
    rarely,
    require,
    shape,
    some,
    spares_batch,
    unbatched,
)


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


@generates("Cumsum Cumprod Unbind Select Flip")
def on_an_axis(rng, name):
    sizes = shape(rng)
    dim, index = axis(rng, len(sizes)), rng.randint(-3, 3)
    dims = [dim, axis(rng, len(sizes))][: rng.randint(1, 2)]
    arguments, function = {
        "Cumsum": ({"dim": dim}, lambda x: x.cumsum(dim)),
        "Cumprod": ({"dim": dim}, lambda x: x.cumprod(dim)),
        "Unbind": ({"dim": dim}, lambda x: list(x.unbind(dim))),
        "Select": ({"dim": dim, "index": index}, lambda x: x.select(dim, index)),
        "Flip": ({"dims": dims}, lambda x: x.flip(dims)),
    }[name]
    return along(arguments, [(sizes, dtype(rng))], arguments.get("dims", dim), function)


@generates("Tile")
def tile(rng, name):
    sizes, dims = shape(rng), [rng.randint(1, 3) for _ in range(rng.randint(0, 3))]

    def tiled(x):
        require(0 < len(dims) <= x.dim(), "the batch axis stays as it is")
        return x.tile(dims)

    return Draw({"dims": dims}, [(sizes, dtype(rng))], unbatched(tiled))


@generates("RepeatInterleave")
def repeat_interleave(rng, name):
    sizes = shape(rng)
    arguments = {"repeats": rng.randint(0, 3), "dim": axis(rng, len(sizes))}
    inputs = [(sizes, dtype(rng))]
    return along(arguments, inputs, arguments["dim"], lambda x: x.repeat_interleave(**arguments))
