"""Runs a model without weights at other settings of its arguments, as it was run at the first."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError
from nnspec.importing.checking import Proof, check_shapes, same_steps
from nnspec.importing.modules.examples import Example, as_arguments
from nnspec.importing.modules.runs import Runs
from nnspec.importing.modules.saved import Saved
from nnspec.importing.modules.training import Training, compare_modes
from nnspec.importing.modules.translate import Setting, translate
from nnspec.importing.modules.wrappers import runnable
from nnspec.importing.pipeline import Draft, origin_of, prepared
from nnspec.importing.recover.family import Member
from nnspec.importing.recover.pipeline import recover_sketch
from nnspec.importing.recover.resizing import UnlikeError, at_other_sizes, is_same
from nnspec.importing.recover.steps import Program
from nnspec.pytorch.capture import RunError

Arguments = dict[str, Any]  # numbers, under the expressions that read them: `width`, `depths[0]`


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
        with suppress(UnlikeError, NnspecError):
            program, saved = self._in_one_run(module, example, arguments)
            if is_same(program, self._first[0][0]):
                return None
            programs = at_other_sizes(program, self._first[0])
        if programs is None:
            with prepared(module, example, self.like.way) as runs:
                programs, saved = self._programs(runs, runs.setting(runs.main)), runs.saved
        origin = replace(
            self.like.origin, saved_keys=list(saved.state), tied_keys=saved.tied_keys()
        )
        return Member(programs, origin, self.source.variant, arguments, is_probe=True)

    @cached_property
    def _first(self) -> tuple[list[Program], Setting, Runs]:
        with self._runs(self.source.arguments) as runs:
            setting = runs.setting(runs.main)
            return self._programs(runs, setting), setting, runs

    def _in_one_run(
        self, module: nn.Module, example: Any, arguments: Arguments
    ) -> tuple[Program, Saved]:
        """It takes all else from the first setting, which holds if the two have the same layers."""
        _, setting, runs = self._first
        state = module.state_dict(keep_vars=True)
        with runnable(module) as inner:
            saved, given = Saved(inner, state), Example(inner, as_arguments(inner, example))
            shapes = [[x.shape for x in each.tensors] for each in (given, runs.subject.example)]
            if saved.tensors.keys() != runs.saved.tensors.keys() or shapes[0] != shapes[1]:
                raise UnlikeError
            subject = replace(runs.subject, module=inner, example=given)
            trial = subject.again(runs.main, shapes=subject.example_shapes)
            setting = setting._replace(saved=saved)
            changed = (x for name, x in arguments.items() if x != self.source.arguments[name])
            if float in map(type, changed):  # it may be a rate that only training shows
                with suppress(RunError):
                    trained = subject.again(trial, training=True).captured
                    setting = setting._replace(training=compare_modes(trial.captured, trained))
            return saved.rekeyed(translate(trial.captured, setting)), saved

    def _programs(self, runs: Runs, setting: Setting) -> list[Program]:
        trials = runs.at_each_size(runs.main) if self.free else [runs.at_example_size(runs.main)]
        return [runs.saved.rekeyed(translate(trial.captured, setting)) for trial in trials]

    def agrees(self, ours: Callable[[], Model], arguments: Arguments) -> bool | None:
        """Whether a spec has the module's steps, shapes and keys. `None` if that does not run."""
        with suppress(Exception), self._runs(arguments) as runs:
            trial = runs.at_example_size(runs.main)
            setting = runs.setting(runs.main, Training())
            program = runs.saved.rekeyed(translate(trial.captured, setting))
            theirs = recover_sketch(program, origin_of(runs, None, []))
            try:
                checked = ours()
                check_shapes(
                    checked, Proof(runs.subject, runs.saved, [trial], program.output_folds)
                )
            except NnspecError:
                return False
            return same_steps(checked, theirs)
        return None

    @contextmanager
    def _runs(self, arguments: Arguments) -> Iterator[Runs]:
        with prepared(*self.source.build(arguments, True), self.like.way) as runs:
            yield runs
