"""`nnspec compare` and `nnspec.compare`."""

import csv
import io
import json
from types import SimpleNamespace

import pytest
import torch
from support.cli import run

import nnspec
from nnspec.pytorch import timing

NET = """
    nnspec: 1
    name: net
    params: {out: 20, fixed: false}
    variants: {a: {}, b: {out: 30, fixed: true}}
    inputs: {x: [100]}
    nodes:
      layer: {op: Linear, out_features: out, bias: false, frozen: fixed}
      y: {op: BatchNorm1d}
    outputs: [y]
"""


@pytest.fixture
def net(write):
    return write(NET, "net.yaml")


def cells(line):
    return line.split()


def test_a_lone_spec_gives_its_variants_with_changes_against_the_first(net):
    heading, _, first, second, *notes = run("compare", net).stdout.splitlines()
    assert cells(heading) == cells(
        "Model Params (k) Δ Trainable Δ Fused (k) Δ FLOPs (k) Δ Memory (B) Δ Outputs"
    )
    assert cells(first) == cells("net-a 2.04 2,040 2.02 4.00 480 y 20")
    assert cells(second) == cells(
        "net-b 3.06 +50.0% 60 −97.1% 3.03 +50.0% 6.00 +50.0% 520 +8.3% y 30"
    )
    assert "All parameters are active." in notes and "Input x: 100." in notes


def test_json_is_what_python_gives_and_settings_apply_to_all(net):
    printed = json.loads(
        run("compare", f"{net}:b", net, "--set", "out=7", "--format", "json").stdout
    )
    assert printed == nnspec.compare([nnspec.load(net, "b", out=7), nnspec.load(net, out=7)])
    assert [row["parameters"] for row in printed["models"]] == [714, 714]
    assert printed["models"][1]["change"]["trainable_parameters"] == 700 / 14


def test_one_variant_has_no_changes_and_twins_get_names_of_their_own(net):
    assert "Δ" not in str(nnspec.compare(f"{net}:a"))
    assert [row["name"] for row in nnspec.compare(net, net)["models"]] == ["net-a", "net-a (row 2)"]


def test_a_small_change_shows_and_nothing_is_no_base(load):
    def linear(features):
        return load(f"inputs: {{x: [1]}}\nnodes: {{y: {{op: Linear, out_features: {features}}}}}")

    assert "+0.001%" in str(nnspec.compare(linear(100_000), linear(100_001)))
    assert "n/a" in str(nnspec.compare(load("inputs: {x: [1]}\nnodes: {y: {op: ReLU}}"), linear(1)))


@pytest.mark.parametrize("form", ["__str__", "markdown", "latex", "csv"])
def test_each_format_says_how_it_counts(net, form):
    text = getattr(nnspec.compare(net), form)()
    for words in ("leave out buffers", "BatchNorm folded", "multiply-adds", "after its last use"):
        assert words in text


def test_columns_are_chosen_with_their_notes_and_the_suffix_picks_the_format(net, tmp_path):
    run(
        "compare",
        net,
        "--column",
        "flops",
        "--name",
        "One",
        "--name",
        "Two",
        "-o",
        tmp_path / "t.tex",
    )
    text = (tmp_path / "t.tex").read_text()
    assert text.splitlines()[2:6] == [
        r"Model & \multicolumn{2}{c}{FLOPs (k)} \\",
        r"\midrule",
        r"One & 4.00 &  \\",
        r"Two & 6.00 & \scriptsize +50.0\% \\",
    ]
    assert "multiply-adds" in text and "BatchNorm" not in text and "Input x: 100." in text


def test_names_stay_text_in_latex_and_markdown(net):
    table = nnspec.compare(net, names=["[a]_b & 5% --\n\\input{x}", "*<c>|$d$"])
    assert r"{[}a{]}\_b \& 5\% -{}- \textbackslash{}input\{x\} & " in table.latex()
    assert r"{*}\textless{}c\textgreater{}\textbar{}\$d\$ & " in table.latex()
    assert r"| \*\<c\>\|\$d\$ |" in table.markdown()


@pytest.mark.parametrize("name", ["=1+1", "+ CBAM", "-x", "@SUM(A1)", " =1", "1e5", '=a,"b"'])
def test_names_stay_text_in_a_spreadsheet(net, name):
    first, second = csv.DictReader(io.StringIO(nnspec.compare(net, names=["plain", name]).csv()))
    assert (first["name"], second["name"]) == ("plain", f"'{name}")
    assert (second["parameters"], second["flops_change"]) == ("3060", "0.5")
    assert float(second["trainable_parameters_change"]) == (60 - 2040) / 2040


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--name one", "1 name for 2 models"),
        ("--column latency", "needs the models to be timed"),
        ("--device cpu", "it needs --time"),
        ("--time --rounds 2", "at least 3 rounds"),
        ("-o table.xlsx", "must end in"),
    ],
)
def test_wrong_usage(net, options, message):
    assert message in run("compare", net, *options.split(), status=2).stderr


def test_timed_models_take_turns_and_the_warm_up_is_dropped(net, monkeypatch):
    """On a clock that only the models move."""
    now, calls = [0.0], []
    durations = {20: iter([9, 9, 9, 1, 2, 3, 4, 5, 6, 70]), 30: iter([9] * 3 + [8] * 7)}

    def tick(module, inputs, result):
        if isinstance(module, torch.nn.Linear):
            assert (
                not module.training and not torch.is_grad_enabled() and inputs[0].shape == (1, 100)
            )
            calls.append(module.out_features)
            now[0] += next(durations[module.out_features]) / 1000

    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    with torch.nn.modules.module.register_module_forward_hook(tick):
        table = nnspec.compare(net, time=True, rounds=7, columns=["latency"])
    assert {tuple(calls[n : n + 2]) for n in range(0, 20, 2)} == {(20, 30), (30, 20)}
    first, second = str(table).splitlines()[2:4]
    assert (cells(first), cells(second)) == (
        cells("net-a 4.00 ±2.00"),
        cells("net-b 8.00 ±0.00 +100%"),
    )
    assert "take turns for 7 rounds" in str(table)


def test_optimised_copies_can_be_timed(net):
    table = nnspec.compare(net, time=True, rounds=3, optimize=True)
    assert all(0 < row["latency_q1_ms"] <= row["latency_ms"] for row in table["models"])
    assert "optimised" in table["counting"]["latency_ms"]


def test_models_that_cannot_fit_are_not_built(load):
    huge = load("inputs: {x: [10000000]}\nnodes: {y: {op: Linear, out_features: 10000000}}")
    with pytest.raises(nnspec.NnspecError, match="needs 400,000 GB"):
        nnspec.compare(huge, time=True)
