"""What a primitive is. One class holds all that nnspec knows of it, and defining it lists it.

    to be       it has                              and, if need be
    checked     annotated fields, `infer`           `arity`, `check`, `warning`
    counted                                         `weights`, `widths`, `flops`, `gives_view`
    compiled    `call`, or the base class `Layer`   `module`, `spelled`
    verified    `traced_as`                         `read`, `settings`, `neutral_options`
    imported    `axis_argument` or `trailing_axes`  `aten`, `from_aten`, `neutral_options`
    drawn       a docstring, `kind`                 `caption`, `implied`, `usual_axis`

`Cumsum` is the shortest example. Name the fields as PyTorch does, in its order, and the defaults
of `read` and `from_aten` will do. arguments.py says how a field gives its type and its meaning.
For several results, `infer` returns a `Bundle`; with `names`, a spec reads them as `best.values`.
ONNX export follows from the code. A generator in tests/support/random_ops/ tests it all.

Shape rules are plain arithmetic on ints. That lets the same rule carry sizes that vary with
the input (tensors.py) and widths written as expressions (codegen/widths.py).

An op's arguments are read from its annotations, so these modules do not postpone theirs. Only
custom ops are pydantic models, which for the built-in ones would slow every command by half.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from inspect import get_annotations
from typing import Any, ClassVar, NamedTuple, Protocol, Self, dataclass_transform, get_origin

from nnspec.compiler.language.definitions import KNOWN_OPS
from nnspec.compiler.ops.arguments import REQUIRED, Field, meaning_of, rule_for
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.core.diagnostics import Fault, count
from nnspec.core.tensors import Bundle, Shape, Tensor, fixed

PRIMITIVES: dict[str, type["Op"]] = KNOWN_OPS  # what a spec can name, custom ops included
BUILT_INS: dict[str, type["Op"]] = {}  # ours, even where a custom op has taken the name

Inputs = Sequence[Tensor]
# Arguments that say how a layer's weights start. PyTorch's layers neither take nor keep them.
STARTS = ("weight_init", "weight_std", "bias_init")
ANY_VALUE: Any = ...  # in `neutral_options`, for an option that only picks a kernel


class OpFault(Fault):
    """Blames some `arguments` for the fault, or else the inputs at `operands` (default: all).

    A message is a clause, shown as "`node` (Op): the sizes differ". A `predicate` has the node
    for its subject instead: "`node` (Op) needs a float tensor".
    """

    def __init__(
        self,
        message: str,
        *arguments: str,
        operands: Sequence[int] | None = None,
        hint: str | None = None,
        code: str = "shape-mismatch",
        predicate: bool = False,
    ) -> None:
        super().__init__(code, message, hint=hint)
        self.arguments, self.operands, self.predicate = arguments, operands, predicate


class Weight(NamedTuple):
    shape: Shape
    trained: bool = True  # false for a saved buffer
    frozen: bool = False  # a parameter that gets no gradient


class Caption(NamedTuple):
    """A poster box: its title, and the settings worth showing beside the result's shape.

    The poster adds every other argument that is neither at its default nor `implied`.
    """

    title: str
    facts: tuple[str, ...] = ()
    shows_shape: bool = True
    told: tuple[str, ...] = ()  # the arguments that these words tell
    after_shape: str = ""  # such as `per half`


class Site(Protocol):
    """The place in generated code where an op is being written. All results are Python text."""

    inputs: Inputs
    result: Tensor | Bundle

    def operand(self, index: int = 0) -> str: ...

    def operand_list(self) -> str:
        """All operands as one list, with sources stretched to the batch size."""

    def aligned(self, index: int, rank: int) -> str:
        """An operand ready to broadcast, in a step whose result has `rank` axes."""

    def stretched(self, index: int) -> str:
        """An operand with the same batch size as the others."""

    def is_source(self, index: int) -> bool:
        """Whether an operand comes straight from a source, and so has no batch axis yet."""

    def loose(self, index: int) -> str:
        """An operand whose batch axis of 1 may be missing, if it is a source."""

    def unbatched(self, index: int) -> str:
        """A source without its batch axis."""

    def argument(self, name: str) -> str: ...

    def term(self, name: str) -> str:
        """An argument, bracketed if it could not stand beside an operator."""

    def items(self, name: str) -> list[str]:
        """The items of a list argument, or a lone value as a list of one."""

    def dtype(self) -> str:
        """The model's floating-point type."""

    def device(self) -> str: ...


