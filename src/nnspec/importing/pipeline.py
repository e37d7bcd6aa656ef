"""From a module to a spec that has been shown to compute the same thing."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError, SpecError, WeightsError
from nnspec.importing.checking import MismatchError, check
from nnspec.importing.modules.notes import branch_notes, training_notes, weight_notes
from nnspec.importing.modules.scopes import scope_of
from nnspec.importing.modules.translate import batch_axes, translate
from nnspec.importing.modules.trials import Example, Subject, Trial
from nnspec.importing.recover.pipeline import recover_spec
from nnspec.importing.recover.sizes import SizeBoundError
from nnspec.importing.recover.steps import Origin, Program


class Proved(NamedTuple):
    checked: Model
    text: str
    notes: list[str]
    difference: float


def import_module(
    module: nn.Module, example: Example, name: str | None = None, follow_branches: bool = False
) -> Proved:
    # Run the module as it is, and then with weights that hide no branch.
    subject = Subject(module, example)
    own = subject.own_run()
    notes = branch_notes(own.captured, follow_branches) + training_notes(own.captured)
    if not own.captured.outputs:
        raise NnspecError("the module returns no tensor")
    main = subject.sensitive_run()

    # Translate that run into a flat graph.
    axes = batch_axes(main.captured, own.captured)
    program = translate(main.captured, module, axes)
    origin = Origin(
        root=scope_of("", module),
        source=f"{type(module).__module__}.{type(module).__name__}",
        input_names=subject.names,
        saved_keys=list(module.state_dict()),
        title=name,
        notes=notes + weight_notes(program, module),
    )

    # Recover a spec that follows the input's size, if there is one.
    why = "the module takes no other size that was tried"
    if resized := subject.other_sizes(main.weights):
        try:
            programs = [program, *(translate(trial.captured, module, axes) for trial in resized)]
            return _proved(programs, origin, module, [own, main, *resized])
        except SizeBoundError as error:
            why = str(error)
        except NnspecError:
            why = "the module changes with the size in a way that a spec cannot follow"

    # Otherwise, recover one for the example's size alone.
    origin = replace(origin, notes=[*origin.notes, f"The size is fixed: {why}."])
    try:
        return _proved([program], origin, module, [own, main])
    except (MismatchError, SpecError, WeightsError) as error:
        message = f"the imported spec failed its check, so it is not kept:\n{error}"
        raise NnspecError(message) from error


def _proved(
    programs: list[Program], origin: Origin, module: nn.Module, trials: list[Trial]
) -> Proved:
    text, checked = recover_spec(programs, origin)
    return Proved(checked, text, list(origin.notes), check(checked, module, trials))
