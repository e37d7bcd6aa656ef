"""The runs that an import is made from and held against. Each is made when it is first needed."""

from __future__ import annotations

import copy
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from torch import nn

from nnspec.core.diagnostics import NnspecError
from nnspec.importing.modules.batch import BATCH
from nnspec.importing.modules.branches import outcomes, path_of, value_tests, variations
from nnspec.importing.modules.constructs import Marker
from nnspec.importing.modules.consulted import other_weights
from nnspec.importing.modules.examples import Example
from nnspec.importing.modules.places import Place, batch_axes
from nnspec.importing.modules.probing import OtherSizes, Way, first_run, other_sizes
from nnspec.importing.modules.saved import Saved
from nnspec.importing.modules.training import Training, compare_modes
from nnspec.importing.modules.translate import Setting
from nnspec.importing.modules.trials import Trial, Weights
from nnspec.pytorch.capture import RunError

log = logging.getLogger(__name__)


class Runs:
    def __init__(self, module: nn.Module, example: Example, saved: Saved, way: Way) -> None:
        # Run the module as it is, and then with weights that hide no branch.
        self.saved, self.way = saved, way
        self.subject, self.own = first_run(module, example, way)
        if not self.own.captured.outputs:
            raise NnspecError("the module returns no tensor, and reads none")
        self.batched: list[Trial] = []  # of several samples, if `main` has only one
        self.training_failure = ""
        self.sizes: dict[int, OtherSizes] = {}
        self.axes: dict[Trial, Mapping[Place, int]] = {}
        self.varied = self._varied()

    @cached_property
    def main(self) -> Trial:
        trial = self._sensitive_run()
        if self.way.one_sample and trial.batch > 1:
            single = self.subject.again(trial, batch=1)
            if trial.captured.results.keys() == single.captured.results.keys():
                self.batched = [trial]
            return single
        return trial

    def _sensitive_run(self) -> Trial:
        subject = self.subject
        for batch in (BATCH, 1) if subject.has_batch and self.way.batches else (1,):
            with suppress(RunError):
                return subject.again(self.own, batch=batch, weights=self._weights(batch))
        with suppress(RunError):
            return subject.again(self.own, batch=BATCH if subject.has_batch else 1)
        return self.own

    def _weights(self, batch: int) -> Weights:
        try:
            return self.subject.sensitive_weights(batch)
        except Exception as error:  # whatever the module's own code raises
            raise RunError(str(error)) from error

    def _varied(self) -> list[Trial]:
        found = []
        if not self.way.follow_branches and any(
            value_tests(x.captured) for x in (self.main, self.own)
        ):
            log.info("trying inputs that may take other branches")
            for variation in variations(self.main.inputs):
                with suppress(RunError):  # the module refuses such inputs
                    found.append(self.subject.again(self.main, variation=variation))
        for weights in () if self.way.follow_branches else other_weights(self.main, self.saved):
            with suppress(RunError):
                trial = self.subject.again(self.main, weights=weights)
                if outcomes(trial.captured) != outcomes(self.main.captured):
                    found.append(trial)
        return found

    @property
    def has_constructs(self) -> bool:
        return self.main.has_constructs

    @property
    def has_bodies(self) -> bool:
        """Whether experts or a loop were found, and not only idioms."""
        return any(isinstance(node.target, Marker) for node in self.main.captured.graph.nodes)

    def another_way(self, **changes: Any) -> Runs:
        subject = self.subject
        return Runs(subject.module, subject.example, self.saved, self.way._replace(**changes))

    def at_example_size(self, trial: Trial) -> Trial:
        return self.subject.without_weights(trial) if self.subject.smaller else trial

    @property
    def lists_samples(self) -> bool:
        """Whether each sample has outputs of its own."""
        return self.own.captured.results.keys() != self.main.captured.results.keys()

    @cached_property
    def of_one_sample(self) -> Runs:
        """A spec from these must still equal the batched runs, if those have the same outputs."""
        single = copy.copy(self)
        single.main, single.sizes, single.axes = self.subject.again(self.main, batch=1), {}, {}
        single.varied = [self.subject.again(trial, batch=1) for trial in self.varied]
        if self.main.captured.results.keys() == single.main.captured.results.keys():
            single.batched = [self.main, *self.varied]
        return single

    @property
    def usual(self) -> list[Trial]:
        """All that are of the example's size."""
        return [self.own, self.main, *self.varied, *self.batched]

    def paths(self) -> list[Trial]:
        """A run for each path that was taken, the longest first."""
        paths = {path_of(trial.captured): trial for trial in reversed([self.main, *self.varied])}
        return [paths[path] for path in sorted(paths, key=len, reverse=True)]

    def fitted_sizes(self, like: Trial) -> list[Trial]:
        if id(like) not in self.sizes:
            self.sizes[id(like)] = other_sizes(self.subject, like)
        return self.sizes[id(like)].fitted

    def at_each_size(self, like: Trial) -> list[Trial]:
        """The runs that a spec with free sizes is made from. The example's comes first."""
        small = [like] if self.subject.smaller else []
        return [self.at_example_size(like), *small, *self.fitted_sizes(like)]

    def held_out(self, like: Trial) -> list[Trial]:
        return self.sizes[id(like)].held_out()

    @cached_property
    def training(self) -> Training:
        longest = self.paths()[0]
        try:
            trained = self._calls_of(longest, training=True)
        except RunError as error:
            self.training_failure = f"the module then raises {type(error.__cause__).__name__}"
            return Training()
        return compare_modes(longest.captured, trained.captured)

    def _calls_of(self, trial: Trial, **changes: Any) -> Trial:
        """A run whose numbers are not wanted. Unless its calls follow them, it needs no weights."""
        if not value_tests(trial.captured):
            with suppress(RunError):
                return self.subject.again(trial, weights=self.subject.blanks, **changes)
        return self.subject.again(trial, **changes)

    def setting(self, trial: Trial, training: Training | None = None) -> Setting:
        """For translating `trial`, and the same run at other sizes."""
        if trial not in self.axes:
            self.axes[trial] = self._batch_axes(trial)
        folds, axes = self.subject.folds(trial.batch), self.axes[trial]
        return Setting(
            self.saved, trial.batch, folds, axes, training or self.training, self._output_axes()
        )

    def _batch_axes(self, trial: Trial) -> Mapping[Place, int]:
        """From a run that differs only in its number of samples."""
        if self.batched:
            alike = (x for x in self.batched if x.variation == trial.variation)
            other = next(alike, None) or self.subject.again(
                self.batched[0], variation=trial.variation
            )
            return batch_axes(trial.captured, trial.batch, other.captured, other.batch)
        own = self.own
        if trial.variation != own.variation:
            own = self.subject.again(own, variation=trial.variation)
        if trial.batch > 1 and path_of(own.captured) != path_of(trial.captured):
            with suppress(RunError):  # some code takes a shortcut for one sample
                own = self._calls_of(trial, batch=BATCH + 1)
        return batch_axes(trial.captured, trial.batch, own.captured, own.batch)

    def _output_axes(self) -> dict[str, int]:
        found = {}
        for name, many in self.batched[0].captured.results.items() if self.batched else ():
            pairs = zip(many.shape, self.main.captured.results[name].shape, strict=False)
            if moved := [axis for axis, (size, single) in enumerate(pairs) if size != single]:
                found[name] = moved[0]
        return found
