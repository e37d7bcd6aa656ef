"""A block's forms, a loop's steps and a closed block's contents, in words."""

import random

import pytest
import torch
from support.posters import Picture

from nnspec.renderers.poster.equations import equation


def drawn(arch):
    picture = Picture(arch.svg())
    assert picture.faults() == []
    return picture


def words(picture, name):
    return " ".join(picture.nodes[name].lines)


UNITS = """
inputs: {x: [4]}
nodes:
  a: {op: Unit, repeat: 3}
  b: {op: Unit, gated: false, width: 6}
blocks:
  Unit:
    poster: {params: [], draw: %s}
    params: {gated: true, width: 4}
    nodes:
      up:   {op: Linear, out_features: width}
      gate: {op: Linear, out_features: 4, when: gated}
      act:  {op: ReLU}
"""


def test_the_usual_form_has_the_plain_name(load):
    picture = drawn(load(UNITS % "panel"))
    titles = [picture.panels[name].lines[0] for name in ("Unit", "Unit-2")]
    assert titles == ["Unit", "Unit, no gate"]
    assert "no gate" in words(picture, "test/b")
    assert "gate" not in words(picture, "test/a")


def test_one_panel_marks_what_some_runs_lack(load):
    picture = drawn(load(UNITS % "once"))
    assert "Runs 4 times" in picture.panels["Unit"].lines
    assert "6" in words(picture, "Unit/up")  # which only the run without a gate has
    assert "only in 3 of 4" in words(picture, "Unit/gate")
    assert "only in" not in words(picture, "Unit/up")
    assert "Not in every run" in picture.lines


def test_windowed_and_global_layers_are_told_apart(load):
    picture = drawn(
        load("""
        inputs: {x: [4, 9, 8]}
        nodes: {a: {op: Layer, repeat: 3, whole: i == 2}}
        blocks:
          Layer:
            poster: {params: [], draw: once}
            params: {whole}
            nodes:
              flat:   {op: Flatten, end_dim: 2, when: whole}
              attend: {op: ScaledDotProductAttention, from: [flat, flat, flat]}
              back:   {op: Unflatten, dim: 1, unflattened_size: [4, 9], when: whole}
              add:    {op: Add, from: [x, back]}
        """)
    )
    assert "with global attention in copy 3" in words(picture, "test/a")
    assert "with windows of 9 tokens" in " ".join(picture.panels["Layer"].lines)
    assert "only with global attention" in words(picture, "Layer/flat")


def test_a_panel_gives_the_size_of_the_runs_that_it_leaves_out(load):
    picture = drawn(
        load("""
        inputs: {x: [4]}
        nodes:
          a: {op: Unit, width: 6}
          b: {op: Unit, width: 7}
          c: {op: Last}
        blocks:
          Unit:
            params: {width}
            nodes: {up: {op: Linear, out_features: width}, act: {op: ReLU}}
          Last:
            label: Unit
            poster: {draw: box}
            nodes: {norm: {op: LayerNorm}, gate: {op: Tanh}, down: {op: Linear, out_features: 2}}
        """)
    )
    assert "It also runs once on 7" in " ".join(picture.panels["Unit"].lines)


def test_a_step_says_what_it_is_handed_and_hands_on(load):
    picture = drawn(
        load("""
        inputs: {x: [4], boxes: [4], memory: [4]}
        nodes:
          step1: {op: StepA, from: [x, boxes, memory]}
          step2: {op: StepA, from: [step1.layer, step1.sum, memory]}
          step3: {op: StepB, from: [step2.layer, step2.sum, memory]}
        poster: {stack: [step]}
        blocks:
          StepA:
            label: Step
            poster: {draw: box}
            inputs: [query, boxes, memory]
            nodes:
              layer: {op: Bilinear, from: [query, memory], out_features: 4}
              sum:   {op: Add, from: [layer, boxes]}
            outputs: [layer, sum]
          StepB:
            label: Step
            inputs: [query, boxes, memory]
            nodes:
              layer: {op: Bilinear, from: [query, memory], out_features: 4}
              add:   {op: Add, from: [layer, boxes]}
              score: {op: Linear, out_features: 2}
        """)
    )
    assert "from the step before" in words(picture, "StepB/in-boxes")
    assert "from the step before" not in words(picture, "StepB/in-memory")
    assert words(picture, "StepB/add-0") == "next Boxes"
    assert words(picture, "StepB/layer-0") == "next Query"
    assert "only in the last" in words(picture, "StepB/score")


