"""What names and references mean inside one graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from nnspec.compiler.graph.checked import COPIES, Graph, Prose, Wire, copies_of
from nnspec.compiler.language import definitions as syntax
from nnspec.compiler.language.definitions import UNREADABLE, Formula
from nnspec.compiler.language.evaluate import BATCH, PLAIN, Evaluator, Word
from nnspec.compiler.language.expressions import Const, Name, Read, Reference
from nnspec.compiler.language.nodes import NONE
from nnspec.compiler.language.spec import Spec
from nnspec.compiler.ops import PRIMITIVES
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, Span, SpecError, count, listing, suggest
from nnspec.core.tensors import Axis, Bundle, Tensor, Value, fixed, tensors

# Stands for a value that a reported mistake left missing, so that it causes no second report.
UNKNOWN = Tensor((-1,))


class AlreadyReported(Exception):
    """Gives up on whatever depends on a mistake that has been reported."""


def over_limit(message: str, span: Span) -> SpecError:
    """Ends the whole walk, which may otherwise not end."""
    return SpecError([Fault("limit", message, span).diagnostic()])


class Globals:
    """The model's params, and the input axes that each would build into the model."""

    def __init__(self, spec: Spec, variant: str) -> None:
        self.spec = spec
        self.values: dict[str, Any] = {"variant": variant}
        self.axes: dict[str, set[Axis]] = {}
        self.input_axes: list[Axis] = []
        self.params_read: set[str] = set()  # by the block in hand
        self.steps = 0

    def spend(self, steps: int, span: Span) -> None:
        self.steps += steps
        if self.steps > limits.STEPS:
            raise over_limit(f"the model takes more than {limits.STEPS:,} steps to check", span)


