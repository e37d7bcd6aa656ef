"""From a config to a spec whose params are the config's fields, with no weights.

The numbers are proved at a small setting of those params. The steps, shapes and keys are then
checked at the config's own, on the meta device.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from torch import nn

from nnspec.core.collecting import rare_collections
from nnspec.core.diagnostics import NnspecError
from nnspec.importing.configs.building import build
from nnspec.importing.configs.examples import accepted_inputs, example_inputs
from nnspec.importing.configs.fields import Fields
from nnspec.importing.configs.published import published_experts, published_keys, published_names
from nnspec.importing.configs.reading import Config, read_config
from nnspec.importing.configs.shrinking import MOST_PARAMETERS
from nnspec.importing.drafts import Draft, Options, Proved
from nnspec.importing.modules.frequencies import exact_tables
from nnspec.importing.probes import Arguments, Source
from nnspec.importing.recover.pipeline import recover_spec
from nnspec.importing.settings import Search, draft_of

log = logging.getLogger(__name__)
MOST_ROUNDS = 3
FEWEST_TURNS = 3  # that make a loop over the same weights
LARGEST_PROVED = 200_000_000  # parameters, for a model that cannot be made small


@rare_collections()
def import_config(source: str, options: Options) -> Proved:
    log.info("reading the config")
    config = read_config(source)
    with _quiet(config.model_class.__module__.partition(".")[0]):
        return _Import(config, published_keys(source), options).run()


@contextmanager
def _quiet(library: str) -> Iterator[None]:
    """Its warnings would be about settings that the user never asked for."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _keys_of(module: nn.Module, published: list[str]) -> list[str]:
    """Those of the published keys that hold its weights."""
    experts = published_experts(module, published).values()
    apart = (key for by_expert in experts for own in by_expert for key in own)
    return [*published_names(module, published).values(), *apart]


class _Import:
    def __init__(self, config: Config, published: list[str], options: Options) -> None:
        self.config, self.published, self.options = config, published, options
        self.fields = Fields(config)
        self.input_names: list[str] = []

    def run(self) -> Proved:
        setting = self._small_setting({})
        return (setting and self._with_params(setting)) or self._as_it_is()

    def _with_params(self, setting: Arguments) -> Proved | None:
        """A field that no formula follows must keep its real value, so the search starts again."""
        full = self.fields.full
        if sizing := self._sizing_tables(setting):
            setting = self._runnable(setting, sizing)
        for _ in range(MOST_ROUNDS):
            if self._size(setting) > LARGEST_PROVED:
                break
            source = self._source(setting)
            search = Search([source], [self._draft(source, is_small=True)])
            stuck = [name for name in search.built_in if setting[name] != full[name]]
            if not stuck:
                found = search.recovered(full)
                stuck = [name for name in search.built_in if setting[name] != full[name]]
            if not stuck:
                log.info("checking the shapes and keys at the full size")
                return search.proved(found) if search.predicts(found.text, full) else None
            shallow = [x for x in stuck if self.fields.is_depth(x) and setting[x] < FEWEST_TURNS]
            if shallow:
                setting = setting | dict.fromkeys(shallow, FEWEST_TURNS)
                continue
            setting = self._runnable(setting, stuck)
        return None

    def _sizing_tables(self, setting: Arguments) -> list[str]:
        """The fields that size a table which must be written out, and those that equal them."""
        full = self.fields.full

        def sizes(arguments: Arguments) -> list[int]:
            module = build(self.config, self.fields.changes(arguments), meta=True)
            known = {*module.state_dict(), *exact_tables(module)}
            tables = (x for name, x in module.named_buffers() if name not in known)
            return sorted({x.numel() for x in tables if x.is_floating_point() and x.numel() > 1})

        small, found = sizes(setting), set()
        for name in (name for name in setting if setting[name] != full[name] and small):
            with suppress(NnspecError):
                if sizes(setting | {name: full[name]}) != small:
                    found.add((setting[name], full[name]))
        return [name for name in setting if (setting[name], full[name]) in found]

    def _runnable(self, setting: Arguments, stuck: list[str]) -> Arguments:
        """With the real values of those fields, and if need be of all but the depths."""
        full = self.fields.full
        wider = setting | {name: full[name] for name in stuck}
        with suppress(NnspecError):
            if self._size(wider) <= LARGEST_PROVED:
                accepted_inputs(build(self.config, self.fields.changes(wider)))
            return wider
        if milder := self._small_setting({x: full[x] for x in wider if wider[x] == full[x]}):
            return milder
        return full | {x: value for x, value in wider.items() if self.fields.is_depth(x)}

    def _small_setting(self, kept: Arguments) -> Arguments | None:
        for setting in (small | kept for small in self.fields.small_settings()):
            with suppress(NnspecError):
                if self._size(setting) <= MOST_PARAMETERS:
                    module = build(self.config, self.fields.changes(setting))
                    self.input_names = list(accepted_inputs(module))
                    return setting
        return None

    def _size(self, setting: Arguments) -> int:
        module = build(self.config, self.fields.changes(setting), meta=True)
        return sum(weight.numel() for weight in module.parameters())

    def _source(self, setting: Arguments, always_meta: bool = False) -> Source:
        def built(arguments: Arguments, meta: bool) -> tuple[nn.Module, Any]:
            module = build(self.config, self.fields.changes(arguments), meta=meta or always_meta)
            return module, example_inputs(module, self.input_names)

        return Source(built, setting)

    def _draft(self, source: Source, is_small: bool) -> Draft:
        draft = draft_of(source, self.options)
        origin = draft.origin
        if is_small:
            notes = [*origin.notes, "Its numbers are proved at a small size."]
            origin = replace(origin, notes=notes, config_fields=self.fields.claims)
        if self.published:
            whole, small = build(self.config, meta=True), draft.runs.subject.module
            others = set(self.published) - set(_keys_of(whole, self.published))
            origin = replace(
                origin,
                published_keys=[*_keys_of(small, self.published), *sorted(others)],
                published_as=published_names(small, self.published),
                published_experts=published_experts(small, self.published),
            )
        return replace(draft, origin=origin)

    def _as_it_is(self) -> Proved:
        """With the config's numbers built in."""
        full = self.fields.full
        source = self._source(full, always_meta=self._size(full) > LARGEST_PROVED)
        draft = self._draft(source, is_small=False)
        notes = [*draft.origin.notes, "No formulas were found that follow the config's fields."]
        text, checked = recover_spec(draft.programs, replace(draft.origin, notes=notes))
        return Proved(checked, text, notes, draft.proved.difference)
