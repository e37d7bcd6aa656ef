"""Inputs, references, outputs and the keys of a node."""

import pytest
from support.language import inner, output, outputs, reads, refusal

PAIR = """
    blocks:
      Pair:
        nodes:
          wide: {op: Linear, out_features: 8}
          slim: {op: Linear, from: x, out_features: 2}
        outputs: [wide, slim]
"""


def test_a_node_reads_the_one_above_and_the_first_reads_the_first_input(load):
    arch = load("inputs: {a: [4], b: [6]}\nnodes: {p: {op: ReLU}, q: {op: GELU}}")
    assert reads(arch.checked.graph) == {"p": ["a"], "q": ["p"]}
    assert outputs(arch) == {"q": (4,)}


def test_an_input_may_state_its_dtype_and_label(load):
    graph = load("""
        params: {n: 5}
        inputs: {ids: {shape: [n], dtype: int, label: "{n} tokens"}, keep: {shape: [], dtype: bool}}
        nodes: {same: {op: Identity}}
    """).checked.graph
    assert [str(value) for value in graph.inputs.values()] == ["5 (int)", "a scalar (bool)"]
    assert graph.input_labels == {"ids": "5 tokens"}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("[pair.slim, x]", {"slim": (2,), "x": (4,)}),
        ("{pair}", {"pair": [(8,), (2,)]}),
        ("{a: pair.0, b: pair.slim, c: none}", {"a": (8,), "b": (2,)}),
        ("pair.wide", {"wide": (8,)}),
    ],
)
def test_outputs_are_named_by_their_last_part_or_by_a_key(spec, written, expected):
    arch = spec(f"{PAIR}\n    nodes: {{pair: {{op: Pair}}}}\n    outputs: {written}")
    assert outputs(arch) == expected


def test_a_list_is_spread_into_a_primitive_and_passed_whole_to_a_block(spec):
    arch = spec(f"""{PAIR}
      Second: {{nodes: {{act: {{op: ReLU, from: x.1}}}}}}
    nodes:
      pair: {{op: Pair}}
      join: {{op: Concat, from: [pair, x], dim: 1}}
      second: {{op: Second, from: pair}}
    outputs: [join, second]
    """)
    assert outputs(arch) == {"join": (14,), "second": (2,)}


def test_a_list_of_lists_is_spread_to_its_tensors(spec):
    arch = spec("""
        nodes:
          halves: {op: Chunk, each: [x, x], chunks: 2, dim: 1}
          join: {op: Concat, from: [x, halves], dim: 1}
    """)
    assert output(arch) == (12,)
    assert reads(arch.checked.graph)["join"][:3] == ["x", "halves.0.0", "halves.0.1"]


def test_an_omitted_optional_input_is_none(spec):
    arch = spec("""
        nodes: {alone: {op: Maybe}, both: {op: Maybe, from: [x, x]}}
        outputs: [alone, both]
        blocks:
          Maybe:
            inputs: {x, extra: {optional: true}}
            nodes: {join: {op: Concat, from: [x, extra], dim: 1, when: extra.given}}
    """)
    assert outputs(arch) == {"alone": (4,), "both": (8,)}


def test_a_block_hides_a_primitive_of_the_same_name(spec):
    arch = spec("""
        nodes: {act: {op: GELU}}
        blocks: {GELU: {nodes: {fc: {op: Linear, out_features: 9}}}}
    """)
    assert output(arch) == (9,)


def test_a_source_ignores_the_node_above_and_so_does_a_block_without_inputs(spec):
    arch = spec("""
        nodes:
          token: {op: Parameter, shape: [2]}
          other: {op: Token}
          join: {op: Concat, from: [x, token, other], dim: 1}
        blocks: {Token: {inputs: [], nodes: {value: {op: Parameter, shape: [3]}}}}
    """)
    assert output(arch) == (9,)
    assert list(arch.checked.weights()) == ["token", "other.value"]


def test_copies_are_chained_have_their_own_weights_and_see_their_index(spec):
    arch = spec("""
        nodes:
          fc: {op: Linear, repeat: 3, out_features: 10 + i, bias: false, label: "Copy {i}"}
          all: {op: Concat, from: fc.copies, dim: 1}
    """)
    shapes = {key: weight.shape for key, weight in arch.checked.weights().items()}
    assert shapes == {"fc.0.weight": (10, 4), "fc.1.weight": (11, 10), "fc.2.weight": (12, 11)}
    assert output(arch) == (33,)
    calls = arch.checked.graph.nodes["fc"].calls
    assert [call.prose.label for call in calls] == ["Copy 0", "Copy 1", "Copy 2"]


def test_a_copy_replaces_the_leading_inputs_and_the_others_stay(spec):
    arch = spec("""
        nodes: {grow: {op: Grow, from: [x, x, x], repeat: 3}}
        blocks:
          Grow:
            inputs: [a, b, fixed]
            nodes:
              first: {op: Concat, from: [a, b], dim: 1}
              second: {op: Concat, from: [b, fixed], dim: 1}
            outputs: [first, second]
    """)
    assert output(arch) == [(4 + 4 + 8 + 12,), (16,)]


def test_zero_copies_pass_on_the_first_input(spec):
    arch = spec("nodes: {fc: {op: Linear, out_features: 9, repeat: 0}}")
    assert (output(arch), arch.parameters) == ((4,), 0)


def test_expect_sees_the_last_copy_even_when_all_copies_are_alike(spec):
    text = "nodes: {act: {op: ReLU, repeat: 5, expect: [i]}}"
    assert output(spec(text)) == (4,)
    assert refusal(spec, text.replace("5", "6")) == ["unexpected-shape"]


