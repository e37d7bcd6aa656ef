"""Watches the dispatcher during a run, and adds a node for each call."""

from __future__ import annotations

import operator
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import fx, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from nnspec.core.walks import reachable
from nnspec.pytorch.capture.bindings import Bindings, ByTensor
from nnspec.pytorch.capture.borrowing import borrowed
from nnspec.pytorch.capture.conditions import PythonCalls, settings, widened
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
    value_sources,
)
from nnspec.pytorch.capture.steady import as_in_evaluation, settle_draw
from nnspec.pytorch.capture.views import as_if_contiguous
from nnspec.pytorch.memory import Turnover
from nnspec.pytorch.modules import typical_weight
from nnspec.pytorch.private import LightDispatchMode, OpOverload, schema, unrecorded

SMALL = 1 << 16  # a constant with at most this many elements keeps its value
PLUMBING = (f"{Path(torch.__file__).parent}{os.sep}", f"{Path(__file__).parent}{os.sep}")
DISPATCHED_READS = {"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"}
UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}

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
        recorder.frames = Frames(capture.__code__, PLUMBING, recorder.bindings.first_node)
    narrow = float64 and typical_weight(module).dtype != torch.float64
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
        stack.callback(recorder.release)
        stack.callback(recorder.bindings.undo_writes)
        stack.enter_context(register_module_forward_pre_hook(recorder.enter))
        stack.enter_context(register_module_forward_hook(recorder.leave, always_call=True))
        args, kwargs = recorder.take(inputs)
        recorder.adjust = adjust
        try:
            with PythonCalls(recorder.note_read, float64, narrow), recorder:
                returned = module(*args, **kwargs)
        except (Exception, SystemExit) as error:  # whatever the module's own code raises
            # In a variable it would be in a cycle, with this frame's copy of the weights.
            raise RunError(_failure(module, error)).of(recorder.captured) from error
        return recorder.finish(returned)


def _written(func: OpOverload, args: Any, kwargs: Any) -> list[torch.Tensor]:
    if torch.Tag.inplace_view in func.tags:
        return []
    named = named_arguments(func, args, kwargs)
    targets = [x.name for x in schema(func).arguments if x.alias_info and x.alias_info.is_write]
    return list(flatten([named[name] for name in targets]).values())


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
    return any(frame.f_code.co_filename == torch.autograd.function.__file__ for frame in frames)


def _failure(module: nn.Module, error: BaseException) -> str:
    where, step = "", error.__traceback__
    while step:
        if not (file := step.tb_frame.f_code.co_filename).startswith(PLUMBING):
            where = f" at {Line(file, step.tb_lineno)}"
        step = step.tb_next
    return f"running {type(module).__name__} failed{where}: {type(error).__name__}: {error}"


