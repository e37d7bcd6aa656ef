"""Watches the dispatcher during a run, and adds a node for each call."""

from __future__ import annotations

import dataclasses
import operator
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import fx, nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from nnspec.pytorch.capture.borrowing import borrowed
from nnspec.pytorch.capture.frames import Frames
from nnspec.pytorch.capture.kernels import (
    META,
    grouped_product,
    in_float32,
    is_grouped_product,
    on_meta,
)
from nnspec.pytorch.capture.nesting import flatten, map_leaves
from nnspec.pytorch.capture.record import (
    Captured,
    Facts,
    Line,
    ModuleCall,
    Read,
    RunError,
    facts,
    named_arguments,
)
from nnspec.pytorch.capture.steady import as_in_evaluation, settle_draw
from nnspec.pytorch.capture.views import Place, overlap, overwritten, place_of
from nnspec.pytorch.modules import typical_weight
from nnspec.pytorch.private import LightDispatchMode, OpOverload, schema, unrecorded

SMALL = 1 << 16  # a constant with at most this many elements keeps its value
PLUMBING = (f"{Path(torch.__file__).parent}{os.sep}", f"{Path(__file__).parent}{os.sep}")
UNDISPATCHED_READS = {"tolist", "numpy", "__array__"}
DISPATCHED_READS = {"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"}
UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
DRAW_SEED = 7919  # not that of the example inputs, which noise would otherwise equal
FLOAT32_LIMITS = {
    getattr(torch.finfo(torch.float64), name): getattr(torch.finfo(torch.float32), name)
    for name in ("min", "max", "eps", "tiny")
}

Observer = Callable[[fx.Node, torch.Tensor], None]
Adjuster = Callable[[torch.Tensor], torch.Tensor]


def capture(
    module: nn.Module,
    inputs: torch.Tensor | Sequence[Any] | Mapping[str, Any],
    *,
    weights: Mapping[str, torch.Tensor] | None = None,
    observe: Observer | None = None,
    decompose: Collection[str] = (),
    float64: bool = False,
    adjust: Adjuster | None = None,
    training: bool = False,
    frames: bool = False,
) -> Captured:
    """Runs `module` in evaluation mode, and leaves it as it was. A mapping gives keywords.

    `weights` stand in for the module's own. `observe` sees each tensor as it is made, and must
    copy what it keeps. `decompose` names composite ops, such as "linear", to record in parts.
    `float64` holds even where the module casts to something less. `adjust` may swap each
    tensor that comes from outside the run, apart from the inputs and `weights`.
    With `training`, the module takes its training path, and its calls are recorded as it makes
    them, but dropout and BatchNorm give what they would in evaluation.
    With `frames`, each call's facts have the functions that were running.
    """
    recorder = _Recorder(module, observe, decompose, float64)
    recorder.steady = training
    if frames:
        recorder.frames = Frames(capture.__code__, PLUMBING, recorder.known_node)
    with ExitStack() as stack:
        loans = stack.enter_context(borrowed(module, weights or {}, float64, adjust))
        if training:
            module.train()  # the loan puts each part's mode back
        for key, original, stand_in in loans:
            recorder.stand_ins[original] = stand_in
            recorder.keys[stand_in] = key
            recorder.has_meta |= stand_in.is_meta
            if original.requires_grad:
                recorder.captured.parameters.add(key)
        stack.enter_context(settings(float64))
        stack.enter_context(torch.inference_mode())
        stack.enter_context(torch.enable_grad())  # so that the module's own `no_grad` shows
        stack.callback(recorder.undo_writes)
        stack.enter_context(register_module_forward_pre_hook(recorder.enter))
        stack.enter_context(register_module_forward_hook(recorder.leave, always_call=True))
        args, kwargs = recorder.take(inputs)
        recorder.adjust = adjust
        try:
            with _PythonCalls(recorder), recorder:
                returned = module(*args, **kwargs)
        except (Exception, SystemExit) as error:  # whatever the module's own code raises
            failure = RunError(_failure(module, error))
            failure.captured = recorder.captured
            raise failure from error
        return recorder.finish(returned)


def _written(func: OpOverload, args: Any, kwargs: Any) -> list[torch.Tensor]:
    if not schema(func).is_mutable or torch.Tag.inplace_view in func.tags:
        return []
    named = named_arguments(func, args, kwargs)
    targets = [x.name for x in schema(func).arguments if x.alias_info and x.alias_info.is_write]
    return list(flatten([named[name] for name in targets]).values())


