"""A figure fits its paper at its true size, and nothing in it collides."""

import random
import re
from itertools import pairwise

import pytest
from PIL import Image
from support.browser import browser, page  # noqa: F401
from support.posters import SVG, UNLABELLED, Picture, bundled_variants, text_faults

import nnspec
from nnspec.core.diagnostics import RenderError

FAMILIES = list({name.partition(":")[0]: name for name in reversed(bundled_variants())}.values())


def figure(spec, **look):
    return Picture(nnspec.load(spec).svg(view="figure", **look))


def inches(picture):
    return [float(picture.root.get(side).removesuffix("pt")) / 72 for side in ("width", "height")]


def only_panel(picture):
    [panel] = picture.panels.values()
    return panel


@pytest.mark.parametrize(
    ("spec", "width", "height"),
    [("yolo9:t", 7, 5.5), ("eomt:s", 7, 6), ("llama:8b", 3.3, 8), ("unet:s", 3.3, 8)],
)
def test_it_fits_with_type_that_can_be_read(page, spec, width, height):  # noqa: F811
    svg = nnspec.load(spec).svg(view="figure", width=f"{width}inx{height}in")
    picture = Picture(svg)
    assert picture.faults() + text_faults(page, svg) == []
    assert inches(picture)[0] == pytest.approx(width) and inches(picture)[1] <= height
    points = width * 72 / picture.width
    assert all(int(x.get("font-size")) * points >= 6 for x in picture.root.iter(f"{SVG}text"))
    nodes = (g for g in picture.root.iter(f"{SVG}g") if g.get("data-node"))
    assert all(int(g.find(f"{SVG}text").get("font-size")) * points >= 7 for g in nodes)


@pytest.mark.parametrize("spec", [*FAMILIES, *UNLABELLED], ids=lambda x: getattr(x, "stem", x))
def test_every_family_is_clean_across_a_page_and_in_a_column(page, spec):  # noqa: F811
    arch = nnspec.load(spec)
    for width in ("7in", "3.3in"):
        svg = arch.svg(view="figure", width=width)
        assert Picture(svg).faults() + text_faults(page, svg) == [], width


def test_a_repeated_block_opens_in_a_frame_that_holds_only_its_own_boxes():
    picture = figure("llama:8b", width="3.3in")
    panel = only_panel(picture)
    frame = panel.groups["llama/layers"]
    inside = {name for name, node in panel.nodes.items() if frame.holds(node.area)}
    steps = ("norm1", "attention", "sum1", "norm2", "mlp", "sum2")
    assert inside == {f"llama/layers.{step}" for step in steps} | {"llama/turn", "llama/mask"}
    assert "× 32" in panel.lines
    skips = {("llama/tokens", "llama/layers.sum1"), ("llama/layers.sum1", "llama/layers.sum2")}
    assert skips <= {wire[:2] for wire in panel.wires}


def test_open_picks_the_blocks():
    assert "llama/layers.mlp.gate" in figure("llama:8b", open="SwiGLU").nodes
    closed = figure("llama:8b", open="none")
    assert closed.nodes["llama/layers"].lines == ["Decoder block × 32"]
    assert only_panel(closed).groups == {}
    assert "SPPELAN/pool3" in figure("yolo9:t", open="SPPELAN").nodes  # a pyramid has insets
    assert "GroupedAttention/q" in figure("llama:8b", open="GroupedAttention", width="3.3in").nodes


def test_copies_that_differ_get_a_frame_each():
    picture = figure("resnet:r50", open="backbone.c3")
    assert "resnet/backbone.c3.0.projection" in picture.nodes
    assert "resnet/backbone.c3.1.projection" not in picture.nodes
    assert "× 3" in only_panel(picture).lines


def test_a_detector_has_a_row_for_each_stride_and_a_column_for_each_part():
    panel = only_panel(figure("yolo9:t"))
    parts = [panel.groups[f"yolo9/{name}"] for name in ("backbone", "neck", "head")]
    assert all(a.right < b.left for a, b in pairwise(parts))
    wires = {wire[:2]: wire.points for wire in panel.wires}
    for pair in (
        ("backbone.b3", "neck.with_b3"),
        ("backbone.b4", "neck.with_b4"),
        ("neck.p5", "head.2"),
    ):
        (_, y), (_, other) = wires[tuple(f"yolo9/{name}" for name in pair)]
        assert y == other
    assert [x for x in panel.lines if x.startswith("stride")] == [
        f"stride {2**n}" for n in range(1, 6)
    ]


