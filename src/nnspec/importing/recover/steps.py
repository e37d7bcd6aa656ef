"""The flat graph that a front end hands to recovery: steps that know where they came from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from nnspec.compiler.graph.flat import Port, Step
from nnspec.compiler.ops import PRIMITIVES
from nnspec.core.tensors import Bundle, Shape, Tensor, item_at

RESHAPES = ("Reshape", "Flatten", "Unflatten", "Permute", "Transpose")
Sizes = tuple[int, ...]  # the size of one axis, at each of the input sizes that were tried


@dataclass(frozen=True)
class Scope:
    """One call of a module or a function, or some steps that recovery has put together."""

    path: str  # empty for the model itself
    number: int  # 0 for the module's first call
    class_id: Hashable  # equal for the modules of one class, whose calls may become one block
    class_name: str
    is_container: bool = False  # it only runs its children in turn, so it needs no block
    is_builtin: bool = False  # one of the framework's own layers
    children: int = 0
    kind: Literal["module", "function", "plumbing", "group"] = "module"
    is_turn: bool = False  # of a loop in a function
    doc: str = field(default="", compare=False)  # one sentence
    # The constructor's arguments that the module keeps. Params are named after them.
    arguments: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def __hash__(self) -> int:
        return hash((self.path, self.number))

    @property
    def is_layer(self) -> bool:
        return self.is_builtin and not self.is_container


class Mention(NamedTuple):
    """What the code of one call knows a tensor as."""

    scope: Scope
    role: Literal["argument", "variable", "result"]
    name: str  # with its key after a dot, if it is an item of a list or a dict
    position: int = 0  # among the call's arguments or results


class Consulted(NamedTuple):
    """A saved tensor by which the source's code chose what to do."""

    key: str
    numbers: tuple[float, ...]  # one if all are alike; none if they are many, or are loaded
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Origin:
    """What a front end knows of the model as a whole."""

    root: Scope  # the first scope of every step
    source: str  # where it is defined
    input_names: Sequence[str]
    saved_keys: Collection[str] = ()  # all that its checkpoints hold, whether used or not
    title: str | None = None  # by default, the name of its class
    doc: str = ""  # if the model has a docstring of its own, beside its class's
    notes: Sequence[str] = ()  # comments to head the spec
    tied_keys: Mapping[str, str] = field(default_factory=dict)  # each with its tensor's first
    consulted: Sequence[Consulted] = ()
    config_fields: Mapping[str, str] = field(default_factory=dict)  # the param for each
    # If its published checkpoint differs: every key of that, and the one for each saved key.
    published_keys: Collection[str] = ()
    published_as: Mapping[str, str] = field(default_factory=dict)
    # For a stacked key, the published keys of each expert: one for each layer that it holds.
    published_experts: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Formula:
    """An argument that is an expression, as opposed to a word."""

    text: str


@dataclass(frozen=True)
class Varying:
    """An argument that changes with the input's size."""

    values: Sizes


@dataclass(frozen=True)
class Reading:
    """An argument such as `{0}.shape[2]`, whose fields are the places of a step's `reads`."""

    template: str


@dataclass(eq=False)
class ScopedStep(Step):
    """Its op's arguments are unchecked, so they can hold a `Varying` or a `Reading`."""

    scope: tuple[Scope, ...] = ()  # outermost first
    weights: dict[str, str] = field(default_factory=dict)  # the source's key for each of ours
    share: int | None = None  # which part of those it has, if they hold several layers' rows
    hidden_keys: Sequence[str] = ()  # of the weights inside an opaque step, or of all experts
    frozen: bool | None = None  # whether its parameters are, if it has any
    name: str = ""  # what the author calls it, if it is not a module
    doc: str = ""  # for its box
    other_results: Sequence[Tensor | Bundle] = ()  # at the other input sizes that were tried
    reads: list[ScopedPort] = field(default_factory=list)  # whose sizes its arguments read
    value: Any = None  # its numbers, if they are few and depend on nothing
    variables: dict[Scope, str] = field(default_factory=dict)  # that its result is assigned to
    mentions: dict[tuple[int, ...], tuple[Mention, ...]] = field(default_factory=dict)  # by path
    is_plumbing: bool = False  # it depends on no weight, and on no float input

    @property
    def op_name(self) -> str:
        """Empty for an input of the model."""
        return "" if self.op is None else self.op.op_name

    @property
    def arguments(self) -> dict[str, Any]:
        """A copy of those that were given."""
        if self.op is None:
            return {}
        return {name: getattr(self.op, name) for name in self.op.op_given}

    @property
    def needs(self) -> list[ScopedPort]:
        """The tensors that must be there before it runs."""
        return [*self.operands, *self.reads]

    def set_op(self, op_name: str, /, **arguments: Any) -> None:
        self.op = PRIMITIVES[op_name].of(**arguments)

    def update(self, /, **arguments: Any) -> None:
        if self.op is not None:
            self.op = type(self.op).of(**self.arguments | arguments)

    def unset(self, argument: str) -> None:
        kept = {name: value for name, value in self.arguments.items() if name != argument}
        self.set_op(self.op_name, **kept)


