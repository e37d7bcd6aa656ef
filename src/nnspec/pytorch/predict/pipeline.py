"""Runs a model on a photo."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.task import KINDS, Task
from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.modules import RECORDED, in_mode, typical_weight, usable_device
from nnspec.pytorch.predict.decoding import DECODERS, Tensors
from nnspec.pytorch.predict.fitting import Size, model_inputs, place
from nnspec.pytorch.predict.photos import PhotoSource, read_photo
from nnspec.pytorch.predict.prediction import Prediction
from nnspec.pytorch.predict.recorded import task_of
from nnspec.pytorch.weights.loading import unwrapped

Network = Callable[[torch.Tensor], Any]  # returns a tensor, or a dict of them
Device = torch.device | str | None


def predict(task: Task, model: Network, source: PhotoSource, device: Device = None) -> Prediction:
    """The input goes where a module's weights are. For any other callable, it goes to `device`."""
    photo = read_photo(source)
    placement = place(Size(photo.height, photo.width), task)
    like = _example_weight(model, device)
    evaluating = in_mode(model, False) if isinstance(model, torch.nn.Module) else nullcontext()
    with torch.no_grad(), evaluating:
        batches = model_inputs(photo, placement, task)
        windows = (_named(model(batch.to(like.dtype).to(like.device)), task) for batch in batches)
        found = DECODERS[task.kind](windows, placement, task)
    path = Path(source) if isinstance(source, str | os.PathLike) else _file_of(source)
    arrays: dict[str, Any] = {name: tensor.cpu().numpy() for name, tensor in found.items()}
    return Prediction(task.kind, photo, path, task.names or (), **arrays)


def prepare(
    checked: Model,
    make: Callable[[Any], torch.nn.Module],
    model: Network | None,
    weights: Any,
    random_weights: bool,
    device: Device,
    metadata: Mapping[str, Any] | None,
    settings: Mapping[str, Any],
) -> tuple[Task, Network]:
    """Settles the task, and the model: `make` gives a new one, with any weights loaded."""
    task_of(checked, settings)  # mistakes are reported before any slow loading
    if [model is not None, weights is not None, random_weights].count(True) != 1:
        raise NnspecError("predict() needs just one of a model, `weights` or `random_weights=True`")
    target = usable_device(device)
    if model is None:
        model = make(weights).to(target).eval()
    owner = unwrapped(model) if isinstance(model, torch.nn.Module) else model
    recorded = {**getattr(owner, RECORDED, {}), **(metadata or {})}
    return task_of(checked, settings, recorded), model


def _file_of(picture: object) -> Path | None:
    """The file that a PIL image was opened from, so that `save` can spare it."""
    name = getattr(picture, "filename", None)
    return Path(os.fsdecode(name)) if name else None


def _example_weight(model: Network, device: Device) -> torch.Tensor:
    like = torch.empty(0, dtype=torch.float32, device=device)
    if isinstance(model, torch.nn.Module) and (like := typical_weight(model, like)).is_meta:
        raise NnspecError("the model is on the meta device, so it has no weights")
    return like


def _named(returned: Any, task: Task) -> Tensors:
    """The outputs that the task reads, by the name of their setting, without the batch axis."""
    outputs = {}
    for setting in KINDS[task.kind].outputs:
        name = getattr(task, setting)
        output = returned.get(name) if isinstance(returned, Mapping) else returned
        if not isinstance(output, torch.Tensor):
            raise NnspecError(f"the model did not return the tensor `{name}`")
        outputs[setting] = output[0].float()
        if outputs[setting].amax().isnan():
            raise NnspecError(f"the model's output `{name}` holds NaN; check its weights")
    return outputs