def closed(load, nodes, shape="[4]"):
    text = f"inputs: {{x: {shape}}}\nnodes: {{a: {{op: Shut}}}}\n"
    return load(text + f"blocks: {{Shut: {{poster: {{draw: box}}, nodes: {{{nodes}}}}}}}")


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        (
            "mean: {op: Parameter, shape: [4]}, a: {op: Sub, from: [x, mean]},"
            " b: {op: Div, other: 2}",
            "(x − mean) / 2",
        ),
        (
            "offsets: {op: Linear, out_features: 4}, weights: {op: Linear, from: x, out_features: 4},"
            " s: {op: Softmax, dim: 1}, m: {op: Roll, shifts: [1], dims: [1]},"
            " n: {op: Mul, from: [offsets, m]}",
            "Linear (offsets, weights), Softmax, Roll",
        ),
        (
            "a: {op: Slice, dim: 1, stop: 2}, b: {op: Slice, from: x, dim: 1, start: 2},"
            " c: {op: Exp}, d: {op: Mul, from: [a, c]}",
            "x[:2] · exp(x[2:])",
        ),
        (
            "a: {op: Linear, out_features: 8}, halves: {op: Chunk, chunks: 2, dim: 1},"
            " b: {op: SiLU, from: halves.0}, c: {op: Mul, from: [b, halves.1]}",
            "silu(halves[0]) · halves[1], where halves = Linear(x)",
        ),
    ],
)
def test_a_closed_box_says_what_it_holds(load, nodes, said):
    assert said in words(drawn(closed(load, nodes)), "test/a")


def test_a_convolution_with_a_computed_kernel_is_still_one(load):
    nodes = (
        "raw: {op: Parameter, shape: [2, 3, 5, 5]}, k: {op: Tanh}, c: {op: Convolve, from: [x, k]}"
    )
    said = words(drawn(closed(load, nodes, "[3, 8, 8]")), "test/a")
    assert said == "Shut 5×5 2 × 4 × 4 kernel computed from raw"


@pytest.mark.parametrize("seed", range(30))
def test_a_formula_computes_what_its_block_does(load, seed):
    choose, names, nodes = random.Random(seed), ["x"], []
    for number in range(5):
        op = choose.choice(["Add", "Sub", "Mul", "Div", "Sub", "Div", "Neg", "Exp"])
        if op in ("Neg", "Exp"):
            rest = ""
        elif choose.random() < 0.4:
            rest = f", other: {choose.choice([-2, 0.5, 3])}"
        else:
            rest = f", from: [{', '.join(choose.sample([names[-1], choose.choice(names[:2])], 2))}]"
        nodes.append(f"n{number}: {{op: {op}{rest}}}")
        names.append(f"n{number}")
    arch, x = closed(load, ", ".join(nodes)), torch.linspace(0.3, 0.9, 4)[None].double()
    line = equation(arch.checked.graph.children()[0]).replace("−", "-").replace("·", "*")
    line, _, definitions = line.partition(", where ")
    known = {"x": x, "exp": torch.exp}
    exec(definitions.replace(" and ", ";"), known)
    said = eval(line, known)
    torch.testing.assert_close(said, arch.build().double()(x), equal_nan=True)


def test_copies_that_differ_in_many_ways_get_a_table(load):
    picture = drawn(
        load("""
        inputs: {x: [4, 8, 8]}
        nodes:
          a: {op: Unit, repeat: 3, k: "[3, 5, 3][i]", hidden: "[5, 6, 7][i]", d: i + 1, wide: i != 1}
        blocks:
          Unit:
            params: {k, hidden, d, wide}
            nodes:
              a: {op: Conv2d, out_channels: hidden, kernel_size: k, padding: k // 2}
              b: {op: Conv2d, out_channels: 4, kernel_size: 1, dilation: d, when: wide}
              c: {op: Conv2d, out_channels: 4, kernel_size: 1}
        """)
    )
    assert "copies 1 to 3 of the table" in words(picture, "test/a")
    assert "k 3 5 3 hidden 5 6 7 b d 1 none 3 wide yes no yes" in " ".join(
        picture.panels["test"].lines
    )


def test_broadcasts_and_detach_have_no_box(load):
    picture = drawn(
        load("""
        inputs: {x: [4]}
        nodes:
          a: {op: Detach}
          b: {op: Unflatten, dim: 1, unflattened_size: [4, 1]}
          c: {op: Mul, other: -1}
          d: {op: Add, other: 1}
        """)
    )
    assert [name for name in picture.nodes if "-" not in name] == ["test/d"]
    assert words(picture, "test/d").startswith("1 − x")
    assert "stops the gradient in 1 place" in " ".join(picture.panels["test"].lines)


