"""Holds a checkpoint's tensors against a model's shapes, and picks the layout that fits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.layouts import Filling
from nnspec.compiler.resolve.renaming import Arrangement, Stored
from nnspec.core.diagnostics import NnspecError, WeightsError, listing
from nnspec.core.tensors import Shape, show_shape, without_ones
from nnspec.pytorch.private import uncompiled_key
from nnspec.pytorch.weights.configs import Config, Contradiction, contradictions

State = Mapping[str, Any]
Arranger = Callable[[], Arrangement]  # applies one layout to a model
_WRAPPERS = ("module.", "model.")  # from DistributedDataParallel, and from trainers


class Misfit(NamedTuple):
    key: str  # the checkpoint's
    found: Shape
    wanted: Shape

    def __str__(self) -> str:
        return (
            f"{self.key} is {show_shape(self.found)}, but the model's is {show_shape(self.wanted)}"
        )


@dataclass
class Match:
    """What became of each key. Everything is under the checkpoint's keys."""

    arrangement: Arrangement
    state: State
    config: Config
    fitting: dict[str, Stored] = field(default_factory=dict)
    misfits: list[Misfit] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    outside: list[str] = field(default_factory=list)  # of the part that is being loaded
    untied: dict[str, str] = field(default_factory=dict)  # aliases, and what they should equal
    unreadable: list[str] = field(default_factory=list)  # as sentences
    contrary: list[str] = field(default_factory=list)  # as sentences
    contradictions: list[Contradiction] = field(default_factory=list)

    def problems(self, strict: bool = True) -> dict[str, list[str]]:
        problems = {
            "unreadable": self.unreadable,
            "another network": self.contrary,
            "its config differs": list(map(str, self.contradictions)),
        }
        if strict:
            problems |= {
                "missing": self.missing,
                "unused": self.unused,
                "wrong shape": list(map(str, self.misfits)),
                "not tied": [f"{key} differs from {other}" for key, other in self.untied.items()],
            }
        return {what: items for what, items in problems.items() if items}

    @property
    def faults(self) -> int:
        return self.tensor_faults + len(self.contradictions)

    @property
    def tensor_faults(self) -> int:
        unfit = len(self.unreadable) + len(self.contrary) + len(self.misfits) + len(self.untied)
        return unfit + len(self.missing) + len(self.unused)

    @property
    def recognised(self) -> int:
        return len(self.fitting) + len(self.misfits) + len(self.unreadable)


def arrange_each(layouts: Iterable[Arranger]) -> tuple[list[Arrangement], list[NnspecError]]:
    """The layouts whose rules work on the model, and the errors of the others."""
    arrangements, broken = [], []
    for arranged in layouts:
        try:
            arrangements.append(arranged())
        except NnspecError as error:
            broken.append(error)
    return arrangements, broken


def best_match(layouts: Iterable[Arranger], state: State, config: Config, strict: bool) -> Match:
    arrangements, broken = arrange_each(layouts)
    matches = []
    for arrangement in arrangements:
        options = _unwrappings(state, arrangement.key_start)
        bare = max(options, key=lambda keys: len(keys.keys() & arrangement.tensors))
        matches.append(match(arrangement, bare, config))
    if not matches:
        raise broken[0]

    def merit(found: Match) -> tuple[int, int]:
        return found.recognised, -found.faults

    def rank(found: Match) -> tuple[bool, int, int, int]:
        # The tensors say which layout it is. The config only chooses among those that they fit.
        return found.tensor_faults > 0, -found.recognised, found.tensor_faults, found.faults

    best = min(matches, key=rank)
    # Inherited rules may not suit an edited model, whose own checkpoints need no rules.
    if broken and (best.unused or not best.recognised or (strict and best.missing)):
        raise broken[0]
    rivals = [m for m in matches if merit(m) == merit(best) and m.fitting != best.fitting]
    if rivals and not best.problems(strict):
        choices = listing(dict.fromkeys(x.arrangement.name for x in (best, *rivals)), "or")
        raise WeightsError(f"the checkpoint could be read either way; set `names` to {choices}")
    return best


def _unwrappings(state: State, start: str) -> Iterator[State]:
    """The keys under each wrapper in turn, since a model may itself have a node named `model`."""
    if start and all(str(key).startswith(start) for key in state):
        yield {str(key).removeprefix(start): value for key, value in state.items()}
    yield {str(key): value for key, value in state.items()}
    state = {uncompiled_key(str(key)): value for key, value in state.items()}
    yield state
    while prefix := next((p for p in _WRAPPERS if any(key.startswith(p) for key in state)), None):
        bare = {key.removeprefix(prefix): value for key, value in state.items()}
        if len(bare) < len(state):
            return
        state = bare
        yield state


