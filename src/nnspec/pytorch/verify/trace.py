"""The steps in a torch.fx graph: run on meta tensors, and read as our ops.

Nothing here knows how the code was generated. Steps that only carry the batch axis (adding
it to a source, stretching it, lining it up for a broadcast) are looked through.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, cast

import torch
from torch import fx, nn

from nnspec.compiler.graph.flat import Port, Step
from nnspec.compiler.ops.base import BUILT_INS, STARTS, Op
from nnspec.compiler.ops.batch import Unbatch
from nnspec.compiler.ops.custom import CustomOp, op_implemented_by
from nnspec.compiler.ops.layer import Layer
from nnspec.compiler.ops.normalization import StochasticDepth
from nnspec.compiler.ops.sources import Arange, Parameter, Source
from nnspec.core.tensors import BatchSize, Bundle, Tensor
from nnspec.pytorch import private
from nnspec.pytorch.build import is_generated
from nnspec.pytorch.dtypes import dtype_of, torch_dtype
from nnspec.pytorch.meta import RememberedShapes
from nnspec.pytorch.modules import random_inputs, typical_weight
from nnspec.pytorch.verify.control import is_control, read_control, run_on_meta
from nnspec.pytorch.verify.helpers import op_of_helper

IN_PLACE_OPERATORS = {"iadd": "add", "isub": "sub", "imul": "mul", "itruediv": "truediv"}


@dataclass(eq=False)
class TracedStep(Step):
    operands: Sequence[TracedPort]
    description: str
    owner: str | None = None  # as in `SpecStep`
    # What `route` or `scan` hands on to its block: a dtype, a device, or the node of a shared part.
    context: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TracedPort(Port[TracedStep]):
    """A tensor in the trace, which steps that carry the batch axis may since have touched."""

    shape: tuple[int, ...] = ()  # as PyTorch has it
    bare: bool = False  # a source that has not been given its batch axis
    cast: bool = False  # made a float since its step, as arithmetic would anyway

    def number(self) -> Any:
        if not isinstance(self.step.op, Source) or self.shape:
            raise TypeError
        value = self.step.op.number()
        return {"float": float, "int": int, "bool": bool}[self.tensor.dtype](value)


Traced = TracedPort | tuple[Any, ...]  # nested as the step's result is


@dataclass
class Trace:
    inputs: list[TracedStep] = field(default_factory=list)
    steps: list[TracedStep] = field(default_factory=list)
    made: dict[fx.Node, TracedStep] = field(default_factory=dict)
    output: Any = None
    failure: str | None = None  # why the run stopped early
    overwritten: list[TracedStep] = field(default_factory=list)  # inputs and weights


def read_trace(module: nn.Module, graph: fx.Graph, inputs: list[Tensor], batch: int) -> Trace:
    precision = typical_weight(module).dtype
    reader = _Reader(module, graph, batch, precision)
    # Tensors that are made in inference mode do not count the writes to them.
    with torch.inference_mode(False), torch.no_grad(), RememberedShapes():
        examples = random_inputs(inputs, batch, precision, "meta")
        try:
            reader.run(*examples)
        except Exception as error:  # whatever the module's own code raises
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            reader.trace.failure = f"`{reader.current}` fails: {reason}"
    reader.trace.overwritten = reader.overwritten()
    return reader.trace


@cache
def _readers(name: str) -> list[type[Op]]:
    return [kind for kind in BUILT_INS.values() if name in kind.traced_as]


@cache
def _unmodelled(layer: str) -> dict[str, Any]:
    """A layer's options that our op lacks, with their defaults."""
    if BUILT_INS[layer].helper:
        return {}
    known = {*BUILT_INS[layer].op_fields, "device", "dtype", "bias"}
    options = inspect.signature(getattr(nn, layer)).parameters.values()
    defaults = {p.name: p.default for p in options if p.default is not p.empty}
    return {option: default for option, default in defaults.items() if option not in known}


def _built_in(layer: nn.Module) -> type[Layer] | None:
    """The op for one of torch.nn's own classes, or for one of our helpers."""
    name = type(layer).__name__
    kind = BUILT_INS.get(name)
    if kind is None or not issubclass(kind, Layer):
        return None
    known = op_of_helper(type(layer)) if kind.helper else type(layer) is getattr(nn, name, None)
    return kind if known else None


