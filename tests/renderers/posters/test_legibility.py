"""The rules that keep a real model's poster readable: tags, lists, letters, roles, closed boxes."""

import re
from itertools import pairwise

import pytest
from support.posters import Picture

import nnspec
from nnspec.renderers.typography import LABEL, wrap

PAIR = """
blocks:
  Mix: {inputs: [x, t], nodes: {a: {op: Tanh}, b: {op: Add, from: [a, t]}}}
"""


def clean(arch):
    picture = Picture(arch.svg())
    assert picture.faults() == []
    return picture


def words(picture, name):
    return "; ".join(picture.nodes[name].lines)


def sources(picture, name):
    wires = picture.panels[name.partition("/")[0]].wires
    return [wire.source for wire in wires if wire.target == name]


def test_a_u_net_with_two_conditions_is_a_u_with_tags(load):
    picture = clean(
        load("""
        inputs: {x: [4, 8, 8], t: [4, 1, 1], text: [4, 1, 1]}
        nodes:
          sin: {op: Sin, from: t}
          cos: {op: Cos, from: t}
          time: {op: Add, from: [sin, cos]}
          d1: {op: Res, from: [x, time, text]}
          p1: {op: MaxPool2d, kernel_size: 2}
          d2: {op: Res, from: [p1, time, text]}
          p2: {op: MaxPool2d, kernel_size: 2}
          m: {op: Res, from: [p2, time, text]}
          g2: {op: Upsample, scale_factor: 2}
          j2: {op: Add, from: [g2, d2]}
          g1: {op: Upsample, scale_factor: 2}
          j1: {op: Add, from: [g1, d1]}
          u1: {op: Res, from: [j1, time, text]}
        blocks:
          Res: {inputs: [x, t, text], nodes: {a: {op: Add, from: [x, t, text]}}}
    """)
    )
    for down, up in (("d1", "j1"), ("d2", "j2")):
        a, b = picture.nodes[f"test/{down}"].area, picture.nodes[f"test/{up}"].area
        assert a.right < b.left and a.top + a.bottom == b.top + b.bottom
    for name in ("d1", "d2", "m", "u1"):
        beside = [picture.nodes[key].lines[0] for key in sources(picture, f"test/{name}")[1:]]
        assert beside == (["time", "Text"] if name == "d1" else ["time, Text"])
    assert picture.crossings() == 0


@pytest.mark.parametrize(("readers", "hint", "tags"), [(2, "", 0), (3, "", 4), (3, "down", 0)])
def test_a_side_input_is_a_tag_from_three_readers_on(load, readers, hint, tags):
    nodes = ", ".join(f"n{n + 1}: {{op: Mix, from: [n{n}, mask]}}" for n in range(readers))
    picture = clean(
        load(
            f"{f'poster: {{flow: {hint}}}' if hint else ''}\ninputs: {{n0: [4], t: [4]}}\n"
            f"nodes: {{mask: {{op: Neg, from: t}}, {nodes}}}{PAIR}"
        )
    )
    assert [node.lines for node in picture.nodes.values()].count(["mask"]) == tags


@pytest.mark.parametrize(
    ("reads", "wires", "remark"),
    [("a.p, a.q", 1, ""), ("a.q, a.p", 1, "q, p"), ("a.p, a.p", 2, "")],
)
def test_results_that_go_to_one_box_are_one_wire(load, reads, wires, remark):
    picture = clean(
        load(
            "inputs: {x: [4]}\n"
            f"nodes: {{z: {{op: ReLU}}, a: {{op: Two}}, b: {{op: Mix, from: [{reads}]}}}}{PAIR}"
            "  Two: {nodes: {p: {op: ReLU}, q: {op: Tanh}}, outputs: [p, q]}"
        )
    )
    assert sources(picture, "test/b") == ["test/a"] * wires
    assert words(picture, "test/b").partition("reads ")[2] == remark


@pytest.mark.parametrize(("parts", "wires"), [(16, 16), (17, 1)])
def test_a_long_list_from_an_op_is_one_wire(load, parts, wires):
    nodes = "{a: {op: Unbind, dim: 1}, b: {op: Stack, dim: 2}}"
    picture = clean(load(f"inputs: {{x: [{parts}, 2]}}\nnodes: {nodes}"))
    assert sources(picture, "test/b") == ["test/a"] * wires