def test_strides_count_from_an_image_that_no_convolution_reads():
    lines = only_panel(figure("yolox:s")).lines
    assert lines[lines.index("80 × 80") + 1] == "stride 8"


@pytest.mark.parametrize(
    ("spec", "down", "up"), [("unet", "enc2", "join2"), ("ddpm", "down2", "up2")]
)
def test_an_encoder_faces_its_decoder(spec, down, up):
    nodes = figure(spec).nodes
    a, b = nodes[f"{spec}/{down}"].area, nodes[f"{spec}/{up}"].area
    assert a.right < b.left and a.top + a.bottom == b.top + b.bottom


def random_pyramid(rng):
    """A backbone, then random resizes and joins, with no telling names."""
    nodes, levels = [], {"x": 0}

    def add(op, sources, level):
        name = f"n{len(nodes)}"
        nodes.append(f"  {name}: {{{op}, from: [{', '.join(sources)}]}}")
        levels[name] = level
        return name

    conv, last = "op: Conv2d, out_channels: 4, kernel_size: 1", "x"
    for level in range(1, 5):
        last = add(f"{conv}, stride: 2", [last], level)
    for _ in range(rng.randint(4, 14)):
        level, roll = levels[last], rng.random()
        peers = [name for name, own in levels.items() if own == level and name != last]
        if roll < 0.35 and level > 1:
            last = add("op: Upsample, scale_factor: 2", [last], level - 1)
        elif roll < 0.5 and level < 4:
            last = add("op: MaxPool2d, kernel_size: 2", [last], level + 1)
        elif peers:
            side = rng.choice(peers)
            side = add(conv, [side], level) if rng.random() < 0.3 else side
            last = add(rng.choice(["op: Add", "op: Add, label: Fuse"]), [last, side], level)
    return "inputs: {x: [4, 64, 64]}\nnodes:\n" + "\n".join(nodes)


def test_random_pyramids_are_clean_and_lose_no_wire(load):
    banded = 0
    for seed in range(80):
        arch = load(random_pyramid(random.Random(seed)))
        picture = Picture(arch.svg(view="figure"))
        assert picture.faults() == [], seed
        wires = sum(len(node.wires) for node in arch.checked.graph.nodes.values())
        assert len(only_panel(picture).wires) == wires + 1, seed  # and one to the output
        banded += "stride 2" in picture.lines
    assert banded >= 40


def test_detail_is_dropped_in_order_as_the_room_shrinks():
    def seen(height):
        picture = figure("vit", width=f"3.3inx{height}in")
        boxes = ("vit/flat", "vit/layers.norm1", "vit/norm")
        flat, opened, norm = (name in picture.nodes for name in boxes)
        return flat, "197 × 384" in picture.lines, opened, norm

    stages = list(dict.fromkeys(seen(tenths / 10) for tenths in range(50, 12, -1)))
    assert stages == [(*[False] * n, *[True] * (4 - n)) for n in range(5)]


@pytest.mark.parametrize("size", ["0.6in", "15mm", "1inx1in", "7inx0.1in"])
def test_what_cannot_fit_names_a_size_that_does(size):
    with pytest.raises(RenderError, match=f"does not fit {size}") as refused:
        figure("llama:8b", width=size)
    enough = re.search(r"(\S+) would do", str(refused.value))[1]
    assert figure("llama:8b", width=enough).faults() == []


@pytest.mark.parametrize("size", ["7", "wide", "0in", "-1in", "7inx", "1000in", "nanin"])
def test_a_size_needs_a_sensible_number_and_a_unit(size):
    with pytest.raises(RenderError, match=re.escape(f"`{size}`")):
        figure("tiny", width=size)


def test_a_png_carries_its_size(tmp_path):
    for scale in (1, 2):
        file = nnspec.load("tiny").render(
            tmp_path / f"{scale}.png", width="85mm", view="figure", scale=scale
        )
        with Image.open(file) as image:
            assert image.info["dpi"][0] == pytest.approx(300 * scale, abs=0.1)
            assert image.width / image.info["dpi"][0] * 25.4 == pytest.approx(85, abs=0.1)


def test_a_mask_goes_straight_from_its_input_to_its_reader(load):
    arch = load("""
        inputs: {x: [4], keep: {shape: [4], dtype: int}}
        nodes:
          drop: {op: Eq, from: keep, other: 0}
          out: {op: MaskedFill, from: [x, drop], value: 0}
    """)
    wires = {wire[:2] for wire in only_panel(Picture(arch.svg(view="figure"))).wires}
    assert ("test/in-keep", "test/out") in wires
