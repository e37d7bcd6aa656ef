"""Tells the user what an imported spec leaves out."""

from __future__ import annotations

from torch import nn

from nnspec.core.diagnostics import count
from nnspec.importing.modules.branches import value_tests
from nnspec.importing.modules.translate import located
from nnspec.importing.recover.steps import Program
from nnspec.pytorch.capture import Captured

DROP_RATES = {"StochasticDepth": "p", "DropPath": "drop_prob"}  # by the usual names of the class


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


def opaque_notes(program: Program) -> list[str]:
    steps = [step.arguments for step in program.steps if step.op_name == "Opaque"]
    found = dict.fromkeys(f"Opaque: {step['source']}, as {step['reason']}." for step in steps)
    return [*found, "The size is fixed, and all but the opaque nodes is proved."] if found else []


def training_notes(captured: Captured) -> list[str]:
    """What evaluation mode does not show."""
    for call in captured.calls:
        attribute = DROP_RATES.get(type(call.module).__name__, "")
        if getattr(call.module, attribute, 0):
            return ["Stochastic depth, which acts only in training, is left out."]
    return []


def weight_notes(program: Program, module: nn.Module) -> list[str]:
    """The weights that the spec lacks, and those that only a checkpoint can fill."""
    used = {key for step in program.steps for key in (*step.weights.values(), *step.hidden_keys)}
    tensors = dict(module.named_parameters(remove_duplicate=False))
    tied = {id(tensors[key]) for key in used & tensors.keys()}
    unused = [key for key, tensor in tensors.items() if id(tensor) not in tied]
    sources = (step for step in program.steps if step.op_name == "Parameter")
    blank = [step.weights[""] for step in sources if "init" not in step.arguments]
    notes = []
    if unused:
        notes.append(f"Left out, as no output needs it: {_first_of(unused)}.")
    if blank:
        notes.append(f"Zero until weights are loaded: {_first_of(blank)}.")
    return notes


def _first_of(keys: list[str]) -> str:
    first, *others = keys
    return f"`{first}` and {len(others)} more" if others else f"`{first}`"
