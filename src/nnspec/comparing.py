"""`nnspec.compare`, which the command calls too."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from nnspec.architecture import Architecture, load
from nnspec.compiler.language.loader import locate, names_config
from nnspec.core.diagnostics import NnspecError, count, listing
from nnspec.core.extras import needs
from nnspec.renderers.text import compare as table

if TYPE_CHECKING:
    import torch

Network = Architecture | str | os.PathLike[str]
ROUNDS = 20


def compare(
    *specs: Network | Sequence[Network],
    names: Sequence[str] = (),
    columns: Sequence[str] = (),
    time: bool = False,
    rounds: int = ROUNDS,
    device: torch.device | str = "cpu",
    optimize: bool = False,
) -> table.Comparison:
    """One table of architectures or specs. A lone spec that names no variant gives all of them.

    The result is a dict that prints as a table, and has `markdown()`, `latex()` and `csv()`.
    `names` label the rows, and `columns` picks those of the text, Markdown and LaTeX.
    `time` measures latency over `rounds` on `device`, of the faster copies if `optimize` is true.
    """
    given: list[Network] = []
    for spec in specs:
        given += [spec] if isinstance(spec, Architecture | str | os.PathLike) else spec
    found = architectures(given, _opened)
    check_choices(len(found), names, columns, time, rounds)
    timing = _timing([*found.values()], rounds, device, optimize) if time else None
    models = [arch.checked for arch in found.values()]
    return table.compare(models, names or list(found), timing, columns)


def _opened(spec: str) -> Architecture:
    from nnspec import from_config

    return from_config(spec) if names_config(spec) else load(spec)


def architectures(
    specs: Sequence[Network], opened: Callable[[str], Architecture]
) -> dict[str, Architecture]:
    """Each under a name of its own."""
    rows: list[tuple[str, Architecture]] = []
    for spec in specs:
        if isinstance(spec, Architecture):
            rows.append((spec.name, spec))
            continue
        target = os.fspath(spec)
        arch = opened(target)
        if names_config(target):  # its spec is named after a class, which many configs share
            rows.append((target.removeprefix("hf://"), arch))
        elif len(specs) == 1 and locate(target)[1] is None:
            rows += [(model.name, Architecture(model)) for model in arch.checked.siblings()]
        else:
            rows.append((arch.name, arch))
    found: dict[str, Architecture] = {}
    for number, (name, arch) in enumerate(rows, 1):
        found[f"{name} (row {number})" if name in found else name] = arch
    return found


def check_choices(
    models: int, names: Sequence[str], columns: Sequence[str], time: bool, rounds: int
) -> None:
    if not models:
        raise NnspecError("there is nothing to compare")
    if names and len(names) != models:
        raise NnspecError(f"got {count(len(names), 'name')} for {count(models, 'model')}")
    for column in columns:
        if column not in table.COLUMNS:
            choices = listing(table.COLUMNS, "or")
            raise NnspecError(f"there is no column `{column}`; choose {choices}")
    if "latency" in columns and not time:
        raise NnspecError("the column `latency` needs the models to be timed")
    if rounds < 3:
        raise NnspecError("a spread needs at least 3 rounds")


@needs("torch", "timing")
def _timing(
    found: list[Architecture], rounds: int, device: torch.device | str, optimize: bool
) -> table.Timing:
    import torch

    from nnspec.pytorch.modules import usable_device
    from nnspec.pytorch.timing import check_memory, describe_device, time_in_turns

    target = usable_device(device)
    check_memory([arch.checked for arch in found], target)
    models = []
    for arch in found:
        module = arch.build(target, torch.float32).eval()
        models.append((arch.checked, arch.optimize(module) if optimize else module))
    kind = "optimised" if optimize else "unfused"
    method = (
        f"The {kind} models take turns for {rounds} rounds, with random weights,"
        f" in {describe_device(target)}."
    )
    return table.Timing(time_in_turns(models, target, rounds), method)
