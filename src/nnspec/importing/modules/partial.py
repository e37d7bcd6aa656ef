"""Translates a run in which some calls have no op, with opaque nodes in their place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple

from torch import fx, nn

from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import Fold, Operand
from nnspec.importing.modules.regions import Region, Regions
from nnspec.importing.modules.translate import Setting, Translator, UntranslatedError
from nnspec.importing.recover.steps import Program, ScopedStep
from nnspec.pytorch.capture import Captured, Facts, facts
from nnspec.pytorch.capture.record import ModuleCall
from nnspec.pytorch.dtypes import dtype_of

NOTABLE = ("topk", "sort", "argsort", "grid_sampler_2d")  # and all from outside torch
OWN_LIBRARIES, MOST_NAMED = ("aten", "prim", "prims"), 8


class Boundary(NamedTuple):
    """What enters and leaves an opaque node: tensors of the run by name, with their folds."""

    operands: list[tuple[str, Fold | None]]
    results: list[tuple[str, Fold | None]]


class Partial(NamedTuple):
    program: Program
    boundaries: list[Boundary]


def translate_around(
    captured: Captured, setting: Setting, given: Callable[[Regions], list[Region]]
) -> Partial:
    """`given` picks the regions that are opaque even if their calls have ops."""
    first = _PartialTranslator(captured, setting)
    partial = first.translate(first.regions.joined(given(first.regions)))
    joined = first.regions.joined(first.made)
    if joined == first.made:
        return partial
    return _PartialTranslator(captured, setting).translate(joined)


class _PartialTranslator(Translator):
    def __init__(self, captured: Captured, setting: Setting) -> None:
        super().__init__(captured, setting)
        folds = dict(zip(captured.inputs, setting.folds, strict=True))
        self.regions = Regions(captured, self.values.fixed, self.axes, folds, setting.batch)
        self.made: list[Region] = []
        self.waiting: list[Region] = []
        self.steps: dict[ScopedStep, tuple[Region, Boundary]] = {}

    def translate(self, regions: Sequence[Region]) -> Partial:
        self.waiting = list(regions)
        program = self.run()
        kept = {step: self.steps[step] for step in program.steps if step in self.steps}
        self._count_parameters(program, {step: region for step, (region, _) in kept.items()})
        return Partial(program, [boundary for _, boundary in kept.values()])

    def visit(self, node: fx.Node) -> None:
        position = self.regions.position[node]
        if self.made and position <= self.made[-1].end and node in self.regions.varying:
            return None
        if self.waiting and position >= self.waiting[0].start and node in self.regions.varying:
            region = self.waiting.pop(0)
            floor = self.made[-1].end + 1 if self.made else 0
            if region.start < floor:
                region = self.regions.closed(Region(floor, max(floor, region.end), region.reason))
            self._add_opaque(region)
            return self.visit(node)
        super().visit(node)
        failure = self.done[node]
        if (
            isinstance(failure, NnspecError)
            and node in self.regions.needed
            and node in self.regions.varying
        ):
            reason = failure.reason if isinstance(failure, UntranslatedError) else str(failure)
            floor = self.made[-1].end + 1 if self.made else 0
            self._add_opaque(self.regions.around(node, reason, floor))
        return None

    def _add_opaque(self, region: Region) -> None:
        regions = self.regions
        self.made.append(region)
        for node in regions.members(region):
            self.done[node] = NnspecError(region.reason)
        if not (results := regions.results(region)):
            return
        nodes = [x for x in regions.operands(region) if isinstance(self.done.get(x), Operand)]
        self.reader = None
        operands = [self.operand(x) for x in nodes]
        folds = [regions.fold(x) for x in results]
        arguments = {"source": self._source(region), **_described(results, folds)}
        if flops := regions.flops(region):
            arguments["flop_count"] = flops
        outer, self.add.scope = self.add.scope, self.scopes.of_modules(regions.stack(region))
        made = self.add.emit("Opaque", operands, None, **arguments, reason=region.reason)
        self.add.scope, made[0].port.step.doc = outer, self._contents(region)
        for node, fold, result in zip(results, folds, made, strict=True):
            self.done[node] = Operand(result.port, fold or Fold(batch=self.setting.batch))
        entering = [(x.name, operand.fold) for x, operand in zip(nodes, operands, strict=True)]
        leaving = [(x.name, fold) for x, fold in zip(results, folds, strict=True)]
        self.steps[made[0].port.step] = region, Boundary(entering, leaving)

    def _source(self, region: Region) -> str:
        if region.call:
            return type(region.call.module).__name__
        members = [facts(x) for x in self.regions.members(region)]
        if not self.regions.weight_keys(region) and (helper := _main_helper(members)):
            return helper.co_name.lstrip("_")
        if classes := list(dict.fromkeys(map(_class_name, self.regions.calls_within(region)))):
            return ", ".join(classes[:3]) + (" and more" if classes[3:] else "")
        function = members[0].function
        return function if function[:1].isidentifier() else _class_name(members[0].stack[-1])

    def _contents(self, region: Region) -> str:
        """The modules in it, and the functions that a reader would look for."""
        names = list(map(_class_name, self.regions.calls_within(region)))
        for node in self.regions.members(region):
            library, function, *_ = f"{node.target}..".split(".")
            if function in NOTABLE or (function.isidentifier() and library not in OWN_LIBRARIES):
                names.append(function)
        # With random weights, a function may find nothing to work on, and so skip these.
        helper = _main_helper([facts(node) for node in self.regions.members(region)])
        names += [x for x in helper.co_names if x.endswith("nms")] if helper and not names else []
        said = self._source(region)
        found = [name for name in dict.fromkeys(names) if name not in said][:MOST_NAMED]
        innermost = dict.fromkeys(facts(node).stack[-1] for node in self.regions.members(region))
        layers = Counter(_class_name(x) for x in innermost if _is_a_layer(x) and x != region.call)
        found = [name for name in found if name not in layers]
        found += [name if times == 1 else f"{times} × {name}" for name, times in layers.items()]
        return f"Runs {', '.join(found[: 2 * MOST_NAMED])}." if found else ""

    def _count_parameters(self, program: Program, regions: Mapping[ScopedStep, Region]) -> None:
        """Each parameter counts once: with the ops that use it, or else with its first region."""
        parameters = {key: x for key, x in self.keys.items() if isinstance(x, nn.Parameter)}
        used = (key for step in program.steps for key in step.weights.values())
        counted = {id(parameters[key]) for key in used if key in parameters}
        for step, region in regions.items():
            keys = (key for key in self.regions.weight_keys(region) if key in parameters)
            own = {
                id(x): x.numel() for x in map(parameters.__getitem__, keys) if id(x) not in counted
            }
            counted |= own.keys()
            step.hidden_keys = self.regions.weight_keys(region)
            if own:
                step.update(parameter_count=sum(own.values()))


def _class_name(call: ModuleCall) -> str:
    return type(call.module).__name__


def _is_a_layer(call: ModuleCall) -> bool:
    """One that has weights, and no modules inside it."""
    return bool(list(call.module.parameters())) and not list(call.module.children())


def _main_helper(members: list[Facts]) -> CodeType | None:
    """The function that `forward` calls, in the innermost module that makes most of these calls."""
    calls = Counter(frame.call for known in members for frame in known.frames)
    main = [call for call, count in calls.items() if 2 * count > len(members)]
    helpers = (call for call in main if call.is_helper and call.depth == main[-1].depth)
    return next((call.code for call in helpers), None)


def _described(results: list[fx.Node], folds: list[Fold | None]) -> dict[str, Any]:
    shapes: list[Shape] = []
    for node, fold in zip(results, folds, strict=True):
        real = facts(node).shape or ()
        shapes.append(fold.written(real) if fold else tuple(max(size, 1) for size in real))
    found: dict[str, Any] = {"shapes": tuple(shapes)}
    dtypes = tuple(dtype_of(facts(node).dtype) for node in results)
    if set(dtypes) != {"float"}:
        found["dtypes"] = dtypes
    if None in folds:
        found["per_sample"] = False
    return found
