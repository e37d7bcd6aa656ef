"""What the posters say."""

import pytest
from support.posters import Picture

import nnspec

# Every shape on LibreYOLO's hand-placed posters of these two models.
YOLO9_SHAPES = """3 × 640 × 640, 16 × 320 × 320, 32 × 160 × 160, 64 × 80 × 80, 96 × 40 × 40,
    128 × 20 × 20, 128 × 40 × 40, 224 × 40 × 40, 96 × 80 × 80, 160 × 80 × 80, 48 × 40 × 40,
    144 × 40 × 40, 64 × 20 × 20, 192 × 20 × 20, 144 × 80 × 80, 144 × 20 × 20, 64 × 8400,
    80 × 8400, 4 × 16 × 8400, 4 × 8400, 84 × 8400, 16 / 24 / 32 channels, 32 / 48 / 64 channels,
    64 / 96 / 128 channels, 128 / 192 / 256 channels"""
EOMT_SHAPES = """384 × 32 × 32, 1024 × 384, 1029 × 384, 100 × 384, 1129 × 384, 384 to 1536,
    1536 to 384, 384 to 384, 384 to 151, 6 × 1029 × 64, 6 × 1029 × 1029, 6 × 1129 × 64,
    6 × 1129 × 1129, 100 × 32 × 32, 100 × 1024, 384 × 64 × 64, 384 × 128 × 128, 100 × 128 × 128,
    100 × 512 × 512, 100 × 151, 100 × 150, 150 × 512 × 512"""


def facts(picture):
    lines = [line for node in picture.nodes.values() for line in node.lines]
    parts = [part.rpartition(": ")[2] for line in lines for part in line.split("; ")]
    return {*parts, *(shape for part in parts if "×" in part for shape in part.split(" / "))}


@pytest.mark.parametrize(
    ("spec", "shapes"), [("yolo9:t", YOLO9_SHAPES), ("eomt:s", EOMT_SHAPES)], ids=["yolo9", "eomt"]
)
def test_every_shape_of_the_hand_placed_poster_is_there(spec, shapes):
    wanted = {" ".join(shape.split()) for shape in shapes.split(",")}
    assert wanted - facts(Picture(nnspec.load(spec).svg())) == set()


def test_every_block_of_the_hand_placed_posters_has_its_panel():
    assert " ".join(sorted(Picture(nnspec.load("yolo9:t").svg()).panels)) == (
        "AConv Backbone Conv Decode Detect ELAN Neck RepConvN RepNBottleneck RepNCSP RepNCSPELAN SPPELAN"
    )
    titles = {panel.lines[0] for panel in Picture(nnspec.load("eomt:s").svg()).panels.values()}
    assert titles == {
        "Encoder-only mask transformer",
        "Encoder block",
        "Plain encoder self-attention",
        "Joint masked self-attention",
        "Mask guidance",
        "Mask-guided encoder block",
        "Shared prediction heads",
        "Mask embedding MLP",
        "Upscale block",
        "Task output",
    }


@pytest.mark.parametrize(
    ("spec", "box", "lines"),
    [
        ("yolo9", "Backbone/conv0", ["Conv 3×3, s=2", "16 × 320 × 320"]),
        ("yolo9", "Backbone/b3", ["RepNCSPELAN (B3)", "64 × 80 × 80; part=64; n=3"]),
        ("yolo9", "Neck/with_b4", ["Concat with B4", "224 × 40 × 40"]),
        ("yolo9", "RepNCSP/m", ["RepNBottleneck", "16 / 24 / 32 channels; repeats=3"]),
        ("yolo9", "ELAN/split", ["Split", "16 × 160 × 160 per half"]),
        ("eomt", "eomt/plain", ["Plain encoder blocks", "1029 × 384; repeats=9"]),
        ("eomt", "eomt/norm", ["Final LayerNorm", "1129 × 384; eps=1e-6; shared weights"]),
        ("eomt", "EncoderBlock/up", ["Linear (up)", "384 to 1536"]),
        ("eomt", "Heads/image", ["Transpose, reshape", "384 × 32 × 32; dims=[1, 2]"]),
        ("eomt", "Semantic/labels", ["Best class per pixel", "Argmax; 512 × 512; dim=1"]),
    ],
)
def test_captions_read_as_a_person_would_write_them(spec, box, lines):
    assert Picture(nnspec.load(spec).svg()).nodes[box].lines == lines


def test_numbers_follow_the_overrides_and_so_does_the_variant_table():
    picture = Picture(nnspec.load("tiny:m", classes=3, size=32).svg())
    assert picture.nodes["tiny/stem"].lines[1] == "32 × 16 × 16"
    table = picture.lines[picture.lines.index("Variant") :][:15]
    assert table[5:] == ["s", "16", "2", "9.86 k", "4.94 M", "m", "32", "4", "75.3 k", "38.2 M"]


