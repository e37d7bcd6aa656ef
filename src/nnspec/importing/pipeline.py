"""From a module to a spec that has been shown to compute the same thing.

Each way is tried in turn, and the first whose spec passes its check is kept:

    whole      every call has an op, on the one path that suits all the inputs that were tried
    one by one the same, from a run of one sample, for code that loops over its batch
    partial    what has no op, or depends on a test of values, is opaque
    outline    each of the model's own parts is opaque
    closed     the model is one opaque node
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError
from nnspec.importing.checking import (
    MismatchError,
    Proof,
    check,
    precision,
    stand_in_for,
    tolerance,
)
from nnspec.importing.modules import notes
from nnspec.importing.modules.branches import deciding_tests, padded
from nnspec.importing.modules.examples import Example, as_arguments
from nnspec.importing.modules.partial import translate_around
from nnspec.importing.modules.regions import Region, Regions
from nnspec.importing.modules.runs import Runs, Way
from nnspec.importing.modules.saved import Saved
from nnspec.importing.modules.scopes import scope_of
from nnspec.importing.modules.translate import located, translate
from nnspec.importing.modules.trials import Trial
from nnspec.importing.modules.wrappers import initialised, runnable
from nnspec.importing.recover.pipeline import recover_spec
from nnspec.importing.recover.sizes import SizeBoundError
from nnspec.importing.recover.steps import Origin, Program
from nnspec.importing.stepping import training_difference

log = logging.getLogger(__name__)


class Proved(NamedTuple):
    checked: Model
    text: str
    notes: list[str]
    difference: float


class Options(NamedTuple):
    name: str | None = None
    follow_branches: bool = False
    strict: bool = False


@dataclass
class Draft:
    """A spec that has passed its check, with all that it was made from."""

    runs: Runs
    programs: list[Program]  # at each size that its formulas were fitted to
    origin: Origin
    proof: Proof
    proved: Proved
    way: Way  # of running another setting of the model, so that it takes the same path


def import_module(module: nn.Module, example: Any, options: Options) -> Proved:
    with prepared(module, example, options) as runs:
        return with_training_notes(drafted(runs, options)).proved


@contextmanager
def prepared(
    module: nn.Module, example: Any, options: Options, way: Way | None = None
) -> Iterator[Runs]:
    if not isinstance(module, nn.Module):
        raise NnspecError(f"expected a torch.nn.Module, not a {type(module).__name__}")
    with runnable(module) as inner:
        arguments = as_arguments(inner, example)
    module = initialised(module, arguments)
    state = module.state_dict(keep_vars=True)
    with runnable(module) as inner:
        if way is None:
            log.info("running %s", type(inner).__name__)
        given = Example(inner, arguments).with_numbers_as_inputs(inner)
        yield Runs(
            inner, given, Saved(inner, state), way or Way(follow_branches=options.follow_branches)
        )


def drafted(runs: Runs, options: Options) -> Draft:
    guessed = _Import(runs, options.name) if runs.has_constructs else None
    if guessed:  # experts and loops are guesses, so the run as it was comes next
        with suppress(Exception):
            return guessed.whole_or_one_by_one()
        runs = runs.without_constructs()
    job = _Import(runs, options.name)
    try:
        return job.whole_or_one_by_one()
    except Exception:  # a fault of ours is no reason to withhold the picture either
        if options.strict:
            raise
    log.info("finding the parts that have no op")
    if guessed:
        with suppress(Exception):
            return guessed.partial(guessed.deciding_regions)
    try:
        return job.partial(job.deciding_regions)
    except Exception as error:
        reason = f"a finer translation failed: {_first_line(error)}"
    with suppress(Exception):
        return job.partial(lambda found: found.top_level(reason))
    return job.partial(lambda found: [Region(0, len(found.nodes) - 1, reason)])


def with_training_notes(draft: Draft) -> Draft:
    """Says so at the head of the spec, if a step of training is not the module's."""
    proved, runs = draft.proved, draft.runs
    if proved.checked.opaque or not runs.subject.has_values or not runs.saved.tensors:
        return draft
    log.info("comparing a step of training")
    trial = min(draft.proof.trials, key=lambda x: (not x.weights, sum(i.numel() for i in x.inputs)))
    training = runs.training
    if runs.training_failure:
        note = f"Training was not compared, since {runs.training_failure}."
    elif not training.outputs:
        note = "In training the module returns other outputs, which the spec does not have."
    elif why := training_difference(proved.checked, draft.proof, trial, training.outputs):
        note = f"Training is not as in the module: {why}."
    else:
        return draft
    origin = replace(draft.origin, notes=[*draft.origin.notes, note])
    text, checked = recover_spec(draft.programs, origin)
    proved = Proved(checked, text, list(origin.notes), proved.difference)
    return replace(draft, origin=origin, proved=proved)