ScopedPort: TypeAlias = Port[ScopedStep]


@dataclass
class Program:
    """A whole model's flat graph. Each step comes after those that it needs."""

    inputs: list[ScopedStep]
    steps: list[ScopedStep]
    outputs: dict[str, ScopedPort]
    # Where the source has the batch, for each output in which the spec has it elsewhere.
    output_folds: dict[str, Any] = field(default_factory=dict)

    @property
    def held_keys(self) -> set[str]:
        """The source's keys of all the weights that its steps have."""
        return {key for step in self.steps for key in (*step.weights.values(), *step.hidden_keys)}

    def prune(self) -> None:
        """Drops the steps that no output needs."""
        needed = {port.step for port in self.outputs.values()}
        for step in reversed(self.steps):
            if step.op_name == "Unused":
                needed.add(step)
            if step in needed:
                needed.update(port.step for port in step.needs)
        self.steps = [step for step in self.steps if step in needed]

    def replace(self, stands_for: Mapping[ScopedPort, ScopedPort]) -> None:
        """Each tensor gives way to another, which the source then knows by its names too."""
        for old, new in stands_for.items():
            add_mentions(new, mentions(old))
        for step in self.steps:
            step.operands = [stands_for.get(port, port) for port in step.operands]
        self.outputs = {name: stands_for.get(port, port) for name, port in self.outputs.items()}
        self.prune()

    def uses(self) -> dict[ScopedPort, list[ScopedStep | None]]:
        """The steps that take each tensor, with `None` for the model's outputs."""
        found: dict[ScopedPort, list[ScopedStep | None]]
        found = {port: [None] for port in self.outputs.values()}
        for step in self.steps:
            for port in step.needs:
                found.setdefault(port, []).append(step)
        return found


def mentions(port: ScopedPort) -> tuple[Mention, ...]:
    return port.step.mentions.get(port.path, ())


def add_mentions(port: ScopedPort, more: Sequence[Mention]) -> None:
    port.step.mentions = port.step.mentions | {port.path: (*mentions(port), *more)}


def trial_shapes(port: ScopedPort) -> list[Shape]:
    """A tensor's shape at each input size that was tried."""
    others = (item_at(result, port.path) for result in port.step.other_results)
    return [x.shape for x in (port.tensor, *others) if isinstance(x, Tensor)]


def axis_sizes(port: ScopedPort) -> list[Sizes]:
    return list(zip(*trial_shapes(port), strict=True))


def written_axis(dim: int) -> int:
    """An axis number as an index into a shape without the batch."""
    return dim - 1 if dim > 0 else dim


def common_scope(first: tuple[Scope, ...], second: tuple[Scope, ...]) -> tuple[Scope, ...]:
    """The calls that hold both."""
    for depth, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return first[:depth]
    return first[: len(second)]


def number(sizes: Sizes) -> int | Varying:
    return Varying(sizes) if len(set(sizes)) > 1 else sizes[0]


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """An argument, with `function` applied to each of its single values."""
    if isinstance(value, tuple | list):
        return tuple(mapped(item, function) for item in value)
    return function(value)


def items(value: Any) -> Iterator[Any]:
    """The single values in an argument."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from items(item)
    else:
        yield value


def identity(port: ScopedPort, scope: tuple[Scope, ...]) -> ScopedStep:
    step = ScopedStep(None, [port], port.tensor, scope)
    step.set_op("Identity")
    step.other_results = [Tensor(shape, port.tensor.dtype) for shape in trial_shapes(port)[1:]]
    return step
