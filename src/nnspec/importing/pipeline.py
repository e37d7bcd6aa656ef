"""From a module to a spec that has been shown to compute the same thing.

Each way is tried in turn, and the first whose spec passes its check is kept:

    whole      every call has an op, on the one path that suits all the inputs that were tried
    one by one the same, from a run of one sample, for code that loops over its batch
    partial    what has no op, or depends on a test of values, is opaque
    outline    each of the model's own parts is opaque
    closed     the model is one opaque node

Large images are first tried at a small size, and large models with most of their layers skipped.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from math import prod
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from nnspec.core.collecting import rare_collections
from nnspec.core.diagnostics import NnspecError
from nnspec.importing.checking import (
    MismatchError,
    Proof,
    check,
    precision,
    stand_in_for,
    tolerance,
)
from nnspec.importing.drafts import Draft, Options, Proved, held_against, with_training_notes
from nnspec.importing.enlarging import enlarged, held_at_own_size
from nnspec.importing.modules import notes
from nnspec.importing.modules.branches import deciding_tests, padded
from nnspec.importing.modules.consulted import consulted
from nnspec.importing.modules.docstrings import first_sentence
from nnspec.importing.modules.examples import Example, as_arguments
from nnspec.importing.modules.partial import translate_around
from nnspec.importing.modules.probing import Way
from nnspec.importing.modules.regions import Region, Regions
from nnspec.importing.modules.runs import Runs
from nnspec.importing.modules.saved import Saved
from nnspec.importing.modules.scopes import scope_of
from nnspec.importing.modules.translate import UntranslatedError, located, translate
from nnspec.importing.modules.trials import Trial
from nnspec.importing.modules.wrappers import initialised, runnable
from nnspec.importing.recover.pipeline import recover_spec
from nnspec.importing.recover.sizes import SizeBoundError
from nnspec.importing.recover.steps import Origin, Program
from nnspec.importing.thinning import like_copies, skipping
from nnspec.pytorch.capture import Read, facts

log = logging.getLogger(__name__)
MANY_PARAMETERS = 50_000_000
SOME_PARAMETERS, LARGE_RUN = 15_000_000, 50_000_000  # as costly, if a run makes so many numbers
COSTLY_RUN = 1_000_000_000  # numbers


@rare_collections()
def import_module(module: nn.Module, example: Any, options: Options) -> Proved:
    return draft_module(module, example, options).proved


def draft_module(module: nn.Module, example: Any, options: Options) -> Draft:
    if not isinstance(module, nn.Module):
        raise NnspecError(f"expected a torch.nn.Module, not a {type(module).__name__}")
    way = Way(follow_branches=options.follow_branches)
    log.info("running %s", type(module).__name__)
    if (count := _real_parameters(module)) > SOME_PARAMETERS:
        with suppress(Exception), prepared(module, example, way._replace(weightless=True)) as runs:
            if count > MANY_PARAMETERS or _numbers_made(runs.own) > LARGE_RUN:
                if runs.lists_samples:  # should this fail, it has opaque nodes, and runs are dear
                    way = way._replace(may_shrink=False, batches=False)
                return _proved_by_block(runs, options)
    with prepared(module, example, way) as runs:
        return with_training_notes(drafted(runs, options))


def _real_parameters(module: nn.Module) -> int:
    return sum(x.numel() for x in module.parameters() if not (is_lazy(x) or x.is_meta))


def _numbers_made(trial: Trial) -> int:
    calls = (node for node in trial.captured.graph.nodes if node.op == "call_function")
    return sum(prod(facts(x).shape or ()) for x in calls)


def _proved_by_block(runs: Runs, options: Options) -> Draft:
    """Makes the spec without weights, and then compares numbers with like copies skipped."""
    draft, module = drafted(runs, options._replace(strict=True)), runs.subject.module
    copies = like_copies(draft.proved.checked, module, runs.saved)
    log.info("comparing the outputs of each distinct block")
    with skipping(module, copies):
        way = runs.way._replace(weightless=False, may_shrink=draft.way.may_shrink)
        thin = Runs(module, runs.subject.example, runs.saved.of_what_is_left(module), way)
        trials = thin.usual
        if len(draft.programs) > 1:
            trials += [*thin.fitted_sizes(thin.main), *thin.held_out(thin.main)]
        if precision(thin.subject, trials) != torch.float64:
            raise NnspecError("a proof in less than float64 must be noted")
        proof = Proof(thin.subject, thin.saved, trials, draft.proof.folds, None, copies)
        if not draft.small:
            return with_training_notes(held_against(draft, proof))
        draft = replace(draft, small=held_against(draft.small, proof))
        return with_training_notes(held_at_own_size(draft, proof))


@contextmanager
def prepared(module: nn.Module, example: Any, way: Way) -> Iterator[Runs]:
    with runnable(module) as inner:
        arguments = as_arguments(inner, example)
    module = initialised(module, arguments)
    state = module.state_dict(keep_vars=True)
    with runnable(module) as inner:
        given = Example(inner, arguments).with_numbers_as_inputs(inner)
        yield Runs(inner, given, Saved(inner, state), way)


def drafted(runs: Runs, options: Options) -> Draft:
    if runs.subject.smaller:  # which only serves if every call has an op
        with suppress(Exception):
            return _Import(runs, options.name).whole_or_one_by_one()
        runs = runs.another_way(may_shrink=False)
    guessed = _Import(runs, options.name) if runs.has_constructs else None
    if guessed:  # experts and loops are guesses, so the run as it was comes next
        try:
            return guessed.whole_or_one_by_one()
        except Exception as error:
            # Without a body, that run has the same calls, and so lacks the same op.
            if isinstance(error, UntranslatedError) and not runs.has_bodies:
                if options.strict:
                    raise
                with suppress(Exception):
                    return guessed.finest_partial()
        runs = runs.another_way(constructs=False)
    job = _Import(runs, options.name)
    try:
        return job.whole_or_one_by_one()
    except Exception:  # a fault of ours is no reason to withhold the picture either
        if options.strict:
            raise
    log.info("finding the parts that have no op")
    if guessed:
        with suppress(Exception):
            return guessed.finest_partial()
    try:
        return job.finest_partial()
    except Exception as error:
        reason = f"a finer translation failed: {_first_line(error)}"
    with suppress(Exception):
        return job.partial(lambda found: found.top_level(reason))
    return job.partial(lambda found: [found.everything(reason)])


def origin_of(runs: Runs, title: str | None, remarks: Sequence[str]) -> Origin:
    module = runs.subject.module
    return Origin(
        root=scope_of(runs.saved.path(""), module),
        source=f"{type(module).__module__}.{type(module).__name__}".removeprefix("__main__."),
        input_names=runs.subject.example.names,
        saved_keys=list(runs.saved.state),
        tied_keys=runs.saved.tied_keys(),
        title=title,
        doc=first_sentence(vars(module).get("__doc__")),
        notes=remarks,
    )


def _tested(test: Read) -> str:
    return "its input" if test.from_inputs else "a weight"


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
                    return _Import(self.runs.of_one_sample, self.name).whole()
            raise

    def whole(self) -> Draft:
        """Tries each path that a run took, the longest first, since a shortcut is not general."""
        longest, *shorter = self.runs.paths()
        try:
            try:
                return self.along(longest)
            except NnspecError as error:
                # Another path seldom spares a missing op, which is not worth minutes to learn.
                is_costly = _numbers_made(longest) > COSTLY_RUN
                for trial in () if is_costly and isinstance(error, UntranslatedError) else shorter:
                    with suppress(NnspecError):
                        return self.along(trial)
                raise
        except MismatchError as error:
            others = [trial.captured for trial in self.runs.varied]
            if tests := deciding_tests(self.runs.main.captured, others):
                where = located(tests[0].stack, tests[0].line)
                message = f"the code {where} depends on the values of {_tested(tests[0])}"
                raise NnspecError(f"{message}, and no one path suits them all") from error
            raise

    def along(self, trial: Trial) -> Draft:
        runs, setting = self.runs, self.runs.setting(trial)

        @cache
        def program_of(run: Trial) -> Program:
            return runs.saved.rekeyed(translate(run.captured, setting))

        program = program_of(trial)  # before any other size is run, since it may have no op

        # Recover a spec that follows the input's size, if there is one.
        others = "too few other sizes" if runs.subject.smaller else "no other size that was tried"
        why = f"the module takes {others}"
        if fitted := runs.fitted_sizes(trial):
            try:
                programs = list(map(program_of, runs.at_each_size(trial)))
                return self.checked(programs, [*runs.usual, *fitted, *runs.held_out(trial)], trial)
            except SizeBoundError as error:
                why = str(error)
            except NnspecError:
                why = "the module changes with the size in a way that a spec cannot follow"

        # Otherwise, recover one for the example's size alone.
        draft = self.checked([program], runs.usual, trial, [f"The size is fixed: {why}."])
        if runs.subject.smaller:
            return enlarged(draft, program_of(runs.at_example_size(trial)))
        return draft

    def finest_partial(self) -> Draft:
        """A detector that returns a list of samples loops over them, and so is run on just one."""
        if self.runs.lists_samples:
            with suppress(Exception):
                single = _Import(self.runs.of_one_sample, self.name)
                return single.partial(single.deciding_regions, cut=True)
        return self.partial(self.deciding_regions, cut=True)

    def deciding_regions(self, regions: Regions) -> list[Region]:
        tests = deciding_tests(self.runs.main.captured, [x.captured for x in self.runs.varied])
        return [regions.of_test(x, f"it branches on the values of {_tested(x)}") for x in tests]

    def partial(self, given: Callable[[Regions], list[Region]], cut: bool = False) -> Draft:
        """Each opaque node must get what the module's code got, and then gives what that gave."""
        runs, main = self.runs, self.runs.main
        program, boundaries = translate_around(main.captured, runs.setting(main), given, cut)
        names = {name for boundary in boundaries for side in boundary for name, _ in side}
        main, values = self.subject.values_in(main, names)
        allowed = precision(self.subject, [main])
        stand_in = partial(stand_in_for, boundaries, values, main.batch, tolerance(allowed))
        trials, remarks = [main] if boundaries else runs.usual, notes.opaque_notes(program)
        return self.checked([runs.saved.rekeyed(program)], trials, main, remarks, stand_in)

    def checked(
        self,
        programs: list[Program],
        trials: list[Trial],
        trial: Trial,
        remarks: Sequence[str] = (),
        stand_in: Callable[[], Any] | None = None,
    ) -> Draft:
        """`trial` is the run that the first program was made from."""
        runs, subject = self.runs, self.subject
        deciding = list(consulted(trial.captured, runs.saved, programs[0]))
        remarks = [
            *remarks,
            *notes.consulted_notes(deciding),
            *notes.branch_notes(trial.captured, runs.way.follow_branches),
            *notes.input_notes(subject, trials),
            *notes.proof_notes(subject, trials, precision(subject, trials)),
            *notes.draw_notes(runs.training),
            *notes.weight_notes(programs[0], runs.saved),
        ]
        origin = replace(origin_of(runs, self.name, remarks), consulted=deciding)
        log.info("writing the spec")
        text, checked = recover_spec(programs, origin)
        log.info("comparing its outputs with the module's")
        proof = Proof(subject, runs.saved, trials, programs[0].output_folds, stand_in)
        proved = Proved(checked, text, remarks, check(checked, proof))
        # Another setting may test a mask that this one does not, and skip it if it is all ones.
        variation = trial.variation or (None if runs.way.follow_branches else padded)
        way = Way(runs.way.constructs, True, variation, trial.batch == 1, bool(subject.smaller))
        return Draft(runs, programs, origin, proof, proved, way)
