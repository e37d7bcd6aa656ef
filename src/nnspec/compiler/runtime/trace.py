"""The steps that a module takes: traced by torch.fx, run on meta tensors, and read as our ops.

Nothing here knows how the code was generated. Steps that only carry the batch axis (adding
it to a source, stretching it, lining it up for a broadcast) are looked through.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import torch
from torch import fx, nn

from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.base import Layer, Op
from nnspec.compiler.ops.sources import Constant, Parameter, Source
from nnspec.compiler.tensors import Bundle, Dtype, Tensor

# Options that a trace spells out and our ops lack, with the value at which they do nothing.
NEUTRAL = {"antialias": False, "return_indices": False, "dtype": None, "dropout_p": 0, "alpha": 1}


@dataclass(eq=False)
class Term:
    """One traced step. It has no op if it is an input, or something that no spec can say."""

    description: str
    result: Tensor | Bundle | None
    op: Op | None = None
    operands: Sequence[Seen] = ()
    weights: str | None = None


@dataclass(frozen=True)
class Seen:
    """A tensor in the trace."""

    term: Term
    tensor: Tensor
    shape: tuple[int, ...]  # as PyTorch has it
    index: int | None = None
    bare: bool = False  # a source that has not been given its batch axis

    def number(self) -> Any:
        if not isinstance(self.term.op, Constant) or self.shape:
            raise TypeError
        return self.term.op.value


@dataclass
class Trace:
    inputs: list[Term] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    output: Any = None
    failure: str | None = None  # why the run stopped early


def read_trace(module: nn.Module, graph: fx.Graph, inputs: list[Tensor], batch: int) -> Trace:
    reader = _Reader(module, graph, batch)
    floats = (weight.dtype for weight in module.parameters() if weight.is_floating_point())
    dtypes = {"float": next(floats, torch.float32), "int": torch.long, "bool": torch.bool}
    examples = [
        torch.empty(batch, *map(int, x.shape), dtype=dtypes[x.dtype], device="meta") for x in inputs
    ]
    try:
        with torch.inference_mode(False), torch.no_grad():
            reader.run(*examples)
    except Exception as error:  # whatever the module's own code raises
        reader.trace.failure = f"`{reader.current}` fails: {str(error).strip().splitlines()[0]}"
    return reader.trace


def _dtype(tensor: torch.Tensor) -> Dtype:
    return (
        "float" if tensor.is_floating_point() else "bool" if tensor.dtype == torch.bool else "int"
    )


@cache
def _readers(name: str) -> list[type[Op]]:
    return [kind for kind in PRIMITIVES.values() if name in kind.traced_as]


@cache
def _unmodelled(kind: type[nn.Module]) -> dict[str, Any]:
    """A layer's options that our op lacks, with their defaults."""
    known = {*PRIMITIVES[kind.__name__].model_fields, "device", "dtype", "bias"}
    options = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in options if p.name not in known and p.default is not p.empty}


def _read_layer(layer: nn.Module) -> Op | None:
    kind = PRIMITIVES.get(type(layer).__name__)
    if kind is None or not issubclass(kind, Layer) or type(layer) is not getattr(nn, kind.__name__):
        return None
    # The trace does not show what a hook or a patched `forward` does.
    if layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer):
        return None
    if any(
        getattr(layer, name, value) != value for name, value in _unmodelled(type(layer)).items()
    ):
        return None
    found = {name: _plain(getattr(layer, name)) for name in kind.model_fields}
    return kind.of(**found | ({"bias": layer.bias is not None} if "bias" in found else {}))


def _plain(value: Any) -> Any:
    """Lists as tuples, which is how ops hold them."""
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