def test_a_block_of_shared_layers_is_marked_where_two_nodes_run_it(load):
    picture = drawn(
        load("""
        inputs: {x: [4]}
        shared: {layer: {op: Linear, out_features: 4}}
        nodes: {a: {op: Tower}, b: {op: Tower}}
        blocks: {Tower: {nodes: {a: {use: layer}, b: {op: ReLU}}}}
        """)
    )
    assert "shared weights" in words(picture, "test/b")


def test_streams_keep_their_columns(load):
    nodes = ["p0: {op: Sin}", "i0: {op: Cos, from: x}", "d0: {op: Exp, from: x}"]
    for n in range(1, 5):
        nodes += [f"i{n}: {{op: Linear, from: i{n - 1}, out_features: 4}}"]
        for side in "pd":
            nodes += [
                f"to_{side}{n}: {{op: Linear, from: i{n}, out_features: 4}}",
                f"sum_{side}{n}: {{op: Maximum, from: [{side}{n - 1}, to_{side}{n}]}}",
                f"{side}{n}: {{op: ReLU}}",
            ]
    nodes += ["all: {op: Concat, from: [p4, i4, d4], dim: 1}"]
    picture = drawn(load(f"inputs: {{x: [4]}}\nnodes: {{{', '.join(nodes)}}}"))
    for side in "pid":
        areas = [picture.nodes[f"test/{side}{n}"].area for n in range(5)]
        assert len({area.left + area.right for area in areas}) == 1


def test_a_block_names_the_wires_that_enter_it(load):
    picture = drawn(
        load("""
        inputs: {x: [4]}
        nodes:
          a: {op: Sin}
          b: {op: Cos, from: x}
          c: {op: Exp, from: x}
          d: {op: Mix, from: [a, b, c]}
          e: {op: Mix, from: [d, d, x]}
        blocks:
          Mix:
            inputs: [detail, context, edge]
            nodes: {m: {op: Mul, from: [detail, edge]}, s: {op: Add, from: [m, context]}}
        """)
    )
    assert "takes detail, context, edge" in words(picture, "test/d")


def test_unlike_convolutions_in_a_row_are_named_in_their_order(load):
    picture = drawn(
        load("""
        inputs: {x: [4, 8, 8]}
        nodes: {a: {op: Unit, repeat: 2, k: "[1, 5][i]", groups: "[1, 4][i]"}}
        blocks:
          Unit:
            params: {k, groups}
            nodes:
              a: {op: Conv2d, out_channels: 4, kernel_size: k, groups: groups, padding: k // 2}
              b: {op: ReLU}
        """)
    )
    assert words(picture, "test/a") == "Unit 1×1 → depthwise 5×5 4 × 8 × 8"


def test_a_closed_box_lists_each_copy_of_a_repeat(load):
    picture = drawn(
        load("""
        inputs: {x: [4, 8, 8]}
        nodes: {a: {op: Shut}}
        blocks:
          Shut: {poster: {draw: box}, nodes: {a: {op: Unit, repeat: 2, k: "[3, 1][i]"}}}
          Unit:
            params: {k}
            nodes: {a: {op: Conv2d, out_channels: 4, kernel_size: k}, b: {op: ReLU}}
        """)
    )
    assert "Unit 3×3 → 1×1" in words(picture, "test/a")


def test_copies_side_by_side_name_their_results(load):
    picture = drawn(
        load("""
        inputs: {x: [4], y: [6]}
        nodes: {heads: {op: Head, each: [x, y]}, after: {op: Sin, from: heads.0.score}}
        outputs: [heads, after]
        blocks:
          Head:
            nodes: {score: {op: Linear, out_features: 2}, box: {op: Cos, from: x}}
            outputs: [score, box]
        """)
    )
    assert "score: 2" in words(picture, "test/heads")


def test_a_stack_gives_the_shapes_of_every_nodes_results(load):
    picture = drawn(
        load("""
        inputs: {x: [4], y: [6]}
        nodes:
          level1: {op: Level, from: x}
          level2: {op: Level, from: y}
          all: {op: Concat, from: [level1.a, level1.b, level2.a, level2.b], dim: 1}
        poster: {stack: [level]}
        blocks:
          Level: {nodes: {a: {op: Sin}, b: {op: Cos, from: x}}, outputs: [a, b]}
        """)
    )
    assert "a: 4 / 6" in words(picture, "test/level2")