def test_no_bundle_of_wires_climbs_to_the_next_column(load):
    chain = ", ".join(f"n{n}: {{op: ReLU}}" for n in range(60))
    last = "all: {op: Concat, dim: 1, from: [n0, n1, n2, n3, n35]}, "
    picture = clean(load(f"inputs: {{x: [8]}}\nnodes: {{{chain.replace('n36:', f'{last}n36:')}}}"))
    wires = picture.panels["test"].wires
    climbing = [w for w in wires if any(b[1] < a[1] for a, b in pairwise(w.points))]
    assert climbing and not any(w.target == "test/all" for w in climbing)


def test_letters_and_their_table_give_every_calls_sizes():
    picture = clean(nnspec.load("swin:t"))
    boxes = [words(picture, key) for key in picture.nodes]
    assert not [text for text in boxes if "…" in text]
    panel = picture.panels["PatchMerging"]
    assert [node.lines[1] for node in panel.nodes.values()] == [
        "H × W × C",
        "H/2 × W/2 × 4C",
        "H/2 × W/2 × 4C",
        "4C to 2C; no bias",
    ]
    assert " ".join(panel.lines[2:]) == "H 56 28 14 W 56 28 14 C 96 192 384 Runs 1 1 1"


def test_a_formula_must_hold_for_every_call(load):
    picture = clean(
        load("""
        inputs: {x: [3, 64, 64]}
        nodes: {a: {op: Unit, repeat: 3, width: "[16, 32, 64][i]", hidden: "[32, 64, 100][i]"}}
        blocks:
          Unit:
            params: {width, hidden}
            nodes:
              a: {op: Conv2d, out_channels: width, kernel_size: 2, stride: 2}
              b: {op: Permute, dims: [0, 2, 3, 1]}
              c: {op: Linear, out_features: hidden}
              d: {op: Linear, out_features: 2 * width}
              e: {op: Permute, dims: [0, 3, 1, 2]}
    """)
    )
    assert [picture.nodes[f"Unit/{name}"].lines[1] for name in "cd"] == ["D to E", "E to 2D"]


def test_lists_pair_off_in_one_order():
    assert any(
        node.lines[1:] == ["50 × 768 / 77 × 512; heads=12 / 8"]
        for node in clean(nnspec.load("clip")).nodes.values()
    )


def test_runs_inside_experts_are_counted_per_token():
    panels = clean(nnspec.load("deepseek")).panels.values()
    # 3 dense layers, and then a shared expert and 8 routed ones in each of 58.
    assert f"Runs {3 + 58 * 9} times per token" in [panel.lines[1] for panel in panels]


def test_a_small_panel_is_not_stretched_to_a_tall_neighbours_height():
    panel = clean(nnspec.load("unet")).panels["DoubleConv"]
    areas = [node.area for node in panel.nodes.values()]
    drawn = max(area.bottom for area in areas) - min(area.top for area in areas)
    assert panel.area.bottom - panel.area.top < 2.2 * drawn


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("SSDLiteFeatureExtractorMobileNet", ["SSDLiteFeature", "ExtractorMobile", "Net"]),
        ("post_attention_layernorm", ["post_attention_", "layernorm"]),
    ],
)
def test_a_long_name_wraps_between_its_words(name, lines):
    assert wrap(name, LABEL, 130) == lines


@pytest.mark.parametrize(
    ("name", "op", "title"),
    [
        ("q_proj", "Linear, out_features: 4", "Linear (q_proj)"),
        ("input_layernorm", "RMSNorm", "RMSNorm (input_layernorm)"),
        ("q_proj", "Linear, out_features: 4, label: Queries", "Queries"),
        ("linear2", "Linear, out_features: 4", "Linear"),
        ("fc", "Linear, out_features: 4", "Linear"),
        ("ln_f", "LayerNorm", "LayerNorm"),
        ("mul4", "Mul, other: 2", "Mul"),
        ("hidden_states2", "Tanh", "Tanh"),
    ],
)
def test_a_box_shows_a_name_that_says_more_than_its_op(load, name, op, title):
    picture = clean(load(f"inputs: {{hidden_states: [4]}}\nnodes: {{{name}: {{op: {op}}}}}"))
    assert picture.nodes[f"test/{name}"].lines[0] == title
    assert picture.nodes["test/in-hidden_states"].lines[0] == "Hidden states"


@pytest.mark.parametrize("step", ["op: Add, other: {}", "op: Clamp, max: {}"])
def test_a_closed_box_stays_small_and_what_it_calls_gets_no_panel(load, step):
    steps = ", ".join(f"n{n}: {{{step.format(n + 1)}}}" for n in range(58))
    picture = clean(
        load(f"""
        inputs: {{x: [4]}}
        nodes: {{a: {{op: Table}}}}
        blocks:
          Table: {{poster: {{draw: box}}, nodes: {{{steps}, last: {{op: Inner}}}}}}
          Inner: {{nodes: {{a: {{op: Sin}}, b: {{op: Cos}}}}}}
    """)
    )
    assert list(picture.panels) == ["test"]
    assert words(picture, "test/a") == "Table; 4; with Sin, Cos"


