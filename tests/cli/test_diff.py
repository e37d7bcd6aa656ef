import json

from support.cli import run
from support.posters import SVG, Picture

import nnspec
from nnspec.compiler.graph.difference import compare


def changes(old, new):
    found = compare(old.checked, new.checked)
    return {change.path: (change.kind, *change.details) for change in found.changes}


def test_a_spec_does_not_differ_from_itself():
    assert run("diff", "yolo9", "yolo9:t").stdout.endswith("The networks are the same.\n")


def test_an_inserted_block_shows_with_its_cost_and_whatever_now_reads_it():
    assert changes(nnspec.load("yolo9:t"), nnspec.load("yolo9-se:t")) == {
        "backbone.se": ("added", "SqueezeExcite", "64 × 80 × 80"),
        "backbone.down4": ("changed", "from: b3 → se"),
        "backbone.outputs.b3": ("changed", "from: b3 → se"),
    }
    found = json.loads(run("diff", "yolo9-se", "yolo9", "--format", "json").stdout)
    [removed] = [change for change in found["changes"] if change["kind"] == "removed"]
    assert removed["parameters"] == found["new"]["parameters"] - found["old"]["parameters"] == -2128


def test_a_changed_argument_shows_once_and_the_shapes_that_follow_are_marked_as_such(load):
    old, new = nnspec.load("tiny"), load("extends: tiny\nedits: {stem: {set: {s: 4}}}")
    assert changes(old, new) == {
        "stem": ("changed", "s: 2 → 4", "16 × 32 × 32 → 16 × 16 × 16"),
        "body": ("reshaped", "16 × 32 × 32 → 16 × 16 × 16"),
    }


def test_an_edit_to_a_block_is_one_line_however_often_it_is_called(load):
    new = load("extends: yolo9\nedits: {Conv.bn: {set: {eps: 1e-5}}}")
    [change] = compare(nnspec.load("yolo9").checked, new.checked).changes
    assert (change.block, change.node, change.places, change.details) == (
        "Conv",
        "bn",
        221,
        ("eps: 0.001 → 1e-5",),
    )


def test_a_changed_default_and_a_changed_depth_are_seen(load):
    old = nnspec.load("tiny")
    assert changes(old, nnspec.load("tiny", depth=3)) == {"body": ("changed", "copies: 2 → 3")}
    flatter = load(
        "extends: yolo9\nedits: {Conv: {set: {params: {out, k: 1, s: 1, g: 1, act: ReLU}}}}"
    )
    assert changes(nnspec.load("yolo9"), flatter)["backbone.conv0"] == (
        "changed",
        "act: SiLU → ReLU",
    )


def test_set_applies_to_the_second_spec_and_markdown_suits_a_pull_request(tmp_path):
    run("diff", "tiny", "tiny", "--set", "classes=3", "-o", tmp_path / "diff.md")
    text = (tmp_path / "diff.md").read_text("utf-8")
    assert "| Parameters | 9,978 | 9,859 | -119 (-1.2%) |" in text
    assert "| changed | logits | -119 | -224 | out\\_features: 10 → 3; 10 → 3 |" in text


def test_the_poster_marks_what_was_added_changed_and_removed(tmp_path):
    run("diff", "yolo9-se", "yolo9-p2", "-o", tmp_path / "diff.svg")
    picture = Picture((tmp_path / "diff.svg").read_text("utf-8"))
    nodes = (group for group in picture.root.iter(f"{SVG}g") if group.get("data-node"))
    marks = {node.get("data-node"): node[0].get("class").split()[2:] for node in nodes}
    assert picture.faults() == []
    assert marks["Neck/p2"] == ["added"]
    assert marks["Neck/down4"] == []  # it only reads what was put before it
    assert marks["Detect.0/box0"] == ["added"] and marks["Detect.1/box0"] == []
    assert marks["Backbone/removed-se"] == ["removed"]
    assert marks["Neck/n4"] == []


def test_a_change_inside_a_shared_block_counts_its_parameters_once(load):
    new = load("extends: eomt\nedits: {MaskMLP.fc3: {insert: {more: {op: LayerNorm}}}}")
    found = compare(nnspec.load("eomt").checked, new.checked)
    [added] = [change for change in found.changes if change.kind == "added"]
    assert (added.places, added.parameters) == (4, 768)


def test_an_argument_that_differs_by_copy_is_listed_by_copy(load):
    spec = "inputs: {{x: [8]}}\nnodes: {{a: {{op: Linear, repeat: 3, out_features: '{}[i]'}}}}"
    found = changes(load(spec.format([4, 5, 6])), load(spec.format([5, 4, 6])))
    assert found == {"a": ("changed", "out_features: (4, 5, 6) → (5, 4, 6)")}
