"""From a module to a spec that has been shown to compute the same thing.

Each way is tried in turn, and the first whose spec passes its check is kept:

    whole      every call has an op, on the one path that suits all the inputs that were tried
    partial    what has no op, or depends on a test of values, is opaque
    outline    each of the model's own parts is opaque
    closed     the model is one opaque node
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError
from nnspec.importing.checking import StandIn, check, recorded_calls
from nnspec.importing.modules.branches import deciding_tests, path_of, value_tests, variations
from nnspec.importing.modules.notes import (
    branch_notes,
    opaque_notes,
    training_notes,
    weight_notes,
)
from nnspec.importing.modules.partial import translate_around
from nnspec.importing.modules.regions import Region, Regions
from nnspec.importing.modules.scopes import scope_of
from nnspec.importing.modules.translate import Place, batch_axes, located, translate
from nnspec.importing.modules.trials import Example, Subject, Trial
from nnspec.importing.recover.pipeline import recover_spec
from nnspec.importing.recover.sizes import SizeBoundError
from nnspec.importing.recover.steps import Origin, Program
from nnspec.pytorch.capture import RunError


class Proved(NamedTuple):
    checked: Model
    text: str
    notes: list[str]
    difference: float


def import_module(
    module: nn.Module,
    example: Example,
    name: str | None = None,
    follow_branches: bool = False,
    strict: bool = False,
) -> Proved:
    job = _Import(Subject(module, example), name, follow_branches)
    try:
        return job.whole()
    except Exception:  # a fault of ours is no reason to withhold the picture either
        if strict:
            raise
    if job.varied:
        with suppress(Exception):
            return job.partial(lambda regions: [], job.paths()[0], [job.main, *job.varied])
    try:
        return job.partial(job.deciding_regions, job.main, [job.main])
    except Exception as error:
        reason = f"a finer translation failed: {_first_line(error)}"
    with suppress(Exception):
        return job.partial(lambda regions: regions.top_level(reason), job.main, [job.main])
    return job.partial(lambda regions: [regions.everything(reason)], job.main, [job.main])


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


class _Import:
    def __init__(self, subject: Subject, name: str | None, follow_branches: bool) -> None:
        # Run the module as it is, and then with weights that hide no branch.
        self.subject, self.module, self.name = subject, subject.module, name
        self.own = subject.own_run()
        if not self.own.captured.outputs:
            raise NnspecError("the module returns no tensor")
        self.main = subject.sensitive_run()
        self.follow_branches, self.varied = follow_branches, list[Trial]()
        if value_tests(self.main.captured) and not follow_branches:
            for variation in variations(self.main.inputs):
                with suppress(RunError):  # the module refuses such inputs
                    self.varied.append(subject.varied(self.main, variation))

    def paths(self) -> list[Trial]:
        """A run of each path that was taken. The longest is first, as a shortcut is not general."""
        paths = {path_of(trial.captured): trial for trial in reversed([self.main, *self.varied])}
        return [paths[path] for path in sorted(paths, key=len, reverse=True)]

    def axes(self, trial: Trial) -> dict[Place, int]:
        own = self.subject.varied(self.own, trial.variation) if trial.variation else self.own
        return batch_axes(trial.captured, own.captured)

    def whole(self) -> Proved:
        *first, last = self.paths()
        try:
            for trial in first:
                with suppress(NnspecError):
                    return self.along(trial)
            return self.along(last)
        except NnspecError as error:
            if tests := deciding_tests(self.main.captured, [x.captured for x in self.varied]):
                where = located(tests[0].stack, tests[0].line)
                message = f"the code {where} depends on the values of its input"
                raise NnspecError(f"{message}, and no one path suits them all") from error
            raise

    def along(self, trial: Trial) -> Proved:
        axes = self.axes(trial)
        program = translate(trial.captured, self.module, axes)
        origin, trials = self.origin(program, trial), [self.own, self.main, *self.varied]

        # Recover a spec that follows the input's size, if there is one.
        why = "the module takes no other size that was tried"
        if resized := self.subject.other_sizes(trial):
            try:
                others = [translate(other.captured, self.module, axes) for other in resized]
                return self.proved([program, *others], origin, [*trials, *resized])
            except SizeBoundError as error:
                why = str(error)
            except NnspecError:
                why = "the module changes with the size in a way that a spec cannot follow"

        # Otherwise, recover one for the example's size alone.
        origin = replace(origin, notes=[*origin.notes, f"The size is fixed: {why}."])
        return self.proved([program], origin, trials)

    def proved(self, programs: list[Program], origin: Origin, trials: list[Trial]) -> Proved:
        text, checked = recover_spec(programs, origin)
        difference = check(checked, self.module, trials)
        return Proved(checked, text, list(origin.notes), difference)

    def deciding_regions(self, regions: Regions) -> list[Region]:
        tests = deciding_tests(self.main.captured, [trial.captured for trial in self.varied])
        return [regions.of_test(test, "it branches on the values of its input") for test in tests]

    def partial(
        self, given: Callable[[Regions], list[Region]], chosen: Trial, trials: list[Trial]
    ) -> Proved:
        """Each opaque node must get what the module's code got, and then gives what that gave."""
        found = {x: translate_around(x.captured, self.module, self.axes(x), given) for x in trials}
        program = found[chosen].program
        origin = self.origin(program, chosen)
        origin = replace(origin, notes=[*opaque_notes(program), *origin.notes])
        text, checked = recover_spec([program], origin)
        if not checked.opaque:
            trials = [self.own, self.main, *self.varied]
        recorded = []
        for trial, (_, boundaries) in found.items():
            names = {name for boundary in boundaries for side in boundary for name, _ in side}
            recorded += recorded_calls(boundaries, self.subject.values_in(trial, names))
        stand_in = StandIn(recorded)
        difference = check(checked, self.module, trials, stand_in)
        return Proved(checked, text, list(origin.notes), difference)

    def origin(self, program: Program, trial: Trial) -> Origin:
        module = self.module
        notes = training_notes(trial.captured)
        if not any(step.op_name == "Opaque" for step in program.steps):
            notes += branch_notes(trial.captured, self.follow_branches)
        return Origin(
            root=scope_of("", module),
            source=f"{type(module).__module__}.{type(module).__name__}",
            input_names=self.subject.names,
            saved_keys=list(module.state_dict()),
            title=self.name,
            notes=notes + weight_notes(program, module),
        )
