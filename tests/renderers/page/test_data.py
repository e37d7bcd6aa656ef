import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from support.random_graphs import random_spec

import nnspec
from nnspec.core.diagnostics import RenderError
from nnspec.renderers.page import draft_data, draw_page, page_data


def sheet_of(architecture, view="poster", panel=None):
    return page_data(architecture.checked, view, panel, "light", False)["sheets"][0]


def boxes_of(architecture, view="poster"):
    return {box["id"]: box for box in sheet_of(architecture, view)["boxes"]}


def calls_of(sheet, box):
    """The details of each distinct call that a box stands for."""
    steps = [step for scope in sheet["scopes"] for step in scope["steps"].values()]
    runs = [run for step in steps if step.get("box") == box for run in step["runs"]]
    return [sheet["details"][details] for _, details, _ in runs]


def amount(item, cost):
    return int(item[cost]["exact"].replace(",", "")) if cost in item else 0


def test_a_box_in_a_definition_totals_every_call_of_the_block(sample):
    conv = boxes_of(sample)["Unit/conv"]
    weights = 9 * (3 * 8 + 2 * 8 * 8 + 8 * 16)
    assert (amount(conv, "parameters"), amount(conv, "flops")) == (weights, 2 * 64 * weights)
    assert conv["flops"]["share"] == pytest.approx(2 * 64 * weights / sample.flops, rel=1e-5)
    calls = [(call["inputs"], call["outputs"]) for call in calls_of(sheet_of(sample), "Unit/conv")]
    assert conv["times"] == 4
    assert calls == [
        ([["", "3 × 8 × 8"]], [["", "8 × 8 × 8"]]),
        ([["", "8 × 8 × 8"]], [["", "8 × 8 × 8"]]),
        ([["", "8 × 8 × 8"]], [["", "16 × 8 × 8"]]),
    ]


@pytest.mark.parametrize("name", ["yolo9:t", "yolo9:c", "yolo9-se", "eomt:s", "tiny"])
def test_the_boxes_of_a_panel_add_up_to_its_flops(name):
    sheet = sheet_of(nnspec.load(name))
    for panel in sheet["panels"]:
        boxes = [box for box in sheet["boxes"] if box["panel"] == panel["id"]]
        assert sum(amount(box, "flops") for box in boxes) == amount(panel, "flops"), panel["id"]


def assert_all_have_paths(sheet):
    steps = [item for scope in sheet["scopes"] for item in scope["steps"].items()]
    boxes = {step["box"] for key, step in steps if step.get("box", "").endswith(f"/{key}")}
    assert boxes == {box["id"] for box in sheet["boxes"]}
    assert {scope["panel"] for scope in sheet["scopes"]} >= {x["id"] for x in sheet["panels"]}


@pytest.mark.parametrize("name", ["deepseek", "mamba", "rtdetr", "swin", "ddpm", "clip"])
def test_a_path_leads_to_every_box_and_panel(name):
    assert_all_have_paths(sheet_of(nnspec.load(name)))


def test_a_path_leads_to_every_box_and_panel_of_a_random_spec():
    drawn = 0
    for seed in range(45):
        with suppress(nnspec.SpecError):
            arch = nnspec.loads(json.dumps(random_spec(seed), indent=1).replace('": "",', '": ,'))
            assert_all_have_paths(sheet_of(arch))
            drawn += 1
    assert drawn > 15


def test_a_draft_is_the_poster_but_for_the_other_variants_rows(sample_path):
    model = nnspec.load(sample_path).checked
    draft = draft_data(model, "poster", None, "light", ["s", "m"])["svg"]
    assert len(model.spec.checked) == 1
    [sheet] = page_data(model, all_variants=False)["sheets"]
    margins = '<g class="margins">'
    assert draft.partition(margins)[0] == sheet["svg"].partition(margins)[0]
    assert draft.count("<text") == sheet["svg"].count("<text") and ">…<" in draft


def test_the_main_parts_add_up_to_the_published_parameters():
    sheet = sheet_of(nnspec.load("yolo9:t"), "overview")
    assert sum(amount(box, "parameters") for box in sheet["boxes"]) == 2_036_544
    assert not any(box["definitions"] for box in sheet["boxes"])


def test_shared_weights_count_once_and_their_work_every_time(load):
    boxes = boxes_of(
        load("""
        inputs: {x: [4]}
        shared: {tied: {op: Pair}}
        nodes: {a: {use: tied}, b: {use: tied}, c: {op: Pair}}
        blocks:
          Pair:
            nodes: {up: {op: Linear, out_features: 6}, down: {op: Linear, out_features: 4}}
        """)
    )
    assert (amount(boxes["Pair/up"], "parameters"), boxes["Pair/up"]["times"]) == (2 * 30, 3)
    assert amount(boxes["Pair/up"], "flops") == 3 * 48
    assert (amount(boxes["test/a"], "parameters"), boxes["test/a"]["shared"]) == (58, ["tied"])


