"""Random whole specs, against an oracle that runs them with PyTorch alone."""

import json
from collections import Counter

import pytest
import torch
from support.generated import ruff
from support.random_graphs import random_inputs, random_spec, run_oracle
from support.tensors import assert_same

import nnspec

BATCHES, SEEDS = 3, 50


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_specs_agree_with_the_oracle(batch, tmp_path):
    seeds = range(batch * SEEDS, (batch + 1) * SEEDS)
    outcomes = Counter(outcome for seed in seeds for outcome in check_spec(seed, tmp_path))
    assert outcomes.keys() >= {"valid", "refused", "resized", "pinned"}
    assert ruff("check", tmp_path) == ""


def check_spec(seed, folder):
    spec = random_spec(seed)
    path = folder / f"spec{seed}.yaml"
    path.write_text(json.dumps(spec, indent=1).replace('": "",', '": ,'))
    inputs = random_inputs(spec)
    try:
        if (ran := run_oracle(spec, inputs)) is None:
            with pytest.raises(nnspec.SpecError):
                nnspec.load(path)
            return ["refused"]
        (oracle, wanted), arch = ran, nnspec.load(path)
        path.with_suffix(".py").write_text(arch.source(), encoding="utf-8")
        model = arch.build(dtype=torch.float64).eval().requires_grad_(False)
        model.load_state_dict(oracle.state_dict())
        assert arch.checked.weights().keys() == oracle.state_dict().keys()
        assert arch.parameters == sum(weight.numel() for weight in model.parameters())
        assert_same(model(*inputs), wanted)
        assert_same(torch.fx.symbolic_trace(model)(*inputs), wanted)
        resized = [check_size(spec, oracle, model, sizes) for sizes in other_sizes(spec)]
        arch.verify(model)
    except BaseException as error:
        error.add_note(f"the spec is {path}")
        raise
    return ["valid", *resized]


def other_sizes(spec):
    rows, columns = spec["params"]["rows"], spec["params"]["columns"]
    return [{"rows": 2 * rows}, {"columns": columns + 1}, {"rows": columns, "columns": rows}]


def check_size(spec, oracle, model, sizes):
    """The model is the spec at that size, or refuses. Only what cannot fit may fail unnamed."""
    resized = spec | {"params": spec["params"] | sizes}
    inputs = random_inputs(resized, batch=3)
    ran = run_oracle(resized, inputs, weights=oracle.weights, sizes=range(2**62))
    try:
        found = model(*inputs)
    except (RuntimeError, ValueError) as error:
        if any(f" has {axis}=" in str(error) for axis in sizes):
            return "pinned"
        assert ran is None, error
        return "unfit"
    assert ran is not None, "it ran at a size that does not fit"
    assert_same(found, ran[1])
    return "resized"
