"""One spec for several variants of a model, with its numeric arguments as params.

Each variant is imported and proved as usual. Then the model is built again without weights, with
one argument changed at a time, which shows what follows that argument. Formulas are fitted to
those probes and to one that changes all arguments. They are kept if they predict yet another.
"""

from __future__ import annotations

import logging
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from nnspec.compiler.graph.checked import Model
from nnspec.core.collecting import rare_collections
from nnspec.core.diagnostics import NnspecError, listing
from nnspec.importing.checking import Proof, check
from nnspec.importing.drafts import Draft, Options, Proved
from nnspec.importing.enlarging import held_at_own_size
from nnspec.importing.modules.saved import Saved
from nnspec.importing.pipeline import draft_module
from nnspec.importing.probes import Arguments, Prober, Source
from nnspec.importing.recover.family import Member, UnfitError, param_of
from nnspec.importing.recover.pipeline import (
    Recovered,
    check_fit,
    is_wired_alike,
    recover_family,
    resolved_at,
)
from nnspec.importing.thinning import like_copies

log = logging.getLogger(__name__)


@rare_collections()
def import_variants(sources: Sequence[Source], options: Options) -> Proved:
    drafts = [draft_of(source, options) for source in sources]
    search = Search(sources, drafts)
    return search.proved(search.recovered())


def draft_of(source: Source, options: Options) -> Draft:
    if source.variant:
        log.info("importing %s", source.variant)
    return draft_module(*source.build(source.arguments, False), options)


