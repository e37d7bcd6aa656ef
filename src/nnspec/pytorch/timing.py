"""Times several models. They take turns, so that a machine's drift affects them all alike."""

from __future__ import annotations

import os
import random
import time
from collections.abc import Sequence

import torch

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.modules import example_inputs

WARM_UP = 3  # rounds that are not kept


def check_memory(models: Sequence[Model], device: torch.device) -> None:
    """All the models are held at once, and the system kills a process that takes too much."""
    if device.type == "cuda":
        available = torch.cuda.get_device_properties(device).total_memory
    elif hasattr(os, "sysconf"):
        available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    else:
        return
    needed = sum(model.parameters for model in models) * torch.float32.itemsize
    if needed > available:
        raise NnspecError(
            f"timing needs {needed / 1e9:,.0f} GB for the weights,"
            f" and `{device}` has {available / 1e9:,.0f} GB"
        )


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        where = torch.cuda.get_device_name(device)
    elif device.type == "cpu":
        where = f"the CPU (threads: {torch.get_num_threads()})"
    else:
        where = str(device)
    return f"PyTorch {torch.__version__} on {where}"


@torch.inference_mode()
def time_in_turns(
    models: Sequence[tuple[Model, torch.nn.Module]], device: torch.device, rounds: int
) -> list[list[float]]:
    """The seconds that each module takes for one sample, in each round."""
    inputs = [example_inputs(model, 1, torch.float32, device) for model, _ in models]
    seconds: list[list[float]] = [[] for _ in models]
    order, shuffler = list(range(len(models))), random.Random(0)
    for _ in range(WARM_UP + rounds):
        shuffler.shuffle(order)  # a model pays for the caches that the one before it left
        for index in order:
            _, module = models[index]
            start = time.perf_counter()
            module(*inputs[index])
            if device.type != "cpu":
                torch.accelerator.synchronize(device)
            seconds[index].append(time.perf_counter() - start)
    return [times[WARM_UP:] for times in seconds]
