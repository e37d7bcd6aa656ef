"""Goes from a tensor that differs to the step where the two runs part, and says how they do."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from typing import Any, TypeVar

from torch import fx

from nnspec.compiler.graph.expanded import SpecPort, SpecStep, port_name
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.joining import Join
from nnspec.core.diagnostics import Fault, listing
from nnspec.core.walks import reachable
from nnspec.pytorch.capture import arguments, facts, plain_name
from nnspec.pytorch.private import OpOverload
from nnspec.pytorch.verify.against.pairing import Pairing, own_keys
from nnspec.pytorch.verify.against.theirs import describe
from nnspec.pytorch.verify.comparison import mismatch

# These change no result in evaluation mode.
INERT = {"momentum", "cudnn_enabled", "cudnn_enable", "padding_idx", "scale_grad_by_freq", "sparse"}

Item = TypeVar("Item")


def fault_at(step: SpecStep, why: str) -> Fault:
    assert step.op is not None
    return mismatch(f"`{step.path}` ({step.op.op_name}): {why}", step.span)


def blame(pairing: Pairing, step: SpecStep, settled: Container[SpecStep]) -> Fault:
    """`step`'s result occurs nowhere in the module. `settled` steps feed one that does."""
    culprit = _first_missing(pairing, step, () if step in settled else settled)
    call = _stand_in(pairing, culprit)
    if call and (why := argument_difference(pairing, culprit, call)):
        return fault_at(culprit, why)
    fault = reordering(pairing, pairing.operands(culprit))
    fault = fault or fault_at(culprit, _explanation(pairing, culprit, call))
    fault.hint = _dataflow_difference(pairing, step)
    return fault


def argument_difference(
    pairing: Pairing, step: SpecStep, call: fx.Node, only: str | None = None
) -> str | None:
    ours = pairing.counterpart(step, call)
    if ours is None or not isinstance(call.target, OpOverload):
        return None
    if not own_keys(step) and _entering_shape(ours) != _entering_shape(call):
        return None  # its sizes and axes belong to another layout
    wanted, given = _settings(ours), _settings(call)
    for name, value in wanted.items():
        if only and (name != only or value is None):
            continue
        if given.get(name, value) != value:
            sides = f"{show(given[name])} in the module, but {show(value)} in the spec"
            return f"`{name}` is {sides}; see {describe(call)}"
    return None


def reordering(pairing: Pairing, entering: Iterable[SpecPort]) -> Fault | None:
    """Blames the step above that first has the module's values and shape, in another order."""
    suspects: dict[SpecStep, fx.Node] = {}
    seen, waiting = set(), list(entering)
    while waiting:
        port = waiting.pop()
        if port in seen or not pairing.matches[port] or pairing.in_order(port):
            continue
        seen.add(port)
        waiting += pairing.operands(port.step)
        shape = pairing.ours.prints[port].shape
        alike = [x for x in pairing.matches[port] if pairing.theirs.prints[x].shape == shape]
        if alike and port.step.op:
            suspects[port.step] = max(alike, key=lambda x: bool(pairing.counterpart(port.step, x)))
    step = next((x for x in pairing.ours.expected.steps if x in suspects), None)
    if step is None:
        return None
    what = "joins the same values" if isinstance(step.op, Join) else "has the same values"
    return fault_at(step, f"the module {what} in another order; see {describe(suspects[step])}")


def _first_missing(pairing: Pairing, step: SpecStep, settled: Container[SpecStep]) -> SpecStep:
    while True:
        above = (port.step for port in pairing.operands(step) if not pairing.matches[port])
        missing = next((x for x in above if x.op and x not in settled), None)
        if missing is None:
            return step
        step = missing


def _stand_in(pairing: Pairing, step: SpecStep) -> fx.Node | None:
    """The module's call that was most likely meant to be `step`."""
    if own_keys(step):
        return pairing.partners.get(step)
    readers = _readers(pairing, step)
    alike = (call for call in readers if _is_like(pairing, step, call))
    return next(alike, readers[0] if readers else None)


def _is_like(pairing: Pairing, step: SpecStep, call: fx.Node) -> bool:
    """Whether the call applies the step's op to all of its operands."""
    sources = set(call.all_input_nodes)
    fed = all(sources.intersection(pairing.matches[port]) for port in pairing.operands(step))
    return fed and pairing.counterpart(step, call) is not None


