"""Proves that a module is the network that a spec describes, at the spec's input size."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import count as integers
from operator import attrgetter
from typing import Any, NamedTuple

from torch import fx, nn

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded, Part, SpecStep
from nnspec.core.diagnostics import Fault, Span, VerificationError, count
from nnspec.core.tensors import show_shape, tensors
from nnspec.pytorch.verify.comparison import Match, compare, mismatch
from nnspec.pytorch.verify.graphs import TracedGraph, graphs_of, trace_call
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
    expected = Expanded(model, training=True)
    nodes = (node for graph in model.graph.descendants() for node in graph.nodes.values())
    apart = any(node.training_only for node in nodes) or any(
        step.op and step.op.in_evaluation() is not step.op for step in expected.steps
    )
    try:
        _check_ties(model, module, expected)
        matched = []
        for captured in graphs_of(module, [step.path for step in expected.inputs], apart):
            wanted = Expanded(model) if captured.mode == "evaluation" else expected
            matched.append(_check_steps(module, captured, wanted))
        _check_state(model, module, expected)
    except Fault as fault:
        raise VerificationError([fault.diagnostic(model.graph.definition.span)]) from None
    steps = max(matched, key=len)
    return Verified(len(steps), sum(len(step.operands) for step in steps), model.parameters)


def _check_steps(module: nn.Module, captured: TracedGraph, expected: Expanded) -> list[SpecStep]:
    """The steps that matched, with those inside experts and scans."""
    match, _ = match_steps(captured, expected)
    steps = list(match.expanded.steps)
    inner = [(part, traced) for traced, own in match.steps.items() for x in own for part in x.inner]
    for part, traced in inner:
        # Tracing walks all that it is given, which is slow with thousands of experts.
        shared = (str(x.target) for x in traced.context.values() if isinstance(x, fx.Node))
        needed = _only(module, [part.stored, *shared])
        for training in (False, True):
            inside = trace_call(needed, partial(_call_part, module, part, traced.context), training)
            found = _check_steps(module, inside, Expanded(expected.model, training, part))
        steps += found
    return steps


def _only(module: nn.Module, paths: list[str]) -> nn.Module:
    """A module that holds those parts of `module`, under the same paths."""
    root = nn.Module()
    for path in paths:
        *parents, name = path.split(".")
        holder = root
        for parent in parents:
            if not hasattr(holder, parent):
                holder.add_module(parent, nn.Module())
            holder = holder.get_submodule(parent)
        setattr(holder, name, attrgetter(path)(module))
    return root


def _call_part(
    module: nn.Module, part: Part, context: dict[str, Any], new_input: Callable[[str], fx.Proxy]
) -> Any:
    inputs = [None if x is None else new_input(f"x{n}") for n, x in enumerate(part.call.inputs)]
    keywords = {
        name: attrgetter(str(value.target))(module) if isinstance(value, fx.Node) else value
        for name, value in context.items()
    }
    return module.get_submodule(part.stored)(*inputs, **keywords)


def match_steps(captured: TracedGraph, expected: Expanded) -> tuple[Match, Trace]:
    inputs = [tensor for step in expected.inputs for tensor in tensors(step.result)]
    batch = _distinctive_batch(expected)
    trace = read_trace(captured.root, captured.graph, inputs, batch)
    try:
        return compare(expected, trace, batch), trace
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
        elif weight.frozen and trained[key].requires_grad:
            problem = f"trains `{key}`, which the spec freezes"
        else:
            continue
        raise mismatch(f"the module {problem}", _owner_span(key, expected))
    if extra := next(
        (key for key in state if key not in wanted and not model.is_opaque(key)), None
    ):
        message = f"the module has `{extra}`, which the spec lacks"
        raise mismatch(message, _owner_span(extra, expected))