def test_the_margins_hold_a_legend_the_method_the_source_and_a_fingerprint(load):
    def margins(arch):
        return Picture(arch.svg()).lines

    lines = margins(nnspec.load("eomt"))
    assert {
        "Shared weights",
        "Attention or product",
        "Source: libreyolo 1.6.0, models/eomt/nn.py",
    } <= set(lines)
    assert "FLOPs are twice the multiply-adds" in " ".join(lines)
    specs = ("", "edits: {stem: {set: {label: Stem}}}", "edits: {Conv.bn: {set: {eps: 0.1}}}")
    plain, labelled, changed = (
        next(line for line in margins(load(f"extends: tiny\n{edit}")) if "fingerprint" in line)
        for edit in specs
    )
    assert plain == labelled != changed


def test_a_block_is_drawn_once_for_each_wiring_and_the_titles_say_which(load):
    picture = Picture(
        load("""
        inputs: {x: [8, 4, 4]}
        nodes:
          stage: {op: Unit, repeat: 3, out: 16}
        blocks:
          Unit:
            params: {out}
            nodes:
              conv: {op: Conv2d, out_channels: out, kernel_size: 1}
              project: {op: Conv2d, from: x, out_channels: out, kernel_size: 1, when: x.channels != out}
              sum: {op: Add, from: [conv, project]}
    """).svg()
    )
    assert {name: panel.lines[:2] for name, panel in picture.panels.items() if name != "test"} == {
        "Unit": ["Unit with project", "Runs once"],
        "Unit-2": ["Unit", "Runs twice"],
    }


def test_the_overview_is_the_main_parts_alone():
    assert list(Picture(nnspec.load("yolo9").svg(view="overview")).panels) == [
        "Backbone",
        "Neck",
        "Detect",
        "Decode",
    ]


@pytest.mark.parametrize(
    ("name", "panels"), [("SPPELAN", ["SPPELAN"]), ("neck", ["Neck"]), ("Corners", ["Corners"])]
)
def test_one_panel_fits_a_docs_column(name, panels):
    picture = Picture(nnspec.load("yolo9").svg(panel=name))
    assert (list(picture.panels), picture.faults()) == (panels, [])
    assert picture.width <= 760


def test_an_unknown_panel_gets_a_suggestion():
    with pytest.raises(nnspec.RenderError, match="did you mean `SPPELAN`"):
        nnspec.load("yolo9").svg(panel="SPELAN")


def test_the_family_view_has_symbolic_widths_and_names_the_variants_that_it_leaves_out():
    nodes = Picture(nnspec.load("eomt").svg(view="family")).nodes
    assert nodes["EncoderBlock/up"].lines == ["Linear (up)", "E to 4E"]
    assert nodes["eomt/plain"].lines[1] == "1029 × E; repeats=(n−b)"
    lines = Picture(nnspec.load("yolo9").svg(view="family")).lines
    assert (
        "yolo9 family: t, s" in lines
        and "Variants m and c: wired differently, and not shown." in lines
    )


def test_an_architecture_shows_its_poster_in_jupyter():
    assert "tiny/stem" in Picture(nnspec.load("tiny")._repr_svg_()).nodes


@pytest.mark.parametrize(
    ("argument", "shown"), [("2 ** i", "d=1, 2, 4"), ("2 if i == 0 else 1", "d=2, then 1")]
)
def test_a_repeat_shows_an_argument_that_differs_copy_by_copy(load, argument, shown):
    picture = Picture(
        load(f"""
        inputs: {{x: [8, 64, 64]}}
        nodes: {{a: {{op: Outer, repeat: 3, d: {argument}}}}}
        blocks:
          Outer: {{params: {{d}}, nodes: {{c: {{op: Inner, s: d}}, e: {{op: ReLU}}}}}}
          Inner:
            params: {{s}}
            nodes: {{conv: {{op: Conv2d, out_channels: 8, kernel_size: 3, stride: s}}, act: {{op: ReLU}}}}
    """).svg()
    )
    assert shown in "; ".join(picture.nodes["test/a"].lines)
    assert (
        picture.nodes["Outer/c"]
        .lines[0]
        .startswith(("Inner 3×3, s=1 or 2", "Inner 3×3, s=1 / 2 / 4"))
    )


def test_only_an_axis_of_channels_is_called_channels():
    nodes = Picture(nnspec.load("swin:t").svg()).nodes
    assert not [
        line for node in nodes.values() for line in node.lines[1:] if line.endswith(" channels")
    ]


def test_a_child_does_not_pass_for_its_parent(load):
    lines = Picture(load("extends: yolo9").svg(view="overview")).lines
    assert {"YOLO9-T (test)", "Source: based on libreyolo 1.6.0, models/yolo9/nn.py"} <= set(lines)


@pytest.mark.parametrize(("count", "shown"), [(3, "table=[0, 1, 2]"), (200, "table=200 values")])
def test_a_long_list_is_counted_and_not_printed(load, count, shown):
    picture = Picture(
        load(f"""
        inputs: {{x: [{count}]}}
        nodes: {{a: {{op: Shift, table: {list(range(count))}}}}}
        blocks:
          Shift:
            params: {{table}}
            nodes:
              offsets: {{op: Constant, value: table}}
              fc: {{op: Linear, from: x, out_features: {count}}}
              sum: {{op: Add, from: [fc, offsets]}}
    """).svg()
    )
    assert shown in facts(picture)
