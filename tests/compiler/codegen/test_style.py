"""The source of every bundled spec is clean, and the same on every run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.generated import ruff

import nnspec
from nnspec.compiler.language.loader import load_spec

BUNDLED = sorted((Path(__file__).parents[3] / "specs").glob("*.yaml"))
SPECS = [path for path in BUNDLED if load_spec(path).graph]  # the rest hold only blocks


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    for path in SPECS:
        for variant in load_spec(path).variants:
            arch = nnspec.load(path, variant)
            (folder / f"{arch.name.replace('-', '_')}.py").write_text(arch.source(), "utf-8")
    assert {"yolo9_t.py", "eomt_l.py"} <= {path.name for path in folder.iterdir()}
    return folder


def test_bundled_specs_pass_ruffs_default_checks(folder):
    assert ruff("check", folder) == ""


def test_bundled_specs_are_laid_out_as_ruff_would(folder):
    assert ruff("format", "--diff", folder) == ""


def test_the_source_does_not_depend_on_the_hash_seed():
    script = (
        "import sys, nnspec\nfor path in sys.argv[1:]: print(ascii(nnspec.load(path).source()))"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script, *SPECS], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in ("0", "1", "2")
    }
    assert len(outputs) == 1 and b"class Yolo9(" in outputs.pop()