def _readers(pairing: Pairing, step: SpecStep) -> list[fx.Node]:
    """The calls that take an operand of `step` and give what the spec lacks, latest first."""
    order = pairing.index.order
    sources = [pairing.matches[port] for port in pairing.operands(step) if pairing.matches[port]]
    sources.sort(key=lambda nodes: order[nodes[0]], reverse=True)
    users = (user for nodes in sources for node in nodes for user in node.users)
    return [user for user in users if user.op != "output" and user not in pairing.named]


def _explanation(pairing: Pairing, step: SpecStep, call: fx.Node | None) -> str:
    operands = pairing.operands(step)
    reads = " and ".join(map(port_name, operands))
    if own_keys(step):
        if call is None:
            key = pairing.keys[step][0]
            if any(key in keys for keys in pairing.call_keys.values()):
                return f"the module does not use `{key}` here"
            return f"the module never uses `{key}`"
        entering = [x for x in call.all_input_nodes if facts(x).from_inputs]
        if any(x in pairing.matches[port] for port in operands for x in entering):
            return f"the module gets other values from the same input; see {describe(call)}"
        if not pairing.counterpart(step, call):
            return f"the module spells it out, and gets other values; see {describe(call)}"
        named = pairing.named.get(entering[0])
        fed = port_name(named) if named else f"the result of {describe(entering[0])}"
        return f"the spec feeds it {reads}, but {describe(call)} is fed {fed}"
    if call is not None and _is_like(pairing, step, call):
        return f"the module gets other values from {describe(call)}"
    made = [pairing.matches[port][0] for port in operands if pairing.matches[port]]
    last = max(made, key=pairing.index.order.__getitem__, default=None)
    why = f"the module never computes it from {reads}"
    if last is not None and last.op != "placeholder":
        why += f"; the two agree up to {describe(last)}"
    return f"{why}, and next comes {describe(call)}" if call else why


def _entering_shape(call: fx.Node) -> tuple[int, ...]:
    return next((facts(x).shape for x in call.all_input_nodes), None) or ()


def _settings(call: fx.Node) -> dict[str, Any]:
    """The arguments that are not tensors, in one spelling."""
    given = arguments(call)
    rank = len(_entering_shape(call)) or 1
    if plain_name(call) in ("conv1d", "conv2d", "conv3d"):
        given = {"padding_mode": "zeros"} | given | _padding_before(call)
    found: dict[str, Any] = {}
    for name, value in given.items():
        items = list(value) if isinstance(value, list | tuple) else [value]
        if name in INERT or not all(isinstance(x, int | float | str | None) for x in items):
            continue
        if name.startswith("dim") and None not in items:
            items = [item % rank for item in items]
        if name == "stride" and not items:  # pooling takes that to mean its kernel's size
            items = list(given["kernel_size"])
        found[name] = items[0] if len(set(items)) == 1 else tuple(items)
    return found


def _padding_before(convolution: fx.Node) -> dict[str, Any]:
    """A convolution with a `padding_mode` pads in a call of its own."""
    source = convolution.all_input_nodes[0]
    if plain_name(source) != "pad" or (given := arguments(source))["mode"] == "constant":
        return {}
    return {"padding_mode": given["mode"], "padding": given["pad"][-2::-2]}


def _dataflow_difference(pairing: Pairing, step: SpecStep) -> str | None:
    """Compares the weighted steps that feed `step` with no other in between."""
    if (call := pairing.partners.get(step)) is None:
        return None
    steps = _nearest(step, lambda x: [port.step for port in pairing.operands(x)], pairing.keys)
    calls = _nearest(call, lambda x: x.all_input_nodes, pairing.call_keys)
    ours = {_layer(key) for x in steps for key in pairing.keys[x]}
    theirs = {_layer(key) for x in calls for key in pairing.call_keys[x]}
    sides = {"spec": sorted(ours - theirs), "module": sorted(theirs - ours)}
    found = [f"only in the {side} by {listing(x[:3])}" for side, x in sides.items() if x]
    return f"`{_layer(pairing.keys[step][0])}` is fed {', and '.join(found)}" if found else None


def _nearest(
    start: Item, sources: Callable[[Item], Iterable[Item]], weighted: Container[Item]
) -> list[Item]:
    above = reachable(sources(start), lambda item: () if item in weighted else sources(item))
    return [item for item in above if item in weighted]


def _layer(key: str) -> str:
    return key.rpartition(".")[0] or key