@dataclass_transform(kw_only_default=True)
class Op:
    """A primitive, with its arguments as fields. A subclass with `abstract=True` is not listed."""

    op_fields: ClassVar[dict[str, Field]] = {}
    op_required: ClassVar[set[str]]
    kind: ClassVar[str] = "math"  # one of keys.KINDS
    arity: ClassVar[tuple[int, int | None]] = (1, 1)  # the fewest and most inputs
    # If true, it returns a lone input unchanged, which is worth a warning.
    needs_company: ClassVar[bool] = False
    # A symbol that stands for the op on a poster, in a circle.
    symbol: ClassVar[str] = ""
    # If false, axes read in the arguments are built into the model, not reread on every run.
    rereads: ClassVar[bool] = True
    # If true, `call` is the whole story. If false, the op is a module that `module` makes,
    # and `call` is used only when an argument must be reread.
    inline: ClassVar[bool] = True
    # The names of the functions and tensor methods that `read` understands.
    traced_as: ClassVar[tuple[str, ...]] = ()
    # The ATen operators that `from_aten` understands, if they are not those of `traced_as`.
    # `import` offers a call to each such op before it tries to compose it from others. Only a
    # change of layout, whose op depends on where the batch is, is never offered.
    aten: ClassVar[tuple[str, ...] | None] = None
    # The tensors of such a call that are its own state, and so are not its inputs.
    aten_weights: ClassVar[tuple[str, ...]] = ()
    # Those of them that are buffers, not parameters.
    aten_buffers: ClassVar[tuple[str, ...]] = ("running_mean", "running_var")
    # The options of PyTorch's function or ATen operator that it lacks, each with the value at
    # which it does nothing in evaluation mode. A call with another value is not this op.
    # Options that are `None` need no entry.
    neutral_options: ClassVar[Mapping[str, Any]] = {}
    # The argument that names the axes along which it works, leaving the others apart. `import`
    # renumbers it, since a module may keep its batch on any axis. See also `trailing_axes`.
    axis_argument: ClassVar[str] = ""
    # The axis that a poster's reader assumes, if there is one.
    usual_axis: ClassVar[int | None] = None
    # The arguments that a poster's reader can see in the result's shape.
    shape_arguments: ClassVar[tuple[str, ...]] = ()
    # If true, its code joins many inputs two at a time, so a trace shows `a + b + c` as two steps.
    pairwise: ClassVar[bool] = False
    # If true, it matters whether an integer or bool input was cast to float on its way in.
    sees_casts: ClassVar[bool] = False
    # If true, its code casts a `precise` result back to the model's precision.
    ends_precise: ClassVar[bool] = False
    # For a custom op, its module as `package.module:Class`. As text, it needs no import of torch.
    implementation: ClassVar[str] = ""
    # Where torch has no one call for it: the class or function in templates/helpers that a
    # generated module defines, and that a trace takes as one step.
    helper: ClassVar[str] = ""
    # If true, its module needs the same batch size in all its inputs.
    stretches: ClassVar[bool] = False
    # If true, its results share their input's memory in evaluation mode, where strides allow.
    gives_view: ClassVar[bool] = False

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__()
        cls.declare(cls.own_fields())
        if not abstract:
            PRIMITIVES[cls.__name__] = cls
            if not cls.implementation:
                BUILT_INS[cls.__name__] = cls

    def __init__(self, **given: Any) -> None:
        vars(self).update(given)  # the rest are the class's defaults

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return ((name, getattr(self, name)) for name in self.op_fields)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((type(self), *self))

    def __repr__(self) -> str:
        return f"{self.op_name}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"

    @classmethod
    def own_fields(cls) -> dict[str, Field]:
        fields = {}
        for name, annotation in get_annotations(cls).items():
            if ClassVar not in (annotation, get_origin(annotation)):
                inherited = cls.op_fields[name].about if name in cls.op_fields else ""
                about = meaning_of(annotation) or inherited
                fields[name] = Field(rule_for(annotation), vars(cls).get(name, REQUIRED), about)
        return fields

    @classmethod
    def declare(cls, fields: dict[str, Field]) -> None:
        cls.op_fields = cls.op_fields | fields
        cls.op_required = {name for name, f in cls.op_fields.items() if f.default is REQUIRED}

    @classmethod
    def refused(cls, values: dict[str, Any]) -> dict[str, str]:
        """The arguments that cannot have these values, with any reason beyond their rules."""
        fields = cls.op_fields
        return {name: "" for name, value in values.items() if not fields[name].rule.accepts(value)}

    @property
    def op_given(self) -> Collection[str]:
        """The arguments that were not left at their defaults."""
        return vars(self)

    @property
    def op_name(self) -> str:
        return type(self).__name__

    @property
    def is_random(self) -> bool:
        """Whether two calls on the same inputs may differ."""
        return False

    @property
    def is_module(self) -> bool:
        """Whether `module` can make it with these arguments."""
        return not self.inline

    @property
    def unlisted_parameters(self) -> int:
        """The number of its parameters that `weights` cannot name."""
        return 0

    def in_evaluation(self) -> "Op":
        """What a trace in evaluation mode shows, where its code asks for the mode."""
        return self

    def needs_helper(self, inputs: Inputs) -> bool:
        return bool(self.helper)

    def infer(self, inputs: Inputs) -> Tensor | Bundle:
        """The result's type. Raises `OpFault` wherever PyTorch would refuse."""
        raise NotImplementedError

    def check(self, inputs: Inputs) -> None:
        """Raises `OpFault` for arguments that PyTorch never sees, and so could not refuse."""

    def widths(self, inputs: Inputs) -> dict[str, Any]:
        """The constructor arguments that are inferred from the input."""
        return {}

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        """Its state-dict entries. The key is empty if the op is itself the tensor."""
        return {}

    def flops(self, inputs: Inputs, result: Tensor) -> int:
        """Twice the multiply-adds of a convolution or matrix product, for one sample.

        `result` is its first, if it has several.
        """
        return 0

    def index_range(self, inputs: Inputs) -> int | None:
        """If it gives indices, the number of places that they choose among."""
        return None

    def warning(self, inputs: Inputs) -> OpFault | None:
        """Something that PyTorch accepts but the author probably did not mean."""
        return None

    def caption(self, inputs: Inputs) -> Caption:
        return Caption(self.op_name)

    def implied(self, inputs: Inputs) -> set[str]:
        """The arguments that go without saying on a poster, or that change no result."""
        found = {*self.shape_arguments, *self.widths(inputs), "inplace", *STARTS}
        if self.usual_axis is not None:
            rank = inputs[0].rank
            if self.axis(self.axis_argument, rank) + 1 == self.usual_axis % rank:
                found.add(self.axis_argument)
        return found

    def spelled(self, inputs: Inputs) -> "Op":
        """The op whose code this one is written with, for these inputs."""
        return self

    def module(self, site: Site) -> str:
        """The expression that makes its module or parameter."""
        raise NotImplementedError

    def module_inputs(self, site: Site) -> list[str]:
        """What its module is called with."""
        operand = site.stretched if self.stretches else site.operand
        return [operand(index) for index in range(len(site.inputs))]

    def call(self, site: Site) -> str:
        """The expression that computes its result."""
        raise NotImplementedError

    @classmethod
    def without_neutral(cls, options: Arguments) -> Arguments:
        """The options of one of PyTorch's calls, less those that it lacks and that do nothing."""

        def is_neutral(name: str, value: Any) -> bool:
            neutral = cls.neutral_options.get(name)
            return name not in cls.op_fields and (neutral is ANY_VALUE or value == neutral)

        return {name: value for name, value in options.items() if not is_neutral(name, value)}

    @classmethod
    def read(cls, *args: Any, **kwargs: Any) -> tuple["Op", Sequence[Any]]:
        """The op and the operands of a traced call. Raises `TypeError` if it is something else.

        By default the call takes one tensor, then the fields in order.
        """
        operand, *rest = args
        if len(rest) > len(cls.op_fields):
            raise TypeError
        return cls.of(**dict(zip(cls.op_fields, rest, strict=False)), **kwargs), [operand]

    @classmethod
    def aten_names(cls) -> tuple[str, ...]:
        return cls.traced_as if cls.aten is None else cls.aten

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        """The arguments that make it a call that is being imported, or `None` if none do.

        By default each field takes the ATen argument of its name.
        """
        return call.arguments(cls.op_fields)

    def trailing_axes(self) -> int | None:
        """How many of the last axes it works on: 0 if elementwise, `None` for a whole sample.

        Without an `axis_argument`, this tells `import` where the batch may be: on any axis
        before those, or for `None` only on the first.
        """
        return None

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        """An op with unchecked arguments, as found in a trace."""
        if not arguments.keys() <= cls.op_fields.keys():
            raise TypeError
        return cls(**arguments)

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        """The arguments in one spelling, so that ops that do the same thing compare equal."""
        found = dict(self)
        if name := self.axis_argument:
            found[name] = self.axis(name, inputs[0].rank) + 1
        return found

    def keywords(self, site: Site, *leading: str, without: Collection[str] = ()) -> str:
        """Arguments for a call: `leading` by position, then the rest that were given by name."""
        given = [name for name in self.op_fields if name in self.op_given and name not in without]
        named = [
            n for n in given if n not in leading and n not in ("inplace", "return_indices", *STARTS)
        ]
        return ", ".join(
            [*map(site.argument, leading), *(f"{n}={site.argument(n)}" for n in named)]
        )

    def axis(self, argument: str, rank: int, value: int | None = None) -> int:
        """The written axis, from 0, that `argument` names in a tensor of `rank` axes."""
        dim: int = fixed(getattr(self, argument) if value is None else value)
        if not -rank <= dim < rank:
            message = f"`{argument}` is {dim}, but there are {count(rank, 'axis')} with the batch"
            raise OpFault(message, argument)
        if dim % rank == 0:
            hint = "axis numbers count the batch, so the first written axis is 1"
            message = f"`{argument}` is {dim}, the batch axis, which no op may move or resize"
            raise OpFault(message, argument, hint=hint, code="batch-axis")
        return dim % rank - 1

    def distinct_axes(self, x: Tensor) -> list[int]:
        """The written axes that `axis_argument` lists, in order."""
        name, given = self.axis_argument, getattr(self, self.axis_argument)
        dims = given if isinstance(given, tuple) else (given,)
        axes = sorted(self.axis(name, x.rank, dim) for dim in dims)
        if not axes or len(set(axes)) < len(axes):
            raise OpFault(f"`{name}` must name each axis once", name, code="bad-argument")
        return axes

    def per_axis(self, argument: str, axes: int) -> tuple[Any, ...]:
        """An argument that is one value, or one for each of `axes`."""
        value = getattr(self, argument)
        if not isinstance(value, tuple):
            return (value,) * axes
        if len(value) != axes:
            message = f"`{argument}` needs one value or a list of {axes}, not of {len(value)}"
            raise OpFault(message, argument, code="bad-argument")
        return value


def compact(values: Sequence[Any]) -> str:
    """`3` for equal values, else `3×5`."""
    return "×".join(f"{v:g}" for v in (values if len(set(values)) > 1 else values[:1]))
