import json
import runpy
import subprocess
import sys

import pytest
import torch
from support.cli import contents, run

import nnspec

WRONG = """
    nnspec: 1
    name: wrong
    inputs: {x: [8]}
    nodes:
      a: {op: Linar, out_features: 4}
"""
UNUSED = "nnspec: 1\nname: unused\nparams: {spare: 1}\ninputs: {x: [8]}\nnodes: {a: {op: ReLU}}"


def test_list_names_the_specs_their_variants_and_the_importable_blocks():
    rows = {line.split()[0]: line.split()[1:] for line in run("list").stdout.splitlines()}
    assert (rows["yolo9"], rows["eomt"]) == (list("tsmc"), list("sbl"))
    assert {"SqueezeExcite", "CBAM", "MLP", "MultiHeadAttention"} <= set(rows["blocks"])


def test_check_takes_every_variant_unless_one_is_named():
    assert [line[:7] for line in run("check", "eomt").stdout.splitlines()] == [
        "eomt:s:",
        "eomt:b:",
        "eomt:l:",
    ]
    assert run("check", "eomt:b").stdout == "eomt:b: ok, 93.2 M parameters · 338 GFLOPs\n"


@pytest.mark.parametrize(
    "command",
    [
        ["check"],
        ["summary"],
        ["verify"],
        ["resolve"],
        ["render", "-o", "old.svg"],
        ["compile", "-o", "old.py"],
        ["generate", "-o", "."],
    ],
    ids=lambda command: command[0],
)
def test_a_wrong_spec_gets_its_position_and_touches_no_file(write, tmp_path, command):
    write(WRONG)
    write("old", "old.svg"), write("old", "old.py")
    before = contents(tmp_path)
    done = run(*command, "spec.yaml", cwd=tmp_path, status=1)
    assert done.stderr.startswith("spec.yaml:5:11: error: there is no op or block `Linar`")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "arguments",
    [
        ["check"],
        ["check", "tiny", "--set", "classes"],
        ["check", "tiny", "--format", "xml"],
        ["render", "tiny", "-o", "x.jpg"],
        ["render", "tiny", "-o", "x.svg", "--scale", "2"],
        ["compile", "tiny", "-o", "tiny.yaml"],
        ["new", "two words"],
    ],
    ids=" ".join,
)
def test_wrong_usage_exits_with_2(tmp_path, arguments):
    assert "Error" in run(*arguments, cwd=tmp_path, status=2).stderr
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("command", ["check", "verify", "generate"])
def test_json_reports_hold_each_diagnostic(write, tmp_path, command):
    write(WRONG, "models/deep/spec.yaml")
    write("on: push\njobs: {}", "models/workflow.yml")
    report = json.loads(run(command, "models", "--format", "json", cwd=tmp_path, status=1).stdout)
    [found] = report["diagnostics"]
    assert report["ok"] is False
    assert [found[key] for key in ("file", "line", "column", "severity", "code", "hint")] == [
        "models/deep/spec.yaml",
        5,
        11,
        "error",
        "unknown-op",
        "did you mean `Linear`?",
    ]


def test_github_annotations_escape_what_would_end_them(write, tmp_path):
    write(WRONG, "a,b%.yaml")
    assert run("check", ".", "--format", "github", cwd=tmp_path, status=1).stdout == (
        "::error file=a%2Cb%25.yaml,line=5,col=11,endColumn=16,title=nnspec unknown-op::"
        "there is no op or block `Linar`%0Ahint: did you mean `Linear`?\n"
    )


def test_warnings_fail_only_under_strict(write):
    assert "unused-param" in run("check", write(UNUSED)).stderr
    run("check", write(UNUSED), "--strict", status=1)


def test_summary_as_json_is_the_apis_and_its_rows_add_up():
    found = json.loads(run("summary", "eomt:s", "--set", "classes=3", "--format", "json").stdout)
    assert found == nnspec.load("eomt:s", classes=3).summary()
    assert found["outputs"]["class_logits"] == [100, 4]
    for key in ("parameters", "flops"):
        assert sum(row[key] for row in found["nodes"] if row["depth"] == 0) == found[key]


