"""Ops that read or write where a tensor of indices says."""

import torch
from support.random_ops.draws import (
    Draw,
    along,
    axis,
    dtype,
    generates,
    require,
    shape,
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
