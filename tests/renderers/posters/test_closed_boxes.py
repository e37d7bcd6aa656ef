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


def test_calls_with_different_strides_each_give_theirs(load):
    arch = load(STRIDES.replace("b: {op: Unit}", "b: {op: Unit, n: 4}"))
    assert "with stride 2" in words(arch, "a")
    assert "with stride 4" in words(arch, "b")


@pytest.mark.parametrize(("second", "said"), [(4, "depthwise"), (2, "groups=2 / 4")])
def test_a_group_for_each_channel_is_depthwise(load, second, said):
    arch = load(f"""
    inputs: {{x: [4, 8, 8]}}
    nodes: {{a: {{op: Unit, n: 4}}, pool: {{op: Tanh}}, b: {{op: Unit, n: {second}}}}}
    blocks:
      Unit:
        params: {{n}}
        nodes: {{conv: {{op: Conv, groups: n}}, add: {{op: Add, from: [x, conv]}}}}
      Conv:
        params: {{groups: 1}}
        nodes:
          conv: {{op: Conv2d, out_channels: 4, kernel_size: 1, groups: groups}}
          act:  {{op: ReLU}}
    """)
    assert Picture(arch.svg()).nodes["Unit/conv"].lines[-1].endswith(said)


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


@pytest.mark.parametrize(("values", "is_across"), [("memory", True), ("sum", False)])
def test_attention_says_if_it_reads_another_input(load, values, is_across):
    arch = load(f"""
    inputs: {{x: [5, 4], memory: [5, 4]}}
    nodes:
      sum: {{op: Add, from: [x, memory]}}
      a:   {{op: Mix, from: [x, sum, {values}]}}
    blocks:
      Mix:
        poster: {{draw: box}}
        inputs: [a1, a2, a3]
        nodes:
          attend: {{op: ScaledDotProductAttention, from: [a1, a2, a3]}}
          out:    {{op: Linear, out_features: 4}}
    """)
    assert ("cross-attention" in words(arch, "a")) == is_across


def test_bare_attention_counts_its_heads(load):
    nodes = "{a: {op: ScaledDotProductAttention, from: [x, x, x]}}"
    assert "3 heads" in words(load(f"inputs: {{x: [3, 5, 4]}}\nnodes: {nodes}"), "a")


def test_a_formula_stands_for_a_doc_that_is_too_long_to_show(load):
    nodes = """
        up: {op: Conv2d, out_channels: 8, kernel_size: 1}, halves: {op: Chunk, chunks: 2, dim: 1},
        mix: {op: Conv2d, from: halves.1, out_channels: 4, kernel_size: 3, padding: 1, groups: 4},
        act: {op: SiLU, from: halves.0}, mul: {op: Mul, from: [act, mix]},
        down: {op: Conv2d, out_channels: 4, kernel_size: 1}"""
    spec = closed([4, 8, 8], nodes).replace("{poster:", f"{{doc: {'words ' * 20}, poster:")
    assert "silu(halves[0]) · depthwise Conv2d 3×3(halves[1])" in words(load(spec), "a")


def test_strides_and_levels_are_listed_as_they_are_read(load):
    arch = load("""
    inputs: {x: [2, 8, 8]}
    nodes: {a: {op: Unit, n: 1}, b: {op: Unit, n: 2}, c: {op: Unit, n: 2}}
    blocks:
      Unit:
        params: {n: 1}
        nodes:
          conv: {op: Conv2d, out_channels: 2, kernel_size: 1, stride: n}
          rows: {op: Flatten, start_dim: 2}
          fc:   {op: Softmax, dim: 1}
          back: {op: Unflatten, dim: 2, unflattened_size: ["conv.shape[2]", -1]}
          mix:  {op: Conv2d, out_channels: 2, kernel_size: 1}
    """)
    said = " ".join(Picture(arch.svg()).lines)
    assert "s=1 or 2" in said and "2 × (64 / 16 / 4)" in said