def _read_layer(layer: nn.Module) -> tuple[Op | None, str]:
    """The layer as an op, or else what sets it apart from the op of its name."""
    kind = _built_in(layer) or op_implemented_by(layer)
    if kind is None:
        return None, ""
    if private.has_forward_hooks(layer):
        return None, " with a hook"
    if "forward" in vars(layer):
        return None, " with a patched `forward`"
    if kind is StochasticDepth and not all(map(_is_plain_dropout, layer.children())):
        return None, " with a changed part"
    if issubclass(kind, CustomOp):
        if absent := [field for field in kind.op_fields if not hasattr(layer, field)]:
            return None, f" without the attribute `{absent[0]}`"
        return kind.of(**{key: _plain(getattr(layer, key)) for key in kind.op_fields}), ""
    for option, default in {**kind.preset, **_unmodelled(kind.__name__)}.items():
        if getattr(layer, option, default) != default:
            return None, f" with `{option}` set"
    names = (name for name in kind.op_fields if name not in STARTS and hasattr(layer, name))
    found = {name: _plain(getattr(layer, name)) for name in names}
    if "bias" in found and not isinstance(found["bias"], bool):
        found["bias"] = found["bias"] is not None
    return kind.of(**found), ""


def _is_plain_dropout(part: nn.Module) -> bool:
    return type(part) is nn.Dropout1d and not part.inplace and _read_layer(part)[0] is not None


def _on_meta(layer: Any) -> Any:
    """A twin of a layer without storage, so that running it leaves the layer as it was."""
    if isinstance(layer, torch.Tensor):
        return torch.empty_like(layer, device="meta")
    if not isinstance(layer, nn.Module):
        return layer
    twin = private.shallow_copy(layer)
    for table in private.part_tables(twin):
        table.update({name: _on_meta(part) for name, part in table.items()})
        if "num_batches_tracked" in table:  # BatchNorm without momentum reads its value
            table["num_batches_tracked"] = torch.zeros((), dtype=torch.long, device="cpu")
    return twin


def _plain(value: Any) -> Any:
    """Lists as tuples, which is how ops hold them."""
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


def _parts(value: Any) -> Sequence[torch.Tensor]:
    """The tensors that a step gives, if it gives nothing else."""
    if not isinstance(value, list | tuple):
        return [value] if isinstance(value, torch.Tensor) else []
    parts = [_parts(item) for item in value]
    return [tensor for part in parts for tensor in part] if all(parts) else []


