"""SVG, PNG, PDF and DOT, and the text that users put in them."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image, ImageColor
from pypdf import PdfReader
from support.posters import Picture

import nnspec
from nnspec.renderers.themes import KINDS, THEMES

MARKUP = '<script>alert("x")</script> &amp; ]]> \\N <b>'


def labelled(load, label):
    text = json.dumps(label, ensure_ascii=False)
    return load(f"title: {text}\ninputs: {{x: [8]}}\nnodes: {{a: {{op: ReLU, label: {text}}}}}")


def test_an_svg_stands_alone_and_markup_in_it_stays_text(load):
    svg = labelled(load, MARKUP + "\x07").svg()
    picture = Picture(svg)
    tags = {element.tag.partition("}")[2] for element in picture.root.iter()}
    assert tags <= {
        "svg",
        "title",
        "desc",
        "style",
        "defs",
        "marker",
        "g",
        "rect",
        "circle",
        "path",
        "text",
    }
    assert " ".join(picture.nodes["test/a"].lines).startswith(MARKUP)
    assert set(re.findall(r"url\((#|\w+:)", svg)) == {"#", "data:"} and "href" not in svg


@pytest.mark.parametrize(("scale", "theme"), [(1, "light"), (2.5, "dark")])
def test_a_png_is_the_whole_opaque_sheet_with_its_text(tmp_path, scale, theme):
    arch = nnspec.load("tiny")
    picture = Picture(arch.svg())
    image = Image.open(arch.render(tmp_path / "x.png", scale=scale, theme=theme)).convert("RGBA")
    assert image.size == pytest.approx((picture.width * scale, picture.height * scale), abs=1)
    assert image.getpixel((image.width - 2, image.height - 2))[:3] == ImageColor.getrgb(
        THEMES[theme].paper
    )
    box = image.crop([side * scale for side in picture.nodes["tiny/stem"].area])
    colours = {colour[:3] for _, colour in box.getcolors(100_000)}
    assert {
        ImageColor.getrgb(THEMES[theme].ink),
        ImageColor.getrgb(THEMES[theme].fill("conv")),
    } <= colours


def test_a_png_that_is_too_large_is_refused_with_a_scale_that_works(tmp_path, monkeypatch):
    monkeypatch.setattr("nnspec.renderers.converting.MOST_PIXELS", 4_000_000)
    arch, path = nnspec.load("tiny"), tmp_path / "x.png"
    with pytest.raises(nnspec.RenderError, match="largest scale that works is") as refusal:
        arch.render(path, scale=50)
    largest = float(str(refusal.value).split()[-1])
    with pytest.raises(nnspec.RenderError):
        arch.render(path, scale=largest + 0.01)
    assert not path.exists()
    assert Image.open(arch.render(path, scale=largest)).width > 1000


@pytest.mark.parametrize("word", ["Свёртка", "Συνέλιξη", "卷积层", "합성곱", "التفاف", "संवलन"])
def test_text_in_any_script_appears_or_the_missing_font_is_named(load, tmp_path, word):
    pictures = []
    for text in (word, word[::-1]):
        try:
            pictures.append(labelled(load, text).render(tmp_path / "x.png").read_bytes())
        except nnspec.RenderError as error:
            assert ord(word[0]) > 0x500 and re.search(
                r"no installed font has .* such as Noto Sans \w+", str(error)
            )
            return
    arch = labelled(load, word)
    area = Picture(arch.svg()).nodes["test/a"].area
    boxes = []
    for data in pictures:  # a row of missing-glyph boxes would read the same backwards
        (tmp_path / "x.png").write_bytes(data)
        boxes.append(Image.open(tmp_path / "x.png").crop(area).tobytes())
    assert boxes[0] != boxes[1]


@pytest.mark.parametrize("suffix", ["png", "pdf"])
def test_a_script_that_no_font_has_is_refused(load, tmp_path, monkeypatch, suffix):
    from nnspec.renderers import converting

    draw = converting._rasterised
    monkeypatch.setattr(
        converting, "_rasterised", lambda svg, scale, system_fonts: draw(svg, scale, False)
    )
    with pytest.raises(nnspec.RenderError, match=r"卷 \(U\+5377\).*Noto Sans CJK"):
        labelled(load, "卷积").render(tmp_path / f"x.{suffix}")
    assert not (tmp_path / f"x.{suffix}").exists()


def test_a_pdf_is_one_page_of_vectors_and_real_text(tmp_path):
    arch = nnspec.load("tiny")
    [page] = PdfReader(arch.render(tmp_path / "x.pdf")).pages
    picture = Picture(arch.svg())
    assert page.mediabox.width / page.mediabox.height == pytest.approx(
        picture.width / picture.height, rel=1e-3
    )
    assert "Conv 3×3, s=2" in page.extract_text() and not page.images


def test_a_missing_extra_is_named_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    with pytest.raises(nnspec.NnspecError, match=r'pip install "\.\[pdf\]"'):
        nnspec.load("tiny").render(tmp_path / "x.pdf")


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot is not on PATH")
def test_graphviz_reads_our_dot_back_with_its_edges_and_its_text(load, tmp_path):
    def read(arch):
        path = arch.render(tmp_path / "x.dot")
        return json.loads(
            subprocess.run(["dot", "-Tjson", path], capture_output=True, check=True).stdout
        )

    graph = read(nnspec.load("tiny"))
    names = [item["name"].partition("/")[2] for item in graph["objects"]]
    edges = {(names[edge["tail"]], names[edge["head"]]) for edge in graph["edges"]}
    assert {("image", "stem"), ("stem", "body"), ("x", "sum"), ("b", "sum"), ("bn", "act")} <= edges
    drawn = read(labelled(load, MARKUP))
    assert MARKUP in [step.get("text") for item in drawn["objects"] for step in item["_ldraw_"]]


@pytest.mark.parametrize("name", THEMES)
def test_all_text_has_enough_contrast_with_every_fill(name):
    def luminance(colour):
        channels = (value / 255 for value in ImageColor.getrgb(colour))
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return (
            sum(share * c for share, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True)) + 0.05
        )

    theme = THEMES[name]
    for kind in KINDS:
        low, high = sorted(map(luminance, (theme.muted, theme.fill(kind))))
        assert high / low >= 4.5, kind  # WCAG's level AA


def test_a_figures_pdf_is_as_wide_as_was_asked(tmp_path):
    file = nnspec.load("tiny").render(tmp_path / "figure.pdf", view="figure", width="3.3in")
    assert PdfReader(file).pages[0].mediabox.width == pytest.approx(3.3 * 72, abs=0.01)
