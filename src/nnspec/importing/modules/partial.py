"""Translates a run in which some calls have no op, with opaque nodes in their place."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from torch import fx, nn

from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import Fold, Operand
from nnspec.importing.modules.contents import Contents
from nnspec.importing.modules.regions import Region, Regions
from nnspec.importing.modules.translate import Setting, Translator, UntranslatedError
from nnspec.importing.recover.steps import Program, ScopedStep
from nnspec.pytorch.capture import Captured, facts
from nnspec.pytorch.dtypes import dtype_of


class Boundary(NamedTuple):
    """What enters and leaves an opaque node: tensors of the run by name, with their folds."""

    operands: list[tuple[str, Fold | None]]
    results: list[tuple[str, Fold | None]]


class Partial(NamedTuple):
    program: Program
    boundaries: list[Boundary]


def translate_around(
    captured: Captured, setting: Setting, given: Callable[[Regions], list[Region]], cut: bool
) -> Partial:
    """`given` picks the regions that are opaque even if their calls have ops.

    With `cut`, a region that holds several modules is a node for each.
    """
    first = _PartialTranslator(captured, setting, cut)
    partial = first.translate(first.regions.joined(given(first.regions)))
    joined = first.regions.joined(first.made)
    if joined == first.made:
        return partial
    return _PartialTranslator(captured, setting, cut).translate(joined)


class _PartialTranslator(Translator):
    def __init__(self, captured: Captured, setting: Setting, cut: bool) -> None:
        super().__init__(captured, setting)
        self.cut = cut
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
        self.made.append(region)
        for piece in self.regions.pieces(region) if self.cut else [region]:
            self._add_piece(piece)

    def _add_piece(self, region: Region) -> None:
        regions = self.regions
        for node in regions.members(region):
            self.done[node] = NnspecError(region.reason)
        if not (results := regions.results(region)):
            return
        nodes = [x for x in regions.operands(region) if isinstance(self.done.get(x), Operand)]
        self.reader = None
        operands = [self.operand(x) for x in nodes]
        folds = [regions.fold(x) for x in results]
        contents = Contents(regions, region)
        arguments = {"source": contents.source, **_described(results, folds)}
        if flops := regions.flops(region):
            arguments["flop_count"] = flops
        outer, self.add.scope = self.add.scope, self.scopes.of_modules(regions.stack(region))
        made = self.add.emit("Opaque", operands, None, **arguments, reason=region.reason)
        self.add.scope, made[0].port.step.doc = outer, contents.doc()
        for node, fold, result in zip(results, folds, made, strict=True):
            self.done[node] = Operand(result.port, fold or Fold(batch=self.setting.batch))
        entering = [(x.name, operand.fold) for x, operand in zip(nodes, operands, strict=True)]
        leaving = [(x.name, fold) for x, fold in zip(results, folds, strict=True)]
        self.steps[made[0].port.step] = region, Boundary(entering, leaving)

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
