"""Highlighting, hiding, figures that a spec keeps, and differences as pictures."""

import pytest
from support.cli import run
from support.posters import SVG, Picture

import nnspec
from nnspec.compiler.graph.difference import compare
from nnspec.compiler.language import keys
from nnspec.core.diagnostics import RenderError
from nnspec.renderers.formats import Look, picture
from nnspec.renderers.themes import THEMES

VIEWS = ("poster", "overview", "family", "figure")
KEPT = """
extends: tiny
poster:
  figures:
    column: {width: 85mm, theme: print, highlight: stem, hide: [pool]}
"""


def elements(svg, attribute):
    return [x for x in Picture(svg).root.iter() if x.get(attribute) is not None]


def emphases(svg):
    return {x.get("data-node"): x.get("data-emphasis") for x in elements(svg, "data-node")}


def marks(svg):
    classes = {x.get("data-node"): x[0].get("class").split() for x in elements(svg, "data-node")}
    return {k: v[-1] for k, v in classes.items() if v[-1] in ("added", "changed", "removed")}


def drawn(old, new, all_panels=False, **look):
    found = compare(old.checked, new.checked)
    return picture(new.checked, ".svg", Look(**look), found, all_panels)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("pattern", ["backbone.se", "SqueezeExcite", "*.se"])
def test_highlight_brings_one_node_forward_and_mutes_the_rest(view, pattern):
    found = emphases(nnspec.load("yolo9-se:t").svg(view=view, highlight=pattern))
    [strong] = [name for name, emphasis in found.items() if emphasis == "strong"]
    assert strong in ("Backbone/se", "yolo9-se/backbone.se")
    plain = {name.partition("/")[0] for name, emphasis in found.items() if emphasis is None}
    assert plain == (set() if view == "overview" else {"SqueezeExcite"})


@pytest.mark.parametrize("view", VIEWS)
def test_hide_drops_a_part_and_what_only_it_calls(view):
    shown = Picture(nnspec.load("yolo9:t").svg(view=view, hide="predictions"))
    assert shown.faults() == []
    assert not [name for name in shown.nodes if "predictions" in name or "Decode" in name]
    assert "Cells" not in shown.panels and any(name.endswith("spp") for name in shown.nodes)


@pytest.mark.parametrize("view", ["poster", "figure"])
def test_wires_pass_through_a_hidden_node(view):
    panel = Picture(nnspec.load("tiny").svg(view=view, hide="body")).panels["tiny"]
    assert ("tiny/stem", "tiny/pool") in {wire[:2] for wire in panel.wires}


def test_a_page_can_highlight_and_hide(tmp_path):
    file = nnspec.load("tiny").render(tmp_path / "a.html", highlight="stem", hide="pool")
    text = file.read_text("utf-8")
    assert r"data-node=\"tiny/stem\" data-emphasis=\"strong\"" in text
    assert r"data-node=\"tiny/pool\"" not in text


@pytest.mark.parametrize(
    ("look", "message"),
    [
        ({"highlight": "stme"}, "no `stme` to highlight; did you mean `stem`"),
        ({"view": "figure", "open": "Residul"}, "no `Residul` to open; did you mean `Residual`"),
        ({"hide": "*"}, "everything is hidden"),
        ({"hide": "*", "view": "figure"}, "everything is hidden"),
        ({"width": "7in"}, "only to the figure view"),
        ({"figure": "wide"}, "keeps no figure `wide`"),
    ],
)
def test_a_choice_that_would_do_nothing_is_refused(look, message):
    with pytest.raises(RenderError, match=message):
        nnspec.load("tiny").svg(**look)


def test_generate_draws_the_figures_that_a_spec_keeps(load, write, tmp_path):
    run("generate", write(f"nnspec: 1\nname: test{KEPT}"), "-o", tmp_path / "out")
    svg = (tmp_path / "out/test/test-s.column.svg").read_text("utf-8")
    look = {"width": "85mm", "theme": "print", "highlight": "stem", "hide": "pool"}
    assert svg == load(KEPT).svg(view="figure", **look) == load(KEPT).svg(figure="column")
    assert 'width="144pt"' in load(KEPT).svg(figure="column", width="2in")
    assert tuple(THEMES) == keys.THEMES


def test_a_kept_figure_that_is_wrong_is_reported_at_its_line(load, write, tmp_path):
    with pytest.raises(nnspec.SpecError, match="`85` is no size"):
        load(KEPT.replace("85mm", "85"))
    spec = write(f"nnspec: 1\nname: test{KEPT}".replace("stem", "stme"))
    done = run("generate", spec, "-o", tmp_path / "out", status=1)
    assert ":6:5" in done.stdout + done.stderr and "`stme`" in done.stdout + done.stderr


def test_an_insertion_marks_only_itself_and_shows_only_its_panels():
    old, new = nnspec.load("yolo9:t"), nnspec.load("yolo9-se:t")
    svg = drawn(old, new)
    assert list(Picture(svg).panels) == ["Backbone", "SqueezeExcite"]
    assert {k: v for k, v in marks(svg).items() if k.startswith("B")} == {"Backbone/se": "added"}
    assert "Neck" in Picture(drawn(old, new, all_panels=True)).panels
    assert marks(drawn(old, new, view="figure")) == {"yolo9-se/backbone.se": "added"}


def test_a_true_rewiring_is_still_marked(load):
    spec = "inputs: {{x: [4]}}\nnodes: {{a: {{op: ReLU}}, b: {{op: Tanh}}, c: {{op: Add, from: [b, {}]}}}}"
    assert marks(drawn(load(spec.format("a")), load(spec.format("x")))) == {"test/c": "changed"}


def test_wires_to_a_removed_node_do_not_pass_for_live_ones():
    svg = drawn(nnspec.load("yolo9-se:t"), nnspec.load("yolo9:t"))
    assert marks(svg) == {"Backbone/removed-se": "removed"}
    assert [x.get("data-to") for x in elements(svg, "data-removed")] == ["Backbone/removed-se"]


def test_the_title_tells_the_two_apart(load):
    def title(new):
        return Picture(drawn(nnspec.load("yolo9:t"), new)).root.find(f"{SVG}title").text

    assert title(load("extends: yolo9\nparams: {classes: 3}")) == "YOLO9-T → YOLO9-T (test)"
    assert title(nnspec.load("yolo9:t", classes=3)).startswith("YOLO9-T, classes: 80 → 3")


def test_a_further_head_changes_none_of_the_others():
    old, new = nnspec.load("yolo9:t"), nnspec.load("yolo9-p2:t")
    paths = [change.path for change in compare(old.checked, new.checked).changes]
    assert not [path for path in paths if path.startswith(("head.", "predictions."))]
    heads = {k: v for k, v in marks(drawn(old, new, view="figure")).items() if "head" in k}
    assert heads == {"yolo9-p2/head.0": "added"}
    with_aux = compare(old.checked, nnspec.load("yolo9:t", aux=True).checked)
    assert "changed" not in {change.kind for change in with_aux.changes}
