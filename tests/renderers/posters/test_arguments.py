"""A poster leaves out no argument that changes a result."""

import json
import random

import pytest
import torch
from support.random_ops import GENERATORS
from support.tensors import random_tensor, randomised

import nnspec
from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.base import STARTS
from nnspec.renderers.poster.views import poster_of

DRAWS, BASES = 60, 4
# These change no result once the weights are set.
IDLE = {*STARTS, "inplace", "return_indices", "init", "std"}


def words(arch, name="call"):
    boxes = (box for panel in poster_of(arch.checked, "overview").panels for box in panel.boxes)
    box = next(box for box in boxes if box.id.endswith(f"/{name}"))
    return "; ".join([box.title, *box.facts])


def loaded(write, draw, node):
    inputs = {f"a{n}": {"shape": s, "dtype": kind} for n, (s, kind) in enumerate(draw.inputs)}
    shared = [f"a{n}" for n in draw.sources if n < len(draw.inputs)]
    sources = {key: {"op": "Constant", "value": 1} | inputs.pop(key) for key in shared}
    wires = {"from": [f"a{n}" for n in range(len(draw.inputs))]} if draw.inputs else {}
    spec = {"inputs": inputs or {"x": [1]}, "nodes": sources | {"call": node | wires}}
    try:
        return nnspec.load(write(json.dumps({"nnspec": 1, "name": "draw"} | spec)))
    except nnspec.SpecError:
        return None


def result(arch):
    torch.manual_seed(0)
    model = randomised(arch.build(dtype=torch.float64))
    torch.manual_seed(0)
    given = arch.checked.graph.inputs.values()
    return model(*(random_tensor([2, *x.shape], x.dtype) for x in given))


def same(one, other):
    try:
        torch.testing.assert_close(one, other, rtol=1e-12, atol=0, equal_nan=True)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("name", [name for name in GENERATORS if PRIMITIVES[name].op_fields])
def test_calls_that_read_the_same_give_the_same_result(name, write):
    """Changes one argument at a time. Every other base has a label, which replaces the title."""
    draws = [GENERATORS[name](random.Random(f"{name} {seed}"), name) for seed in range(DRAWS)]
    values = {}
    for draw in draws:
        for key in draw.arguments.keys() - IDLE:
            values.setdefault(key, {})[repr(draw.arguments[key])] = draw.arguments[key]
    valid = (draw for draw in draws if loaded(write, draw, {"op": name} | draw.arguments))
    for number, draw in zip(range(BASES), valid, strict=False):
        node = {"op": name} | draw.arguments | ({"label": "A step"} if number % 2 else {})
        base = loaded(write, draw, node)
        for key, found in values.items():
            for value in list(found.values())[:6]:
                other = loaded(write, draw, node | {key: value})
                if other and value != node.get(key) and words(other) == words(base):
                    assert same(result(other), result(base)), (words(base), node, key, value)


@pytest.mark.parametrize(
    ("node", "text"),
    [
        ("AvgPool2d, kernel_size: 1, divisor_override: 3", "k=1, s=1, p=0; divisor_override=3"),
        ("Upsample, scale_factor: 1, mode: bilinear, align_corners: true", "align_corners=true"),
        ("ScaledDotProductAttention, from: [x, x, x], scale: 0.1", "scale=0.1; 4 heads"),
        ("Flip, dims: [2]", "Flip; 4 × 4 × 4; dims=[2]"),
        ("Transpose, dim0: 1, dim1: 3", "Transpose; 4 × 4 × 4; dims=[1, 3]"),
        ("Slice, dim: 2, start: 1, step: 2", "Slice (call); 4 × 2 × 4; [1::2]; dim=2"),
        ("Chunk, chunks: 2, dim: 3", "Split; 4 × 4 × 2 per half; dim=3"),
        ("Concat, from: [x, x], dim: 1", "Concat; 8 × 4 × 4"),
        ("LayerNorm, eps: 1e-5, weight_init: 0", "LayerNorm (call); 4 × 4 × 4"),
        ("Conv2d, out_channels: 4, kernel_size: 1, label: Conv2d", "Conv2d 1×1; 4 × 4 × 4"),
    ],
)
def test_how_an_argument_reads(load, node, text):
    assert words(load(f"inputs: {{x: [4, 4, 4]}}\nnodes: {{call: {{op: {node}}}}}")).endswith(text)


# Each is part of a spec in which `n` changes the result, and no shape that the poster shows.
SHARED_BOXES = {
    "a folded run": """
        a: {op: Permute, dims: [0, n, 3 - n, 3]}
        b: {op: Flatten}
    """,
    "a shape inside a folded run": """
        a: {op: Reshape, shape: [2 * n, -1]}
        b: {op: Transpose, dim0: 1, dim1: 2}
        c: {op: Flatten}
    """,
    "a transposed operand": """
        a: {op: Transpose, dim0: 2, dim1: 3, when: n == 1}
        b: {op: MatMul, from: [x, a], label: Scores}
    """,
    "closed plumbing": "a: {op: Plumbing}",
    "a closed layer": "a: {op: Norm}",
    "the title that a label replaces": "a: {op: Conv, k: 2 * n - 1, label: First step}",
    "a setting beside one that varies": "a: {op: Pool, repeat: 2, up: i == 0}",
    "a size beside several widths": "a: {op: Squeeze, repeat: 2}",
}
BLOCKS = """
inputs: {x: [4, 4, 4]}
params: {n: 1}
blocks:
  Plumbing: {nodes: {a: {op: Flip, dims: [n]}, b: {op: Mul, other: 2}}}
  Norm: {label: A norm, nodes: {a: {op: Flip, dims: [1]}, b: {op: LayerNorm, eps: n}}}
  Conv:
    params: {k}
    nodes: {a: {op: Conv2d, out_channels: 4, kernel_size: k, padding: same}}
  Pool:
    params: {up}
    poster: {draw: panel}
    nodes:
      a: {op: AvgPool2d, kernel_size: 3 if up else 5, stride: 9, padding: n - 1, ceil_mode: up}
      b: {op: AdaptiveAvgPool2d, output_size: 8}
  Squeeze:
    nodes:
      a: {op: AdaptiveAvgPool2d, output_size: n}
      b: {op: AdaptiveAvgPool2d, output_size: 4}
      c: {op: Concat, from: [b, x], dim: 1}
"""


@pytest.mark.parametrize("case", SHARED_BOXES)
def test_a_box_for_several_steps_or_calls_keeps_their_arguments(load, case):
    nodes = "".join(f"  {line.strip()}\n" for line in SHARED_BOXES[case].splitlines())
    one, other = (
        [(box.title, box.facts) for panel in poster.panels for box in panel.boxes]
        for poster in (poster_of(load(f"{BLOCKS}nodes:\n{nodes}", n=n).checked) for n in (1, 2))
    )
    assert one != other
