"""Run by torchrun: one step under DDP and under FSDP2 must equal a single process's."""

import copy
import os

import torch
import torch.distributed as dist
from test_citizenship import SMALL
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_leaves

import nnspec


def step(model, images):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    results = [leaf for leaf in tree_leaves(model(images)) if leaf.is_floating_point()]
    sum(result.tanh().square().mean() for result in results).backward()
    optimizer.step()


def sharded(model):
    mesh = dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),))
    # Each repeated block is a unit of its own, and so is each of the model's parts.
    for part in model.children():
        for block in (
            part if isinstance(part, torch.nn.ModuleList | torch.nn.Sequential) else [part]
        ):
            if any(True for _ in block.parameters()):
                fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


dist.init_process_group("gloo")
for spec, params in SMALL.items():
    torch.manual_seed(0)
    # In evaluation mode, BatchNorm does not depend on how the batch is split.
    start = nnspec.load(spec, **params).build(dtype=torch.float64).eval()
    images = torch.rand(4, 3, 64, 64, dtype=torch.float64)
    step(alone := copy.deepcopy(start), images)
    assert any(not a.equal(b) for a, b in zip(alone.parameters(), start.parameters(), strict=True))
    for wrap in (DistributedDataParallel, sharded):
        step(model := wrap(copy.deepcopy(start)), images.chunk(2)[dist.get_rank()])
        found = [w.full_tensor() if wrap is sharded else w for w in model.parameters()]
        torch.testing.assert_close(found, list(alone.parameters()), rtol=1e-9, atol=1e-12)
        print(f"{spec} {wrap.__name__} matches", flush=True)
dist.barrier()
# Gloo's threads may free a tensor while Python shuts down, which aborts, so skip the shutdown.
os._exit(0)