def test_laterals_drop_to_their_readers_and_tags_feed_them(load):
    steps = ", ".join(
        f"side{n}: {{op: Tanh, from: maps.c{n}}}, a{n}: {{op: ReLU, from: sum{n - 1}}},"
        f" b{n}: {{op: GELU}}, c{n}: {{op: SiLU}}, d{n}: {{op: Exp}}, e{n}: {{op: Sin}},"
        f" sum{n}: {{op: Add, from: [e{n}, side{n}]}}"
        for n in (1, 2, 3)
    )
    maps = ", ".join(f"c{n}: {{op: Linear, out_features: 4}}" for n in range(4))
    arch = load(f"""
    inputs: {{x: [4]}}
    nodes: {{maps: {{op: Maps}}, sum0: {{op: Cos, from: maps.c0}}, {steps}}}
    blocks: {{Maps: {{nodes: {{{maps}}}, outputs: [c0, c1, c2, c3]}}}}
    """)
    picture = Picture(arch.svg())
    assert picture.faults() == []
    assert picture.nodes["test/side3"].area.top > picture.nodes["test/sum2"].area.top


def test_those_of_a_stack_that_read_the_same_boxes_share_one(load):
    fan = ", ".join(
        f"fc{n}: {{op: Linear, from: parts.{n - 1}, out_features: 2}}" for n in (1, 2, 3)
    )
    arch = load(f"""
    poster: {{stack: [fc]}}
    inputs: {{x: [6]}}
    nodes: {{fc0: {{op: Linear, out_features: 6}}, parts: {{op: Chunk, chunks: 3, dim: 1}}, {fan},
      join: {{op: Concat, from: [fc1, fc2, fc3], dim: 1}}}}
    """)
    assert "3 side by side" in words(arch, "fc3") and "side" not in words(arch, "fc0")


def test_a_layer_that_only_holds_attention_has_no_q_on_its_wires(load):
    arch = load("""
    inputs: {x: [5, 4]}
    nodes: {near: {op: ReLU}, far: {op: Tanh, from: x}, a: {op: Layer, from: [near, far]}}
    blocks:
      Layer:
        poster: {draw: box}
        inputs: [a1, a2]
        nodes:
          sum: {op: Add, from: [a1, a2]}
          mix: {op: MultiheadAttention, from: [sum, a1]}
      MultiheadAttention:
        inputs: [a1, a2]
        nodes: {attend: {op: ScaledDotProductAttention, from: [a1, a1, a2]}}
    """)
    assert "q, k" not in Picture(arch.svg()).lines


@pytest.mark.parametrize(
    ("given", "said"), [("exponent: 2", "(x + 1)^2"), ("base: 2", "2^(x + 1)")]
)
def test_a_power_is_written_with_a_sign(load, given, said):
    nodes = f"add: {{op: Add, other: 1}}, pow: {{op: Pow, {given}}}, sin: {{op: Sin}}"
    assert f"sin({said})" in words(load(closed([4], nodes)), "a")


def test_a_mask_is_said_by_where_it_attends(load):
    nodes = """
        gt: {op: Gt, other: 0}, rest: {op: Constant, value: true, shape: [4, 2], dtype: bool},
        all: {op: Concat, from: [rest, gt], dim: 2}, cast: {op: To, dtype: float},
        others: {op: LogicalNot, from: all},
        fill: {op: MaskedFill, from: [cast, others], value: -1000000000.0}"""
    assert "attends where padded(x > 0)" in words(load(closed([4, 4], nodes)), "a")