def test_summary_as_text_and_markdown_shows_repeats():
    assert (
        "| body | Residual ×2 | 16 × 32 × 32 | 9,344 | 18.9 M |"
        in run("summary", "tiny", "--format", "markdown").stdout
    )
    row = next(
        line for line in run("summary", "tiny").stdout.splitlines() if line.startswith("body")
    )
    assert " ".join(row.split()) == "body Residual ×2 16 × 32 × 32 9,344 18.9 M"


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_summary_says_how_it_counts(form):
    assert "FLOPs are 2 × the multiply-adds" in run("summary", "tiny", "--format", form).stdout


def test_a_compiled_file_is_the_source_that_build_runs(tmp_path):
    run("compile", "tiny:m", "--set", "classes=3", "-o", tmp_path / "net.py")
    arch = nnspec.load("tiny:m", classes=3)
    assert (tmp_path / "net.py").read_text(encoding="utf-8").startswith(arch.source())
    model = runpy.run_path(str(tmp_path / "net.py"))["build"]()
    assert model(torch.rand(2, 3, 64, 64)).shape == (2, 3)
    assert arch.verify(model).parameters == arch.parameters


def test_verify_says_what_it_compared():
    assert (
        run("verify", "tiny:s").stdout
        == "tiny:s: verified, 20 ops, 22 edges and 9,978 parameters match the spec\n"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["check"],
        ["summary"],
        ["compile"],
        ["diff", "eomt"],
        ["render", "-o", "x.png"],
        ["render", "-o", "x.html"],
        ["generate"],
    ],
    ids=" ".join,
)
def test_commands_without_a_model_import_nothing_slow(tmp_path, arguments):
    imports = run(*arguments, "tiny", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1").stderr
    assert "| nnspec" in imports and "torch" not in imports
    assert ("pydantic" in imports) == (arguments[0] == "generate")


def test_output_is_the_same_in_any_folder_locale_and_hash_seed(tmp_path):
    made = []
    for seed, locale in (("1", "C.UTF-8"), ("2", "C")):
        (folder := tmp_path / seed).mkdir()
        settings = {
            "PYTHONHASHSEED": seed,
            "LC_ALL": locale,
            "PYTHONCOERCECLOCALE": "0",
            "PYTHONUTF8": "0",
        }
        run("generate", "yolo9-p2:t", "eomt:s", cwd=folder, **settings)
        run("render", "eomt", "-o", "graph.dot", cwd=folder, **settings)
        run("summary", "tiny", cwd=folder, **settings)
        made.append(contents(folder))
    assert made[0] == made[1]


def test_an_unwritable_output_is_one_message(write, tmp_path):
    write("a file", "taken")
    done = run("render", "tiny", "-o", "taken/x.svg", cwd=tmp_path, status=1)
    assert done.stderr.startswith("error: cannot write taken/x.svg")
    assert list(contents(tmp_path)) == ["taken"]


def test_a_closed_pipe_is_no_traceback():
    command = [sys.executable, "-m", "nnspec", "summary", "yolo9", "--depth", "9"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(("second", "status"), [("[x, mask]", 1), ("mask", 0)])
def test_check_fails_wherever_compile_would(write, second, status):
    path = write(f"""
        nnspec: 1
        name: unlike
        inputs: {{x: [8], mask: [2, 8]}}
        shared: {{unit: {{op: Unit}}}}
        nodes:
          a: {{use: unit, from: x}}
          b: {{use: unit, from: {second}}}
        outputs: [a, b]
        blocks:
          Unit:
            inputs: {{x, mask: {{optional: true}}}}
            nodes:
              mix: {{op: Linear, out_features: 8}}
              act: {{op: ReLU, when: mask.given}}
    """)
    for command in ("compile", "check"):
        assert ("[shared-mismatch]" in run(command, path, status=status).stderr) == status