class Scope(Evaluator):
    def __init__(self, model: Globals, graph: Graph) -> None:
        super().__init__()
        self.model, self.graph = model, graph
        self.index: int | None = None
        self.pinning = self.in_text = False
        self.span = graph.definition.span  # of what is being evaluated

    def spend(self, steps: int) -> None:
        self.model.spend(steps, self.span)

    def peek(self, formula: Formula) -> Any:
        """A value that is only checked or shown, and so builds nothing into the model."""
        return self._run(formula, pinning=False)

    def reread(self, formula: Formula) -> Any:
        """A value whose tensor axes are read again on every run. Its params are built in."""
        value = self._run(formula, pinning=True)
        if self.touched and not _remembers_axes(value):
            self._pin_touched()
        return value

    def built_in(self, formula: Formula) -> Any:
        """A value that is fixed at the declared input size."""
        value = self._run(formula, pinning=True)
        if not self.touched:
            return value
        self._pin_touched()
        return fixed(value)

    def _pin_touched(self) -> None:
        try:
            for axes in self.touched:
                for axis in axes:
                    axis.pin()
        except Fault as fault:
            fault.span = self.span
            raise

    def _run(self, formula: Formula, pinning: bool) -> Any:
        expr = formula.expr
        self.touched.clear()
        # Most formulas are a number, or the name of one.
        if type(expr) is Name:
            known = self.graph.params.get(expr.id)
        else:
            known = expr.value if type(expr) is Const else None
        if type(known) in PLAIN:
            self.model.steps += 1
            return known
        if expr is UNREADABLE:
            raise AlreadyReported
        self.pinning, self.in_text, self.span = pinning, False, formula.span
        try:
            return self.evaluate(expr)
        except Fault as fault:
            fault.span = fault.span or formula.span
            raise

    def show(self, text: syntax.Text | None) -> str | None:
        if text is None:
            return None
        self.model.spend(len(text.parts), text.span)
        if len(text.parts) == 1 and isinstance(text.parts[0], str):
            return text.parts[0]
        self.pinning, self.in_text, self.span = False, True, text.span
        self.touched.clear()
        try:
            return self.text(text.parts)
        except Fault as fault:
            fault.span = fault.span or text.span
            raise

    def prose(self, written: syntax.Prose) -> Prose:
        notes = tuple([self.show(note) or "" for note in written.notes])
        return Prose(self.show(written.label), self.show(written.doc), notes)

    def lookup(self, name: Name) -> Any:
        key = name.id
        if key == "i" and self.index is not None:
            return self.index
        if key in self.graph.params:
            value = self.graph.params[key]
        elif key in self.model.values and self.model.spec.sees_params(name):
            value = self.model.values[key]
            self.model.params_read.add(key)
            if self.pinning and (axes := self.model.axes.get(key)):
                self.spend(len(axes) // 16)
                for axis in axes:
                    axis.pinned = True
        elif (name.lone and key != "i") or (_is_capitalised(key) and not self._misspelt(key)):
            word = Word(key)
            assert name.span is not None
            word.span, word.hint = name.span, self._hint(name)
            return word
        else:
            raise Fault("unknown-name", f"unknown name `{key}`", name.span, self._hint(name)())
        if value is UNKNOWN:
            raise AlreadyReported
        return value

    def _misspelt(self, word: str) -> bool:
        """In text, a capitalised name is a word only if it names an op or a block."""
        known = word in PRIMITIVES or any(
            library.find(word) for library in self.model.spec.libraries.values()
        )
        return self.in_text and not known

    def _hint(self, name: Name) -> Callable[[], str | None]:
        def hint() -> str | None:
            key, definition = name.id, self.graph.definition
            if key == "i":
                return "`i` counts the copies of a node with `repeat` or `each`, in its arguments"
            if isinstance(self._value_named(key), Bundle):
                return f"`{key}` is a list of tensors; `{key}.count` is their number"
            if key in definition.nodes or key in definition.inputs:
                return (
                    f"`{key}` is a tensor; read its size with `{key}.channels` or `{key}.features`"
                )
            if key in self.model.values and not self.model.spec.sees_params(name):
                return f"an imported block cannot see the model's params; pass `{key}` to it"
            if key in definition.params and key not in self.graph.params:
                return "a default sees only the params before it"
            if key in ("yes", "no", "on", "off"):
                return "write `true` or `false`"
            names = [*self.model.values, *self.graph.params, "true", "false", "none"]
            self.spend(len(names) // 16)
            return suggest(key, names, "")

        return hint

    def _value_named(self, name: str) -> Value:
        known = name in self.graph.inputs or name in self.graph.nodes
        return self.graph.value(Wire(name)) if known else None

    def read(self, read: Read) -> Any:
        reference = read.reference
        wire, value = self.follow(reference)
        self.graph.read_wires[read] = wire
        if value is UNKNOWN:
            raise AlreadyReported
        if read.attribute == "given":
            return value is not None
        if read.attribute == "count":
            return len(tensors(value))
        if not isinstance(value, Tensor):
            what = "`none`" if value is None else "a list"
            hint = (
                f"test `{reference}.given` first" if value is None else f"pick one: `{reference}.0`"
            )
            message = f"`{reference}` is {what}, which has no `.{read.attribute}`"
            raise Fault("bad-reference", message, reference.span, hint)
        if read.attribute == "shape":
            return (BATCH, *value.shape)
        if not value.shape:
            raise Fault("batch-axis", f"`{reference}` has no axis but the batch", reference.span)
        return value.shape[0 if read.attribute == "channels" else -1]

    def follow(self, reference: Reference) -> tuple[Wire | None, Value]:
        """The wire that `reference` names, and what it carries."""
        graph, name = self.graph, reference.name
        if not reference.picks and (node := graph.nodes.get(name)):
            return Wire(name), node.result
        if name == NONE and name not in graph.nodes:
            return None, None
        if name not in graph.inputs and name not in graph.nodes:
            later = name in graph.definition.nodes
            message = (
                f"`{name}` is not defined yet" if later else f"there is no input or node `{name}`"
            )
            hint = None if later else suggest(name, [*graph.inputs, *graph.nodes], "")
            raise Fault("unknown-reference", message, reference.span, hint)
        wire, picks = Wire(name), reference.picks
        value = graph.value(wire)
        if picks and (node := graph.nodes.get(name)) and not _has(value, picks[0]):
            block = node.calls[-1].target if node.calls else None
            if picks[0] == COPIES and node.mode.chains:
                wire, picks = Wire(copies_of(name)), picks[1:]
                value = graph.value(wire)
                self.model.spend(len(node.calls) // 8, reference.span)
            elif isinstance(block, Graph) and list(block.outputs) == [picks[0]]:
                picks = picks if node.mode.gathers else picks[1:]  # a sole output may be named
        for pick in picks:
            if value is UNKNOWN:
                break
            if not isinstance(value, Bundle) or not _has(value, pick):
                raise _bad_pick(reference, pick, value)
            index = value.names.index(pick) if pick in value.names else int(pick)
            wire, value = wire.item(index), value.items[index]
        return wire, value


def _is_capitalised(name: str) -> bool:
    """As `SiLU` and `convnext.Backbone` are."""
    return name.rpartition(".")[2][0].isupper()


def _remembers_axes(value: object) -> bool:
    """A word or a bool that a size decides may change a shape, and nothing would know."""
    if isinstance(value, tuple):
        return bool(value) and all(map(_remembers_axes, value))
    return isinstance(value, int | float) and not isinstance(value, bool)


def _has(value: Value, pick: str) -> bool:
    if not isinstance(value, Bundle):
        return False
    return pick in value.names or (
        pick.isdigit() and len(pick) < 9 and int(pick) < len(value.items)
    )


def _bad_pick(reference: Reference, pick: str, value: Value) -> Fault:
    owner = ".".join([reference.name, *reference.picks[: reference.picks.index(pick)]])
    hint = None
    if not isinstance(value, Bundle):
        message = (
            f"`{owner}` is {'`none`' if value is None else 'one tensor'}, so it has no `.{pick}`"
        )
    elif value.names:
        message = f"`{owner}` has no result `{pick}`"
        hint = suggest(pick, value.names, "") or f"its results are {listing(value.names)}"
    else:
        message = (
            f"`{owner}` has {count(len(value.items), 'result')}, counted from 0, and no `{pick}`"
        )
    return Fault("bad-reference", message, reference.span, hint)


def memo_key(values: Mapping[str, Any]) -> tuple[object, ...]:
    """Tells apart values that Python finds equal: 1, 1.0 and true, or words of two files."""

    def key(value: Any) -> object:
        if isinstance(value, tuple):
            return tuple(map(key, value))
        return value, value.span.source if isinstance(value, Word) else type(value)

    return tuple(map(key, values.values()))