def test_a_block_round_a_padded_convolution_has_its_kernel_in_its_title(load):
    arch = load("""
    inputs: {x: [4, 8, 8]}
    nodes: {a: {op: Unit}, b: {op: Unit}, c: {op: Tanh}}
    blocks:
      Unit: {nodes: {conv: {op: Padded}, act: {op: ReLU}}}
      Padded:
        poster: {draw: box}
        nodes:
          pad: {op: ZeroPad2d, padding: 1}
          conv: {op: Conv2d, out_channels: 4, kernel_size: 3, groups: 4}
    """)
    assert words(arch, "a").startswith("Unit 3×3")
    assert " ".join(Picture(arch.svg()).nodes["Unit/conv"].lines).count("3×3") == 1


def test_unlike_convolutions_side_by_side_come_in_their_order(load):
    arch = load("""
    inputs: {x: [4, 8, 8]}
    nodes:
      a: {op: Unit, each: [x, x, x], k: 1 if i < 2 else 3}
      b: {op: Concat, from: a, dim: 1}
    blocks:
      Unit:
        params: {k}
        nodes:
          conv: {op: Conv2d, out_channels: 4, kernel_size: k, padding: k // 2}
          act: {op: ReLU}
    """)
    assert "1×1 on 2 inputs and 3×3 on 1" in words(arch, "a")


def test_a_row_says_that_each_step_reads_its_own_input(load):
    steps = ", ".join(
        f"step{n}: {{op: Step, from: [{f'step{n - 1}' if n > 1 else 'x'}, map{n}]}}"
        for n in (1, 2, 3)
    )
    arch = load(f"""
    poster: {{stack: [step]}}
    inputs: {{x: [4], map1: [4], map2: [4], map3: [4]}}
    nodes: {{{steps}}}
    blocks:
      Step:
        inputs: [x, side]
        nodes: {{fc: {{op: Linear, out_features: 4}}, add: {{op: Add, from: [fc, side]}}}}
    """)
    assert "each reads the next of map" in words(arch, "step3")


TWO_RESULTS = """
inputs: {x: [4]}
nodes:
  a: {op: Pair}
  b: {op: Pair, from: a.main}
  c: {op: Mix, from: [b.main, b.skip]}
  d: {op: Mix, from: [c, b.main]}
  e: {op: Mix, from: [d, a.skip]}
blocks:
  Pair:
    nodes: {skip: {op: Linear, out_features: 4}, main: {op: ReLU}}
    outputs: {skip: skip, main: main}
  Mix:
    inputs: [x, y]
    nodes: {add: {op: Add, from: [x, y]}, fc: {op: Linear, out_features: 4}}
"""


def test_a_tag_says_whose_result_it_is_where_two_boxes_have_that_name(load):
    assert "a.skip" in Picture(load(TWO_RESULTS).svg()).lines


def test_two_named_results_leave_in_the_order_in_which_they_are_taken(load):
    wires = Picture(load(TWO_RESULTS).svg()).panels["test"].wires
    first, second = (x.points for x in wires if (x.source, x.target) == ("test/b", "test/c"))
    assert (first[0][0] < second[0][0]) == (first[-1][0] < second[-1][0])


def test_a_panel_for_two_towers_gives_the_heads_of_both_and_dots_the_mask_of_one(load):
    arch = load("""
    inputs: {text: [2, 5, 4], image: [3, 6, 4]}
    nodes: {a: {op: Layer, masked: true}, b: {op: Layer, from: image}}
    outputs: {a: a, b: b}
    blocks:
      Layer:
        poster: {draw: once}
        params: {masked: false}
        nodes:
          mask: {op: Constant, value: 0.5, shape: [5, 5], when: masked, else: none}
          fc: {op: Linear, from: x, out_features: 4}
          mix1: {op: ScaledDotProductAttention, from: [fc, fc, fc], when: not masked}
          mix2: {op: ScaledDotProductAttention, from: [fc, fc, fc, mask], when: masked, else: mix1}
    """)
    nodes = Picture(arch.svg()).nodes
    assert "2 / 3 heads" in " ".join(nodes["Layer/mix2"].lines)
    assert "only in 1 of 2" in " ".join(nodes["Layer/mask"].lines)


