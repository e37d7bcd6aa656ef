"""Tells the user what an imported spec leaves out, or builds in."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from nnspec.compiler.language.expressions import literal
from nnspec.core.diagnostics import count, listing
from nnspec.importing.modules.branches import value_tests
from nnspec.importing.modules.saved import Saved
from nnspec.importing.modules.training import Training
from nnspec.importing.modules.translate import located
from nnspec.importing.modules.trials import Subject, Trial
from nnspec.importing.recover.steps import Consulted, Program
from nnspec.pytorch.capture import Captured


def branch_notes(captured: Captured, follow: bool) -> list[str]:
    """Where the code tests its input's values."""
    places = list(dict.fromkeys(located(test.stack, line=None) for test in value_tests(captured)))
    if follow:
        return [f"Only the example's path is followed {place}." for place in places]
    if not places:
        return []
    more = f" and {count(len(places) - 1, 'other place')}" if len(places) > 1 else ""
    return [
        f"The code tests its input {places[0]}{more}. What is written held for every input tried."
    ]


def consulted_notes(found: Sequence[Consulted]) -> list[str]:
    if not found:
        return []
    keys = _first_of([x.key for x in found])
    return [f"The code looks at {keys}. What is written holds for the values that it saw."]


def opaque_notes(program: Program) -> list[str]:
    steps = [step.arguments for step in program.steps if step.op_name == "Opaque"]
    found = dict.fromkeys(f"Opaque: {step['source']}, as {step['reason']}." for step in steps)
    return [*found, "The size is fixed, and all but the opaque nodes is proved."] if found else []


def input_notes(subject: Subject, trials: Sequence[Trial]) -> list[str]:
    notes, named = [], list(zip(subject.example.names, subject.batch_axes, strict=True))
    if settings := subject.example.settings:
        built_in = ", ".join(f"{name}={literal(value)}" for name, value in settings.items())
        notes.append(f"Built in: {built_in}.")
    if moved := [name for name, axis in named if axis != 0]:
        notes.append(f"Every input has the batch first, unlike the module's {listing(moved)}.")
    if all(trial.batch == 1 for trial in trials):
        notes.append("It is proved for one sample, and treats each sample of a batch that way.")
    return notes


def proof_notes(subject: Subject, trials: Sequence[Trial], precision: torch.dtype) -> list[str]:
    if subject.weightless:
        return []
    if not subject.has_values:
        return ["Shapes and keys are checked, but no numbers: the module is on the meta device."]
    if precision == torch.float64:
        return []
    kernels = sorted({name for trial in trials for name in trial.captured.narrowed})
    subject_of = listing(kernels) if kernels else "the module"
    name = str(precision).removeprefix("torch.")
    return [f"It is proved in {name}, since {subject_of} cannot run in float64."]


def draw_notes(training: Training) -> list[str]:
    places = list(dict.fromkeys(located(draw.stack, None) for draw in training.other_draws))
    return [f"Left out: the random numbers that training draws {place}." for place in places[:1]]


def weight_notes(program: Program, saved: Saved) -> list[str]:
    """The weights that the spec lacks, and those that no checkpoint, or only one, can fill."""
    used = program.held_keys
    unused = [key for x in program.steps if x.op_name == "Unused" for key in x.weights]
    sources = [x for x in program.steps if x.op_name == "Parameter" and "init" not in x.arguments]
    notes = {
        "Held, though no output needs it": unused,
        "In none of the module's checkpoints": [key for key in saved.unsaved if key in used],
        "Zero until weights are loaded": [x.weights[""] for x in sources if x.weights],
        "Zero, as it has no values on the meta device": [x.name for x in sources if not x.weights],
    }
    found = [f"{what}: {_first_of(keys)}." for what, keys in notes.items() if keys]
    if program.output_folds:
        found.append("Every output has the batch first, which the module's do not.")
    return found


def _first_of(keys: list[str]) -> str:
    first, *others = keys
    return f"`{first}` and {len(others)} more" if others else f"`{first}`"