def test_an_auxiliary_head_leaves_the_main_parts_as_they_are():
    picture = clean(nnspec.load("yolo9:t", aux=True))
    assert list(picture.panels)[:6] == [
        "Backbone",
        "Neck",
        "Detect",
        "Decode",
        "AuxNeck",
        "Detect-2",
    ]
    dashed = {
        re.sub(r"[./].*", "", wire.get("data-to"))
        for wire in picture.root.iter()
        if "data-training" in wire.attrib
    }
    assert dashed == {"AuxNeck", "Detect-2"}


STEPS = """
inputs: {x: [4], t: [4]}
nodes:
  step1: {op: Mix, from: [x, t]}
  %s
  step2: {op: Mix, from: [%s, t]}
  step3: {op: Mix, from: [%s, t]}
  all: {op: Concat, from: [step1, step2, step3], dim: 1}
poster: {stack: [step]}
"""


@pytest.mark.parametrize(
    ("wiring", "said"),
    [(("", "step1", "step2"), "3 in a row"), (("", "x", "x"), "3 side by side")],
)
def test_a_stack_hint_gives_numbered_nodes_one_box(load, tmp_path, wiring, said):
    picture = clean(arch := load(STEPS % wiring + PAIR))
    arch.render(tmp_path / "page.html")
    assert "step1" in (tmp_path / "page.html").read_text()
    assert [name for name in picture.nodes if "step" in name] == ["test/step3"]
    assert said in words(picture, "test/step3")
    assert sources(picture, "test/all") == ["test/step3"]


def test_nodes_with_another_between_them_are_not_stacked(load):
    picture = clean(load(STEPS % ("turn: {op: Neg}", "turn", "step2") + PAIR))
    assert {"test/step1", "test/step2", "test/step3"} <= picture.nodes.keys()


@pytest.mark.parametrize(
    ("hint", "message"),
    [("stack: [stop]", "no node is called `stop`"), ("params: [wide]", "no param `wide`")],
)
def test_a_hint_that_names_nothing_is_refused(load, hint, message):
    with pytest.raises(nnspec.SpecError, match=message):
        load(f"""
        inputs: {{x: [4]}}
        nodes: {{a: {{op: Unit}}}}
        blocks:
          Unit: {{poster: {{{hint}}}, nodes: {{step1: {{op: Neg}}}}}}
        """)


def test_a_block_shows_only_the_params_that_its_hint_lists(load):
    picture = clean(
        load("""
        inputs: {x: [4]}
        nodes: {a: {op: Unit, gain: 3, bias: 5}, b: {op: Tanh}}
        blocks:
          Unit:
            params: {gain, bias}
            poster: {params: [gain]}
            nodes: {a: {op: Mul, other: gain}, b: {op: Sin}, c: {op: Add, other: bias}, d: {op: Cos}}
        """)
    )
    assert "gain=3" in words(picture, "test/a") and "bias" not in words(picture, "test/a")


@pytest.mark.parametrize(("count", "boxes"), [(3, 3), (4, 1)])
def test_a_run_of_numbered_inputs_is_one_box(load, count, boxes):
    names = [f"p{n + 2}" for n in range(count)]
    inputs = ", ".join(f"{name}: [{n + 1}]" for n, name in enumerate(names))
    nodes = f"all: {{op: Concat, from: [{', '.join(names)}], dim: 1}}"
    picture = clean(load(f"inputs: {{{inputs}}}\nnodes: {{{nodes}}}"))
    assert len(sources(picture, "test/all")) == boxes
    assert (words(picture, "test/in-p2") == "P2 … P5; 1; 2; 3; 4") == (boxes == 1)


def test_an_input_that_only_brings_a_size_has_no_wire(load):
    picture = clean(
        load("""
        inputs: {x: [2, 8, 8]}
        nodes:
          down: {op: MaxPool2d, kernel_size: 2}
          up: {op: Grow, from: [down, x]}
        blocks:
          Grow:
            inputs: [x, like]
            nodes: {a: {op: Tanh}, b: {op: Upsample, size: "like.shape[2:]"}}
        """)
    )
    assert sources(picture, "test/up") == ["test/down"]
    assert "Grow/in-like" not in picture.nodes


