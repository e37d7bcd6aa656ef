"""Compares one step of training: the outputs, the gradients and the running statistics."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nnspec.compiler.graph.checked import Model
from nnspec.importing.checking import Proof, batch_first, built
from nnspec.importing.modules.trials import Trial
from nnspec.pytorch.capture import flatten
from nnspec.pytorch.capture.borrowing import borrowed, named_weights
from nnspec.pytorch.capture.conditions import settings
from nnspec.pytorch.differences import largest, largest_gap
from nnspec.pytorch.modules import typical_weight
from nnspec.pytorch.private import LightDispatchMode, tree_map_only
from nnspec.pytorch.weights.loading import save_weights

TOLERANCES = {torch.float32: 1e-3, torch.float64: 1e-6}  # of the largest value of a kind
Tensors = dict[str, Tensor]


def training_difference(
    checked: Model, proof: Proof, trial: Trial, outputs: Mapping[str, str]
) -> str | None:
    """A note of what differs first. `outputs` are the module's in training, and in evaluation.

    Float32 is several times quicker, and float64 decides where that leaves any doubt.
    """
    note, is_narrow = None, typical_weight(proof.subject.module).dtype == torch.float32
    for dtype in TOLERANCES:
        try:
            found = next(_differences(checked, proof, trial, outputs, dtype), None)
        except Exception as error:  # whatever the module's own code raises
            note = f"Training was not compared, since a step fails with {type(error).__name__}."
            if is_narrow:
                break
            continue
        if not found:
            return None
        note = f"Training is not as in the module: {found}."
    return note


def _differences(
    checked: Model, proof: Proof, trial: Trial, outputs: Mapping[str, str], dtype: torch.dtype
) -> Iterator[str]:
    subject, saved = proof.subject, proof.saved
    folds = {name: fold.of_batch(trial.batch) for name, fold in proof.folds.items()}

    def cast(tensors: Sequence[Tensor]) -> list[Tensor]:
        return [x.to(dtype, copy=True) if x.is_floating_point() else x.clone() for x in tensors]

    weights = dict(zip(trial.weights, cast(list(trial.weights.values())), strict=True))
    model = built(checked, proof, weights, dtype).train()
    with settings(dtype == torch.float64), torch.enable_grad(), _NothingDropped(dtype):
        results = flatten(model(*cast(subject.batch_first(trial)))).values()
        ours = dict(zip(trial.captured.results, results, strict=True))
        _backward([ours[name] for name in outputs.values()])
        with borrowed(subject.module, weights, False, None) as loans:
            for loan in loans:
                loan.stand_in.requires_grad_(loan.original.requires_grad)
            given = subject.example.called_with(cast(trial.inputs))
            module = subject.module.train()
            returned = flatten(module(**given) if isinstance(given, dict) else module(*given))
            theirs = {
                name: batch_first(returned[own], folds.get(name)) for own, name in outputs.items()
            }
            _backward([theirs[name] for name in outputs.values()])
            after = {saved.keys.get(name): x for name, x in named_weights(module).items()}
    for name, wanted in theirs.items():
        if not _close(ours[name], wanted, largest(wanted.detach().double()), dtype):
            yield f"the output `{name}` differs" if name else "the output differs"
    for weight in model.parameters():
        weight.data = _gradient(weight)
    state = save_weights(checked, model, None, "renamed", None)
    pairs = {key: (x, after[key]) for key, x in state.items() if key in after}
    gradients = {key: _gradient(x) for key, (_, x) in pairs.items() if isinstance(x, nn.Parameter)}
    scale = max(map(largest, gradients.values()), default=0)
    for key, (found, wanted) in pairs.items():
        if key in gradients and not _close(found, gradients[key], scale, dtype):
            yield f"the gradient of `{key}` differs"
        elif key not in gradients and not _close(found, wanted, largest(wanted.double()), dtype):
            yield f"`{key}` is updated in another way"


def _backward(outputs: list[Tensor]) -> None:
    """From a loss to which each element matters in its own way."""
    generator = torch.Generator().manual_seed(0)
    terms = [
        (x.flatten().nan_to_num(0, 0, 0) * torch.randn(x.numel(), generator=generator).to(x)).sum()
        for x in outputs
        if x.requires_grad
    ]
    if terms:
        torch.stack(terms).sum().backward()  # type: ignore[no-untyped-call]


def _gradient(weight: Tensor) -> Tensor:
    return torch.zeros_like(weight) if weight.grad is None else weight.grad


def _close(found: Tensor, wanted: Tensor, scale: float, dtype: torch.dtype) -> bool:
    gap = largest_gap(found.detach().double(), wanted.detach().double())
    return gap <= TOLERANCES[dtype] * scale


class _NothingDropped(LightDispatchMode):
    """Every draw keeps its element. Each dropout still scales up by its rate, which shows it."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.widens = dtype == torch.float64

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if name == "bernoulli_":
            return args[0].fill_(1)
        if self.widens:
            if kwargs.get("dtype") == torch.float32:
                kwargs = kwargs | {"dtype": torch.float64}
            if not name.endswith("_"):
                args = tree_map_only(Tensor, _widened, args)
        result = func(*args, **kwargs)
        if name in ("rand", "rand_like"):
            return result.fill_(0.999)
        return result.fill_(0.5) if name in ("randn", "randn_like", "normal_") else result


def _widened(x: Tensor) -> Tensor:
    return x.double() if x.dtype == torch.float32 else x
