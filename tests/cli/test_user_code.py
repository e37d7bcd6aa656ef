"""The user's own code may print, or exit, in the middle of a command."""

import pytest
from support.cli import run

import nnspec
from nnspec.pytorch.callables import load_callable, parse_arguments

MODELS = """
    import os, sys
    from torch import nn

    class Noisy(nn.ReLU):
        def forward(self, x):
            print("forward: [")
            os.write(1, b"below: [")
            return super().forward(x)

    class Leaves(nn.Module):
        def forward(self, x):
            sys.exit(0)

    def make():
        sys.exit()
"""


def test_what_a_model_prints_stays_out_of_the_spec(write, tmp_path):
    write(MODELS, "models.py"), write("print('ops: [')", "ops.py")
    done = run("--ops", "ops", "import", "models:Noisy", "--input", "4", cwd=tmp_path)
    nnspec.load(write(done.stdout))
    assert all(word in done.stderr for word in ("ops", "forward", "below"))


@pytest.mark.parametrize(
    "line",
    [
        "--ops script check spec.yaml",
        "verify spec.yaml --against script:make",
        "verify spec.yaml --against models:Leaves",
    ],
)
def test_code_that_exits_fails_the_command(write, tmp_path, line):
    write(MODELS, "models.py"), write("raise SystemExit(0)", "script.py")
    write("nnspec: 1\nname: net\ninputs: {x: [4]}\nnodes: {a: {op: ReLU}}")
    message = run(*line.split(), cwd=tmp_path, status=1).stderr
    assert "exit" in message.lower() and "Traceback" not in message


def test_a_constructor_that_exits_is_named(write, tmp_path, monkeypatch):
    write(MODELS, "exiting_models.py")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(nnspec.NnspecError, match="calling `exiting_models:make` failed"):
        load_callable("exiting_models:make")


def test_arguments_are_read_as_a_spec_is():
    settings = ["a=no", "b=010", "c=1:30", "d={1: on, k: [0o10]}", "e=", "f='1'", "g=2027-01-01"]
    assert list(parse_arguments(settings).values()) == [
        "no",
        10,
        "1:30",
        {1: "on", "k": [8]},
        None,
        "1",
        "2027-01-01",
    ]
