"""Translates the markers of a rewritten run into the entries and exits that recovery reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nnspec.compiler.graph.flat import Port
from nnspec.core.tensors import Bundle, Tensor
from nnspec.importing.modules.batch import Fold, InexpressibleError, Operand, written_axis
from nnspec.importing.modules.builder import Builder
from nnspec.importing.modules.constructs import ROUTED, SCANNED, STEPS, TOKENS, Marker
from nnspec.importing.recover.constructs import Entry, Exit, Repeated, Routed, Scanned
from nnspec.importing.recover.steps import ScopedPort, ScopedStep


def marked(add: Builder, marker: Marker, *args: Any) -> list[Operand]:
    """The marker's tensors arrive as `Operand`."""
    functions: dict[Marker, Any]
    functions = {TOKENS: _tokens, ROUTED: _routed, STEPS: _steps, SCANNED: _scanned}
    results: list[Operand] = functions[marker](add, *args)
    return results


def _entry(add: Builder, outer: ScopedPort, shape: Sequence[int], fold: Fold | None) -> Operand:
    if fold is None:
        inner = outer.tensor.with_shape(shape)
    else:
        inner = Tensor(tuple(shape), outer.tensor.dtype)
    add.steps.append(ScopedStep(Entry.of(), [outer], inner, add.scope))
    return Operand(Port(add.steps[-1]), fold)


def _exit(add: Builder, op: Exit, operands: Sequence[Operand], results: list[Tensor]) -> ScopedStep:
    result = results[0] if len(results) == 1 else Bundle(tuple(results))
    add.steps.append(ScopedStep(op, [x.port for x in operands], result, add.scope))
    return add.steps[-1]


def _tokens(add: Builder, x: Operand) -> list[Operand]:
    return [_entry(add, x.port, x.shape[-1:], Fold(batch=add.batch))]


def _routed(
    add: Builder,
    token: Operand,
    result: Operand,
    choices: Operand,
    shares: Operand,
    experts: int,
    stacked: bool,
    keys: tuple[str, ...],
    transposed: tuple[str, ...],
) -> list[Operand]:
    places = tuple(map(keys.index, transposed))
    op = Routed.of(entries=1, experts=experts, stacked=stacked, transposed=places)
    made = result.port.tensor
    shape = (*choices.port.tensor.shape[:-1], *made.shape)
    step = _exit(add, op, [token, result, choices, shares], [made.with_shape(shape)])
    step.hidden_keys = keys
    return [Operand(Port(step), choices.fold)]


def _moved(add: Builder, port: ScopedPort, source: int, destination: int) -> ScopedPort:
    """The axes are the spec's."""
    order = [axis for axis in range(port.tensor.rank) if axis != source]
    order.insert(destination, source)
    return add.emit("Permute", [Operand(port, None)], None, dims=tuple(order))[0].port


def _along(sequences: Sequence[Operand], dims: Sequence[int], in_place: bool) -> int:
    """The spec's axis for the scan: the one that the code uses throughout, or else the first."""
    axes = {x.axis(dim) for x, dim in zip(sequences, dims, strict=True)}
    return axes.pop() if in_place and len(axes) == 1 else 1


def _steps(
    add: Builder,
    sequences: Sequence[Operand],
    dims: Sequence[int],
    in_place: bool,
    states: Sequence[Operand],
) -> list[Operand]:
    along, entries = _along(sequences, dims, in_place), []
    for x, dim in zip(sequences, dims, strict=True):
        port = _moved(add, x.port, x.axis(dim), along)
        fold = x.fold.at(x.fold.axis - 1) if x.fold and dim < x.fold.axis else x.fold
        shape = port.tensor.shape
        entries.append(_entry(add, port, (*shape[: along - 1], *shape[along:]), fold))
    return entries + [_entry(add, _first(add, x), x.port.tensor.shape, x.fold) for x in states]


def _first(add: Builder, state: Operand) -> ScopedPort:
    """A blank state is one `Constant`, since a scan itself gives each sample its own."""
    source = state.port.step
    while source.op_name == "Expand":
        source = source.operands[0].step
    if source.op_name != "Constant" or source.arguments["shape"]:
        return state.port
    blank = add("Constant", **source.arguments | {"shape": state.port.tensor.shape}).port
    blank.step.name = "start"
    return blank


def _scanned(
    add: Builder,
    sequences: Sequence[Operand],
    dims: Sequence[int],
    in_place: bool,
    entries: Sequence[Operand],
    states: Sequence[Operand],
    outputs: Sequence[Operand],
    output_dims: Sequence[int],
    turns: int,
) -> list[Operand]:
    if [x.fold for x in entries[len(sequences) :]] != [x.fold for x in states]:
        raise InexpressibleError("moves the batch in a state")
    along = _along(sequences, dims, in_place)
    op: Exit = Repeated.of(entries=len(entries), times=turns)
    if sequences:
        op = Scanned.of(entries=len(entries), sequences=len(sequences), along=along)
    results = [x.port.tensor for x in states]
    for y in (x.port.tensor for x in outputs):
        results.append(y.with_shape((*y.shape[: along - 1], turns, *y.shape[along - 1 :])))
    ports = _exit(add, op, [*entries, *states, *outputs], results).ports
    found = [Operand(port, x.fold) for port, x in zip(ports, states, strict=False)]
    for port, x, dim in zip(ports[len(states) :], outputs, output_dims, strict=True):
        fold = x.fold.at(x.fold.axis + 1) if x.fold and dim <= x.fold.axis else x.fold
        found.append(Operand(_moved(add, port, along, written_axis(dim, fold)), fold))
    return found
