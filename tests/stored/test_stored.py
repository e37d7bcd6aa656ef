"""Files that release 0aa35b2 wrote. They are users' data: never regenerate them.

outputs.json holds what that release computed, with these weights, for `IMAGES`.
"""

import json
import pickle
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support.cli import contents, run

import nnspec

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "outputs.json").read_bytes())
IMAGES = torch.linspace(-2, 2, 384).reshape(2, 3, 8, 8)


@pytest.fixture(scope="module")
def arch():
    return nnspec.load(HERE / "specs/child.yaml")


def assert_same_outputs(model):
    torch.testing.assert_close(model.eval()(IMAGES), torch.tensor(EXPECTED["logits"]))


def test_a_spec_with_extends_edits_and_imports_has_the_same_costs(arch):
    assert (arch.parameters, arch.flops) == (EXPECTED["parameters"], EXPECTED["flops"])
    assert not arch.warnings


@pytest.mark.parametrize("name", ["child.safetensors", "child.pt"])
def test_a_checkpoint_loads_whole(arch, name):
    model = arch.build()
    report = arch.load_weights(model, HERE / "weights" / name)
    assert report.metadata["names"] == {0: "cat", 1: "dog", 2: "bird"}
    assert model.state_dict()["body.0.bn.num_batches_tracked"] == 1
    assert_same_outputs(model)
    assert_same_outputs(arch.build_with(HERE / "weights" / name))


def test_a_pickle_opens(arch):
    data = (HERE / "weights/child.pickle").read_bytes()
    assert b"nnspec.compiler.runtime.build" in data
    model = pickle.loads(data)
    assert_same_outputs(model)
    arch.verify(model)


def test_a_new_pickle_names_the_lasting_module_and_opens_in_a_fresh_process(arch):
    data = pickle.dumps(arch.build())
    assert b"nnspec.pickles" in data
    assert b"nnspec.compiler" not in data and b"nnspec.pytorch" not in data
    code = "import pickle, sys; print(sum(p.numel() for p in pickle.load(sys.stdin.buffer).parameters()))"
    done = subprocess.run([sys.executable, "-c", code], input=data, capture_output=True, check=True)
    assert int(done.stdout) == EXPECTED["parameters"]


def test_a_generated_module_takes_todays_weights(arch):
    state = arch.build_with(HERE / "weights/child.pt").state_dict()
    model = runpy.run_path(str(HERE / "generated/child/child_s.py"))["build"]()
    model.load_state_dict(state)
    assert_same_outputs(model)


def test_a_generate_folder_is_known_as_ours_and_brought_up_to_date(tmp_path):
    for folder in ("kept/specs", "kept/generated", "fresh/specs"):
        shutil.copytree(HERE / Path(folder).name, tmp_path / folder)
    for project in ("kept", "fresh"):
        run("generate", cwd=tmp_path / project)  # it stops at a file that it takes for edited
    assert contents(tmp_path / "kept/generated") == contents(tmp_path / "fresh/generated")


def test_the_documented_modules_are_still_there():
    from nnspec.custom import Bundle, Caption, CustomOp, OpFault, Tensor, Weight
    from nnspec.renderers.page import draw_page, draw_waiting_page

    assert all(callable(name) for name in (Bundle, Caption, CustomOp, OpFault, Tensor, Weight))
    assert callable(draw_page) and "not yet" in draw_waiting_page("not yet")


@pytest.mark.parametrize(
    ("parent", "target"),
    [("gpt2", "mask"), ("llama", "mask"), ("llama", "GroupedAttention.k_turned")],
)
def test_a_child_of_a_bundled_spec_still_finds_the_node_that_it_edits(parent, target):
    edit = "{insert: {halved: {op: Mul, other: 0.5}}}"
    child = nnspec.loads(f"name: child\nextends: {parent}\nedits:\n  {target}: {edit}\n")
    assert "halved" in child.resolved()
