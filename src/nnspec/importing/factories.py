"""Imports what a class or a function builds, for each variant's arguments."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from itertools import combinations
from typing import Any

import torch
from torch import nn

from nnspec.core.diagnostics import NnspecError
from nnspec.importing.drafts import Options, Proved
from nnspec.importing.modules.examples import as_arguments
from nnspec.importing.pipeline import import_module
from nnspec.importing.probes import Arguments, Source
from nnspec.importing.recover.family import as_params
from nnspec.importing.recover.spelling import NOT_PARAMS, legal
from nnspec.importing.settings import import_variants, numbers_in
from nnspec.pytorch.callables import made_by
from nnspec.pytorch.capture import RunError, capture, flatten
from nnspec.pytorch.capture.nesting import map_leaves
from nnspec.pytorch.meta import parameters_on_meta

Keywords = Mapping[str, Any]


def import_factory(
    factory: Callable[..., nn.Module],
    example: Any,
    arguments: Keywords,
    variants: Mapping[str, Keywords],
    options: Options,
) -> Proved:
    for name in variants:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII):
            raise NnspecError(f"`{name}` cannot be the name of a variant")
    sources = [_source(factory, example, {**arguments, **own}, x) for x, own in variants.items()]
    sources = sources or [_source(factory, example, arguments, None)]
    if not variants and not sources[0].arguments:
        return import_module(made_by(factory, arguments), example, options)
    return import_variants(sources, options)


def _source(
    factory: Callable[..., nn.Module], example: Any, keywords: Keywords, variant: str | None
) -> Source:
    own_name = {param_name(name): name for name in keywords}
    usual = numbers_in({param: keywords[name] for param, name in own_name.items()})

    def build(arguments: Arguments, meta: bool) -> tuple[nn.Module, Any]:
        given = dict(keywords)
        for param, value in as_params(arguments).items():
            name = own_name[param]
            given[name] = type(given[name])(value)
        with parameters_on_meta() if meta else nullcontext():
            module = made_by(factory, given)
        sizes = {
            usual[x]: new for x, new in arguments.items() if type(new) is int and new != usual[x]
        }
        return module, _fitting(module, example, sizes)

    return Source(build, usual, variant)


def param_name(argument: str) -> str:
    name = legal(argument)
    return f"{name}_" if name in NOT_PARAMS else name


def _fitting(module: nn.Module, example: Any, sizes: Mapping[int, int]) -> Any:
    """An argument such as `in_channels` must be met by the example's axes of that size."""
    used = {size for x in flatten(example).values() for size in x.shape[1:]} & sizes.keys()
    choices = (x for count in range(len(used) + 1) for x in combinations(sorted(used), count))
    for chosen in choices if used else ():
        other = map_leaves(example, partial(_resized, {size: sizes[size] for size in chosen}))
        with suppress(RunError):
            capture(module, as_arguments(module, other))
            return other
    return example


def _resized(sizes: Mapping[int, int], _: str, x: Any) -> Any:
    for axis, size in enumerate(x.shape[1:], 1) if isinstance(x, torch.Tensor) else ():
        x = x.index_select(axis, torch.arange(sizes.get(size, size), device=x.device) % size)
    return x