def _widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype.is_floating_point else dtype


@contextmanager
def settings(float64: bool) -> Iterator[None]:
    """The default type, attention in its parts, and repeatable draws."""
    dtype, fast = torch.get_default_dtype(), torch.backends.mha.get_fastpath_enabled()
    try:
        torch.set_default_dtype(torch.float64 if float64 else dtype)
        torch.backends.mha.set_fastpath_enabled(False)
        with same_draws():
            yield
    finally:
        torch.set_default_dtype(dtype)
        torch.backends.mha.set_fastpath_enabled(fast)


@contextmanager
def same_draws() -> Iterator[None]:
    """Runs that draw alike get the same random numbers, and the caller's generator is kept."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(DRAW_SEED)
        yield


def _current_place() -> tuple[Line | None, str]:
    """The innermost line outside torch, and the name of its function."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not capture.__code__:
        code = frame.f_code
        if not code.co_filename.startswith(PLUMBING):
            return Line(code.co_filename, frame.f_lineno), code.co_qualname.rpartition(">.")[2]
        frame = frame.f_back
    return None, ""


def _tracks_gradients() -> bool:
    """An autograd function switches them off too, but has a gradient of its own."""
    if torch.is_grad_enabled():
        return True
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(frame.f_code is torch.autograd.Function.apply.__code__ for frame in frames)


def _failure(module: nn.Module, error: BaseException) -> str:
    where, step = "", error.__traceback__
    while step:
        if not (file := step.tb_frame.f_code.co_filename).startswith(PLUMBING):
            where = f" at {Line(file, step.tb_lineno)}"
        step = step.tb_next
    return f"running {type(module).__name__} failed{where}: {type(error).__name__}: {error}"


@dataclass
class _Storage:
    """What is known of the memory that several views may share."""

    writes: list[tuple[fx.Node, Place]] = field(default_factory=list)
    views: dict[Place, tuple[fx.Node, int]] = field(default_factory=dict)
    foreign: bool = False  # it was there before the run, so a write must be undone