def test_a_panel_counts_the_calls_inside_closed_boxes_and_a_part_its_shared_weights(load):
    svg = load("""
        inputs: {x: [4]}
        shared: {fc: {op: Linear, out_features: 4}}
        nodes: {a: {op: Open}, b: {op: Closed}}
        blocks:
          Open: {nodes: {a: {op: Unit}, b: {use: fc}}}
          Closed: {poster: {draw: box}, nodes: {a: {op: Unit, repeat: 2}}}
          Unit: {nodes: {a: {op: Sin}, b: {op: Cos}}}
    """).svg()
    assert "Runs 3 times" in svg
    assert "No parameters" not in svg


def test_unused_weights_are_a_note(load):
    arch = load("""
        inputs: {x: [4]}
        nodes:
          spare: {op: Unused, names: aux.weight, shapes: [[3, 4]]}
          fc: {op: Linear, from: x, out_features: 2}
    """)
    assert "test/spare" not in clean(arch).nodes
    assert "Inference skips 12 parameters, among those of aux." in arch.svg()


def test_a_residual_round_a_u_net_leaves_it_a_u(load):
    picture = clean(
        load("""
        inputs: {x: [4, 8, 8]}
        nodes:
          d1: {op: Tanh}
          d2: {op: MaxPool2d, kernel_size: 2}
          low: {op: MaxPool2d, kernel_size: 2}
          g2: {op: Upsample, scale_factor: 2}
          j2: {op: Add, from: [g2, d2]}
          g1: {op: Upsample, scale_factor: 2}
          j1: {op: Add, from: [g1, d1]}
          whole: {op: Add, from: [j1, x]}
        """)
    )
    a, b = picture.nodes["test/in-x"].area, picture.nodes["test/whole"].area
    assert a.right < b.left and a.top + a.bottom == b.top + b.bottom


@pytest.mark.parametrize(
    ("switch", "said"),
    [
        ("true", "with skip"),
        ("i == 0", "with skip in the first"),
        ("i > 0", "no skip in the first"),
        ("i % 2 == 1", "with skip in every second"),
    ],
)
def test_a_switch_is_put_in_words(load, switch, said):
    picture = clean(
        load(f"""
        inputs: {{x: [4]}}
        nodes: {{a: {{op: Unit, repeat: 4, with_skip: "{switch}"}}}}
        blocks:
          Unit:
            params: {{with_skip: false}}
            nodes: {{a: {{op: Sin}}, b: {{op: Cos}}, c: {{op: Add, from: [x, b], when: with_skip}}}}
        """)
    )
    assert said in words(picture, "test/a")


def test_settings_that_change_together_are_listed_one_by_one(load):
    picture = clean(
        load("""
        inputs: {x: [2, 8, 8]}
        nodes:
          a: {op: MaxPool2d, each: [x, x], kernel_size: 3 + 2 * i, stride: 1, padding: 1 + i}
        """)
    )
    assert "k=3 / 5, s=1, p=1 / 2" in words(picture, "test/a")


def test_a_long_running_total_is_one_box(load):
    terms = ", ".join(f"t{n}: {{op: Mul, from: x, other: {n + 2}}}" for n in range(5))
    sums = ", ".join(f"s{n}: {{op: Add, from: [s{n - 1}, t{n}]}}" for n in range(2, 5))
    picture = clean(
        load(f"inputs: {{x: [4]}}\nnodes: {{{terms}, s1: {{op: Add, from: [t0, t1]}}, {sums}}}")
    )
    assert sources(picture, "test/s4") == [f"test/t{n}" for n in range(5)]


def test_a_named_result_that_is_read_far_below_is_a_tag(load):
    picture = clean(
        load("""
        inputs: {x: [4]}
        nodes:
          trunk: {op: Trunk}
          a: {op: Sin, from: trunk.late}
          b: {op: Cos}
          c: {op: Exp}
          all: {op: Concat, from: [c, trunk.early], dim: 1}
        blocks:
          Trunk: {nodes: {early: {op: Tanh}, late: {op: ReLU}}, outputs: [early, late]}
        """)
    )
    assert ["early"] in [picture.nodes[name].lines for name in sources(picture, "test/all")]


def test_the_page_of_stacked_nodes_that_read_nothing(load, tmp_path):
    arch = load("""
inputs: {x: [4]}
nodes:
  table1: {op: Parameter, shape: [4]}
  table2: {op: Parameter, shape: [4]}
  all: {op: Add, from: [x, table1, table2]}
poster: {stack: [table]}
""")
    assert "2 side by side" in words(clean(arch), "test/table2")
    arch.render(tmp_path / "page.html")
    assert "table1" in (tmp_path / "page.html").read_text()