def origin_of(runs: Runs, title: str | None, remarks: Sequence[str]) -> Origin:
    module = runs.subject.module
    return Origin(
        root=scope_of(runs.saved.path(""), module),
        source=f"{type(module).__module__}.{type(module).__name__}",
        input_names=runs.subject.example.names,
        saved_keys=list(runs.saved.state),
        tied_keys=runs.saved.tied_keys(),
        title=title,
        notes=remarks,
    )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


class _Import:
    def __init__(self, runs: Runs, name: str | None) -> None:
        self.runs, self.subject, self.name = runs, runs.subject, name

    def whole_or_one_by_one(self) -> Draft:
        try:
            return self.whole()
        except Exception:
            if self.runs.main.batch > 1:
                with suppress(Exception):
                    return _Import(self.runs.of_one_sample(), self.name).whole()
            raise

    def whole(self) -> Draft:
        """Tries each path that a run took, the longest first, since a shortcut is not general."""
        longest, *shorter = self.runs.paths()
        try:
            try:
                return self.along(longest)
            except NnspecError:
                for trial in shorter:
                    with suppress(NnspecError):
                        return self.along(trial)
                raise
        except MismatchError as error:
            others = [trial.captured for trial in self.runs.varied]
            if tests := deciding_tests(self.runs.main.captured, others):
                where = located(tests[0].stack, tests[0].line)
                message = f"the code {where} depends on the values of its input"
                raise NnspecError(f"{message}, and no one path suits them all") from error
            raise

    def along(self, trial: Trial) -> Draft:
        runs, setting = self.runs, self.runs.setting(trial)
        program = runs.saved.rekeyed(translate(trial.captured, setting))
        drafted_with = partial(self.checked, trial=trial)

        # Recover a spec that follows the input's size, if there is one.
        why = "the module takes no other size that was tried"
        if fitted := runs.fitted_sizes(trial):
            try:
                others = [runs.saved.rekeyed(translate(x.captured, setting)) for x in fitted]
                return drafted_with(
                    [program, *others], [*runs.usual, *fitted, *runs.held_out(trial)]
                )
            except SizeBoundError as error:
                why = str(error)
            except NnspecError:
                why = "the module changes with the size in a way that a spec cannot follow"

        # Otherwise, recover one for the example's size alone.
        return drafted_with([program], runs.usual, [f"The size is fixed: {why}."])

    def deciding_regions(self, regions: Regions) -> list[Region]:
        tests = deciding_tests(self.runs.main.captured, [x.captured for x in self.runs.varied])
        return [regions.of_test(test, "it branches on the values of its input") for test in tests]

    def partial(self, given: Callable[[Regions], list[Region]]) -> Draft:
        """Each opaque node must get what the module's code got, and then gives what that gave."""
        runs, main = self.runs, self.runs.main
        program, boundaries = translate_around(main.captured, runs.setting(main), given)
        names = {name for boundary in boundaries for side in boundary for name, _ in side}
        values, allowed = self.subject.values_in(main, names), precision(self.subject, [main])
        stand_in = stand_in_for(boundaries, values, main.batch, tolerance(allowed))
        trials, remarks = [main] if boundaries else runs.usual, notes.opaque_notes(program)
        return self.checked([runs.saved.rekeyed(program)], trials, remarks, main, stand_in)

    def checked(
        self,
        programs: list[Program],
        trials: list[Trial],
        remarks: Sequence[str] = (),
        trial: Trial | None = None,
        stand_in: Callable[..., Any] | None = None,
    ) -> Draft:
        """`trial` is the run that the first program was made from."""
        runs, subject, trial = self.runs, self.subject, trial or self.runs.main
        remarks = [
            *remarks,
            *notes.branch_notes(trial.captured, runs.way.follow_branches),
            *notes.input_notes(subject, trials),
            *notes.proof_notes(subject, trials, precision(subject, trials)),
            *notes.draw_notes(runs.training),
            *notes.weight_notes(programs[0], runs.saved),
        ]
        origin = origin_of(runs, self.name, remarks)
        log.info("writing the spec")
        text, checked = recover_spec(programs, origin)
        log.info("comparing its outputs with the module's")
        proof = Proof(subject, runs.saved, trials, programs[0].output_folds, stand_in)
        proved = Proved(checked, text, remarks, check(checked, proof))
        # Another setting may test a mask that this one does not, and skip it if it is all ones.
        variation = trial.variation or (None if runs.way.follow_branches else padded)
        way = Way(runs.way.constructs, True, variation, trial.batch == 1)
        return Draft(runs, programs, origin, proof, proved, way)