def test_expect_is_not_checked_on_a_node_that_is_not_built(spec):
    assert output(spec("nodes: {act: {op: ReLU, when: false, expect: [99]}}")) == (4,)


def test_each_gives_a_list_and_from_supplies_further_inputs(spec):
    arch = spec(f"""{PAIR}
    nodes:
      pair: {{op: Pair}}
      listed: {{op: Concat, each: pair, from: x, dim: 1}}
      named: {{op: Linear, each: [x, listed.slim], out_features: i + 1}}
    outputs: [listed, named]
    """)
    assert outputs(arch) == {"listed": [(12,), (6,)], "named": [(1,), (2,)]}
    assert [*arch.checked.weights()][-2:] == ["named.1.weight", "named.1.bias"]


def test_each_over_lists_keeps_an_item_apart_from_the_further_inputs(spec):
    arch = spec("""
        nodes:
          halves: {op: Chunk, each: [x, x], chunks: 2, dim: 1}
          joins: {op: Concat, each: halves, from: x, dim: 1}
    """)
    assert output(arch) == [(8,), (8,)]
    assert reads(arch.checked.graph)["joins"] == ["halves.0", "halves.1", "x"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("op: Add, from: [pair.slim, x]", (2,)),
        ("op: Add, from: [pair.slim, x], else: x", (4,)),
        ("op: Add, else: none", None),
        ("op: Concat, dim: 1", (8,)),
        ("op: join, dim: 1", (8,)),
        ("op: Pair", [(8,), (2,)]),
        ("op: ReLU, each: pair", [(8,), (2,)]),
        ("op: Parameter, shape: [1]", None),
        ("op: Add, from: [x, pair.absent]", (4,)),
        ("op: Linear, out_features: 1 // 0", (8,)),
    ],
)
def test_a_node_that_is_not_built_stands_for_else_or_its_first_input(spec, keys, expected):
    arch = spec(f"""{PAIR}
    params: {{join: Concat}}
    nodes:
      pair: {{op: Pair}}
      off: {{when: false, {keys}}}
    outputs: [x, off]
    """)
    assert outputs(arch).get("off") == expected


def test_a_guarded_node_may_pick_from_one_that_is_none(spec):
    text = f"""{PAIR}
    params: {{extra}}
    nodes:
      pair: {{op: Pair, when: extra, else: none}}
      join: {{op: Concat, from: [x, pair.slim], dim: 1, when: pair.given}}
    """
    assert [output(spec(text, extra=extra)) for extra in (True, False)] == [(6,), (4,)]


def test_shared_weights_count_once_and_sit_under_their_own_name(spec):
    arch = spec("""
        shared: {mix: {op: Linear, out_features: 4}}
        nodes: {a: {use: mix}, b: {op: Again}, c: {use: mix, repeat: 2}}
        blocks: {Again: {nodes: {again: {use: mix}}}}
    """)
    assert list(arch.checked.weights()) == ["mix.weight", "mix.bias"]
    assert (arch.parameters, arch.flops) == (20, 4 * 2 * 16)


def test_identical_calls_of_a_block_share_one_graph(spec):
    arch = spec("""
        nodes: {a: {op: Scale, by: 1}, b: {op: Scale, by: 1}, c: {op: Scale, by: 1.0}}
        blocks: {Scale: {params: {by}, nodes: {mul: {op: Mul, other: by}}}}
    """)
    assert inner(arch, "a") is inner(arch, "b") is not inner(arch, "c")


def test_axis_numbers_count_the_batch_and_written_shapes_do_not(load):
    arch = load("""
        inputs: {x: [2, 3, 5]}
        nodes:
          one: {op: Constant, value: 1}
          like: {op: Expand, shape: "x.shape[1:]"}
          join: {op: Concat, from: [x, like], dim: 2}
          row: {op: Parameter, shape: [x.features]}
          sum: {op: Add, from: [join, row], expect: [x.channels, "2 * x.shape[2]", 5]}
    """)
    assert output(arch) == (2, 6, 5)


@pytest.mark.parametrize(
    ("node", "pinned"),
    [
        ("{op: Conv2d, out_channels: 4, kernel_size: 1}", []),
        ('{op: Reshape, shape: [-1, "x.shape[3]"]}', []),
        ("{op: ReLU, expect: [3, height, width], label: '{height}'}", []),
        ("{op: Reshape, shape: [-1, width]}", ["width"]),
        ("{op: Reshape, shape: [-1, half_height]}", ["height"]),
        ('{op: Parameter, shape: ["x.shape[2]"]}', ["height"]),
        ("{op: Linear, out_features: 2}", ["width"]),
        ('{op: ReLU, when: "x.shape[3] > 2"}', ["width"]),
    ],
)
def test_only_an_axis_that_is_built_into_the_model_is_pinned(load, node, pinned):
    arch = load(f"""
        params: {{height: 8, width: 6, half_height: height // 2}}
        inputs: {{x: [3, height, width]}}
        nodes: {{only: {node}}}
    """)
    assert [axis.name for axis in arch.checked.axes["x"][1:] if axis.pinned] == pinned


def test_the_spec_can_assert_its_outputs_and_budgets(spec):
    text = """
        params: {n: 2}
        nodes: {fc: {op: Linear, out_features: n}, parts: {op: Chunk, chunks: 2, dim: 1}}
        outputs: [fc, parts]
        expect: {outputs: {fc: [n], parts: [[1], [1]]}, max_parameters: 10, max_flops: 16}
    """
    assert spec(text).parameters == 10
    assert refusal(spec, text, n=4) == ["unexpected-shape", "over-budget", "over-budget"]