def test_two_sets_of_shared_weights_with_one_op_go_by_their_names(load):
    nodes = ", ".join(f"n{place}: {{use: norm{place % 2}}}" for place in range(4))
    arch = load(f"""
    inputs: {{x: [4]}}
    shared: {{norm0: {{op: LayerNorm}}, norm1: {{op: LayerNorm}}}}
    nodes: {{{nodes}}}
    """)
    assert "(norm0)" in words(arch, "n2") and "(norm1)" in words(arch, "n3")


@pytest.mark.parametrize("exchange", [True, False])
def test_the_long_skips_of_two_streams_that_read_each_other_are_tags(load, exchange):
    rows = ["a0: {op: ReLU}", "b0: {op: Tanh, from: x}"]
    for row in range(1, 11):
        for own, other in ("ab", "ba"):
            side = f"{other if exchange else own}{row - 1}" if row < 9 else f"{own}{11 - row}"
            rows.append(f"{own}{row}: {{op: Mix, from: [{own}{row - 1}, {side}]}}")
    arch = load(f"""
    inputs: {{x: [4]}}
    nodes: {{{", ".join(rows)}, sum: {{op: Add, from: [a10, b10]}}}}
    blocks:
      Mix:
        inputs: [x, y]
        nodes: {{add: {{op: Add, from: [x, y]}}, fc: {{op: Linear, out_features: 4}}}}
    """)
    picture = Picture(arch.svg())
    assert picture.faults() == [] and ("skip 4" in picture.lines) == exchange


def test_a_box_says_whether_its_form_holds_a_block_that_only_some_do(load):
    arch = load("""
    inputs: {x: [4]}
    nodes: {a: {op: Unit1, repeat: 2}, b: {op: Unit2, repeat: 2}, c: {op: Unit1}}
    blocks:
      Gate: {nodes: {fc: {op: Linear, out_features: 4}, mul: {op: Mul, from: [x, fc]}}}
      Unit1:
        label: Unit
        nodes: {fc1: {op: Linear, out_features: 4}, fc2: {op: Gate}, act: {op: ReLU}}
      Unit2:
        label: Unit
        doc: It is plain.
        poster: {draw: box}
        nodes: {fc1: {op: Sin}, fc2: {op: Linear, out_features: 4}, exp: {op: Exp}}
    """)
    assert "with Gate" in words(arch, "a") and "no Gate" in words(arch, "b")


def test_side_outputs_say_by_how_much_they_upsample(load):
    arch = load("""
        inputs: {x: [4, 8, 8]}
        nodes:
          halved:  {op: MaxPool2d, kernel_size: 2}
          quarter: {op: MaxPool2d, kernel_size: 2}
          a:       {op: Side, from: halved, n: 1}
          b:       {op: Side, from: quarter, n: 2}
          join:    {op: Concat, from: [a, b], dim: 1}
        blocks:
          Side:
            params: {n}
            nodes:
              up:  {op: ConvTranspose2d, repeat: n, out_channels: 1, kernel_size: 2, stride: 2}
              mix: {op: Conv2d, out_channels: 1, kernel_size: 1}
              act: {op: ReLU}
        """)
    assert "upsamples ×2" in words(arch, "a")
    assert "upsamples ×4" in words(arch, "b")


def test_a_row_of_constants_is_not_mistaken_for_a_number(load):
    arch = load("""
        inputs: {x: [4]}
        nodes: {a: {op: Constant, value: 1.0, shape: [4]}, b: {op: Mul, from: [x, a]}}
        """)
    assert words(arch, "a") == "Ones 4 values"


def test_a_row_that_repeats_itself_is_said_once(load):
    rounds = (
        f"conv{n}: {{op: Conv2d, out_channels: 4, kernel_size: 1}}, act{n}: {{op: ReLU}}"
        for n in range(3)
    )
    assert "3 × (Conv2d 1×1, ReLU)" in words(load(closed([4, 8, 8], ", ".join(rounds))), "a")