def match(arrangement: Arrangement, state: State, config: Config) -> Match:
    found = Match(arrangement, state, config)
    found.contradictions = contradictions(arrangement.claims, config)
    wanted = dict(arrangement.tensors)
    duplicates = {}
    for key, alias in arrangement.aliases.items():
        if key in state:
            original = next(
                k for k, stored in wanted.items() if alias.parts.keys() <= {*stored.parts}
            )
            if original in state or len(wanted[original].parts) > 1:
                duplicates[key] = original
            else:  # safetensors keeps only one of two tied tensors, and it may be either
                del wanted[original]
                wanted[key] = alias
    for key, stored in wanted.items():
        if key not in state:
            if not is_counter(key):
                found.missing.append(key)
        elif why := _unreadable(state[key], floating=not is_counter(key)):
            found.unreadable.append(f"{key} {why}")
        elif fits(key, state[key].shape, stored.shape):
            found.fitting[key] = stored
        else:
            found.misfits.append(Misfit(key, tuple(state[key].shape), stored.shape))
    for key in sorted(state.keys() - wanted.keys()):
        if key in duplicates:
            _check_alias(found, key, duplicates[key])
        elif key in arrangement.constants:
            _check_constant(found, key)
        elif arrangement.ignores(key):
            found.ignored.append(key)
        elif arrangement.lies_outside(key):
            found.outside.append(key)
        else:
            found.unused.append(key)
    return found


def unpacked(value: torch.Tensor, stored: Stored) -> dict[str, torch.Tensor]:
    """Our tensors, as views of the checkpoint's."""
    copies = value.reshape(len(stored.copies), *stored.copy_shape)
    ours: dict[str, torch.Tensor] = {}
    for parts, copy in zip(stored.copies, copies.mT if stored.transposed else copies, strict=True):
        pieces = copy.split([shape[0] for shape in parts.values()]) if len(parts) > 1 else [copy]
        ours.update(zip(parts, pieces, strict=True))
    return ours


def filled(filling: Filling, dtype: torch.dtype) -> torch.Tensor:
    if len(filling.numbers) == 1:
        return torch.full(filling.shape, filling.numbers[0], dtype=dtype, device="cpu")
    return torch.tensor(filling.numbers, dtype=dtype, device="cpu").view(filling.shape)


def is_counter(key: str) -> bool:
    """PyTorch itself accepts checkpoints from before BatchNorm counted its batches."""
    return key.rpartition(".")[2] == "num_batches_tracked"


def _check_alias(found: Match, key: str, original: str) -> None:
    value, alias = found.state[key], found.arrangement.aliases[key]
    if original in found.fitting:
        equal = not _unreadable(value) and fits(key, value.shape, alias.shape)
        if equal:
            ((ours, copy),) = unpacked(value, alias).items()
            source = unpacked(found.state[original], found.fitting[original])[ours]
            equal = copy.to(source).equal(source)
        if not equal:
            found.untied[key] = original
            return
    found.ignored.append(key)


def _check_constant(found: Match, key: str) -> None:
    value, (constant, filling) = found.state[key], found.arrangement.constants[key]
    if not constant.required:
        found.ignored.append(key)
        return
    if why := _unreadable(value, floating=False):
        found.unreadable.append(f"{key} {why}")
        return
    shaped = fits(key, value.shape, filling.shape)
    if (shaped or len(filling.numbers) == 1) and not _agrees(value, filling):
        held, needed = _shown(value.flatten()[:9].tolist()), _shown(filling.numbers)
        reason = f" from `{constant.value.text}`" if constant.value.text else ""
        found.contrary.append(f"{key} holds {held}, but the spec gives {needed}{reason}")
    elif shaped:
        found.ignored.append(key)
    else:
        found.misfits.append(Misfit(key, tuple(value.shape), filling.shape))


def _agrees(value: torch.Tensor, filling: Filling) -> bool:
    """To within the rounding of the checkpoint's own type."""
    rounding = torch.finfo(value.dtype).eps if value.is_floating_point() else 0
    wanted = torch.tensor(filling.numbers, dtype=torch.float64, device="cpu")
    tolerance = max(rounding, torch.finfo(torch.float32).eps) if rounding else 0
    return bool(value.flatten().cpu().double().isclose(wanted, tolerance, 0).all())


def _shown(numbers: list[float] | tuple[float, ...]) -> str:
    text = ", ".join(show(float(number)) for number in numbers[:8])
    if len(numbers) > 8:
        text += ", …"
    return text if len(numbers) == 1 else f"[{text}]"


def _unreadable(value: object, floating: bool = True) -> str | None:
    if not isinstance(value, torch.Tensor):
        return f"is a {type(value).__name__}, not a tensor"
    if value.is_meta:
        return "is a meta tensor, which has no values"
    if value.layout != torch.strided:
        return "is not dense"
    if floating and not value.is_floating_point():
        return f"is {value.dtype}, not floating point"  # quantised weights need their scales
    return None


def fits(key: str, found: Shape, wanted: Shape) -> bool:
    """Axes of size 1 may come and go, but a 1 × 3 kernel is no 3 × 1 kernel."""
    if found == wanted or (key.endswith(".weight") and len(found) == len(wanted) > 2):
        return found == wanted
    return without_ones(found) == without_ones(wanted)
