"""Ordinary ways of saving and naming a spec all give the same model."""

import json
import os
import subprocess
import sys

import pytest
import yaml
from support.language import refusal

import nnspec
from nnspec.project.targets import check_targets

CLEAN = """\
nnspec: 1
name: net
title: Größe × 🙂
params: {n: 4}
variants: {s: {}, m: {n: 6}}
inputs:
  x: [4]
nodes:
  a: {op: Linear, out_features: n, bias: false}
  b: {op: Linear, out_features: 2 * n, bias: false}
  c: {op: LayerNorm, eps: 1e-6}
"""
ANCHORED = CLEAN.replace("a: {op", "a: &fc {op").replace(
    "b: {op: Linear, out_features: 2 * n, bias: false}", "b: {<<: *fc, out_features: 2 * n}"
)
DATA = yaml.safe_load(CLEAN)
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "trailing-blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "comments": lambda text: text.replace("\n", "  # 注釈 🙂\n").encode(),
    "end-marker": lambda text: f"{text}...\n".encode(),
}
WRITTEN = {
    "anchors": ANCHORED,
    "directive": f"%YAML 1.2\n---\n{CLEAN}---\n",
    "python-words": CLEAN.replace("false", "False"),
    "quoted": CLEAN.replace("false", '"false"')
    .replace("1e-6", "'1e-6'")
    .replace(": 1\n", ': "1"\n'),
    "folded": CLEAN.replace("title: ", "title: >\n  "),
    "block-style": yaml.safe_dump(DATA, sort_keys=False, indent=4),
    "json": json.dumps(DATA, ensure_ascii=False, indent="\t"),
}


def result(target):
    arch = nnspec.load(target)
    return arch.checked.title, arch.summary(), arch.source()


@pytest.fixture
def clean(write):
    found = result(write(CLEAN))
    assert found[0] == "Größe × 🙂"
    return found


@pytest.mark.parametrize("way", SAVED)
def test_the_encoding_and_line_ends_do_not_matter(way, clean, tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_bytes(SAVED[way](CLEAN))
    assert result(path) == clean
    assert len(check_targets([str(tmp_path)]).models) == 2


@pytest.mark.parametrize("way", SAVED)
def test_nor_do_they_move_an_error(way, tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_bytes(SAVED[way]("doc: 🙂 {m}\n" + CLEAN))
    [found] = check_targets([str(path)]).diagnostics
    assert (found.line, found.column) == (1, 9)
    assert found.span.excerpt()[0].startswith("    1 | doc: 🙂 {m}")
    assert found.span.excerpt()[1] == "      |          ^"


@pytest.mark.parametrize("way", WRITTEN)
def test_the_yaml_style_does_not_matter(way, clean, write):
    assert WRITTEN[way] != CLEAN
    assert result(write(WRITTEN[way])) == clean


@pytest.mark.parametrize(
    "name",
    ["spec.yml", "SPEC.YAML", "my specs/a b.yaml", "C:/nets/a.yaml", "C:a.yaml", "模型.yaml"],
)
def test_the_path_does_not_matter(name, clean, write, tmp_path, monkeypatch):
    if os.name == "nt" and ":" in name:
        pytest.skip("a real drive letter is in every other path here")
    write(CLEAN, name)
    monkeypatch.chdir(tmp_path)
    assert result(name)[:2] == clean[:2]
    assert nnspec.load(f"{name}:m").params == {"n": 6}


def test_the_locale_does_not_matter(write):
    script = "import nnspec, sys; print(ascii(nnspec.load(sys.argv[1]).checked.title))"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", script, write(CLEAN)]
    printed = subprocess.check_output(command, env=os.environ | ascii_only, text=True)
    assert printed.strip() == ascii("Größe × 🙂")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[("1e-6", 1e-6), ("1E3", 1000.0), ("010", 10), ("0x10", 16), ("1_000", 1000)],
        *[("on", "on"), ("no", "no"), ("y", "y"), ("n", "n"), ("-.inf", float("-inf"))],
        *[("None", None), ("none", None), ("null", None), ("~", None)],
        *[("False", False), ("TRUE", True)],
    ],
)
def test_scalars_follow_yaml_1_2(spec, written, value):
    found = spec(f"params: {{p: {written}}}\nnodes: {{a: {{op: ReLU}}}}").params["p"]
    assert repr(found) == repr(value)


def test_yaml_1_1s_booleans_can_name_nodes_and_params(spec):
    arch = spec("params: {n: 2}\nnodes: {on: {op: ReLU}, no: {op: ReLU, repeat: n}, y: {op: ReLU}}")
    assert list(arch.checked.graph.nodes) == ["on", "no", "y"]


def test_of_several_merged_mappings_the_first_wins(spec):
    arch = spec("""
        nodes:
          a: &a {op: Linear, out_features: 2}
          b: &b {op: Linear, out_features: 3, bias: false}
          c: {<<: [*a, *b]}
    """)
    assert arch.checked.graph.nodes["c"].calls[0].arguments == {"out_features": 2, "bias": False}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_an_encoding_that_would_have_to_be_guessed_is_refused_by_name(encoding, tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_bytes(CLEAN.encode(encoding, "replace"))
    assert refusal(nnspec.load, path) == ["encoding"]
    assert [found.code for found in check_targets([str(tmp_path)]).diagnostics] == ["encoding"]


def test_a_folder_means_its_specs_and_a_parents_mistake_is_reported_once(write, tmp_path):
    write(CLEAN.replace("LayerNorm", "LayerNrom"), "base.yaml")
    write("extends: ../base\nname: child", "sub/child.yml")
    write(CLEAN, "sub/good.yaml")
    write("name: CI\non: push", "workflow.yaml")
    write("nnspec: 9", ".hidden/spec.yaml")
    models, diagnostics = check_targets([str(tmp_path), str(tmp_path / "sub/good.yaml")])
    assert [model.name for model in models] == ["net-s", "net-m"]
    assert [found.code for found in diagnostics] == ["unknown-op"]
