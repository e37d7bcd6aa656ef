"""What a box says of a block that has no panel, or of one call among several."""

import pytest
from support.posters import Picture


def words(arch, name):
    picture = Picture(arch.svg())
    assert picture.faults() == []
    return " ".join(picture.nodes[f"test/{name}"].lines)


def closed(shape, nodes):
    return f"""
    inputs: {{x: {shape}}}
    nodes: {{a: {{op: Unit}}, b: {{op: Tanh}}}}
    blocks: {{Unit: {{poster: {{draw: box}}, nodes: {{{nodes}}}}}}}
    """


def test_a_row_of_convolutions_is_listed_in_its_order(load):
    nodes = """
        up: {op: Conv2d, out_channels: 8, kernel_size: 1}, norm: {op: BatchNorm2d},
        act: {op: ReLU6}, mix: {op: Conv2d, out_channels: 8, kernel_size: 5, padding: 2, groups: 8},
        act2: {op: ReLU6}, down: {op: Conv2d, out_channels: 4, kernel_size: 1},
        norm2: {op: BatchNorm2d}, add: {op: Add, from: [x, norm2]}"""
    said = words(load(closed([4, 8, 8], nodes)), "a")
    assert "Conv2d 1×1 → depthwise 5×5 → 1×1, with BatchNorm2d and ReLU6, residual" in said


@pytest.mark.parametrize(("shape", "joins"), [([24, 2], True), ([6, 4, 2], False)])
def test_neighbours_are_joined_unless_the_four_are_an_axis(load, shape, joins):
    nodes = """
        group: {op: Reshape, shape: [6, 8]}, norm: {op: LayerNorm}, act: {op: GELU},
        fc: {op: Linear, out_features: 4}, act2: {op: ReLU}, out: {op: Linear, out_features: 4},
        gate: {op: Sigmoid}, last: {op: Linear, out_features: 4}"""
    assert ("join 4 neighbours" in words(load(closed(shape, nodes)), "a")) == joins


def test_a_column_times_a_row_is_an_outer_product(load):
    nodes = """
        u: {op: Reshape, shape: [4, 1]}, v: {op: Reshape, from: x, shape: [1, 4]},
        mul: {op: Mul, from: [u, v]}, exp: {op: Exp}"""
    assert "outer(x, x)" in words(load(closed([4], nodes)), "a")


STRIDES = """
inputs: {x: [4, 8, 8]}
nodes: {a: {op: Unit, n: 2}, b: {op: Unit}}
blocks:
  Unit:
    poster: {params: []}
    params: {n: 1}
    nodes:
      one: {op: Conv2d, out_channels: 4, kernel_size: 3, padding: 1, stride: n}
      act: {op: ReLU}
      two: {op: Conv2d, out_channels: 4, kernel_size: 1}
"""


def test_the_call_that_shrinks_its_map_says_so(load):
    assert "with stride 2" in words(load(STRIDES), "a")
    assert "stride" not in words(load(STRIDES), "b")


def test_the_wires_into_a_closed_attention_say_what_they_become(load):
    arch = load("""
    inputs: {x: [2, 5, 4]}
    nodes:
      near: {op: ReLU}
      far:  {op: Tanh, from: x}
      mix:  {op: Cross, from: [near, far]}
    blocks:
      Cross:
        poster: {draw: box}
        inputs: [a1, a2]
        nodes:
          fc:     {op: Linear, from: a1, out_features: 4}
          attend: {op: ScaledDotProductAttention, from: [fc, a2, a2]}
    """)
    assert {"q", "k, v"} <= set(Picture(arch.svg()).panels["test"].lines)


def test_a_block_that_hands_on_a_selection_has_no_shape(load):
    arch = load("""
    inputs: {x: [7, 4]}
    nodes: {a: {op: Heads}}
    blocks:
      Heads:
        nodes:
          fc:  {op: Linear, out_features: 4}
          nms: {op: Opaque, source: nms, shapes: [[3, 4]], per_sample: false}
    """)
    assert "shapes vary" in words(arch, "a") and "3 × 4" not in words(arch, "a")


def test_a_switch_for_an_activation_names_it(load):
    arch = load("""
    inputs: {x: [4]}
    nodes: {a: {op: Unit, with_act: true}, b: {op: Unit, repeat: 2}}
    blocks:
      Unit:
        params: {with_act: false}
        nodes:
          one: {op: Linear, out_features: 4}
          two: {op: Linear, out_features: 4}
          act: {op: SiLU, when: with_act}
    """)
    assert "with SiLU" in words(arch, "a")


def test_tests_and_masks_are_written_with_their_signs(load):
    nodes = """
        gt: {op: Gt, other: 0}, no: {op: LogicalNot}, exp: {op: Exp, from: x},
        fill: {op: MaskedFill, from: [exp, no], value: -5}"""
    assert "−5 if not (x > 0) else exp(x)" in words(load(closed([4], nodes)), "a")
