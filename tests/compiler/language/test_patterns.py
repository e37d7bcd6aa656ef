"""Edits of many nodes at once: wildcards, `op=NAME`, and the arguments that a new op keeps."""

from collections import Counter

import pytest
from support.language import inner, reads, refusal, whole

import nnspec

STAGES = """
    params: {act: SiLU}
    nodes:
      s1:   {op: Linear, out_features: 4, bias: false}
      s2:   {op: Linear, out_features: 6}
      unit: {op: Unit, act: act}
      bare: {op: Unit, act: Identity}
      last: {op: SiLU}
    blocks:
      Unit: {params: {act: SiLU}, nodes: {norm: {op: LayerNorm, eps: 0.5}, act: {op: act}}}
"""


def ops(arch):
    return dict(arch.graph().nodes(data="op"))


def arguments(arch, path):
    return arch.graph().nodes[path]["arguments"]


@pytest.fixture
def edited(write):
    write(whole(STAGES), "stages.yaml")

    def load(edits, rest=""):
        arch = nnspec.load(write(f"extends: stages\n{rest}\nedits: {edits}"))
        assert nnspec.diff(arch, nnspec.loads(arch.resolved())).same
        assert "edits" not in arch.resolved()
        return arch

    return load


def test_each_match_gets_nodes_of_its_own(edited):
    nodes = "{fc: {op: Linear, out_features: target.features}, sum: {op: Add, from: [target, fc]}}"
    arch = edited(f"{{s*: {{insert: {nodes}}}}}")
    found = reads(arch.checked.graph)
    assert found["s1_sum"] == ["s1", "s1_fc"]
    assert (found["s2"], found["unit"]) == (["s1_sum"], ["s2_sum"])
    assert arch.checked.weights()["s2_fc.weight"].shape == (6, 6)


def test_a_pattern_spares_the_block_that_it_brings_in(edited):
    wrapper = "blocks: {Twice: {nodes: {act: {op: Tanh}, again: {op: Tanh}}}}"
    assert ops(edited('{"*.act": {set: {op: Twice}}}', wrapper))["unit.act.act"] == "Tanh"
    wrapper = (
        "blocks: {Outer: {nodes: {a: {op: Gated}}},"
        " Gated: {nodes: {a: {op: SiLU}, b: {op: Mul, from: [x, a]}}}}"
    )
    found = ops(edited("{op=SiLU: {set: {op: Outer}}}", wrapper))
    assert found["last.a.a"] == found["unit.act.a.a"] == "SiLU"


def test_an_op_is_replaced_where_a_param_picks_it_and_identity_stays(edited):
    arch = edited("{op=SiLU: {set: {op: ReLU}}}")
    assert [ops(arch)[x] for x in ("unit.act", "bare.act", "last")] == ["ReLU", "Identity", "ReLU"]
    assert arch.params["act"] == "ReLU"


def test_new_arguments_go_only_to_the_op_that_was_replaced(edited, tmp_path):
    arch = edited("{op=SiLU: {set: {op: LeakyReLU, negative_slope: 0.25}}}")
    assert arguments(arch, "unit.act") == arguments(arch, "last") == {"negative_slope": 0.25}
    assert arguments(arch, "bare.act") == {}
    model = arch.build()
    arch.verify(model)
    assert model.unit.act.negative_slope == 0.25
    assert "negative_slope: 0.25" in arch.render(tmp_path / "page.html").read_text("utf-8")


def test_a_later_edit_drops_the_arguments_that_an_earlier_one_gave(edited):
    first = "op=SiLU: {set: {op: LeakyReLU, negative_slope: 0.25}}"
    arch = edited(f"{{{first}, op=LeakyReLU: {{set: {{op: Tanh}}}}}}")
    assert (ops(arch)["unit.act"], arguments(arch, "unit.act")) == ("Tanh", {})


def test_nodes_are_inserted_only_after_the_op_that_is_picked(edited):
    arch = edited("{op=SiLU: {insert: {drop: {op: Dropout}}}}")
    assert [x for x, op in ops(arch).items() if op == "Dropout"] == ["unit.act_drop", "last_drop"]


def test_imported_blocks_are_edited_but_not_for_another_importer(write):
    write("name: gelu\nextends: resnet\nedits: {op=ReLU: {set: {op: GELU}}}", "gelu.yaml")
    assert "ReLU" not in ops(nnspec.load(write("extends: gelu"))).values()
    nodes = "nodes: {a: {op: ConvNorm, out: 3}, b: {op: BasicBlock, inner: 3}}"
    found = ops(
        nnspec.load(write(whole(f"imports: [conv-blocks, gelu]\n{nodes}", "{x: [3, 8, 8]}")))
    )
    assert (found["a.act"], found["b.conv1.act"], found["b.act"]) == ("ReLU", "GELU", "GELU")


def test_an_op_in_a_block_that_nothing_calls_is_no_match(write):
    text = "extends: yolo9\nimports: [blocks]\nedits: {op=GELU: {set: {op: ReLU}}}"
    assert refusal(nnspec.load, write(text)) == ["unknown-target"]


def test_a_pattern_keeps_the_arguments_that_the_ops_share(edited):
    for target in ("op=LayerNorm", "Unit.n*"):
        arch = edited(f"{{{target}: {{set: {{op: RMSNorm}}}}}}")
        assert arguments(arch, "unit.norm") == {"eps": 0.5}


def test_one_named_node_starts_afresh_unless_it_would_lack_an_argument(edited):
    assert arguments(edited("{Unit.norm: {set: {op: RMSNorm}}}"), "unit.norm") == {}
    arch = edited("{s1: {set: {op: Linear, out_features: 3}}}")
    assert arguments(arch, "s1") == {"out_features": 3}
    block = "blocks: {Fc: {params: [out_features], nodes: {a: {op: Tanh}}}}"
    assert inner(edited("{s1: {set: {op: Fc}}}", block), "s1").params == {"out_features": 4}


def test_a_picked_block_is_replaced_only_in_the_variants_that_pick_it():
    text = "{name: plain, extends: yolo9, edits: {op=AConv: {set: {op: Conv, k: 3, s: 2}}}}"
    assert nnspec.loads(text, "t").graph(2).nodes["neck.down4"]["arguments"] == {
        "out": 48,
        "k": 3,
        "s": 2,
    }
    assert nnspec.diff("yolo9:c", nnspec.loads(text, "c")).same


def test_a_picked_op_loses_the_arguments_that_the_new_one_lacks():
    text = """
        name: thin
        extends: yolo9
        blocks: {Thin: {params: [out], nodes: {conv: {op: Conv, out: out}}}}
        edits: {op=ELAN: {set: {op: Thin}}}
    """
    assert nnspec.loads(text, "t").graph(2).nodes["backbone.b2"]["arguments"] == {"out": 32}
    assert nnspec.diff("yolo9:m", nnspec.loads(text, "m")).same


def test_every_silu_of_yolo9_becomes_a_relu():
    relu = nnspec.loads("{name: relu, extends: yolo9, edits: {op=SiLU: {set: {op: ReLU}}}}")
    before, after = (Counter(ops(arch).values()) for arch in (nnspec.load("yolo9"), relu))
    assert (after["SiLU"], after["ReLU"]) == (0, before["SiLU"])
    assert after["Identity"] == before["Identity"] > 0
