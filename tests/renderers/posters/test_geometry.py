"""Every bundled poster is free of collisions, and as compact as a hand-placed one."""

import pytest
from support.browser import browser, page  # noqa: F401
from support.posters import UNLABELLED, Picture, bundled_variants, text_faults

import nnspec

SPECS = [*bundled_variants(), *UNLABELLED]


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: getattr(spec, "stem", spec))
def test_no_box_panel_or_wire_collides(spec):
    assert Picture(nnspec.load(spec).svg()).faults() == []


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: getattr(spec, "stem", spec))
def test_no_text_leaves_its_place_in_chromium(page, spec):  # noqa: F811
    assert text_faults(page, nnspec.load(spec).svg()) == []


@pytest.mark.parametrize("spec", ["yolo9", "eomt"])
@pytest.mark.parametrize(
    "look", [{"view": "overview"}, {"view": "family"}, {"theme": "dark"}], ids=str
)
def test_the_other_views_are_clean_too(page, spec, look):  # noqa: F811
    svg = nnspec.load(spec).svg(**look)
    assert Picture(svg).faults() + text_faults(page, svg) == []


def test_long_text_wraps_inside_its_place(page, load):  # noqa: F811
    sentence, word = "a rather long label that goes on " * 6, "W" * 90
    svg = load(f"""
        title: {sentence}
        label: {word}
        notes: [{word}, {sentence}]
        source: {word * 3}
        inputs: {{x: {{shape: [8], label: {word}}}}}
        nodes:
          a: {{op: ReLU, label: {sentence}, doc: {word}}}
        outputs: {{{"y" * 80}: a}}
    """).svg()
    picture = Picture(svg)
    assert picture.faults() + text_faults(page, svg) == []
    assert " ".join(picture.nodes["test/a"].lines).startswith(sentence.strip())


@pytest.mark.parametrize(
    ("spec", "source_area"), [("yolo9:t", 2340 * 3490), ("eomt:s", 2660 * 4930)]
)
def test_the_first_posters_are_smaller_than_libreyolos_and_well_filled(spec, source_area):
    picture = Picture(nnspec.load(spec).svg())
    assert picture.width * picture.height <= source_area
    assert picture.coverage() >= 0.75
    assert picture.crossings() <= 3


@pytest.mark.parametrize("flow", ["down", "right"])
@pytest.mark.parametrize("length", [1, 300])
def test_a_chain_of_any_length_gets_a_sheet_of_ordinary_proportions(load, length, flow):
    nodes = ", ".join(f"n{n}: {{op: ReLU}}" for n in range(length))
    picture = Picture(
        load(f"poster: {{flow: {flow}}}\ninputs: {{x: [8]}}\nnodes: {{{nodes}}}").svg()
    )
    assert picture.faults() == []
    if length > 1:
        assert (
            sum(node.area.size for node in picture.nodes.values())
            > 0.2 * picture.width * picture.height
        )


def test_the_main_parts_run_across_the_top_in_order():
    panels = Picture(nnspec.load("yolo9:t").svg()).panels
    parts = [panels[name].area for name in ("Backbone", "Neck", "Detect", "Decode")]
    assert {area.top for area in parts} == {min(panel.area.top for panel in panels.values())}
    assert parts == sorted(parts)


@pytest.mark.parametrize(
    ("name", "skips"),
    [
        ("unet", {"enc1": "join1", "enc2": "join2", "enc3": "join3"}),
        ("fpn", {"c2": "m2", "c3": "m3", "c4": "m4"}),
    ],
)
def test_an_encoder_and_its_decoder_face_each_other_level_by_level(name, skips):
    path = next(path for path in UNLABELLED if path.stem == name)
    nodes = Picture(nnspec.load(path).svg()).nodes
    heights = []
    for start, end in skips.items():
        a, b = nodes[f"{name}/{start}"].area, nodes[f"{name}/{end}"].area
        assert a.right < b.left and a.top + a.bottom == b.top + b.bottom
        heights.append(a.top)
    assert heights == sorted(set(heights))
