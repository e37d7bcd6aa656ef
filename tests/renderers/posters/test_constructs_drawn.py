"""What posters, pages, DOT and summaries say of experts, scans and the other constructs."""

import time

from support.constructs import FUSION, HEADS, LOOP, MIXTURE, RECURRENCE
from support.posters import SVG, Picture, operands

from nnspec.renderers.formats import Look, render
from nnspec.renderers.page import page_data


def words(picture, name):
    return "; ".join(picture.nodes[name].lines)


def marked(picture, name):
    """The nodes that have a shape of that class."""
    nodes = picture.root.iterfind(f".//{SVG}g[@class='node']")
    return {
        node.get("data-node")
        for node in nodes
        if any(name in shape.get("class", "").split() for shape in node)
    }


def test_one_expert_is_drawn_with_its_route_and_one_tokens_shapes(load):
    picture = Picture(load(MIXTURE).svg())
    assert "2 of 4 experts" in words(picture, "test/mixed")
    assert marked(picture, "stack") == {"test/mixed"}
    feeds = [("test/in-x", ""), ("test/best", "0"), ("test/best", "1")]
    assert operands(picture.panels["test"], "test/mixed") == feeds
    assert words(picture, "Expert/in-x") == "Input; 6"
    assert "One token in one expert · runs twice per token" in picture.panels["Expert"].lines
    assert "416 parameters (222 active) · 1.92 kFLOPs." in picture.lines


def test_a_scan_is_drawn_once_with_its_loop_and_its_state(load):
    picture = Picture(load(RECURRENCE).svg())
    assert "scan of 5 steps" in words(picture, "test/run")
    assert marked(picture, "loop") == {"test/run"}
    assert "previous state" in words(picture, "Cell/in-h")
    assert words(picture, "Cell/out-h") == "h, next state"


def test_a_loop_has_one_set_of_weights_and_frozen_copies_say_so(load):
    picture = Picture(load(LOOP + "variants: {a: {}, b: {}}").svg())
    assert "3 times, same weights" in words(picture, "test/loop")
    assert marked(picture, "stack") == {"test/first"}
    assert "2 of 3 frozen" in words(picture, "test/first")
    assert "Trainable" in picture.lines and "Active" not in picture.lines


def test_what_runs_in_training_only_is_dashed(load):
    arch = load(HEADS)
    picture = Picture(arch.svg())
    dashed = {"test/again", "test/out-again", "test/out-side", "Body/side", "Body/out-side"}
    assert marked(picture, "training") == dashed
    wires = picture.root.iterfind(f".//{SVG}path[@data-training]")
    assert {wire.get("data-to") for wire in wires} == dashed
    assert "Training only" in picture.lines
    assert render(arch.checked, ".dot", Look()).count("rounded,filled,dashed") == len(dashed)


def test_a_block_that_only_training_calls_is_dashed_throughout(load):
    text = FUSION.replace("[a, b]}", "[a, b], training_only: true}").replace(
        "op: Fuse, from: [two, b, c]", "op: Add, from: [b, c]"
    )
    picture = Picture(load(text + "outputs: [two, three]").svg())
    assert marked(picture, "training") >= picture.panels["Fuse"].nodes.keys()
    assert "2 parameters · training only" in picture.panels["Fuse"].lines


def test_a_many_input_is_one_box(load):
    picture = Picture(load(FUSION).svg())
    assert words(picture, "Fuse/in-xs") == "Xs; list of 2 / 3; 3"
    assert len(operands(picture.panels["Fuse"], "Fuse/stacked")) == 1
    assert len(operands(picture.panels["test"], "test/three")) == 3


def test_the_summary_and_the_page_count_what_runs(load):
    arch = load(MIXTURE)
    summary = arch.summary()
    assert (summary["trainable_parameters"], summary["active_parameters"]) == (416, 222)
    assert "Expert (2 of 4 experts)" in str(summary)
    [sheet] = page_data(arch.checked)["sheets"]
    [panel] = [panel for panel in sheet["panels"] if panel["id"] == "Expert"]
    assert (panel["parameters"]["exact"], panel["flops"]["exact"]) == ("388", "1,680")
    heads = load(HEADS).summary()
    assert heads["training_only_parameters"] == 19
    assert list(heads["training_outputs"]) == ["again", "side"]


def test_identical_experts_cost_no_time_each(load):
    def seconds(experts):
        layer = MIXTURE.replace("n: 4", f"n: {experts}").replace(
            "out_features: 4", "out_features: n"
        )
        head, rest = layer.split("nodes:", 1)
        nodes, blocks = rest.split("blocks:")
        body = nodes.replace("\n  ", "\n      ")
        text = f"{head}nodes: {{layers: {{op: Layer, repeat: 58}}}}\nblocks:\n  Layer:\n    nodes:{body}{blocks}"
        start = time.process_time()
        load(text).svg()
        return time.process_time() - start

    seconds(2)  # imports and fonts
    assert seconds(256) < 0.5
