"""A closed block of plain arithmetic as one line: `(x − mean) / std`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from nnspec.compiler.graph.checked import Call, Graph, Node, Wire
from nnspec.compiler.graph.modes import SINGLE
from nnspec.compiler.ops.base import Op
from nnspec.renderers.poster.sketch import per_graph, substance

LONGEST, MOST_STEPS = 90, 24  # letters, and nodes
MOST_LINES = 2
SUM, PRODUCT, ATOM = range(3)  # how tightly a term holds together
SIGNS = {"Add": ("+", SUM), "Sub": ("−", SUM), "Mul": ("·", PRODUCT), "Div": ("/", PRODUCT)}
PASSED_OVER = ("Detach", "To", "Identity", "Expand", "Flatten", "Unflatten", "Reshape", "Unbind")
REDUCTIONS = ("Sum", "Mean", "Var", "Std", "Amax", "Amin", "Norm", "Softmax")  # over some axis


class Term(NamedTuple):
    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


Known = dict[str, Term]  # what a called block's inputs, or earlier results, stand for


class _UnsayableError(Exception):
    """A step has no short spelling, or the line has grown too long."""


@per_graph
def equation(block: Graph) -> str:
    """Empty unless a line can say all that it computes. Axes and reshapes are left out."""
    if not block.inputs or len(block.outputs) > MOST_LINES or len(block.nodes) > MOST_STEPS:
        return ""
    lines, known = [], Known()
    try:
        for name, wire in block.outputs.items():
            lines.append(f"{name} = {_term(block, wire, known).text}")
            if (source := block.origin(wire)) and not source.path:
                known[source.name] = Term(name)
    except _UnsayableError:
        return ""
    text = "; ".join(lines) if lines[1:] else lines[0].partition(" = ")[2]
    return text if text.count(" ") > 4 * len(lines[1:]) or text.count("(") > 1 else ""


def expression(block: Graph, wire: Wire | None, named: Mapping[str, str]) -> str:
    """For one tensor of any block, back to its inputs and the `named` nodes. Calls go by name."""
    known = Known({name: Term(text) for name, text in named.items()})
    for name, node in block.nodes.items():
        if node.calls and name not in known and isinstance(node.calls[0].target, Graph):
            with suppress(_UnsayableError):
                given = ", ".join(_term(block, x, known).text for x in node.wires)
                known[name] = Term(f"{name}({given})")
    try:
        return _term(block, wire, known).text
    except _UnsayableError:
        return ""


def _term(block: Graph, wire: Wire | None, known: Known) -> Term:
    wire = block.origin(wire)
    if wire is None or not (wire.name in block.inputs or wire.name in block.nodes):
        raise _UnsayableError
    if wire.name in block.inputs or wire.name in known:
        term = known.get(wire.name, Term(wire.name))
    else:
        term = _result(block, block.nodes[wire.name], known)
    if wire.path:
        term = Term(f"{term.within(ATOM)}{list(wire.path)}")
    if len(term.text) > LONGEST:
        raise _UnsayableError
    return term


def _result(block: Graph, node: Node, known: Known) -> Term:
    op = node.calls[0].target
    if node.mode is not SINGLE:
        raise _UnsayableError
    if isinstance(op, Graph):
        if len(op.outputs) > 1 or len(op.nodes) > MOST_STEPS or op.children():
            raise _UnsayableError
        given = {
            x: _term(block, wire, known) for x, wire in zip(op.inputs, node.wires, strict=False)
        }
        return _term(op, next(iter(op.outputs.values())), given)
    if op.kind == "weights":
        value = getattr(op, "value", None)
        return _number(value) if isinstance(value, int | float) else Term(node.name)
    if op.kind in ("conv", "linear") and len(node.wires) == 1 and _has_one_layer(block):
        return Term(f"{op.op_name}({_term(block, node.wires[0], known).text})")
    if op.op_name == "Sum" and (stacked := _stacked(block, node)):
        terms = [_term(block, wire, known).text for wire in stacked.wires]
        is_long = len(" + ".join(terms)) > LONGEST and _are_alike(terms)
        return Term(" + ".join([terms[0], "…"] if is_long else terms), SUM)
    return _applied(node.calls[0], op, [_term(block, wire, known) for wire in node.wires])


def _has_one_layer(block: Graph) -> bool:
    """Beside arithmetic alone. A row of layers reads better as a list."""
    return len(substance(block)) == 1 and block.parameters > substance(block)[0].parameters


def _are_alike(texts: list[str]) -> bool:
    """Whether they differ only in the tensors that they start from."""
    return len({re.sub(r"\b[a-z_]\w*\b(?!\()|\[\d+\]", "", text) for text in texts}) == 1


def _stacked(block: Graph, total: Node) -> Node | None:
    """The `Stack` whose items it adds up."""
    source = block.nodes.get(wire.name) if (wire := total.wires[0]) else None
    if source is None or not source.calls or source.calls[0].name != "Stack":
        return None
    is_whole = len(source.wires) > 1 and total.result == source.calls[0].operands[0]
    return source if is_whole else None


def _applied(call: Call, op: Op, terms: list[Term]) -> Term:
    name = op.op_name
    if name in PASSED_OVER:
        return terms[0]
    if name in SIGNS:
        (sign, binding), other = SIGNS[name], getattr(op, "other", None)
        first, rest = terms[0], terms[1:] if other is None else [_number(other)]
        tighter = binding + (name in ("Sub", "Div"))
        parts = [first.within(binding), *(term.within(tighter) for term in rest)]
        return Term(f" {sign} ".join(parts), binding)
    if name == "Neg":
        return Term(f"−{terms[0].within(ATOM)}", SUM)
    if op.kind not in ("math", "activation") or call.parameters or call.gives_several:
        raise _UnsayableError
    given = {} if name in REDUCTIONS else call.arguments
    settings = [f"{key}={value:g}" for key, value in given.items() if type(value) in (int, float)]
    if len(settings) < len(given):
        raise _UnsayableError
    return Term(f"{name.lower()}({', '.join([*(term.text for term in terms), *settings])})")


def _number(value: float) -> Term:
    return Term(f"{value:g}".replace("-", "−", value < 0), SUM if value < 0 else ATOM)
