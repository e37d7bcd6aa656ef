"""A small closed block as a line of arithmetic: `(x − mean) / std`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from string import ascii_lowercase, digits
from typing import NamedTuple

from nnspec.compiler.graph.checked import Call, Graph, Node, Wire
from nnspec.compiler.graph.modes import SINGLE
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.convolution import Convolution
from nnspec.compiler.ops.indexing import MaskedFill
from nnspec.compiler.ops.joining import Select, Slice
from nnspec.renderers.poster.kinds import block_title, is_depthwise, sole_convolution
from nnspec.renderers.poster.remembering import per_graph

LONGEST, SHORT = 90, 16  # letters: of a line, and of a term that can be written twice
MOST_STEPS, MOST_LINES, MOST_LAYERS = 24, 2, 3
LARGEST_SEARCHED = 100  # nodes
CHOICE, TEST, SUM, PRODUCT, ATOM = range(5)  # how tightly a term holds together
TESTS = {"Gt": ">", "Ge": "≥", "Lt": "<", "Le": "≤", "Eq": "==", "Ne": "≠"}
TESTS |= {"LogicalAnd": "and", "LogicalOr": "or"}
SIGNS = {"Add": ("+", SUM), "Sub": ("−", SUM), "Mul": ("·", PRODUCT), "Div": ("/", PRODUCT)}
PIECES = ("Unbind", "Chunk", "Split")
PASSED_OVER = ("Detach", "To", "Identity", "Expand", "Flatten", "Unflatten", "Reshape", "Dropout")
OVER_AN_AXIS = ("Sum", "Mean", "Var", "Std", "Amax", "Amin", "Norm", "Softmax", "Concat")
CROSSED = {(True, False), (False, True)}  # the last two axes that are 1, in each of two factors
LAYERS = ("conv", "linear", "norm")
HIDING = -1e4  # a score that a softmax turns into nothing


class Term(NamedTuple):
    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class _UnsayableError(Exception):
    """A step has no short spelling, or the line has grown too long."""


@per_graph
def equation(block: Graph) -> str:
    """Empty unless a line or two can say all that it computes. Axes and reshapes are left out."""
    if not block.inputs or len(block.outputs) > MOST_LINES or len(block.nodes) > MOST_STEPS:
        return ""
    letters = dict(zip(block.inputs, ascii_lowercase, strict=False))
    if line := _lines(block, {}):
        return line
    line = _lines(block, {name: Term(letter) for name, letter in letters.items()})
    key = ", ".join(f"{letter} = {name}" for name, letter in letters.items())
    return line and f"{line}; {key}"  # their names were too long


def _lines(block: Graph, known: dict[str, Term]) -> str:
    speller, lines = _Speller(block, known), []
    try:
        for name, wire in block.outputs.items():
            lines.append(f"{name} = {speller.term(wire).text}")
            if (source := block.origin(wire)) and not source.path:
                speller.known[source.name] = Term(name)
    except _UnsayableError:
        return ""
    text = "; ".join(lines) if lines[1:] else lines[0].partition(" = ")[2]
    text = ", where ".join(filter(None, [text, " and ".join(speller.definitions)]))
    # Layers in a row read better as a list.
    is_nested = not speller.layers and text.count("(") > 1
    is_worth_it = re.search(" ([+−·/]|if) |^attends ", text) or is_nested
    is_short = speller.layers <= MOST_LAYERS and len(text) <= LONGEST * MOST_LINES
    return text if is_worth_it and is_short else ""


def expression(block: Graph, wire: Wire | None, named: Mapping[str, str]) -> str:
    """For one tensor of any block, back to its inputs and the `named` nodes. Calls go by name."""
    if len(block.nodes) > LARGEST_SEARCHED:
        return ""
    speller = _Speller(block, {name: Term(text) for name, text in named.items()})
    speller.reads.clear()
    for name, node in block.nodes.items():
        if node.calls and name not in named and isinstance(node.calls[0].target, Graph):
            with suppress(_UnsayableError):
                given = ", ".join(speller.term(x).text for x in node.wires)
                speller.known[name] = Term(f"{name}({given})")
    with suppress(_UnsayableError):
        return speller.term(wire).text
    return ""


class _Speller:
    def __init__(self, block: Graph, known: dict[str, Term]) -> None:
        """`known` has what some inputs or nodes stand for."""
        self.block, self.known = block, known
        self.definitions: list[str] = []  # of the long terms that are used twice
        self.layers = 0
        wires = (
            block.origin(x) for node in block.nodes.values() if node.calls for x in node.reads()
        )
        self.reads = Counter(wire.name for wire in wires if wire)

    def term(self, wire: Wire | None) -> Term:
        wire = self.block.origin(wire)
        if wire is None:
            raise _UnsayableError
        if wire.name not in self.known:
            self.known[wire.name] = self.first_use(wire.name)
        term = self.known[wire.name]
        return Term(f"{term.within(ATOM)}{list(wire.path)}") if wire.path else term

    def first_use(self, name: str) -> Term:
        if name in self.block.inputs:
            return Term(name)
        node = self.block.nodes.get(name)
        if (
            node is None
            or node.mode is not SINGLE
            or len((term := self.result(node)).text) > LONGEST
        ):
            raise _UnsayableError
        is_cut = node.calls[0].name in PIECES and "(" in term.text
        is_long = len(term.text) > SHORT and not term.text.isidentifier()
        if self.reads[name] > 1 and (is_cut or is_long):
            if name[-1].isdigit() and name.rstrip(digits) == node.calls[0].name.lower():
                raise _UnsayableError  # a line in terms of `clamp1` is no easier than the name
            self.definitions.append(f"{name} = {term.text}")
            return Term(name)
        return term

    def result(self, node: Node) -> Term:
        call, op = node.calls[0], node.calls[0].target
        if isinstance(op, Graph) and len(node.wires) == 1 and _is_a_convolution(op):
            self.layers += 1
            return Term(f"{block_title(op)[0]}({self.term(node.wires[0]).text})")
        if isinstance(op, Graph):
            return self.inlined(op, [self.term(wire) for wire in node.wires])
        if op.kind == "weights":
            value = getattr(op, "value", None)
            return _number(value) if isinstance(value, int | float) else Term(node.name)
        if op.op_name == "Sum" and (stack := _stacked(self.block, node)):
            texts = [self.term(wire).text for wire in stack.wires]
            is_long = len(" + ".join(texts)) > LONGEST and _are_alike(texts)
            return Term(_sum_over(texts) if is_long else " + ".join(texts), SUM)
        terms = [self.term(wire) for wire in node.wires]
        is_incidental = self.block.parameters or not any(x.batched for x in call.operands)
        if op.op_name in ("Transpose", "Permute") and is_incidental:  # for a layer or a table
            return terms[0]
        if op.kind in LAYERS and len(terms) == 1:
            self.layers += 1
            return Term(f"{_layer_name(op)}({terms[0].text})")
        return _applied(call, op, terms)

    def inlined(self, callee: Graph, given: list[Term]) -> Term:
        if len(callee.outputs) > 1 or len(callee.nodes) > MOST_STEPS or callee.children():
            raise _UnsayableError
        inner = _Speller(callee, dict(zip(callee.inputs, given, strict=False)))
        inner.reads.clear()  # its nodes' names mean nothing outside it
        term = inner.term(next(iter(callee.outputs.values())))
        self.layers += inner.layers
        return term


def _layer_name(op: Op) -> str:
    if not isinstance(op, Convolution) or max(op.each("kernel_size")) == 1:
        return op.op_name
    kind = "depthwise " if is_depthwise(op) else ""
    return f"{kind}{op.op_name} {op.window()}"


def _is_outer(call: Call) -> bool:
    """Whether it multiplies a column by a row."""
    ends = [x.shape[-2:] for x in call.operands]
    return len(ends) == 2 and {tuple(size == 1 for size in x) for x in ends} == CROSSED


def _is_a_convolution(block: Graph) -> bool:
    return sole_convolution(block) is not None and len(block.outputs) == 1


def _are_alike(texts: list[str]) -> bool:
    """Whether they differ only in the tensors that they start from."""
    return len({re.sub(r"\b[a-z_]\w*\b(?!\()|\[\d+\]", "", text) for text in texts}) == 1


def _sum_over(texts: list[str]) -> str:
    """Like terms as one, with `i` where they differ."""
    columns = zip(*(re.split(r"(\w+)", text) for text in texts), strict=False)
    pieces = (x if {x} == {*rest} else "i" if x.isdigit() else "input[i]" for x, *rest in columns)
    return "sum over i of " + "".join(pieces)


def _stacked(block: Graph, total: Node) -> Node | None:
    """The `Stack` whose items it adds up."""
    source = block.nodes.get(wire.name) if (wire := total.wires[0]) else None
    if source is None or not source.calls or source.calls[0].name != "Stack":
        return None
    is_whole = len(source.wires) > 1 and total.result == source.calls[0].operands[0]
    return source if is_whole else None


def _applied(call: Call, op: Op, terms: list[Term]) -> Term:
    name = op.op_name
    if name in (*PASSED_OVER, *PIECES):
        return terms[0]
    if name == "Mul" and _is_outer(call):
        return Term(f"outer({terms[0].text}, {terms[1].text})")
    flowing = [term for term, x in zip(terms, call.operands, strict=False) if x.batched]
    if name == "Concat" and len(flowing) == 1 and call.operands[0].dtype == "bool":
        text = flowing[0].text
        return Term(text if text.startswith("padded(") else f"padded({text})")
    if name in SIGNS:
        (sign, binding), other = SIGNS[name], getattr(op, "other", None)
        first, rest = terms[0], terms[1:] if other is None else [_number(other)]
        tighter = binding + (name in ("Sub", "Div"))
        parts = [first.within(binding), *(term.within(tighter) for term in rest)]
        return Term(f" {sign} ".join(parts), binding)
    if isinstance(op, Slice) and op.dim in (-1, len(call.operands[0].shape)) and op.step == 1:
        bounds = (op.start or "", "" if op.stop is None else op.stop)
        return Term(f"{terms[0].within(ATOM)}[{bounds[0]}:{bounds[1]}]")
    if isinstance(op, Select) and op.dim == 1:
        return Term(f"{terms[0].within(ATOM)}[{op.index}]")
    if name in TESTS:
        other = getattr(op, "other", None)
        sides = terms if other is None else [terms[0], _number(other)]
        return Term(f" {TESTS[name]} ".join(side.within(SUM) for side in sides), TEST)
    if name == "Pow" and len(terms) == 1:
        numbers = {key: _number(value) for key, value in call.arguments.items()}
        base, exponent = (numbers.get(key, terms[0]).within(ATOM) for key in ("base", "exponent"))
        return Term(f"{base}^{exponent}", PRODUCT)
    if name == "LogicalNot":
        return Term(f"not {terms[0].within(ATOM)}", TEST)
    if isinstance(op, MaskedFill):
        kept, test = (term.within(TEST) for term in terms)
        if op.value <= HIDING and test == f"not {terms[0].within(ATOM)}":
            return Term(f"attends where {kept}", CHOICE)
        return Term(f"{_number(op.value).text} if {test} else {kept}", CHOICE)
    if name == "Neg":
        return Term(f"−{terms[0].within(ATOM)}", SUM)
    is_function = (op.kind in ("math", "activation") and name != "Choose") or name == "Concat"
    if not is_function or call.parameters or call.gives_several:
        raise _UnsayableError
    given = {} if name in OVER_AN_AXIS else call.arguments
    settings = [f"{key}={value:g}" for key, value in given.items() if type(value) in (int, float)]
    if len(settings) < len(given):
        raise _UnsayableError
    return Term(f"{name.lower()}({', '.join([*(term.text for term in terms), *settings])})")


def _number(value: float) -> Term:
    return Term(f"−{-value:g}", SUM) if value < 0 else Term(f"{value:g}")
