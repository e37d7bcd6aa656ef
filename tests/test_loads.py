"""Specs from text."""

import pytest

import nnspec

TEXT = """\
nnspec: 1
name: net
params: {classes: 2}
variants: {s: {width: 4}, m: {width: 8}}
inputs: {x: [width]}
nodes:
  a: {op: Linear, out_features: classes}
"""


def test_text_gives_what_its_file_gives(write):
    arch = nnspec.loads(TEXT, "m", classes=3)
    assert arch.parameters == 8 * 3 + 3
    assert arch.source() == nnspec.load(write(TEXT, "net.yaml"), "m", classes=3).source()


def test_parents_are_bundled_or_in_the_current_folder(write, tmp_path, monkeypatch):
    write(TEXT, "net.yaml")
    monkeypatch.chdir(tmp_path)
    assert nnspec.loads("{name: child, extends: net.yaml, params: {classes: 5}}").parameters == 25
    assert nnspec.loads("{name: child, extends: tiny}").flops == nnspec.load("tiny").flops


def test_a_mistake_has_its_line_and_column():
    with pytest.raises(nnspec.SpecError, match=r":7:11: error"):
        nnspec.loads(TEXT.replace("Linear", "Linar"))


def test_text_can_be_drawn_as_a_page_with_its_excerpts(tmp_path):
    page = nnspec.loads(TEXT).render(tmp_path / "net.html").read_text("utf-8")
    assert "out_features: classes" in page
