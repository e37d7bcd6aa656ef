"""Proves a spec whose size is fixed and large, without float64 runs at that size.

The spec that is made at a small size passes the whole check. The one at the example's size is
made in the same way, from a run without weights, and is compared once.
"""

from __future__ import annotations

import logging
from contextlib import suppress
from dataclasses import replace

import torch

from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import tensors
from nnspec.importing.checking import (
    MismatchError,
    Proof,
    tolerance,
)
from nnspec.importing.drafts import Draft, Proved, held_against
from nnspec.importing.modules import notes
from nnspec.importing.modules.branches import value_tests
from nnspec.importing.modules.trials import Trial
from nnspec.importing.recover.pipeline import recover_spec
from nnspec.importing.recover.steps import Program
from nnspec.pytorch.modules import typical_weight

log = logging.getLogger(__name__)


def enlarged(small: Draft, program: Program) -> Draft:
    """The spec at the example's size, if its input meets no step that it did not at a small one."""

    def steps(of: Program) -> set[tuple[str, str]]:
        varying = (x for x in of.steps if x.scope and any(y.batched for y in tensors(x.result)))
        return {(step.scope[-1].path, step.op_name) for step in varying}

    # The run had no weights, so a step that it lacks may be a branch that real values take.
    large, proved_steps = steps(program), steps(small.programs[0])
    tests_values = any(value_tests(trial.captured) for trial in small.proof.trials)
    if large - proved_steps or (tests_values and proved_steps - large):
        raise NnspecError("the module takes another path at the example's size")
    log.info("writing the spec at the example's size")
    outdated = notes.weight_notes(small.programs[0], small.runs.saved)
    remarks = [note for note in small.origin.notes if note not in outdated]
    remarks += notes.weight_notes(program, small.runs.saved)
    origin = replace(small.origin, notes=remarks)
    text, checked = recover_spec([program], origin)
    proved = Proved(checked, text, remarks, small.proved.difference)
    draft = replace(small, programs=[program], origin=origin, proved=proved, small=small)
    return held_at_own_size(draft, small.proof._replace(folds=program.output_folds))


def held_at_own_size(draft: Draft, small: Proof) -> Draft:
    """Float32 is several times quicker, but its rounding may reorder a choice such as `topk`."""
    own, strong = small.trials[:2]
    if typical_weight(small.subject.module).dtype == torch.float32:
        with suppress(MismatchError):
            return held_against(draft, _at_own_size(small, strong, float64=False))
    try:
        return held_against(draft, _at_own_size(small, strong, float64=True))
    except MismatchError as error:
        if not error.gap <= tolerance(torch.float32):
            raise
    # Under strong weights, layers that sample at learned offsets magnify even float64's rounding.
    return held_against(draft, _at_own_size(small, own, float64=True))


def _at_own_size(proof: Proof, like: Trial, float64: bool) -> Proof:
    """One run at the example's size, in place of those at a smaller one."""
    subject = replace(proof.subject, smaller=(), constructs=False, float64=float64)
    trial = subject.again(like, shapes=subject.shapes, batch=proof.trials[0].batch)
    return proof._replace(subject=subject, trials=[trial])
