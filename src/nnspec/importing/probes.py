"""Runs a model without weights at other settings of its arguments, as it was run at the first."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError
from nnspec.importing.checking import Proof, check_shapes, same_steps
from nnspec.importing.drafts import Draft
from nnspec.importing.modules.examples import Example, as_arguments
from nnspec.importing.modules.places import in_any_layer, places
from nnspec.importing.modules.runs import Runs
from nnspec.importing.modules.saved import Saved
from nnspec.importing.modules.training import Training, compare_modes
from nnspec.importing.modules.translate import Setting, UntranslatedError, translate
from nnspec.importing.modules.trials import Subject, Trial
from nnspec.importing.modules.wrappers import runnable
from nnspec.importing.pipeline import prepared
from nnspec.importing.recover.family import Member
from nnspec.importing.recover.pipeline import recover_sketch
from nnspec.importing.recover.resizing import UnlikeError, at_other_sizes, is_same
from nnspec.importing.recover.steps import Program
from nnspec.pytorch.capture import RunError

Arguments = dict[str, Any]  # numbers, under the expressions that read them: `width`, `depths[0]`
RATE = re.compile("drop|rate|prob|stochastic|^p$")  # an argument that perhaps only training shows


@dataclass(frozen=True)
class Source:
    """A way to build a model, and an example for it, with some of its numbers changed."""

    build: Callable[[Arguments, bool], tuple[nn.Module, Any]]  # if true, weights are on meta
    arguments: Arguments
    variant: str | None = None


class Prober:
    def __init__(self, source: Source, like: Draft, free: bool) -> None:
        """With `free`, each probe is wanted at every input size that `like` was run at."""
        self.source, self.like, self.free = source, like, free

    def probe(self, arguments: Arguments) -> Member | None:
        """`None` if the model is the same as at the first setting. It raises if it does not run."""
        module, example = self.source.build(arguments, True)
        programs = None
        with suppress(UnlikeError, UntranslatedError):
            program, saved = self._lined_up(module, example, arguments)
            if is_same(program, self._first[0][0]):
                return None
            programs = at_other_sizes(program, self._first[0])
        if programs is None:
            with prepared(module, example, self.like.way) as runs:
                programs, saved = self._programs(runs, runs.setting(runs.main)), runs.saved
        origin, state = self.like.origin, saved.state
        known = (x for x in origin.consulted if x.key in state)
        consulted = [x._replace(shape=tuple(state[x.key].shape)) for x in known]
        origin = replace(
            origin, saved_keys=list(state), tied_keys=saved.tied_keys(), consulted=consulted
        )
        return Member(programs, origin, self.source.variant, arguments, is_probe=True)

    @cached_property
    def _first(self) -> tuple[list[Program], Setting, Runs]:
        with prepared(*self.source.build(self.source.arguments, True), self.like.way) as runs:
            setting = runs.setting(runs.main)
            return self._programs(runs, setting), setting, runs

    def _lined_up(
        self, module: nn.Module, example: Any, arguments: Arguments
    ) -> tuple[Program, Saved]:
        runs = self._first[2]
        if module.state_dict().keys() != runs.saved.state.keys():  # which spares a run
            raise UnlikeError
        with self._one_run(module, example) as (subject, saved, trial):
            setting = self._first[1]._replace(saved=saved)
            same_size = subject.example_shapes == runs.subject.example_shapes
            if saved.tensors.keys() != runs.saved.tensors.keys() or not same_size:
                raise UnlikeError
            changed = (name for name, x in arguments.items() if x != self.source.arguments[name])
            if any(map(RATE.search, changed)):
                with suppress(RunError):
                    trained = subject.again(trial, training=True).captured
                    setting = setting._replace(training=compare_modes(trial.captured, trained))
            return saved.rekeyed(translate(trial.captured, setting)), saved

    @contextmanager
    def _one_run(self, module: nn.Module, example: Any) -> Iterator[tuple[Subject, Saved, Trial]]:
        """At the example's size. All else about the way to run it is the first setting's."""
        runs, state = self._first[2], module.state_dict(keep_vars=True)
        with runnable(module) as inner:
            subject = replace(
                runs.subject, module=inner, example=Example(inner, as_arguments(inner, example))
            )
            yield (
                subject,
                Saved(inner, state),
                subject.again(runs.main, shapes=subject.example_shapes),
            )

    def _programs(self, runs: Runs, setting: Setting) -> list[Program]:
        trials = runs.at_each_size(runs.main) if self.free else [runs.at_example_size(runs.main)]
        return [runs.saved.rekeyed(translate(trial.captured, setting)) for trial in trials]

    def agrees(self, ours: Callable[[], Model], arguments: Arguments) -> bool | None:
        """Whether a spec has the module's steps, shapes and keys. `None` if that does not run."""
        with suppress(Exception), self._one_run(*self.source.build(arguments, True)) as found:
            (subject, saved, trial), setting = found, self._first[1]
            known = {in_any_layer(place): axis for place, axis in setting.axes.items()}
            general = {place: in_any_layer(place) for place in places(trial.captured).values()}
            axes = {place: known[like] for place, like in general.items() if like in known}
            setting = setting._replace(saved=saved, axes=axes, training=Training())
            program = saved.rekeyed(translate(trial.captured, setting))
            theirs = recover_sketch(program, self.like.origin)
            try:
                checked = ours()
                check_shapes(checked, Proof(subject, saved, [trial], program.output_folds))
            except NnspecError:
                return False
            return same_steps(checked, theirs)
        return None