class _Reader(fx.Interpreter):
    def __init__(self, module: nn.Module, graph: fx.Graph, batch: int) -> None:
        super().__init__(module, garbage_collect_values=False, graph=graph)
        self.extra_traceback = False
        self.batch, self.trace, self.current = batch, Trace(), ""
        self.seen: dict[fx.Node, Seen | tuple[Seen, ...]] = {}
        self.versions: dict[fx.Node, list[int]] = {}
        self.parameters = {
            path: self._term(
                f"the parameter `{path}`", weight, Parameter.of(shape=tuple(weight.shape)), (), path
            )
            for path, weight in module.named_parameters(remove_duplicate=False)
        }

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        value = self.fetch_attr(target)
        return torch.empty_like(value, device="meta") if isinstance(value, torch.Tensor) else value

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        layer = self.fetch_attr(target)
        state = (*layer.named_parameters(), *layer.named_buffers())
        empty = {name: torch.empty_like(value, device="meta") for name, value in state}
        if "num_batches_tracked" in empty:  # BatchNorm without momentum reads its value
            empty["num_batches_tracked"] = torch.zeros((), dtype=torch.long, device="cpu")
        return (
            torch.func.functional_call(layer, empty, args, kwargs)
            if empty
            else layer(*args, **kwargs)
        )

    def run_node(self, node: fx.Node) -> Any:
        self.current = str(node.target) if node.op == "call_module" else node.name
        args, kwargs = fx.map_arg((node.args, node.kwargs), self._look_up)
        result = super().run_node(node)
        parts = result if isinstance(result, list | tuple) else [result]
        if node.op == "output":
            self.trace.output = args[0]
        elif parts and all(isinstance(part, torch.Tensor) for part in parts):
            self.seen[node] = self._read(
                node, _plain(args), {k: _plain(v) for k, v in kwargs.items()}, result
            )
            self.versions[node] = [part._version for part in parts]
        return result

    def _look_up(self, node: fx.Node) -> Any:
        if node not in self.seen:
            return self.env[node]
        value = self.env[node]
        if isinstance(value, torch.Tensor) and [value._version] != self.versions[node]:
            return self._term(f"`{node.name}` after it was overwritten in place", value)
        return self.seen[node]

    def _read(
        self, node: fx.Node, args: Any, kwargs: dict[str, Any], result: Any
    ) -> Seen | tuple[Seen, ...]:
        target = node.target
        if node.op == "placeholder":
            seen = self._term(f"the input `{target}`", result)
            self.trace.inputs.append(self.trace.terms.pop())
            return seen
        if node.op == "get_attr":
            return self.parameters.get(str(target)) or self._term(f"the tensor `{target}`", result)
        if node.op == "call_module":
            layer = self.fetch_attr(str(target))
            op = _read_layer(layer) if len(args) == 1 and not kwargs else None
            weights = str(target) if layer.state_dict() else None
            altered = " with a hook or an option that the spec lacks" * (
                op is None and type(layer).__name__ in PRIMITIVES
            )
            return self._term(
                f"{type(layer).__name__} `{target}`{altered}", result, op, _seen_in(args), weights
            )
        name = target if isinstance(target, str) else getattr(target, "__name__", "")
        home = getattr(target, "__module__", None) or "torch"
        if home.partition(".")[0] in ("torch", "_operator"):
            if (same := self._looked_through(name, args, result)) is not None:
                return same
            options = {
                k: v for k, v in kwargs.items() if k != "inplace" and (k, v) not in NEUTRAL.items()
            }
            for kind in _readers(name):
                try:
                    op, operands = kind.read(*args, **options)
                except (TypeError, ValueError):
                    continue
                if all(isinstance(operand, Seen) for operand in operands):
                    return self._term(op.op_name, result, op, operands)
        return self._term(f"`{name}`", result, None, _seen_in((args, tuple(kwargs.values()))))

    def _looked_through(self, name: str, args: Any, result: Any) -> Seen | None:
        """The operand, if this step changes nothing that a spec describes."""
        first = args[0] if args else None
        if name == "getitem" and isinstance(first, tuple) and isinstance(args[1], int):
            return first[args[1]]  # type: ignore[no-any-return]
        if not isinstance(first, Seen) or not isinstance(result, torch.Tensor):
            return None
        shape, written = tuple(result.shape), first.tensor.shape
        if name == "view" and first.bare and isinstance(first.term.op, Constant):
            return self._term("Constant", result, first.term.op)  # type: ignore[return-value]
        index = args[1] if name == "getitem" else ()
        adds_axes = name == "unsqueeze" or (
            name == "getitem" and (index is None or _only_adds_axes(index))
        )
        lead = 1 if first.bare else first.shape[0] if first.shape else 0
        if (
            (adds_axes and shape == (lead, *(1,) * (len(shape) - len(written) - 1), *written))
            or (name == "expand" and lead == 1 and shape == (self.batch, *written))
            or (name == "getitem" and type(index) is int and first.shape == (1, *written))
            or (name == "to" and first.tensor.dtype != "float" and _dtype(result) == "float")
            or name == "contiguous"
        ):
            return replace(first, shape=shape, bare=first.bare and shape == first.shape)
        return None

    def _term(
        self,
        description: str,
        result: Any,
        op: Op | None = None,
        operands: Sequence[Seen] = (),
        weights: str | None = None,
    ) -> Seen | tuple[Seen, ...]:
        bare, several = isinstance(op, Source), not isinstance(result, torch.Tensor)
        shapes = [tuple(part.shape) for part in (result if several else [result])]
        dtype = _dtype(result[0] if several else result)
        # A tensor that has lost its batch axis keeps its whole shape, and so matches nothing.
        types = [
            Tensor(shape, dtype, False)
            if bare
            else Tensor(shape[1:], dtype, shape[0] > 1)
            if shape[:1] in ((1,), (self.batch,))
            else Tensor((0, *shape), dtype)
            for shape in shapes
        ]
        term = Term(
            description, Bundle(tuple(types)) if several else types[0], op, operands, weights
        )
        self.trace.terms.append(term)
        if several:
            return tuple(Seen(term, types[n], shape, n) for n, shape in enumerate(shapes))
        return Seen(term, types[0], shapes[0], bare=bare)


def _only_adds_axes(index: Any) -> bool:
    plain = isinstance(index, tuple) and None in index
    return plain and all(part in (None, ..., slice(None)) for part in index)


def _seen_in(value: Any) -> list[Seen]:
    if isinstance(value, tuple):
        return [seen for item in value for seen in _seen_in(item)]
    return [value] if isinstance(value, Seen) else []