class _Recorder(LightDispatchMode):
    def __init__(
        self, module: nn.Module, observe: Observer | None, decompose: Collection[str], float64: bool
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.observe, self.decompose, self.float64 = observe, decompose, float64
        self.adjust: Adjuster | None = None
        self.steady = self.has_meta = False
        self.captured = Captured()
        self.own_limits = float64 and typical_weight(module).dtype != torch.float64
        self.frames: Frames | None = None
        self.last_read: torch.Tensor | None = None
        self.paths = {id(part): path for path, part in module.named_modules()}
        self.stack: tuple[ModuleCall, ...] = ()
        self.counts: Counter[str] = Counter()
        # These are keyed by tensor, and weak so that activations are freed as usual.
        self.stand_ins: Any = WeakIdKeyDictionary()
        self.keys: Any = WeakIdKeyDictionary()
        self.bound: Any = WeakIdKeyDictionary()  # its node, and how many writes that has seen
        self.storages: dict[StorageWeakRef, _Storage] = {}
        self.backups: list[tuple[torch.UntypedStorage, torch.UntypedStorage]] = []

    def take(self, inputs: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """Copies of the inputs as arguments and keywords, each with its placeholder."""

        def placed(name: str, leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            tensor = self._used(leaf).clone()
            node = self.captured.graph.placeholder(name if name.isidentifier() else f"x{name}")
            self._bind(node, tensor, from_inputs=True)
            self.captured.inputs.append(node)
            return tensor

        given = map_leaves((inputs,) if isinstance(inputs, torch.Tensor) else inputs, placed)
        return ((), given) if isinstance(given, Mapping) else (given, {})

    def finish(self, returned: Any) -> Captured:
        """If no tensor is returned, the outputs are the last one that Python read."""
        found = self.captured
        tensors = flatten(returned) or flatten(returned, objects=True) or flatten(self.last_read)
        found.results = {name: self._used(x).clone() for name, x in tensors.items()}
        found.outputs = {name: self._node(self._used(x)) for name, x in tensors.items()}
        self._describe(found.graph.output(found.outputs), None)
        if self.last_read is not None and tensors.get("") is self.last_read:
            found.reads = [read for read in found.reads if read.node is not found.outputs[""]]
        return found

    def own_limit(self, value: Any) -> Any:
        """Code that asks for its type's least value or step would get those of float64."""
        return FLOAT32_LIMITS.get(value, value) if type(value) is float else value

    def known_node(self, tensor: torch.Tensor) -> fx.Node | None:
        node: fx.Node | None = self.bound.get(tensor, (None,))[0]
        return node

    def undo_writes(self) -> None:
        for storage, contents in self.backups:
            storage.copy_(contents)

    def enter(self, module: nn.Module, args: Any) -> None:
        if (path := self.paths.get(id(module))) is not None:
            if self.frames:
                self.frames.enter_module(len(self.stack))
            self.stack += (ModuleCall(path, module, self.counts[path]),)
            self.counts[path] += 1
            self.captured.calls[self.stack[-1]] = {}
            known = (x for x in flatten(args).values() if x in self.bound)
            self.captured.arguments[self.stack[-1]] = [self.bound[x][0] for x in known]

    def leave(self, module: nn.Module, _: Any, returned: Any) -> None:
        if self.stack and self.stack[-1].module is module:
            with unrecorded():
                nodes = {name: self._node(self._used(x)) for name, x in flatten(returned).items()}
            self.captured.calls[self.stack[-1]] = nodes
            self.stack = self.stack[:-1]

    def note_read(self, how: str, tensor: torch.Tensor, outcome: object) -> None:
        node, position = self._node(self._used(tensor)), len(self.captured.graph.nodes)
        line, varies = _current_place()[0], facts(node).from_inputs
        seen = str(outcome) if varies else ""
        if varies:
            self.last_read = tensor
        self.captured.reads.append(Read(how, node, self.stack, line, varies, position, seen))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if name in self.decompose:
            with self:
                result = func.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result
        args, kwargs = _mapped((args, kwargs), self._argument)
        operands = list(flatten((args, kwargs)).values())
        if name in DISPATCHED_READS:
            outcome = func(*args, **kwargs)
            for operand in operands:
                self.note_read("bool" if name == "is_nonzero" else name, operand, outcome)
            return outcome
        node_args, node_kwargs = _mapped((args, kwargs), self._recorded)
        written = _written(func, args, kwargs)
        for tensor in written:
            self._back_up(tensor)
        if self.steady:
            args, kwargs = as_in_evaluation(func, args, kwargs)
        result = self._run(func, args, kwargs, operands, written)
        if name in UNINITIALISED:  # whatever the memory held would differ from run to run
            result.zero_()
        if not flatten(result) and not written:
            return result  # a question about a size or a type
        if not schema(func).is_mutable and any(result is operand for operand in operands):
            result = torch.ops.aten.alias(result)  # so that the operand keeps its own node
        node = self.captured.graph.create_node("call_function", func, node_args, node_kwargs, name)
        if self.steady and isinstance(result, torch.Tensor):
            settle_draw(node, result)
        self._bind_results(node, written if result is None else result, written)
        return result

    def _run(
        self,
        func: OpOverload,
        args: Any,
        kwargs: Any,
        operands: list[torch.Tensor],
        written: list[torch.Tensor],
    ) -> Any:
        stands_in = (self.float64 or self.has_meta) and is_grouped_product(func, args)
        kernel: Callable[..., Any] = grouped_product if stands_in else func
        if self.has_meta and any(x.is_meta for x in operands):
            if written:
                return written[0]  # there are no values to write
            varies = any(facts(self._node(x)).from_inputs for x in operands)
            return on_meta(kernel, args, kwargs, blank=varies)
        try:
            return kernel(*args, **kwargs)
        except RuntimeError as error:
            if not self.float64 or schema(func).is_mutable:
                raise
            try:
                result = in_float32(func, args, kwargs)
            except RuntimeError:
                raise error from None
        self.captured.narrowed.add(func.overloadpacket.__name__)
        return result

    def _bind_results(self, node: fx.Node, result: Any, written: list[torch.Tensor]) -> None:
        if isinstance(result, torch.Tensor):
            if any(result is tensor for tensor in written):
                self._storage(result).writes.append((node, place_of(result)))
            self._bind(node, result)
        elif isinstance(result, list | tuple):
            self._describe(node, None)
            for index, part in enumerate(result):
                if flatten(part):
                    item = self.captured.graph.call_function(operator.getitem, (node, index))
                    self._bind_results(item, part, written)

    def _argument(self, value: Any) -> Any:
        if isinstance(value, torch.dtype) and self.float64:
            return _widened(value)
        if self.has_meta and isinstance(value, torch.device) and value == META:
            return torch.device("cpu")  # what is made beside a weight still has values
        return self._used(value) if isinstance(value, torch.Tensor) else value

    def _recorded(self, value: Any) -> Any:
        return self._node(value) if isinstance(value, torch.Tensor) else value

    def _used(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor that takes this one's place in the run."""
        if not (tensor in self.bound or tensor in self.stand_ins or tensor in self.keys):
            other = tensor.double() if self.float64 and tensor.is_floating_point() else tensor
            other = self.adjust(other) if self.adjust else other
            if other is not tensor:
                self.stand_ins[tensor] = other
        used: torch.Tensor = self.stand_ins.get(tensor, tensor)
        return used

    def _storage(self, tensor: torch.Tensor) -> _Storage:
        if tensor.layout != torch.strided:
            return _Storage()
        memory = StorageWeakRef(tensor.untyped_storage())  # type: ignore[no-untyped-call]
        return self.storages.setdefault(memory, _Storage())

    def _back_up(self, tensor: torch.Tensor) -> None:
        storage = self._storage(tensor)
        if storage.foreign and not storage.writes:
            memory = tensor.untyped_storage()
            self.backups.append((memory, memory.clone()))  # type: ignore[no-untyped-call]

    def _node(self, tensor: torch.Tensor) -> fx.Node:
        """The node that has this tensor's present values."""
        storage = self._storage(tensor)
        if tensor not in self.bound:
            # `.data` and `nn.Parameter(x)` make new tensors without an op.
            if tensor not in self.keys and storage.views and place_of(tensor) in storage.views:
                self.bound[tensor] = storage.views[place_of(tensor)]
            else:
                self._bind_attribute(tensor)
        node: fx.Node
        node, seen = self.bound[tensor]
        for write, place in storage.writes[seen:]:
            if place == place_of(tensor):
                node = write
            elif overlap(place, place_of(tensor)):
                operands = (node, write, place_of(tensor), place)
                node = self.captured.graph.call_function(overwritten, operands)
                self._describe(node, tensor)
        self.bound[tensor] = node, len(storage.writes)
        return node

    def _bind_attribute(self, tensor: torch.Tensor) -> None:
        key = self.keys.get(tensor, f"_constant{len(self.captured.attributes)}")
        self.captured.attributes[key] = tensor
        self._storage(tensor).foreign = True
        node = self.captured.graph.create_node("get_attr", key)
        self._bind(node, tensor, from_weights=tensor in self.keys)

    def _bind(self, node: fx.Node, tensor: torch.Tensor, **origin: bool) -> None:
        storage = self._storage(tensor)
        self.bound[tensor] = node, len(storage.writes)
        if tensor.layout == torch.strided:
            storage.views[place_of(tensor)] = self.bound[tensor]
        self._describe(node, tensor, **origin)

    def _describe(
        self,
        node: fx.Node,
        tensor: torch.Tensor | None,
        from_inputs: bool = False,
        from_weights: bool = False,
    ) -> None:
        sources = [facts(source) for source in node.all_input_nodes]
        from_inputs |= any(source.from_inputs for source in sources)
        from_weights |= any(source.from_weights for source in sources)
        line, function = _current_place()
        frames = self.frames.current(len(self.stack)) if self.frames and self.stack else ()
        origin = self.stack, line, from_inputs, from_weights
        known = Facts(None, None, *origin, None, function, _tracks_gradients(), frames)
        if tensor is not None:
            kept = not (from_inputs or from_weights or tensor.is_meta) and tensor.numel() <= SMALL
            value = tensor.clone() if kept else None
            known = dataclasses.replace(
                known, shape=tuple(tensor.shape), dtype=tensor.dtype, value=value
            )
        node.meta["facts"] = known
        if tensor is not None and self.observe:
            self.observe(node, tensor)


def _mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_mapped(item, function) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value)


class _PythonCalls(TorchFunctionMode):
    """Sees what never reaches the dispatcher: `tolist`, and the rounding in `torch.tensor`."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in UNDISPATCHED_READS:
            with unrecorded():
                outcome = func(*args, **kwargs)
                self.recorder.note_read(name, args[0], outcome)
                return outcome
        if self.recorder.own_limits:
            args = tuple(map(self.recorder.own_limit, args))
            kwargs = {key: self.recorder.own_limit(value) for key, value in kwargs.items()}
        if self.recorder.float64 and isinstance(kwargs.get("dtype"), torch.dtype):
            kwargs = {**kwargs, "dtype": _widened(kwargs["dtype"])}
        return func(*args, **kwargs)