class _Recorder(LightDispatchMode):
    def __init__(
        self, module: nn.Module, observe: Observer | None, decompose: Collection[str], float64: bool
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.observe, self.decompose, self.float64 = observe, decompose, float64
        self.adjust: Adjuster | None = None
        self.steady = self.has_meta = False
        self.captured, self.bindings = Captured(), Bindings(self._add_call)
        self.turnover = Turnover()
        self.frames: Frames | None = None
        self.last_read: torch.Tensor | None = None
        self.paths = {id(part): path for path, part in module.named_modules()}
        self.stack: tuple[ModuleCall, ...] = ()
        self.counts: Counter[str] = Counter()
        self.stand_ins: ByTensor[torch.Tensor] = ByTensor()
        self.keys: ByTensor[str] = ByTensor()  # of the stand-ins for weights

    def take(self, inputs: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """Copies of the inputs as arguments and keywords, each with its placeholder."""

        def placed(name: str, leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            tensor = self._used(leaf).clone()
            node = self.captured.graph.placeholder(name if name.isidentifier() else f"x{name}")
            self.bindings.bind(node, tensor)
            self._describe(node, tensor, from_inputs=True)
            self.captured.inputs.append(node)
            return tensor

        given = map_leaves((inputs,) if isinstance(inputs, torch.Tensor) else inputs, placed)
        return ((), given) if isinstance(given, Mapping) else (given, {})

    def finish(self, returned: Any) -> Captured:
        """If no tensor is returned, the outputs are the last one that Python read."""
        found = self.captured
        if self.frames:
            self.frames.end_calls(0)
        tensors = flatten(returned) or flatten(returned, objects=True) or flatten(self.last_read)
        found.results = {name: self._used(x).clone() for name, x in tensors.items()}
        found.outputs = {name: self._node(self._used(x)) for name, x in tensors.items()}
        self._describe(found.graph.output(found.outputs), None)
        if self.last_read is not None and tensors.get("") is self.last_read:
            found.reads = [read for read in found.reads if read.node is not found.outputs[""]]
        return found

    def release(self) -> None:
        """It is in a cycle, so the run's weights and variables would wait for a collection."""
        self.stand_ins, self.frames, self.last_read = ByTensor(), None, None
        self.captured = Captured()
        self.bindings.backups.clear()

    def enter(self, module: nn.Module, args: Any) -> None:
        if (path := self.paths.get(id(module))) is not None:
            if self.frames:
                self.frames.enter_module(len(self.stack))
            call = ModuleCall(path, module, self.counts[path])
            self.stack += (call,)
            self.counts[path] += 1
            self.captured.calls[call] = {}
            known = map(self.bindings.first_node, flatten(args).values())
            self.captured.arguments[call] = [node for node in known if node]

    def leave(self, module: nn.Module, _: Any, returned: Any) -> None:
        if self.stack and self.stack[-1].module is module:
            nodes = self.captured.calls[self.stack[-1]]
            for name, tensor in flatten(returned).items():
                nodes[name] = self.bindings.settled_node(tensor) or self._node_outside_a_call(
                    tensor
                )
            self.stack = self.stack[:-1]

    def _node_outside_a_call(self, tensor: torch.Tensor) -> fx.Node:
        with unrecorded():
            return self._node(self._used(tensor))

    def note_read(self, how: str, tensor: torch.Tensor, outcome: object) -> None:
        node, position = self._node(self._used(tensor)), len(self.captured.graph.nodes)
        line, varies = _current_place()[0], facts(node).from_inputs
        is_a_test = isinstance(outcome, bool) and facts(node).from_weights
        seen = str(outcome) if varies or is_a_test else ""
        if varies:
            self.last_read = tensor
        number = outcome if isinstance(outcome, float) else None
        read = Read(how, node, self.stack, line, varies, position, seen, number)
        self.captured.reads.append(read)
        if facts(node).from_weights and not varies:
            consulted = self.captured.consulted
            for source in reachable([node], value_sources):
                if source.op == "get_attr" and facts(source).from_weights:
                    name = str(source.target)
                    consulted[name] = consulted.get(name, False) or is_a_test

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, operands = func.overloadpacket.__name__, list[torch.Tensor]()
        if name in self.decompose:
            with self:
                result = func.decompose(*args, **kwargs or {})
            if result is not NotImplemented:
                return result
        args, node_args = self._arguments(args, operands)
        kwargs, node_kwargs = self._keywords(kwargs or {}, operands)
        if name in DISPATCHED_READS:
            outcome = func(*args, **kwargs)
            for operand in operands:
                self.note_read("bool" if name == "is_nonzero" else name, operand, outcome)
            return outcome
        is_mutable = schema(func).is_mutable
        written = _written(func, args, kwargs) if is_mutable else []
        for tensor in written:
            self.bindings.back_up(tensor)
        if self.steady:
            args, kwargs = as_in_evaluation(func, args, kwargs)
        result = self._run(func, args, kwargs, operands, written)
        if name in UNINITIALISED:  # whatever the memory held would differ from run to run
            result.zero_()
        if not flatten(result) and not written:
            return result  # a question about a size or a type
        if not is_mutable and id(result) in map(id, operands):
            result = torch.ops.aten.alias(result)  # so that the operand keeps its own node
        if name == "as_strided" and (place := as_if_contiguous(result, args[0])):
            node_args, node_kwargs = (node_args[0], *place), {}  # a node has no layout in memory
        node = self.captured.graph.create_node("call_function", func, name=name)
        node.args, node.kwargs = node_args, node_kwargs  # spares fx's slow search for symbols
        if self.steady and isinstance(result, torch.Tensor):
            settle_draw(node, result)
        self._bind_results(node, written if result is None else result, written)
        return result

    def _arguments(self, values: Any, operands: list[torch.Tensor]) -> tuple[Any, Any]:
        """As the kernel gets them, and as the node does. It adds their tensors to `operands`."""
        used, recorded = [], []
        for value in values:
            other = value
            if isinstance(value, torch.Tensor):
                operands.append(value := self._used(value))
                other = self._node(value)
            elif isinstance(value, list | tuple):
                value, other = self._arguments(value, operands)
            elif isinstance(value, torch.dtype) and self.float64:
                value = other = widened(value)
            elif self.has_meta and isinstance(value, torch.device) and value == META:
                value = other = torch.device("cpu")  # what is made beside a weight still has values
            used.append(value)
            recorded.append(other)
        return (used, recorded) if isinstance(values, list) else (tuple(used), tuple(recorded))

    def _keywords(self, given: Mapping[str, Any], operands: list[torch.Tensor]) -> tuple[Any, Any]:
        used, recorded = self._arguments(given.values(), operands)
        return dict(zip(given, used, strict=True)), dict(zip(given, recorded, strict=True))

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
            self.bindings.bind(node, result, wrote=id(result) in map(id, written))
            self._describe(node, result)
            self.turnover.add(result)
        elif isinstance(result, list | tuple):
            self._describe(node, None)
            for index, part in enumerate(result):
                if flatten(part):
                    item = self.captured.graph.call_function(operator.getitem, (node, index))
                    self._bind_results(item, part, written)

    def _add_call(self, target: Any, operands: tuple[Any, ...], result: torch.Tensor) -> fx.Node:
        node = self.captured.graph.call_function(target, operands)
        self._describe(node, result)
        return node

    def _used(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor that takes this one's place in the run."""
        if (other := self.stand_ins.get(tensor)) is not None:
            return other
        if self.bindings.first_node(tensor) or self.keys.get(tensor):
            return tensor
        # A view of an ordinary tensor shares its version counter, so its stand-in needs one too.
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            other = tensor.double() if self.float64 and tensor.is_floating_point() else tensor
            other = self.adjust(other) if self.adjust else other
        if other is not tensor:
            self.stand_ins[tensor] = other
        return other

    def _node(self, tensor: torch.Tensor) -> fx.Node:
        """The node that has this tensor's present values."""
        if node := self.bindings.node(tensor):
            return node
        key = self.keys.get(tensor)
        if not key and (node := self.bindings.node_of_twin(tensor)):
            return node
        name = key or f"_constant{len(self.captured.attributes)}"
        self.captured.attributes[name] = tensor
        node = self.captured.graph.create_node(
            "get_attr", name, name=f"w{len(self.captured.attributes)}"
        )
        self.bindings.bind(node, tensor, foreign=True)
        self._describe(node, tensor, from_weights=bool(key))
        return node

    def _describe(
        self,
        node: fx.Node,
        tensor: torch.Tensor | None,
        from_inputs: bool = False,
        from_weights: bool = False,
    ) -> None:
        for source in map(facts, node.all_input_nodes):
            from_inputs |= source.from_inputs
            from_weights |= source.from_weights
        line, function, frames, gradients = None, "", (), True
        if node.op == "call_function":
            (line, function), gradients = _current_place(), _tracks_gradients()
        running = self.frames.current(len(self.stack)) if self.frames and line else frames
        shape, dtype, value = None, None, None
        if tensor is not None:
            shape, dtype = tuple(tensor.shape), tensor.dtype
            if not (from_inputs or from_weights or tensor.is_meta) and tensor.numel() <= SMALL:
                value = tensor.clone()
        origin = self.stack, line, from_inputs, from_weights
        node.meta["facts"] = Facts(shape, dtype, *origin, value, function, gradients, running)
        if tensor is not None and self.observe:
            self.observe(node, tensor)
