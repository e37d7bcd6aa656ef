"""Random specs with every construct, against an oracle that runs them with PyTorch alone."""

import json
import os
import random
from collections import Counter

import pytest
import torch
from support.posters import Picture
from support.random_constructs import ConstructAuthor
from support.random_edits import randomly_edited
from support.random_graphs import random_inputs, random_spec, run_oracle
from support.spec_oracle import is_marked, tensors_in
from support.tensors import assert_same, default_dtype
from torch import nn

import nnspec
from nnspec.compiler.graph.difference import compare
from nnspec.renderers.formats import Look, picture, render

SEEDS = 30 * int(os.environ.get("FUZZ_ROUNDS", "1"))


def test_random_specs_agree_with_the_oracle_in_both_modes(tmp_path):
    seen = Counter(fact for seed in range(SEEDS) for fact in check_spec(seed, tmp_path))
    assert seen.keys() >= {"refused", "experts", "scan", "times", "frozen", "training", "many"}


def saved(spec, path):
    path.write_text(json.dumps(spec, indent=1).replace('": "",', '": ,'))
    return path


def check_spec(seed, folder):
    spec = random_spec(seed, ConstructAuthor)
    path, inputs = saved(spec, folder / f"spec{seed}.yaml"), random_inputs(spec)
    try:
        ran = run_oracle(spec, inputs)
        if ran is None:
            with pytest.raises(nnspec.SpecError):
                nnspec.load(path)
            return {"refused"}
        try:
            arch = nnspec.load(path)
        except nnspec.SpecError as error:
            assert ran[0].unsure and {d.code for d in error.diagnostics} == {"training-only"}, error
            return {"unsure"}
        with default_dtype(torch.float64):
            check_model(arch, inputs, *ran)
        check_drawings(arch)
        assert compare(arch.checked, nnspec.loads(arch.resolved()).checked).changes == []
        check_difference(arch, saved(randomly_edited(spec, random.Random(seed)), folder / "b.yaml"))
    except BaseException as error:
        error.add_note(f"the spec is {path}")
        raise
    return constructs_in(arch.checked)


def by_name(result):
    """The tensors of each output that has any."""
    outputs = result if isinstance(result, dict) else {"": result}
    return {name: found for name, value in outputs.items() if (found := tensors_in([plain(value)]))}


def plain(value):
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


def in_evaluation(result):
    kept = {name: [x for x in xs if not is_marked(x)] for name, xs in by_name(result).items()}
    return by_name(kept)


def check_model(arch, inputs, oracle, wanted):
    model = arch.build().eval()
    model.load_state_dict(oracle.state_dict())
    weights = dict(model.named_parameters())
    learning = [
        key
        for key in weights
        if not any(f"{key}.".startswith(f"{path}.") for path in oracle.frozen)
    ]
    assert [key for key, weight in weights.items() if weight.requires_grad] == learning
    assert arch.parameters == sum(weight.numel() for weight in weights.values())
    assert arch.trainable_parameters == sum(weights[key].numel() for key in learning)
    arch.verify(model)
    fast = arch.optimize(model)
    with torch.no_grad():
        assert_same(by_name(fast(*inputs)), in_evaluation(wanted))
        assert_same(by_name(model.eval()(*inputs)), in_evaluation(wanted))
        for module in model.modules():  # the oracle's norms always use their running statistics
            module.training = not isinstance(module, nn.BatchNorm2d)
        assert_same(model(*inputs), wanted)


def check_drawings(arch):
    assert Picture(arch.svg()).faults() == []
    assert Picture(arch.svg(view="figure", width="12in")).faults() == []
    assert render(arch.checked, ".dot", Look()).startswith("digraph")
    assert "Fit diagram" in render(arch.checked, ".html", Look())
    rows = [row for row in arch.summary(9)["nodes"] if not row["depth"]]
    assert sum(row["parameters"] for row in rows) == arch.parameters
    assert sum(row["flops"] for row in rows) == arch.flops


def check_difference(arch, edited):
    try:
        other = nnspec.load(edited)
    except nnspec.SpecError:
        return
    found = compare(arch.checked, other.checked)
    assert found.changes or other.checked.weights() == arch.checked.weights()
    assert Picture(picture(found.new, ".svg", Look(), found)).faults() == []


def constructs_in(model):
    found = set()
    for node in (node for graph in model.graph.descendants() for node in graph.nodes.values()):
        flags = {
            "frozen": any(call.frozen for call in node.calls),
            "training": node.training_only,
            "many": any(wire.members for wire in node.wires if wire),
        }
        found |= {node.mode.name, *(name for name, there in flags.items() if there)}
    return found
