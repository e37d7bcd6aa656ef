"""Matrix products, triangular systems, Einstein sums and fused attention."""

from collections.abc import Sequence
from math import isclose, prod
from string import ascii_letters
from typing import Annotated, Any, ClassVar

from nnspec.compiler.ops.arguments import (
    Finite,
    Fraction,
)
from nnspec.compiler.ops.arithmetic import any_batched, broadcast
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site
from nnspec.compiler.ops.equations import Equation, parse_equation
from nnspec.compiler.ops.operands import floating
from nnspec.core.tensors import Dtype, Shape, Tensor, common

LONGEST_EQUATION = 500


def _product_dtype(inputs: Inputs) -> Dtype:
    if len({tensor.dtype for tensor in inputs}) > 1 or inputs[0].dtype == "bool":
        raise OpFault(
            "needs inputs that are all float or all int", code="wrong-dtype", predicate=True
        )
    return inputs[0].dtype


class MatMul(Op):
    """The matrix product of each sample's last two axes. One written axis is a vector."""

    kind = "attention"
    arity = (2, 2)
    traced_as = ("matmul", "bmm")

    def infer(self, inputs: Inputs) -> Tensor:
        left, right = (tensor.shape for tensor in inputs)
        if not left or not right:
            raise OpFault("needs an axis besides the batch in both inputs", predicate=True)
        rows = right[-2:][0]
        if left[-1] != rows:
            hint = "transpose the second input" if left[-1] == right[-1] else None
            raise OpFault(f"the inner sizes {left[-1]} and {rows} differ", hint=hint)
        common(left[-1], rows)
        shape = (*broadcast([left[:-2], right[:-2]]), *left[-2:-1], *right[1:][-1:])
        return Tensor(shape, _product_dtype(inputs), any_batched(inputs))

    def flops(self, inputs: Inputs, result: Tensor) -> int:
        if (op := self.spelled(inputs)) is not self:
            return op.flops(inputs, result)
        return 2 * prod(result.shape) * inputs[0].shape[-1]

    def spelled(self, inputs: Inputs) -> Op:
        left, right = (tensor.rank > 2 for tensor in inputs)
        if left and right:
            return self
        # `@` would take the batch axis of a vector for the rows of a matrix.
        rows, columns = "m" if left else "", "n" if right else ""
        return Einsum(equation=f"b...{rows}k,b...k{columns}->b...{rows}{columns}")

    def call(self, site: Site) -> str:
        rank = max(tensor.rank for tensor in site.inputs)
        return f"{site.aligned(0, rank)} @ {site.aligned(1, rank)}"

    @classmethod
    def read(cls, x: Any, other: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(), [x, other]

    def trailing_axes(self) -> int | None:
        return 2


class SolveTriangular(Op):
    """The X for which A X = B, given a triangular A and then B. A's other half is ignored."""

    kind = "attention"
    arity = (2, 2)
    traced_as = ("linalg_solve_triangular",)
    neutral_options: ClassVar = {"left": True}

    upper: Annotated[bool, "Whether A is the upper triangle, and not the lower."]
    unitriangular: Annotated[bool, "If true, A's diagonal is taken for ones."] = False

    def infer(self, inputs: Inputs) -> Tensor:
        left, right = (floating(x, index).shape for index, x in enumerate(inputs))
        if len(left) < 2 or len(right) < 2:
            raise OpFault("needs two axes besides the batch in both inputs", predicate=True)
        if not left[-2] == left[-1] == right[-2]:
            raise OpFault("needs a square first input, with the second's rows", predicate=True)
        rows = common(common(left[-2], left[-1]), right[-2])
        shape = (*broadcast([left[:-2], right[:-2]]), rows, right[-1])
        return Tensor(shape, "float", any_batched(inputs))

    def caption(self, inputs: Inputs) -> Caption:
        return Caption(
            "Solve", ("upper triangle" if self.upper else "lower triangle",), told=("upper",)
        )

    def call(self, site: Site) -> str:
        rank = max(tensor.rank for tensor in site.inputs)
        operands = f"{site.aligned(0, rank)}, {site.aligned(1, rank)}"
        return f"torch.linalg.solve_triangular({operands}, {self.keywords(site)})"

    @classmethod
    def read(cls, x: Any, other: Any, **options: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(**options), [x, other]

    def trailing_axes(self) -> int | None:
        return 2


class Einsum(Op):
    """A sum of products in Einstein notation, such as `bqc,bchw->bqhw`."""

    kind = "attention"
    arity = (1, None)
    traced_as = ("einsum",)

    equation: Annotated[
        str, "Einstein notation, as plain text. Every term starts with the batch's letter."
    ]

    def terms(self, inputs: Inputs) -> list[str]:
        """One letter for each axis of each input, and then of the result."""

        def refuse(message: str, code: str = "bad-argument") -> OpFault:
            return OpFault(message, "equation", code=code)

        malformed = refuse("`equation` must look like `bqc,bchw->bqhw`")
        if len(self.equation.replace(" ", "")) > LONGEST_EQUATION:
            raise malformed
        try:
            written = parse_equation(self.equation)
        except ValueError:
            raise malformed from None
        if len(written.terms) != len(inputs):
            message = f"the equation has {len(written.terms)} terms for {len(inputs)} inputs"
            raise refuse(message, "input-count")
        spare, ranks = written.spare_letters, [tensor.rank for tensor in inputs]
        if written.has_ellipsis and len(spare) < max(ranks):
            raise refuse("the equation uses too many letters to have `...` as well")
        # A leading `...` covers the batch, which lines up on the left; the rest, on the right.
        *named, output = (
            spare[0] + term if term.startswith("...") else term
            for term in (*written.terms, written.output)
        )
        equation = Equation(tuple(named), output)
        for index, unnamed in enumerate(equation.unnamed_axes(ranks)):
            if unnamed < 0 or (unnamed and "..." not in named[index]):
                message = f"`{written.terms[index]}` does not fit {ranks[index]} axes"
                raise OpFault(message, operands=[index], hint="equations count the batch axis")
        terms, output = equation.without_ellipsis(ranks, spare[1:])
        if len(set(output)) < len(output) or not set(output) <= set("".join(terms)):
            raise refuse("each letter of the result must appear there once, and in an input")
        batch = terms[0][0]
        if any(term[:1] != batch or batch in term[1:] for term in (*terms, output)):
            raise refuse(
                "every term and the result must start with the batch's letter", "batch-axis"
            )
        return [*terms, output]

    def sizes(self, terms: list[str], inputs: Inputs) -> dict[str, int]:
        found: dict[str, int] = {}
        for index, (term, tensor) in enumerate(zip(terms, inputs, strict=False)):
            own: dict[str, int] = {}
            for letter, size in zip(term[1:], tensor.shape, strict=True):
                known = found.get(letter, size)
                if own.setdefault(letter, size) != size or (
                    known != size and 1 not in (known, size)
                ):
                    first = next(n for n, other in enumerate(terms) if letter in other)
                    message = f"`{letter}` is both {known} and {size}"
                    raise OpFault(message, operands=sorted({first, index}))
                found[letter] = broadcast([(known,), (size,)])[0]
        return found

    def infer(self, inputs: Inputs) -> Tensor:
        terms = self.terms(inputs)
        sizes = self.sizes(terms, inputs)
        shape = tuple(sizes[letter] for letter in terms[-1][1:])
        return Tensor(shape, _product_dtype(inputs), any_batched(inputs))

    def flops(self, inputs: Inputs, result: Tensor) -> int:
        *written, output = self.terms(inputs)
        sizes = self.sizes(written, inputs)
        # An axis of size 1 only broadcasts, so a sum over it is no matrix product.
        terms = [
            {letter for letter, size in zip(term[1:], x.shape, strict=True) if size > 1}
            for term, x in zip(written, inputs, strict=True)
        ] + [set(output)]
        total, held = 0, terms[0]
        for index in range(1, len(inputs)):  # pair by pair, from the left
            later = set[str]().union(*terms[index + 1 :])
            summed = (held & terms[index]) - later
            held = (held | terms[index]) & later
            total += 2 * prod(sizes[letter] for letter in held | summed) if summed else 0
        return total

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Einsum", (self.equation.replace(" ", ""),), told=("equation",))

    def call(self, site: Site) -> str:
        *terms, output = self.terms(site.inputs)
        operands = ", ".join(site.operand(index) for index in range(len(terms)))
        return f'torch.einsum("{",".join(terms)}->{output}", {operands})'

    @classmethod
    def read(cls, equation: str, *operands: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(equation=equation), operands

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        *terms, output = self.terms(inputs)
        order = "".join(dict.fromkeys("".join(terms)))
        table = str.maketrans(order, ascii_letters[: len(order)])
        return {"equation": f"{','.join(terms)}->{output}".translate(table)}


class ScaledDotProductAttention(Op):
    """softmax(Q Kᵀ × scale + mask) V, from queries, keys, values and an optional mask.

    Attention that a spec writes out with MatMul and Softmax compiles to this too.
    """

    kind = "attention"
    arity = (3, 4)
    traced_as = ("scaled_dot_product_attention",)
    sees_casts = True  # it filters by a bool mask, but adds a float one

    scale: Annotated[
        Finite | None, "Multiplies the scores. Default: one over the root of the head width."
    ] = None
    is_causal: Annotated[bool, "Whether each query sees only the keys up to its own position."] = (
        False
    )
    dropout_p: Annotated[Fraction, "The probability of dropping a weight, while training."] = 0.0
    enable_gqa: Annotated[bool, "Whether query heads share heads of keys and values."] = False

    @property
    def is_random(self) -> bool:
        return self.dropout_p > 0

    def in_evaluation(self) -> Op:
        return self.of(**vars(self) | {"dropout_p": 0.0}) if self.dropout_p else self

    def shared_out(self, query: Shape, shape: Shape, operand: int) -> Shape:
        """The shape of keys or values, once each query head has its own."""
        if min(len(query), len(shape)) < 3:
            message = "needs heads × tokens × width, for `enable_gqa`"
            raise OpFault(message, "enable_gqa", predicate=True)
        if query[-3] % shape[-3]:
            message = f"{query[-3]} query heads cannot share {shape[-3]} heads equally"
            raise OpFault(message, operands=[0, operand])
        return (*shape[:-3], query[-3], *shape[-2:])

    def infer(self, inputs: Inputs) -> Tensor:
        query, key, value = (floating(x, index).shape for index, x in enumerate(inputs[:3]))
        if self.enable_gqa:
            key, value = self.shared_out(query, key, 1), self.shared_out(query, value, 2)
        if min(map(len, (query, key, value))) < 2 or not query[:-2] == key[:-2] == value[:-2]:
            message = "needs heads × tokens × width, with the same heads in each"
            raise OpFault(message, operands=[0, 1, 2], predicate=True)
        if query[-1] != key[-1]:
            raise OpFault("queries and keys differ in width", operands=[0, 1])
        if key[-2] != value[-2]:
            raise OpFault("keys and values differ in number", operands=[1, 2])
        common(query[-1], key[-1])
        heads = tuple(map(common, map(common, query[:-2], key[:-2]), value[:-2]))
        scores = (*heads, query[-2], common(key[-2], value[-2]))
        for mask in inputs[3:]:
            if self.is_causal:
                raise OpFault(
                    "takes a mask or `is_causal`, not both",
                    "is_causal",
                    code="bad-argument",
                    predicate=True,
                )
            pairs = zip(reversed(mask.shape), reversed(scores), strict=False)
            if len(mask.shape) > len(scores) or any(own not in (1, full) for own, full in pairs):
                raise OpFault("the mask does not broadcast to queries × keys", operands=[0, 1, 3])
            if mask.dtype == "int":
                raise OpFault(
                    "needs a float or bool mask", operands=[3], code="wrong-dtype", predicate=True
                )
            broadcast([scores, mask.shape])
        return Tensor((*scores[:-1], value[-1]), "float", any_batched(inputs))

    def flops(self, inputs: Inputs, result: Tensor) -> int:
        query, key, value = (tensor.shape for tensor in inputs[:3])
        return 2 * prod(query[:-1]) * key[-2] * (query[-1] + value[-1])

    def caption(self, inputs: Inputs) -> Caption:
        facts = ["causal"] if self.is_causal else []
        if self.enable_gqa:
            facts.append(f"{inputs[0].shape[-3]} heads share {inputs[1].shape[-3]}")
        told = ("is_causal", "enable_gqa")
        return Caption("Scaled dot-product attention", tuple(facts), told=told)

    def call(self, site: Site) -> str:
        arguments = [site.stretched(index) for index in range(3)]
        if len(site.inputs) > 3:
            arguments.append(f"attn_mask={self.mask(site)}")
        if "dropout_p" in self.op_given:
            arguments.append(f"dropout_p={site.term('dropout_p')} if self.training else 0.0")
        if keywords := self.keywords(site, without=["dropout_p"]):
            arguments.append(keywords)
        return f"F.{self.traced_as[0]}({', '.join(arguments)})"

    def mask(self, site: Site) -> str:
        mask = site.inputs[3]
        if mask.batched or len(mask.shape) > 1:
            return site.aligned(3, site.inputs[0].rank)
        # The fused kernels need a mask of at least two axes.
        return site.operand(3) if mask.shape else f"{site.operand(3)}[:, None]"

    @classmethod
    def read(
        cls, query: Any, key: Any, value: Any, attn_mask: Any = None, **options: Any
    ) -> tuple[Op, Sequence[Any]]:
        return cls.of(**options), [query, key, value, *([] if attn_mask is None else [attn_mask])]

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        if call.settings["dropout_p"]:  # it drops in evaluation mode too
            return None
        # One head of keys may also be shared by broadcasting, without `enable_gqa`.
        query, key, value = (call.shapes[name][1:-2][-1:] for name in ("query", "key", "value"))
        shared = all([query, key, value]) and not query == key == value
        return call.arguments(cls.op_fields, enable_gqa=shared)

    def usual_scale(self, inputs: Inputs) -> bool:
        return self.scale is None or isclose(self.scale, inputs[0].shape[-1] ** -0.5, rel_tol=1e-14)

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return dict(self) | {"scale": None if self.usual_scale(inputs) else self.scale}

    def trailing_axes(self) -> int | None:
        return 3 if self.enable_gqa else 2
