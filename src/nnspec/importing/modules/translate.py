"""Turns a captured graph of ATen calls into a program of our ops."""

from __future__ import annotations

import inspect
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from math import inf, prod
from typing import Any, NamedTuple

from torch import fx

from nnspec.compiler.graph.flat import Port
from nnspec.compiler.ops import PRIMITIVES, Op
from nnspec.compiler.ops.custom import op_implemented_by
from nnspec.compiler.ops.joining import Concat
from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import Tensor
from nnspec.importing.modules import (
    composites,  # noqa: F401  (they fill the tables)
    indexing,  # noqa: F401  (they fill the tables)
    layouts,  # noqa: F401  (they fill the tables)
    products,  # noqa: F401  (they fill the tables)
    spectra,  # noqa: F401  (they fill the tables)
    stateful,  # noqa: F401  (they fill the tables)
)
from nnspec.importing.modules.assignment import assigned
from nnspec.importing.modules.batch import (
    Fold,
    InexpressibleError,
    MixesSamplesError,
    Operand,
)
from nnspec.importing.modules.builder import Builder
from nnspec.importing.modules.calls import COMPLEX, COMPOSITES, LAYOUTS, CallSite, Composite
from nnspec.importing.modules.claims import Claims, NotClaimedError
from nnspec.importing.modules.constants import (
    FEW,
    Values,
    constant,
    is_weight,
    parameter_arguments,
)
from nnspec.importing.modules.constructs import Marker
from nnspec.importing.modules.markers import marked
from nnspec.importing.modules.masking import reads_by_mask, unmasked_shapes
from nnspec.importing.modules.places import Place, places
from nnspec.importing.modules.saved import Saved
from nnspec.importing.modules.scopes import Scopes
from nnspec.importing.modules.training import Training
from nnspec.importing.recover.remarks import remark_on
from nnspec.importing.recover.splits import drop_idle_stacks
from nnspec.importing.recover.steps import (
    Program,
    Scope,
    ScopedPort,
    ScopedStep,
    add_mentions,
    common_scope,
    items,
    mapped,
)
from nnspec.pytorch.capture import (
    Captured,
    Line,
    arguments,
    facts,
    op_name,
    overwritten,
    plain_name,
    value_sources,
)
from nnspec.pytorch.capture.record import Facts
from nnspec.pytorch.dtypes import dtype_of
from nnspec.pytorch.private import AnyBatchNorm, OpOverload

TOTALS = {"max", "min", "amax", "amin", "sum", "mean"}  # to which the order of values is nothing


class Setting(NamedTuple):
    """What is known of a run, beside its graph."""

    saved: Saved
    batch: int
    folds: Sequence[Fold | None]  # of its inputs
    axes: Mapping[Place, int]  # where each call has the batch
    training: Training
    output_axes: Mapping[str, int] = {}  # the same, if the run has only one sample


def translate(captured: Captured, setting: Setting) -> Program:
    return Translator(captured, setting).run()


class UntranslatedError(NnspecError):
    """A call that has no op."""

    def __init__(self, node: fx.Node, why: str, advice: str = "") -> None:
        known = facts(node)
        what = f"`{op_name(node)}`" if isinstance(node.target, OpOverload) else "an assignment"
        super().__init__(
            f"cannot import {what} {located(known.stack, known.line)}: it {why}{advice}"
        )
        self.reason = f"{what} {why}"


