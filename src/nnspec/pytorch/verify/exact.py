"""Proves that a module is the network that a spec describes, at the spec's input size."""

from __future__ import annotations

from itertools import count as integers
from typing import NamedTuple

from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded
from nnspec.core.diagnostics import Fault, Span, VerificationError, count
from nnspec.core.tensors import show_shape, tensors
from nnspec.pytorch.verify.comparison import Match, compare, mismatch
from nnspec.pytorch.verify.graphs import Capture, capture
from nnspec.pytorch.verify.trace import Trace, read_trace


class Verified(NamedTuple):
    """What was compared and found equal."""

    steps: int
    edges: int
    parameters: int

    def __str__(self) -> str:
        counts = (count(self.steps, "op"), count(self.edges, "edge"))
        return f"{', '.join(counts)} and {count(self.parameters, 'parameter')} match the spec"


def verify(model: Model, module: nn.Module) -> Verified:
    if not isinstance(module, nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not a {type(module).__name__}")
    expected = Expanded(model)
    try:
        _check_ties(model, module, expected)
        apart = any(step.op and step.op.in_evaluation() is not step.op for step in expected.steps)
        for captured in capture(module, [step.path for step in expected.inputs], apart):
            expected = match_steps(model, captured, expected)[0].expanded
        _check_state(model, module, expected)
    except Fault as fault:
        raise VerificationError([fault.diagnostic(model.graph.definition.span)]) from None
    edges = sum(len(step.operands) for step in expected.steps)
    return Verified(len(expected.steps), edges, model.parameters)


def match_steps(model: Model, captured: Capture, expected: Expanded) -> tuple[Match, Trace]:
    inputs = [tensor for step in expected.inputs for tensor in tensors(step.result)]
    batch = _distinctive_batch(expected)
    trace = read_trace(captured.root, captured.graph, inputs, batch)
    try:
        return compare(model, trace, batch, captured.mode == "evaluation"), trace
    except Fault as fault:
        if captured.mode is None:
            raise
        raise mismatch(f"{fault.message}, in {captured.mode} mode", fault.span) from None


def _distinctive_batch(expected: Expanded) -> int:
    """A batch size that is no axis's size, and that nobody would write into a model."""
    results = (step.result for step in (*expected.inputs, *expected.steps))
    sizes = {size for result in results for tensor in tensors(result) for size in tensor.shape}
    return next(size for size in integers(37, 2) if size not in sizes)


def _owner_span(key: str, expected: Expanded) -> Span | None:
    owners = (key, key.rpartition(".")[0])
    return next((step.span for step in expected.steps if step.owner in owners), None)


def _check_ties(model: Model, module: nn.Module, expected: Expanded) -> None:
    owners: dict[object, str] = {}
    wanted = model.weights()
    for key, weight in module.state_dict(keep_vars=True).items():
        if key not in wanted:
            continue
        place: object = weight.data_ptr()
        if weight.is_meta:  # it has no address
            place = weight.untyped_storage(), weight.storage_offset()
        if (first := owners.setdefault(place, key)) != key:
            message = f"`{key}` is the same tensor as `{first}`, but the spec does not share them"
            raise mismatch(message, _owner_span(key, expected))


def _check_state(model: Model, module: nn.Module, expected: Expanded) -> None:
    state, wanted = module.state_dict(), model.weights()
    trained = dict(module.named_parameters(remove_duplicate=False))
    for key, weight in wanted.items():
        if key not in state or (key in trained) != weight.trained:
            problem = f"has no {'parameter' if weight.trained else 'buffer'} `{key}`"
        elif (shape := tuple(state[key].shape)) != weight.shape:
            problem = f"has `{key}` as {show_shape(shape)}, not {show_shape(weight.shape)}"
        else:
            continue
        raise mismatch(f"the module {problem}", _owner_span(key, expected))
    if extra := next((key for key in state if key not in wanted), None):
        message = f"the module has `{extra}`, which the spec lacks"
        raise mismatch(message, _owner_span(extra, expected))
