"""A spec that has passed its check, and the further checks that it may be put to."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

from nnspec.compiler.graph.checked import Model
from nnspec.importing.checking import (
    Proof,
    check,
)
from nnspec.importing.modules.probing import Way
from nnspec.importing.modules.runs import Runs
from nnspec.importing.modules.trials import Trial
from nnspec.importing.recover.pipeline import recover_spec
from nnspec.importing.recover.steps import Origin, Program
from nnspec.importing.stepping import training_difference

log = logging.getLogger(__name__)
LARGEST_STEP = 200_000  # numbers in the inputs, beyond which one sample is trained on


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
    small: Draft | None = None  # the same at a small size, if its own is fixed and large


def held_against(draft: Draft, proof: Proof) -> Draft:
    proved = draft.proved._replace(difference=check(draft.proved.checked, proof))
    return replace(draft, proof=proof, proved=proved)


def with_training_notes(draft: Draft) -> Draft:
    """Says so at the head of the spec, if a step of training is not the module's."""
    proved, runs = draft.proved, draft.runs
    if proved.checked.opaque or not draft.proof.subject.has_values or not runs.saved.tensors:
        return draft
    log.info("comparing a step of training")
    compared = draft.small or draft
    trial = min(compared.proof.trials, key=lambda x: (-len(x.weights), _numbers_in(x)))
    if _numbers_in(trial) > LARGEST_STEP and trial.batch > 1:
        trial = compared.proof.subject.with_one_sample(trial)
    training = runs.training
    note: str | None
    if runs.training_failure:
        note = f"Training was not compared, since {runs.training_failure}."
    elif not training.outputs:
        note = "In training the module returns other outputs, which the spec does not have."
    else:
        note = training_difference(compared.proved.checked, compared.proof, trial, training.outputs)
    if not note:
        return draft
    origin = replace(draft.origin, notes=[*draft.origin.notes, note])
    text, checked = recover_spec(draft.programs, origin)
    proved = Proved(checked, text, list(origin.notes), proved.difference)
    return replace(draft, origin=origin, proved=proved)


def _numbers_in(trial: Trial) -> int:
    return sum(x.numel() for x in trial.inputs)