class Translator:
    def __init__(self, captured: Captured, setting: Setting) -> None:
        self.captured, self.setting, self.add = captured, setting, Builder(setting.batch)
        self.keys = {name: setting.saved.tensors[name] for name in setting.saved.keys}
        self.saved = {key: tensor for key, tensor in self.keys.items() if is_weight(tensor)}
        self.claims = Claims(self.add, self.operand, self.keys, self.saved)
        self.values, self.places = Values(captured, self.saved), places(captured)
        self.axes = {x: setting.axes[at] for x, at in self.places.items() if at in setting.axes}
        self.unmasked = unmasked_shapes(captured.graph)
        self.reader: fx.Node | None = None  # the call that is being translated
        self.respelt: Callable[[fx.Node, Operand], Operand] | None = None  # for its operands
        self.trained: dict[tuple[fx.Node, str], Operand] = {}
        self.output_folds: dict[str, Fold] = {}
        modules = {type(call.module): call.module for call in captured.calls}
        self.custom_ops = {kind: op for kind, x in modules.items() if (op := op_implemented_by(x))}
        self.claimants: dict[str, list[type[Op]]] = defaultdict(list)
        for primitive in PRIMITIVES.values():
            for name in primitive.aten_names():
                self.claimants[name].append(primitive)
        self.scopes = Scopes(captured, setting.saved)
        # A failure counts only if an output needs the node.
        self.done: dict[fx.Node, Operand | list[Operand] | NnspecError] = {}

    def run(self) -> Program:
        inputs = []
        for node, fold in zip(self.captured.inputs, self.setting.folds, strict=True):
            real, dtype = facts(node).shape or (), dtype_of(facts(node).dtype)
            inputs.append(ScopedStep(None, [], Tensor(fold.written(real) if fold else real, dtype)))
            self.done[node] = self._with_batch(Operand(Port(inputs[-1]), fold))
        for node in self.captured.graph.nodes:
            if node.op == "call_function":
                self.visit(node)
        self.add.scope, self.reader = self.add.scope[:1], self.captured.graph.output_node()
        outputs = {name: self._output(name, node) for name, node in self.captured.outputs.items()}
        program = Program(inputs, self.add.steps, outputs, self.output_folds)
        program.prune()
        self._name_steps()
        drop_idle_stacks(program)  # now, so that the weights which go are counted as unused
        for step in program.steps:
            if frozen := self.claims.frozen(step.weights.values()):
                step.frozen = frozen == {True}
        return program

    def _name_steps(self) -> None:
        for node, scope, name in self.scopes.variables():
            if isinstance(x := self.done[node], Operand) and scope in x.port.step.scope:
                x.port.step.variables[scope] = name
        for nodes, text in self.scopes.comments():
            results = (self.done[node] for node in nodes)
            remark_on([x.port.step for x in results if isinstance(x, Operand)], text)
        for node, mention in self.scopes.mentions():
            if isinstance(given := self.done.get(node), Operand):
                add_mentions(given.port, [mention])

    def visit(self, node: fx.Node) -> None:
        self.add.scope, self.reader = self.scopes.of(facts(node)), node
        try:
            self.done[node] = self._node(node)
        except NnspecError as error:
            self.done[node] = error
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
            self.done[node] = UntranslatedError(node, "has no op for these arguments")

    def _output(self, name: str, node: fx.Node) -> ScopedPort:
        x = self.operand(node)
        if name in self.setting.output_axes:
            axis = self.setting.output_axes[name]
            x = x if x.fold and x.fold.axis == axis else self.add.refolded(x, axis)
        fold, emit = x.fold, self.add.emit
        if fold is None:
            return x.port if x.port.tensor.batched else emit("Unbatch", [x], None)[0].port
        if not x.port.tensor.batched:
            x = self._for_each_sample(x)
        if fold.axis and fold.is_alone and self.setting.folds[0] == Fold():
            return emit("Unbatch", [self.add.across(x)], None)[0].port
        if fold != Fold():
            self.output_folds[name] = fold
        return x.port

    def _for_each_sample(self, x: Operand) -> Operand:
        """A choice between a constant and itself, since only an input brings the batch's size."""
        emit, first = self.add.emit, self.operand(self.captured.inputs[0])
        name, outer = "for_each_sample", self.add.scope
        doc = "A constant, which is the same for every sample."
        own = Scope("", len(self.add.steps), name, name, kind="function", doc=doc)
        self.add.scope = (*outer, own)
        flat = emit("Reshape", [first], None, shape=(-1,))
        never = emit("Gt", emit("Select", flat, None, dim=1, index=0), None, other=inf)
        result, self.add.scope = emit("Choose", [*never, x, x], x.fold)[0], outer
        return result

    def _with_batch(self, result: Any) -> Any:
        """In a run of one sample, what is left without a batch is said to have it first."""
        if self.setting.batch > 1:
            return result
        if isinstance(result, list):
            return list(map(self._with_batch, result))
        lacks = result.fold is None and result.port.tensor.batched and result.rank
        return self.add.refolded(result, 0) if lacks else result

    def _with_operands(
        self, respelt: Callable[[fx.Node, Operand], Operand], node: fx.Node
    ) -> Operand | list[Operand]:
        self.respelt = respelt
        try:
            return self._call(node)
        finally:
            self.respelt = None

    def _respellings(self, node: fx.Node) -> list[Callable[[fx.Node, Operand], Operand]]:
        """Ways round an op that works along the batch."""
        if self.setting.batch == 1:  # it can mix nothing, so the batch is like any other axis
            return [
                lambda _, x: self.add.refolded(x, None),
                lambda _, x: self.add.refolded(x, 0) if x.fold else x,
            ]
        first = node.all_input_nodes[:1]
        if plain_name(node) in TOTALS and len(node.args) == 1 and facts(node).shape == ():
            return [lambda _, x: self.add.across(self.add.in_rows(x))]
        return [
            lambda source, x: x if source in first else self.add.across(x),
            lambda _, x: self.add.across(x),
        ]

    def _node(self, node: fx.Node) -> Operand | list[Operand]:
        is_fixed = facts(node).shape is not None and node in self.values.fixed
        ways: list[Callable[[fx.Node], Operand | list[Operand]]] = [self._call]
        if is_fixed:
            ways.append(self._written_out)
        if node.target is overwritten:
            ways.reverse()  # a mask that is filled in patch by patch is plainer as numbers
        ways += [partial(self._with_operands, respelt) for respelt in self._respellings(node)]
        failures: list[NnspecError] = []
        for way in ways:
            try:
                result: Operand | list[Operand] = self._with_batch(way(node))
                break
            except InexpressibleError as error:
                mixes = isinstance(error, MixesSamplesError)
                advice = "" if mixes else "; to add an op, see docs/custom-ops.md"
                failures.append(UntranslatedError(node, str(error), advice))
            except NnspecError as error:
                failures.append(error)
        else:
            raise failures[0]
        if is_fixed and isinstance(result, Operand) and not result.fold:
            step = result.port.step
            if isinstance(step.result, Tensor) and prod(result.shape) <= FEW:
                step.value = tuple(self.values[node].flatten().tolist())
        return result

    def _written_out(self, node: fx.Node) -> Operand | list[Operand]:
        value, axis = self.values[node], self.axes.get(node)
        if value.is_complex():
            return [constant(self.add, part, axis) for part in (value.real, value.imag)]
        return constant(self.add, value, axis)

    def _facts(self, node: fx.Node) -> Facts:
        known = facts(node)
        return replace(known, shape=self.unmasked[node]) if node in self.unmasked else known

    def _call(self, node: fx.Node) -> Operand | list[Operand]:
        known = self._facts(node)
        if node in self.unmasked and reads_by_mask(node):
            return self.operand(node.all_input_nodes[0])
        if not all(known.shape or ()):
            raise InexpressibleError("makes an empty tensor, which no spec can hold")
        result: Operand | list[Operand]
        args: Any = node.args
        if custom := self._custom(node):
            result = custom
        elif node.target is operator.getitem:
            parts: Any = self._result(args[0])
            if args[1] >= len(parts):  # such as the indices of a pool
                raise InexpressibleError("has a result that its op does not give")
            result = parts[args[1]]
        elif isinstance(node.target, OpOverload):
            result = self._aten(node)
        elif isinstance(node.target, Marker):
            given = mapped(args, lambda x: self.operand(x) if isinstance(x, fx.Node) else x)
            result = marked(self.add, node.target, *given)
        else:
            result = assigned(self.add, self.operand(args[0]), self.operand(args[1]), *args[2:])
        is_complex = _is_complex(node)
        if is_complex and not isinstance(result, list):
            raise InexpressibleError("has no op for complex tensors")
        if isinstance(result, list) and known.shape is not None and not is_complex:
            result = result[0]
        if isinstance(result, Operand) and result.shape != known.shape:
            raise InexpressibleError("has no op for these arguments")
        return result

    def _custom(self, node: fx.Node) -> list[Operand] | None:
        """The op that the user registered for a module, if this is what a call of it returns."""
        for depth, call in enumerate(facts(node).stack if self.custom_ops else (), 1):
            kind = self.custom_ops.get(type(call.module))
            if kind is None or [node] != list(self.captured.calls[call].values()):
                continue
            inside = dict.fromkeys(x for x in node.graph.nodes if call in facts(x).stack)
            taken = (x for own in inside for x in own.all_input_nodes if x not in inside)
            operands = [self.operand(x) for x in dict.fromkeys(taken) if x.op != "get_attr"]
            given = {
                name: mapped(getattr(call.module, name), lambda x: x) for name in kind.op_fields
            }
            self.add.scope = self.scopes.of_modules(facts(node).stack[:depth])
            results = self.add.apply(kind.__name__, operands, given)
            prefix = f"{call.path}." if call.path else ""
            results[0].port.step.weights = {key: prefix + key for key in call.module.state_dict()}
            return results
        return None

    def _aten(self, node: fx.Node) -> Operand | list[Operand]:
        known, name = self._facts(node), plain_name(node)
        given = {key: mapped(value, lambda x: x) for key, value in arguments(node).items()}
        call = CallSite(
            name, self.add, known.shape or (), dtype_of(known.dtype), self.axes.get(node)
        )
        if name == "batch_norm" and isinstance(layer := known.stack[-1].module, AnyBatchNorm):
            given["momentum"] = layer.momentum  # the call passes `None` as 0
        sources = value_sources(node)
        if name == "index" and self._numbers_samples(given["indices"][0]):
            given["indices"] = (None, *given["indices"][1:])
        if name in Concat.traced_as:  # an empty cache adds nothing
            given["tensors"] = tuple(x for x in given["tensors"] if all(facts(x).shape or ()))
        for source in items(list(given.values())):
            if isinstance(source, fx.Node) and source.op != "get_attr" and source in sources:
                self._result(source)  # the earliest failure is the one to report
        if name in COMPLEX and any(map(_is_complex, [node, *sources])):
            return self._composite(COMPLEX[name], call, given)
        if name in LAYOUTS:
            return self._composite(LAYOUTS[name], call, given)
        why: InexpressibleError | None = None
        kinds, rate = self.claimants[name], self.setting.training.rates.get(self.places[node])
        for kind in kinds:
            try:
                return self.claims.claimed(kind, call, given, rate)
            except NotClaimedError:
                continue
            except InexpressibleError as error:
                why = why or error
        if name in COMPOSITES:
            return self._composite(COMPOSITES[name], call, given)
        raise why or InexpressibleError(f"has no op {'for these arguments' if kinds else 'here'}")

    def _numbers_samples(self, node: fx.Node | None) -> bool:
        """Whether it is the index by which each sample picks itself."""
        if node is None or node not in self.values.fixed or self.axes.get(node) != 0:
            return False
        return bool(self.values[node].flatten().tolist() == list(range(self.setting.batch)))

    def _composite(
        self, function: Composite, call: CallSite, given: dict[str, Any]
    ) -> Operand | list[Operand]:
        asked = _parameters(function)
        takes_tensors = any(p.kind is p.VAR_KEYWORD for p in asked.values())
        look_up = self._value if function is COMPLEX.get(call.name) else self.operand
        chosen = {
            key: mapped(value, lambda x: look_up(x) if isinstance(x, fx.Node) else x)
            for key, value in given.items()
            if key in asked or (takes_tensors and isinstance(value, fx.Node))
        }
        needed = [n for n, p in asked.items() if p.default is p.empty and p.kind != p.VAR_KEYWORD]
        if "dim" in needed and chosen.get("dim") is None:
            raise MixesSamplesError
        if not chosen.keys() >= set(needed):
            raise InexpressibleError("has no op for these arguments")
        return function(call, **chosen)

    def _result(self, node: fx.Node) -> Operand | list[Operand]:
        if isinstance(result := self.done[node], NnspecError):
            raise result.with_traceback(None)
        return result

    def _value(self, node: fx.Node) -> Operand | list[Operand]:
        if node.op == "get_attr" and _is_complex(node) and node in self.values.fixed:
            return self._written_out(node)
        return self._attribute(node) if node.op == "get_attr" else self._result(node)

    def operand(self, node: fx.Node) -> Operand:
        if isinstance(result := self._value(node), list):
            raise InexpressibleError("takes a complex tensor; work on its `real` and `imag`")
        result = self._as_trained(node, result)
        return self.respelt(node, result) if self.respelt else result

    def _as_trained(self, node: fx.Node, x: Operand) -> Operand:
        """With what training mode does on the way to the call that reads it."""
        if node not in self.places or self.reader is None:
            return x
        wire, scope = (self.places[node], self.places[self.reader]), self.add.scope
        done = ""
        for kind, given, origin in self.setting.training.additions.get(wire, ()):
            done += f"{kind}{given}"
            if (node, done) not in self.trained:
                self.add.scope = self.scopes.of_other_run(origin, facts(self.reader))
                self.trained[node, done] = self.add.emit(kind, [x], x.fold, **given)[0]
            x, self.add.scope = self.trained[node, done], scope
        return x

    def _attribute(self, node: fx.Node) -> Operand:
        key = str(node.target)
        name = "" if key.startswith("_constant") else key.rpartition(".")[2]
        if node in self.values.fixed:
            x = constant(self.add, self.values[node])
            x.port.step.name = name
            return x
        if node not in self.done:
            tensor = self.saved[key] if key in self.saved else self.captured.attributes[key]
            # Of a stacked weight, the node is one expert's part.
            given = parameter_arguments(tensor) | {"shape": facts(node).shape}
            x = self.done[node] = self.add("Parameter", **given)
            x.port.step.weights, x.port.step.name = {"": key} if key in self.saved else {}, name
        operand = self.done[node]
        assert isinstance(operand, Operand)
        # It belongs to the innermost call that holds all of its uses.
        step = operand.port.step
        step.scope = common_scope(step.scope, self.add.scope)
        dtype = dtype_of(facts(node).dtype)
        return operand if dtype == "float" else self.add("To", operand, dtype=dtype)


@cache
def _parameters(function: Composite) -> dict[str, inspect.Parameter]:
    return dict(list(inspect.signature(function).parameters.items())[1:])


def _is_complex(node: fx.Node) -> bool:
    dtype = facts(node).dtype
    return dtype is not None and dtype.is_complex


def located(stack: tuple[Any, ...], line: Line | None) -> str:
    path, kind = stack[-1].path, type(stack[-1].module).__name__
    place = f"in `{path}` ({kind})" if path else f"in {kind}"
    return f"{place} at {line}" if line else place