def test_each_caller_of_an_inline_block_pays_only_for_its_own_call(load):
    boxes = boxes_of(
        load("""
        inputs: {x: [4]}
        nodes: {outer: {op: Outer, repeat: 3}}
        blocks:
          Outer: {nodes: {a: {op: Inner}, b: {op: Inner}}}
          Inner: {poster: {draw: inline}, nodes: {mix: {op: Linear, out_features: 4}}}
        """)
    )
    assert [amount(boxes[f"Outer/{name}.mix"], "parameters") for name in "ab"] == [60, 60]


def test_a_folded_box_takes_what_its_first_step_takes(load):
    sheet = sheet_of(
        load("""
        inputs: {q: [5, 4], k: [7, 4]}
        nodes:
          turn: {op: Transpose, from: k, dim0: 1, dim1: 2}
          scores: {op: MatMul, from: [q, turn]}
        """)
    )
    turn, call = calls_of(sheet, "test/scores")
    assert turn == call
    assert call["inputs"] == [["1", "5 × 4"], ["2", "7 × 4"]]
    assert call["arguments"] == [["turn.dim0", "1"], ["turn.dim1", "2"]]


def test_the_family_view_gives_the_figures_of_the_chosen_variant():
    medium = nnspec.load("tiny:m")
    assert sheet_of(medium, "family")["details"] == sheet_of(medium)["details"]
    family = boxes_of(medium, "family")
    assert amount(family["tiny/stem"], "parameters") == 32 * 27 + 64


def test_a_list_continues_the_tags_of_its_items():
    boxes = boxes_of(nnspec.load("yolo9:t"))
    assert boxes["Decode/in-x"]["groups"] == ["tag raw.0", "tag raw.1", "tag raw.2"]
    assert boxes["Detect.1/out-raw"]["groups"] == ["tag raw.1"]


def test_excerpts_hold_a_whole_entry_and_the_edits_to_it(sample_path, write):
    write(sample_path.read_text(), "sample.yaml")
    child = "nnspec: 1\nname: child\nextends: sample\nedits:\n  Body.b2: {set: {out: 5}}\n"
    assert boxes_of(nnspec.load(write(child, "child.yaml")))["Body/b2"]["excerpts"] == [
        {
            "file": "sample.yaml",
            "line": 19,
            "lines": ["b2:", "  op: Unit", "  out: 2 * width", "  label: B2"],
        },
        {"file": "child.yaml", "line": 5, "lines": ["Body.b2: {set: {out: 5}}"]},
    ]


def test_a_panel_is_shown_for_the_variants_that_have_it(sample, sample_path):
    data = page_data(nnspec.load(sample_path, "m").checked, "poster", "Gate", "light", True)
    assert [sheet["variant"] for sheet in data["sheets"]] == ["m"]
    with pytest.raises(RenderError, match="no block `Gate`"):
        draw_page(sample.checked, "poster", "Gate", "light")


def test_the_fonts_are_embedded_once(sample):
    assert draw_page(sample.checked, "poster", None, "light").count("@font-face") == 2


def test_the_page_is_the_same_in_any_folder_and_with_any_hash_seed(sample_path, tmp_path):
    pages = []
    for seed in "12":
        (folder := tmp_path / seed).mkdir()
        spec, out = shutil.copy(sample_path, folder), folder / "page.html"
        command = [sys.executable, "-m", "nnspec", "render", spec, "-o", out]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": seed})
        pages.append(out.read_bytes())
    assert pages[0] == pages[1]


def test_a_doc_of_several_lines_keeps_its_words_apart(load):
    spec = r"""
    inputs: {x: [4]}
    nodes: {act: {op: ReLU, doc: "one\ntwo"}}
    """
    assert boxes_of(load(spec))["test/act"]["description"] == ["one two", "max(x, 0)"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\n")])
def test_a_page_has_none_of_the_specs_comments(tmp_path, encoding, newline):
    lines = [
        "nnspec: 1  # secret",
        "name: net",
        "inputs: {x: [4]}  # secret",
        "nodes:",
        "  a:  # secret",
        "    # secret",
        '    label: "🙂 # one"  # secret',
        "# secret",
        "    doc: |-  # secret",
        "      # two",
        "    # secret",
        "    op: ReLU",
        "  b: {op: ReLU,  # secret",
        "      doc: C#3}  # secret",
    ]
    (path := tmp_path / "net.yaml").write_bytes(newline.join(lines).encode(encoding))
    arch = nnspec.load(path)
    page = arch.render(tmp_path / "net.html").read_text("utf-8")
    assert "secret" not in page and tmp_path.name not in page
    assert [boxes_of(arch)[f"net/{name}"]["excerpts"][0]["lines"] for name in "ab"] == [
        ["a:", "", '  label: "🙂 # one"', "", "  doc: |-", "    # two", "", "  op: ReLU"],
        ["b: {op: ReLU,", "    doc: C#3}"],
    ]
