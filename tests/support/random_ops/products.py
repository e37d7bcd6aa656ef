"""Matrix products and attention."""

import torch
import torch.nn.functional as F
from support.random_ops.draws import (
    Draw,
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
from torch import nn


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


@generates("SolveTriangular")
def solve_triangular(rng, name):
    leading, rows = shape(rng)[:2], rng.randint(1, 5)
    left = nudged(rng, [*broadcastable(rng, leading), rows, rows])
    right = [rows] if rarely(rng) else [*broadcastable(rng, leading), rows, rng.randint(1, 3)]
    arguments = {"upper": rarely(rng, 0.5), "unitriangular": rarely(rng, 0.5)}

    def solve(a, b):
        require(a.is_floating_point() and b.is_floating_point(), "it solves in floats")
        return torch.linalg.solve_triangular(a, b, **arguments)

    return Draw(arguments, [(left, dtype(rng, "float")), (right, "float")], unbatched(solve))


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
    grouped = some(rng, enable_gqa=[True, True, False])
    if heads and grouped:
        heads = [*heads[:-1], heads[-1] * rng.randint(1, 3)]
        shapes[0][:-2] = heads
    inputs = [
        (nudged(rng, sizes, 0.07), "int" if rarely(rng, 0.03) else "float") for sizes in shapes
    ]
    if rarely(rng, 0.5):
        inputs.append((broadcastable(rng, [*heads, queries, keys]), dtype(rng)))
    arguments = some(rng, scale=[None, 0.3, 1, -2.0], is_causal=[True, False]) | grouped
    dropout = some(rng, dropout_p=[0, 0.3])  # models are compared in evaluation mode

    def attend(q, k, v, mask=None):
        own = -3 if arguments.get("enable_gqa") else -2
        require(q.shape[:own] == k.shape[:own] == v.shape[:own], "nothing else is broadcast")
        require(mask is None or not arguments.get("is_causal"), "there is one mask")
        if mask is not None:
            mask = mask.expand(*q.shape[:-1], k.shape[-2])
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            return F.scaled_dot_product_attention(q, k, v, mask, **arguments)

    return Draw(arguments | dropout, inputs, unbatched(attend))
