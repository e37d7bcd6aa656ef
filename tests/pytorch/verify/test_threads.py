"""Tracing one model leaves every other thread's models alone, and that model too."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.tensors import randomised
from torch import fx, nn

SPEC = """
inputs: {x: [4]}
nodes:
  fc:   {op: Linear, out_features: 4}
  norm: {op: BatchNorm1d}
  drop: {op: Dropout}
"""


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs a job in another thread at each step of a trace, and collects what it gives."""

    def install(job):
        results, create_node = [], fx.Tracer.create_node

        def interrupted(*args, **kwargs):
            with ThreadPoolExecutor(1) as pool:
                results.append(pool.submit(job))
            return create_node(*args, **kwargs)

        monkeypatch.setattr(fx.Tracer, "create_node", interrupted)
        return results

    return install


@pytest.mark.parametrize("served", ["another", "the same", "compiled"])
@pytest.mark.parametrize("action", ["verify", "optimize"])
def test_a_model_keeps_serving_during_a_trace(load, meanwhile, action, served):
    arch, x = load(SPEC), torch.rand(3, 4)
    model = randomised(arch.build())
    other = nn.Sequential(nn.Linear(4, 2), nn.ReLU())
    network = model if served == "the same" else other
    if served == "compiled":
        network = torch.compile(other, backend="eager")
    wanted = network(x)
    results = meanwhile(lambda: network(x))
    getattr(arch, action)(model)
    assert results
    for result in [*(result.result() for result in results), network(x)]:
        assert torch.equal(result, wanted)


def test_traces_in_several_threads_do_not_disturb_each_other(load):
    arch, start, call = load(SPEC), threading.Barrier(3, timeout=60), nn.Module.__call__

    def work(_):
        model, x = randomised(arch.build()), torch.rand(3, 4)
        start.wait()
        for _ in range(3):
            torch.testing.assert_close(arch.optimize(model)(x), model(x))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert nn.Module.__call__ is call
    assert "training" not in vars(nn.Module)