def test_a_formulas_letters_are_explained(load):
    picture = drawn(
        load("""
        inputs: {x: [4], y: [4]}
        nodes: {a: {op: Shift, from: [x, y]}}
        blocks:
          Shift:
            poster: {draw: box}
            inputs: [the_offsets_that_the_head_predicts, the_boxes_that_the_encoder_proposes]
            nodes:
              times: {op: Mul, from: [the_offsets_that_the_head_predicts, the_boxes_that_the_encoder_proposes]}
              sum: {op: Add, from: [times, the_boxes_that_the_encoder_proposes]}
        """)
    )
    said = words(picture, "test/a")
    assert "a · b + b" in said and "a = the_offsets" in said and "b = the_boxes" in said


def test_a_closed_box_that_joins_maps_lists_the_join(load):
    picture = drawn(
        load("""
        inputs: {x: [4, 8, 8], y: [4, 8, 8]}
        nodes: {a: {op: Shut, from: [x, y]}}
        blocks:
          Shut:
            poster: {draw: box}
            inputs: [x, y]
            nodes:
              a: {op: Conv2d, out_channels: 4, kernel_size: 3, padding: 1}
              b: {op: Concat, from: [a, y], dim: 1}
              c: {op: MaxPool2d, kernel_size: 2}
        """)
    )
    assert "Conv2d 3×3, Concat, MaxPool2d" in words(picture, "test/a")


def test_a_closed_chain_gives_each_convolution_its_own_window(load):
    picture = drawn(
        load("""
        inputs: {x: [4, 8, 8]}
        nodes: {a: {op: Double, dilation: 2, kernel_size: 1}}
        blocks:
          Double:
            poster: {draw: box}
            params: {dilation, kernel_size}
            nodes:
              a: {op: Conv2d, out_channels: 4, kernel_size: 3, dilation: dilation}
              b: {op: Conv2d, out_channels: 4, kernel_size: kernel_size}
        """)
    )
    assert "3×3, dilation=2 → 1×1" in words(picture, "test/a")


def test_a_reshaped_convolution_says_its_width(load):
    picture = drawn(
        load("""
        inputs: {x: [4, 8, 8]}
        nodes: {a: {op: Rows}}
        blocks:
          Rows:
            poster: {draw: box}
            nodes:
              a: {op: Conv2d, out_channels: 12, kernel_size: 1}
              b: {op: Reshape, shape: [-1, 4]}
        """)
    )
    assert "12 channels, reshaped" in words(picture, "test/a")


LONGER_AND_SHORTER = """
inputs: {x: [4]}
nodes: {a: {op: Unit, repeat: 3}, b: {op: Unit, deep: false}, c: {op: Tanh}}
blocks:
  Unit:
    poster: {params: [], draw: once}
    params: {deep: true}
    nodes:
      fc1:  {op: Linear, out_features: 4}
      act1: {op: ReLU}
      fc2:  {op: Linear, out_features: 4}
      log:  {op: Log1p, when: deep}
      fc3:  {op: Linear, out_features: 4, when: deep}
"""


def test_a_shorter_row_lists_its_layers_and_does_not_lack_a_last_one(load):
    said = words(drawn(load(LONGER_AND_SHORTER)), "test/b")
    assert "Linear, ReLU, Linear" in said
    assert "no last" not in said


def test_arithmetic_that_only_an_optional_layer_reads_is_optional_too(load):
    assert "only in 3 of 4" in words(drawn(load(LONGER_AND_SHORTER)), "Unit/log")


def test_of_two_forms_with_as_many_boxes_the_deeper_gets_the_panel(load):
    picture = drawn(
        load("""
        inputs: {x: [4]}
        nodes: {layers: {op: Layer, repeat: 4, dense: i == 0}}
        blocks:
          Layer:
            poster: {params: [], draw: once}
            params: {dense}
            nodes:
              norm:  {op: LayerNorm}
              plain: {op: MLP, when: dense}
              mixed: {op: Mixture, from: norm, when: not dense, else: plain}
              add:   {op: Add, from: [x, mixed]}
          MLP:
            nodes: {up: {op: Linear, out_features: 4}, act: {op: ReLU}}
          Mixture:
            nodes: {a: {op: MLP}, b: {op: MLP, from: x}, both: {op: Mul, from: [a, b]}}
        """)
    )
    assert {"Layer", "Mixture", "MLP"} <= picture.panels.keys()