class _Reader(fx.Interpreter):
    def __init__(
        self, module: nn.Module, graph: fx.Graph, batch: int, precision: torch.dtype
    ) -> None:
        super().__init__(module, garbage_collect_values=False, graph=graph)
        self.extra_traceback = False
        self.batch, self.precision, self.trace, self.current = batch, precision, Trace(), ""
        self.traced: dict[fx.Node, Traced] = {}
        self.versions: dict[fx.Node, list[int]] = {}
        self.intact: list[fx.Node] = []  # the current step's operands, unless already overwritten
        self.parameters = {
            path: self._step(
                f"the parameter `{path}`", weight, Parameter.of(shape=tuple(weight.shape)), (), path
            )
            for path, weight in module.named_parameters(remove_duplicate=False)
        }
        self.saved = module.state_dict().keys()

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        return _on_meta(self.fetch_attr(target))

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if is_control(target):
            return run_on_meta(target, args, kwargs)
        return super().call_function(target, args, kwargs)

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        layer = _on_meta(self.fetch_attr(target))
        if (kind := _built_in(layer)) and kind.training_only:
            # Both modes at once: evaluation returns the input itself, and training may write to it.
            return args[0].mul_(1) if getattr(layer, "inplace", False) else args[0]
        return type(layer).forward(layer, *args, **kwargs)

    def run_node(self, node: fx.Node) -> Any:
        self.current = str(node.target) if node.op == "call_module" else node.name
        if node.target is operator.getitem and self._picks_intact(*node.args):
            source, index = cast(tuple[fx.Node, int], node.args)
            self.traced[node] = cast(tuple[Traced, ...], self.traced[source])[index]
            self.versions[node] = [self.versions[source][index]]
            return self.env[source][index]
        args, kwargs = fx.map_arg((node.args, node.kwargs), self._look_up)
        self.intact = [n for n in node.all_input_nodes if n in self.traced and not self._changed(n)]
        result = super().run_node(node)
        if node.op == "output":
            self.trace.output = args[0]
        elif parts := _parts(result):
            options = {name: _plain(value) for name, value in kwargs.items()}
            known = len(self.trace.steps)
            self.traced[node] = self._read(node, _plain(args), options, result)
            if node.op in ("placeholder", "get_attr") or len(self.trace.steps) > known:
                self.trace.made[node] = _ports_in(self.traced[node])[0].step
            self.versions[node] = [private.version(part) for part in parts]
        return result

    def overwritten(self) -> list[TracedStep]:
        """The inputs and weights that the run wrote to."""
        kept = (node for node in self.traced if node.op in ("placeholder", "get_attr"))
        return [port.step for n in kept if self._changed(n) for port in _ports_in(self.traced[n])]

    def _picks_intact(self, source: Any, index: Any) -> bool:
        """Whether it picks an unchanged tensor of a list. A look at all would be quadratic."""
        ports = self.traced.get(source) if isinstance(source, fx.Node) else None
        if not (isinstance(ports, tuple) and type(index) is int):
            return False
        item, versions = self.env[source][index], self.versions[source]
        is_flat = len(ports) == len(versions) and isinstance(item, torch.Tensor)
        return is_flat and private.version(item) == versions[index]

    def _changed(self, node: fx.Node) -> bool:
        return [private.version(part) for part in _parts(self.env[node])] != self.versions[node]

    def _wrote_aside(self, result: Any) -> bool:
        """Whether a step wrote to an operand that is not its result, as `max_norm` does."""
        return any(
            self._changed(operand) and self.env[operand] is not result for operand in self.intact
        )

    def _look_up(self, node: fx.Node) -> Any:
        if node not in self.traced:
            return self.env[node]
        if self._changed(node):
            return self._step(f"`{node.name}` after it was overwritten in place", self.env[node])
        return self.traced[node]

    def _read(self, node: fx.Node, args: Any, kwargs: dict[str, Any], result: Any) -> Traced:
        target = node.target
        if node.op == "placeholder":
            port = self._step(f"the input `{target}`", result)
            self.trace.inputs.append(self.trace.steps.pop())
            return port
        if node.op == "get_attr":
            return self._read_tensor(str(target), result)
        if is_control(target):
            return self._read_control(node, args, result)
        operands = _ports_in((args, tuple(kwargs.values())))
        if node.op == "call_module":
            layer = self.fetch_attr(str(target))
            op, oddity = _read_layer(layer)
            owner = str(target) if layer.state_dict() or (op and op.is_random) else None
            description = f"{type(layer).__name__} `{target}`{oddity}"
            return self._step(description, result, op, operands, owner)
        name = target if isinstance(target, str) else getattr(target, "__name__", "")
        home = getattr(target, "__module__", None) or "torch"
        if is_generated(target) and name == "viewable":
            return operands[0]
        if target is getattr and isinstance(args[0], tuple):  # a named result, as `best.values`
            parts: Any = self.env[node.all_input_nodes[0]]
            return operands[next(n for n, part in enumerate(parts) if part is result)]
        if home.partition(".")[0] not in ("torch", "_operator") and not op_of_helper(target):
            return self._step(f"`{home}.{name}`", result, None, operands)
        if self._wrote_aside(result):
            return self._step(f"`{name}` with an overwrite", result, None, operands)
        allowed = self.precision, torch_dtype("precise", self.precision)
        for part in _parts(result):
            if part.is_floating_point() and part.dtype not in allowed:
                return self._step(f"`{name}` in {part.dtype}", result, None, operands)
        # What an in-place form overwrites is dealt with where that is next read.
        plain = IN_PLACE_OPERATORS.get(name, name.removesuffix("_"))
        return (
            self._looked_through(plain, args, result)
            or self._read_call(plain, args, kwargs, result)
            or self._step(f"`{name}`", result, None, operands)
        )

    def _read_tensor(self, path: str, tensor: Any) -> Traced:
        if path not in self.parameters and path in self.saved:
            op = Parameter.of(shape=tuple(tensor.shape), buffer=True)
            self.parameters[path] = self._step(f"the buffer `{path}`", tensor, op, (), path)
        return self.parameters.get(path) or self._step(f"the tensor `{path}`", tensor)

    def _read_control(self, node: fx.Node, args: Any, result: Any) -> Traced:
        function: Any = node.target
        block: Any = node.args[0]
        op = read_control(function, args)
        what = f"`{function.__name__}`" if op else f"an edited `{function.__name__}`"
        ports = self._step(what, result, op, _ports_in(args), str(block.target))
        for name, source in node.kwargs.items():
            if isinstance(source, fx.Node) and source.op != "get_attr":
                source = self.env[source]
            self.trace.steps[-1].context[name] = source
        return ports

    def _read_call(
        self, name: str, args: Any, kwargs: dict[str, Any], result: Any
    ) -> Traced | None:
        options = {option: value for option, value in kwargs.items() if option != "inplace"}
        for kind in _readers(name):
            try:
                op, operands = kind.read(*args, **kind.without_neutral(options))
            except (TypeError, ValueError):
                continue
            if not all(isinstance(operand, TracedPort) for operand in operands):
                continue
            if op.sees_casts and any(x.cast for x in operands):
                return self._step(f"{op.op_name} with a mask cast to float", result, None, operands)
            return self._step(op.op_name, result, op, operands)
        return None

    def _looked_through(self, name: str, args: Any, result: Any) -> Traced | None:
        """The operand, if this step changes nothing that a spec describes."""
        first, index = args[0] if args else None, args[1] if len(args) > 1 else ()
        if name == "getitem" and isinstance(first, tuple):
            picked: Traced = first[args[1]]
            return picked
        if not isinstance(first, TracedPort) or not isinstance(result, torch.Tensor):
            return None
        op, shape, written = first.step.op, tuple(result.shape), first.tensor.written_at(self.batch)
        if name == "contiguous":
            return first
        if name == "to" and first.tensor.dtype != "float" and dtype_of(result.dtype) == "float":
            return replace(first, cast=True)
        if name == "to" and op and op.ends_precise and result.dtype == self.precision:
            return first
        if name == "view" and first.bare and isinstance(op, Source) and op.viewed:
            return self._step(op.op_name, result, op)
        if name == "getitem" and type(index) is int and first.shape == (1, *written):
            return replace(first, shape=shape, bare=True)
        lead = 1 if first.bare else first.shape[0] if first.shape else 0
        adds_axes = name == "unsqueeze" or (name == "getitem" and _only_adds_axes(index))
        if adds_axes and op == Arange.of(end=self.batch):  # by which each sample picks itself
            return replace(first, shape=shape)
        lined_up = (lead, *(1,) * (len(shape) - len(written) - 1), *written)
        stretches = name == "expand" and lead == 1 and shape == (self.batch, *written)
        if stretches or (adds_axes and shape == lined_up):
            return replace(first, shape=shape, bare=False)
        return None

    def _step(
        self,
        description: str,
        result: Any,
        op: Op | None = None,
        operands: Sequence[TracedPort] = (),
        owner: str | None = None,
    ) -> Traced:
        bare = isinstance(op, Source)
        typed = self._type(result, bare)
        if isinstance(op, Unbatch):
            typed = replace(self._written(result, bare=True), bare=True)
        step = TracedStep(op, operands, typed, description, owner)
        self.trace.steps.append(step)

        def ports(value: Any, path: tuple[int, ...]) -> Traced:
            if isinstance(value, torch.Tensor):
                return TracedPort(step, path, tuple(value.shape), bare)
            return tuple(ports(part, (*path, index)) for index, part in enumerate(value))

        return ports(result, ())

    def _type(self, result: Any, bare: bool) -> Tensor | Bundle:
        if isinstance(result, torch.Tensor):
            return self._written(result, bare)
        return Bundle(tuple(self._type(part, bare) for part in result))

    def _written(self, tensor: torch.Tensor, bare: bool) -> Tensor:
        """A tensor's type as a spec has it."""
        shape, dtype = tuple(tensor.shape), dtype_of(tensor.dtype)
        sizes = tuple(BatchSize() if size == self.batch else size for size in shape)
        if bare:
            return Tensor(sizes, dtype, batched=False)
        if shape[:1] in ((1,), (self.batch,)):
            return Tensor(sizes[1:], dtype, batched=shape[0] > 1)
        return Tensor((0, *shape), dtype)  # it has lost its batch axis, and so matches nothing


def _only_adds_axes(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return None in parts and all(part in (None, ..., slice(None)) for part in parts)


def _ports_in(value: Any) -> list[TracedPort]:
    if isinstance(value, tuple):
        return [port for item in value for port in _ports_in(item)]
    return [value] if isinstance(value, TracedPort) else []
