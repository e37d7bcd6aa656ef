"""Every pass keeps the outputs of random graphs, at batch and input sizes that it never saw."""

import json
from collections import Counter

import pytest
import torch
from support.random_graphs import random_inputs, random_spec, run_oracle
from support.random_motifs import WIDTH, motif_spec
from support.tensors import assert_same, default_dtype, randomised

import nnspec
from nnspec.pytorch.optimize.passes import products, tiles
from nnspec.pytorch.optimize.pipeline import NATIVE, PORTABLE
from nnspec.pytorch.optimize.tracing import assemble, trace

MOTIF_SEEDS, LANGUAGE_SEEDS = 75, 30


def saved(spec, folder):
    path = folder / "spec.yaml"
    path.write_text(json.dumps(spec, indent=1).replace('": "",', '": ,'))
    return path


def steps(program):
    return [(node.target, repr(node.args), repr(node.kwargs)) for node in program.graph.nodes]


@torch.no_grad()
def rewrite_and_compare(seed, folder, dtype):
    """Applies the passes in turn, compares after each, and gives those that changed anything."""
    torch.manual_seed(seed)
    arch = nnspec.load(saved(motif_spec(seed), folder))
    model = randomised(arch.build(dtype=dtype))
    program = trace(arch.checked, model).copy()
    shapes = [(1, 8, 8), (3, 8, 8)] if program.pinned else [(1, 8, 8), (3, 6, 11)]
    inputs = [torch.randn(batch, WIDTH, *size, dtype=dtype) for batch, *size in shapes]
    wanted = [model(x) for x in inputs]
    fired = []
    for rewrite in PORTABLE + NATIVE:
        before = steps(program)
        rewrite(program)
        if steps(program) == before:
            continue
        fired.append(rewrite.__name__)
        fast = assemble(program.copy(), model)
        for x, outputs in zip(inputs, wanted, strict=True):
            given = x.clone()
            found = fast(given)
            for name, value in outputs.items() if isinstance(outputs, dict) else [(None, outputs)]:
                scale = float(value.abs().max()) if value.is_floating_point() else 0
                limit = (1e-11 if dtype == torch.float64 else 2e-4) * scale
                torch.testing.assert_close(
                    found[name] if name else found,
                    value,
                    rtol=0,
                    atol=limit,
                    msg=lambda text: f"seed {seed}, after {fired}: {text}",
                )
            assert torch.equal(given, x), f"seed {seed}: the input changed after {fired}"
    return fired


def test_every_pass_fires_on_random_graphs_and_keeps_their_outputs(tmp_path, monkeypatch):
    monkeypatch.setattr(products, "WORTH_A_CALL", 0)
    monkeypatch.setattr(products, "BAND", 32)
    for limit in ("FEWEST_CHANNELS", "FEWEST_PRODUCTS", "FEWEST_TILES"):
        monkeypatch.setattr(tiles, limit, 0)
    fired = Counter()
    for seed in range(MOTIF_SEEDS):
        # float64 shows the smallest slip, but oneDNN's kernels do not run in it.
        fired.update(rewrite_and_compare(seed, tmp_path, (torch.float32, torch.float64)[seed % 2]))
    assert [p.__name__ for p in PORTABLE + NATIVE if fired[p.__name__] < 2] == []


@pytest.mark.parametrize("portable", [False, True])
def test_random_specs_of_the_whole_language_still_agree_with_the_oracle(tmp_path, portable):
    compared = 0
    for seed in range(portable, LANGUAGE_SEEDS, 2):
        spec = random_spec(seed)
        inputs = random_inputs(spec, batch=3)
        if (ran := run_oracle(spec, inputs)) is None:
            continue
        (oracle, wanted), arch = ran, nnspec.load(saved(spec, tmp_path))
        with default_dtype(torch.float64):
            model = arch.build()
            model.load_state_dict(oracle.state_dict())
            assert_same(arch.optimize(model, portable=portable)(*inputs), wanted)
        compared += 1
    assert compared > LANGUAGE_SEEDS // 4
