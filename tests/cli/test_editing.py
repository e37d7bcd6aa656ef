"""`new`, `resolve` and `schema`."""

import json
import re

import jsonschema
import pytest
import yaml
from support.cli import run
from support.posters import bundled_variants

import nnspec
from nnspec.compiler.graph.fingerprint import fingerprint
from nnspec.compiler.language.loader import bundled_folder, bundled_names, load_spec, locate
from nnspec.compiler.ops import PRIMITIVES
from nnspec.project.schema import json_schema
from nnspec.project.starter import starter_text
from nnspec.project.targets import check_file

MODELS = [name for name in bundled_names() if load_spec(locate(name)[0]).graph]


def test_a_new_spec_passes_as_it_is(tmp_path):
    run("new", "mine", cwd=tmp_path)
    run("check", "mine.yaml", "--strict", cwd=tmp_path)


@pytest.mark.parametrize("parent", [*MODELS, "eomt:b"])
def test_a_child_passes_as_it_is_and_with_its_examples_uncommented(tmp_path, parent):
    text = starter_text(file := tmp_path / "mine.yaml", parent)
    examples = text.partition("# The nodes that edits")[0]
    uncommented = re.sub(r"^# (?=[a-z]+:|  )", "", examples, flags=re.MULTILINE)
    assert "\nedits:" in uncommented
    # The parent's own title may be all that reads one of the params.
    uncommented = re.sub(r"^title: .*\n", "", uncommented, flags=re.MULTILINE)
    for version in (text, uncommented):
        file.write_text(version, "utf-8")
        variant = next(iter(load_spec(file).variants))
        assert check_file(file, variant, None).diagnostics == []


def test_a_file_that_is_named_like_a_bundled_spec_is_not_passed_over_in_silence(tmp_path):
    note = "note: `tiny` means the bundled spec; for your own, write `tiny.yaml`\n"
    assert run("new", "tiny", cwd=tmp_path).stderr == note
    assert run("check", "tiny:s", cwd=tmp_path).stderr == note
    assert run("check", "tiny.yaml", cwd=tmp_path).stderr == ""
    refusal = run("new", "child", "--extends", "tiny", cwd=tmp_path, status=1).stderr
    assert "`extends: tiny` would mean tiny.yaml" in refusal


def test_new_finds_a_parent_in_another_folder_and_overwrites_nothing(tmp_path):
    run("new", "base files/base", cwd=tmp_path)
    run("new", "mine/child", "--extends", "base files/base.yaml:m", cwd=tmp_path)
    assert nnspec.load(tmp_path / "mine/child.yaml").params["channels"] == 32
    before = (tmp_path / "mine/child.yaml").read_bytes()
    assert "exists already" in run("new", "mine/child", cwd=tmp_path, status=1).stderr
    assert (tmp_path / "mine/child.yaml").read_bytes() == before


@pytest.mark.parametrize("spec", bundled_variants())
def test_a_resolved_spec_stands_alone_and_is_the_same_network(write, spec):
    arch = nnspec.load(spec)
    text = arch.resolved()
    assert not {"extends", "edits", "imports"} & yaml.safe_load(text).keys()
    again = nnspec.load(write(text))
    assert fingerprint([again.checked]) == fingerprint([arch.checked])
    assert (again.params, again.checked.title, again.warnings) == (
        arch.params,
        arch.checked.title,
        [],
    )


def test_resolving_keeps_an_imported_block_apart_from_a_local_one_of_its_name(write):
    write(
        "nnspec: 1\nname: lib\nblocks:\n  Outer: {nodes: {a: {op: Inner}}}\n  Inner: {nodes: {a: {op: Linear, out_features: 2}}}",
        "lib.yaml",
    )
    path = write("""
        nnspec: 1
        name: clash
        imports: [lib]
        params: {width: 3}
        inputs: {x: [8]}
        nodes: {a: {op: Inner}, b: {op: Outer}}
        blocks:
          Inner: {nodes: {a: {op: Linear, out_features: width}}}
    """)
    again = nnspec.load(write(run("resolve", path, "--set", "width=5").stdout, "resolved.yaml"))
    assert [row["shape"] for row in again.summary(1)["nodes"]] == [[5], [2]]


def test_a_resolved_spec_shows_what_each_formula_comes_to():
    assert "\n  hidden: 4 * embed  # 3072\n" in nnspec.load("eomt:b").resolved()


def test_the_schema_accepts_every_bundled_spec():
    schema = json.loads(run("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    for path in bundled_folder().glob("*.yaml"):
        jsonschema.validate(yaml.safe_load(path.read_bytes()), schema)


@pytest.mark.parametrize(
    "text", ["nodez: {}", "nnspec: 2", "blocks: {A: {poster: {draw: big}}}", "nodes: {a: [1]}"]
)
def test_the_schema_refuses_a_wrong_structure(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), json_schema())


def test_the_schema_offers_every_op_and_argument_with_hover_text():
    node = json_schema()["definitions"]["node"]
    offered = {
        o["const"]: o["description"] for o in node["properties"]["op"]["anyOf"] if "const" in o
    }
    assert offered.keys() == PRIMITIVES.keys() and all(offered.values())
    arguments = {
        case["if"]["properties"]["op"]["const"]: case["then"]["properties"]
        for case in node["allOf"]
    }
    assert arguments["Conv2d"]["stride"]["description"] == (
        "How far the window moves at each step. It must be a positive integer or a list of them. Default: `1`."
    )
    assert "reflect" in arguments["Conv2d"]["padding_mode"]["anyOf"][0]["enum"]
    assert not [
        n
        for found in arguments.values()
        for n, a in found.items()
        if a["description"].startswith("It must")
    ]