class Search:
    """Finds the arguments that formulas can follow, and the spec that has them."""

    def __init__(self, sources: Sequence[Source], drafts: Sequence[Draft]) -> None:
        self.sources, self.drafts = sources, drafts
        self.source, self.like = sources[0], drafts[0]
        self.free = all(len(draft.programs) > 1 for draft in drafts)
        self.base, self.prober = self.source.arguments, Prober(self.source, self.like, self.free)
        self.worked_out: list[dict[object, Any]] = [{} for _ in sources]
        self.singles: dict[str, Member] = {}  # a probe for each argument that is still followed
        self.idle: set[str] = set()  # the arguments that change nothing
        shared = [name for name in self.base if all(name in x.arguments for x in sources)]
        for name in shared if not self.like.proved.checked.opaque else ():
            log.info("finding what follows %s", name)
            self._probe_alone(name)

    @property
    def followed(self) -> list[str]:
        """A list is a param only as a whole."""
        usable = {*self.singles, *self.idle}
        broken = {param_of(name) for name in self.base if name not in usable}
        wanted = set(map(param_of, self.singles)) - broken
        return [name for name in self.base if param_of(name) in wanted]

    @property
    def built_in(self) -> list[str]:
        return [x for x in self.base if x not in self.idle and x not in self.followed]

    def recovered(self, shown: Arguments | None = None) -> Recovered:
        """`shown` are the values that the params are to have, if not the first variant's."""
        tried_alone = False
        while True:
            try:
                return self._attempt(shown)
            except UnfitError as error:
                blamed = error.arguments & self.singles.keys()
            if not blamed and not tried_alone:
                blamed, tried_alone = set(filter(self._fails_alone, self.singles)), True
            if not self.singles:
                raise NnspecError("the variants differ in a way that one spec cannot say")
            for name in blamed or list(self.singles):
                del self.singles[name]

    def _attempt(self, shown: Arguments | None) -> Recovered:
        names = self.followed
        self.singles = {name: x for name, x in self.singles.items() if name in names}
        listed = self._listed()
        probes = list(self.singles.values())
        if probes:  # most misfits show without a probe of them all, which is the slowest
            check_fit([_only(member, names) for member in (*listed, *probes)])
        if probes and (joint := self._first_probe(self._together(3, 0.75))):
            probes.append(joint)
        members = [_only(member, names) for member in (*listed, *probes)]
        try:
            found = recover_family(members, shown and {name: shown[name] for name in names})
        except NnspecError:
            if not probes:
                raise
            raise UnfitError(()) from None
        if probes and not self._predicts_another(found.text):
            raise UnfitError(())
        if wrong := [x for x in self.singles if not self._predicts_a_new_value(found.text, x)]:
            raise UnfitError(wrong)
        return found

    def _listed(self) -> list[Member]:
        remarks = [note for draft in self.drafts for note in draft.origin.notes]
        if built_in := list(dict.fromkeys(map(param_of, self.built_in))):
            remarks.append(f"No formula was found that follows {listing(built_in)}.")
        return [
            Member(
                draft.programs if self.free else draft.programs[:1],
                replace(draft.origin, notes=list(dict.fromkeys(remarks))),
                source.variant,
                source.arguments,
                worked_out=worked_out,
            )
            for source, draft, worked_out in zip(
                self.sources, self.drafts, self.worked_out, strict=True
            )
        ]

    def proved(self, found: Recovered) -> Proved:
        """Holds the spec against each variant's own runs."""
        differences = []
        for source, draft in zip(self.sources, self.drafts, strict=True):
            log.info("comparing the outputs of %s", source.variant or "the spec")
            checked = self.at(found.text, source.arguments, source.variant)
            differences.append(self._difference(checked, draft))
        notes = list(self._listed()[0].origin.notes)
        return Proved(found.checked, found.text, notes, max(differences))

    def _difference(self, checked: Model, draft: Draft) -> float:
        """A variant whose size was free loses that, if another's is fixed."""
        proof = draft.proof
        if len(draft.programs) > 1 and not self.free:
            if proof.subject.smaller:
                fixed = replace(draft, proved=draft.proved._replace(checked=checked))
                whole = proof._replace(saved=draft.runs.saved, skipped={})
                return held_at_own_size(fixed, whole).proved.difference
            trials = [trial for trial in proof.trials if trial.shapes == proof.subject.shapes]
            proof = proof._replace(trials=trials)
        return check(checked, _with_paths_of(checked, proof, draft.runs.saved))

    def at(self, text: str, arguments: Arguments, variant: str | None) -> Model:
        return resolved_at(text, variant, {name: arguments[name] for name in self.followed})

    def _probe_alone(self, name: str) -> None:
        first = self._listed()[0]
        for value in _other_values(self.base[name]):
            with suppress(Exception):  # whatever the model's own code raises
                probe = self.prober.probe(self.base | {name: value})
                if probe is None:
                    self.idle.add(name)
                    return
                if is_wired_alike(first, probe):
                    self.singles[name] = probe
                    return

    def _together(self, times: int, share: float) -> Iterator[Arguments]:
        """Settings in which all of the arguments change, the boldest first."""
        probed = {name: probe.arguments[name] for name, probe in self.singles.items()}
        scaled = {name: _scaled(self.base[name], x, times, share) for name, x in probed.items()}
        yield self.base | scaled
        draws = random.Random(0)
        for _ in range(4):
            yield self.base | {
                x: draws.choice([scaled[x], probed[x], self.base[x]]) for x in probed
            }

    def _first_probe(self, settings: Iterator[Arguments]) -> Member | None:
        first = self._listed()[0]
        for arguments in settings:
            with suppress(Exception):
                probe = self.prober.probe(arguments)
                if probe and is_wired_alike(first, probe, *self.singles.values()):
                    return probe
        return None

    def _predicts_another(self, text: str) -> bool:
        draws, doubled = random.Random(1), {k: x.arguments[k] for k, x in self.singles.items()}
        fourfold = next(self._together(4, 0.375))
        mixed = fourfold | {name: x for name, x in doubled.items() if draws.random() < 0.5}
        options = [mixed] if len(doubled) > 1 and mixed != self.base | doubled else []
        for arguments in (*options, *self._together(5, 0.375)):
            if (verdict := self.predicts(text, arguments)) is not None:
                return verdict
        return False

    def _predicts_a_new_value(self, text: str, name: str) -> bool:
        """An argument that could not be doubled has only had values that were fitted to."""
        value, probed = self.base[name], self.singles[name].arguments[name]
        if isinstance(value, float) or probed == 2 * value:
            return True
        fitted = {probed, *(source.arguments[name] for source in self.sources)}
        options = dict.fromkeys((value // 4, value - 1, value + 3, 3 * value))
        new = (x for x in options if x > 0 and x not in fitted)
        verdicts = (self.predicts(text, self.base | {name: x}) for x in new)
        return next((verdict for verdict in verdicts if verdict is not None), True)

    def _fails_alone(self, name: str) -> bool:
        singles, self.singles = self.singles, {name: self.singles[name]}
        idle, self.idle = self.idle, self.base.keys() - {name}
        try:
            self._attempt(None)
        except UnfitError:
            return True
        finally:
            self.singles, self.idle = singles, idle
        return False

    def predicts(self, text: str, arguments: Arguments) -> bool | None:
        """Whether the spec has the module's steps, shapes and keys. `None` if that does not run."""
        return self.prober.agrees(partial(self.at, text, arguments, self.source.variant), arguments)


def _with_paths_of(checked: Model, proof: Proof, saved: Saved) -> Proof:
    """The copies that were skipped may have other names in this spec, or not be alike in it."""
    if not proof.skipped:
        return proof
    copies = like_copies(checked, proof.subject.module, saved)
    skipped = {ours: theirs for ours, theirs in copies.items() if theirs in proof.skipped.values()}
    if len(skipped) == len(proof.skipped):
        return proof._replace(skipped=skipped)
    subject = replace(proof.subject)  # which forgets the tables of the thinned module
    return Proof(subject, saved, list(map(subject.again, proof.trials)), proof.folds)


def _only(member: Member, names: Sequence[str]) -> Member:
    return replace(member, arguments={name: member.arguments[name] for name in names})


def _other_values(value: Any) -> list[Any]:
    """Multiples come first, since most numbers must divide or be divided by others."""
    if isinstance(value, float):
        return [value / 2, value * 2] if value else [0.1]
    options = (2 * value, value // 2, value + 2, value + 1)
    return [other for other in dict.fromkeys(options) if other not in (value, 0)]


def _scaled(value: Any, probed: Any, times: int, share: float) -> Any:
    if isinstance(value, float):
        return (value or probed) * share
    return times * value if probed == 2 * value else probed


def numbers_in(values: Mapping[str, Any]) -> Arguments:
    """Each number, and each item of a list of whole numbers, under the expression that reads it."""
    found: Arguments = {}
    for name, value in values.items():
        if type(value) in (int, float):
            found[name] = value
        elif isinstance(value, list | tuple) and Counter(map(type, value)).keys() == {int}:
            found |= {f"{name}[{place}]": item for place, item in enumerate(value)}
    return found
