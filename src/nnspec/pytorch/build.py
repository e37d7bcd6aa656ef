"""Runs generated source as a real module, so that tracebacks and `inspect` can show it."""

from __future__ import annotations

import copyreg
import hashlib
import linecache
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any

from torch import nn

from nnspec.compiler.codegen.module import MARK
from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError, listing


def build(
    checked: Model, source: str, device: Any, dtype: Any, opaque: Mapping[str, Callable[..., Any]]
) -> nn.Module:
    if unknown := [path for path in opaque if path not in checked.opaque]:
        raise NnspecError(f"{checked.name} has no opaque node {listing(unknown, 'or')}")
    missing = [path for path in checked.opaque if path not in opaque]
    if missing and str(device) != "meta":  # where nothing is computed
        wanted = [f"  {path}: {dict(checked.opaque[path].arguments)['source']}" for path in missing]
        head = (
            f"{checked.name} needs a module for each opaque node, in `build(opaque={{path: ...}})`"
        )
        raise NnspecError("\n".join([head, *wanted]))
    model: nn.Module = load_module(source).build(device, dtype)
    for path, inner in opaque.items():
        setattr(model.get_submodule(path), "inner", inner)  # noqa: B010
    return model


def refuse_opaque(checked: Model, purpose: str) -> None:
    if checked.opaque:
        first = next(iter(checked.opaque))
        raise NnspecError(
            f"{purpose} needs a whole spec, and `{first}` of {checked.name} is opaque"
        )


def load_module(source: str) -> ModuleType:
    name = f"nnspec_generated_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    if name not in sys.modules:
        module = ModuleType(name)
        module.__file__ = file = f"<nnspec>/{name}.py"
        # An entry without a time stamp is never checked against the disk.
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        try:
            exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)
        except ImportError as error:
            raise NnspecError(f"cannot import the implementation of an op: {error}") from error
        sys.modules[name] = module
        for kind in vars(module).values():
            if isinstance(kind, type) and kind.__module__ == name:
                copyreg.pickle(kind, partial(_reduce, source))
    return sys.modules[name]


def is_generated(function: object) -> bool:
    """Whether it is from a module that nnspec wrote, built here or imported from a file."""
    return MARK in (getattr(function, "__globals__", {}).get("__doc__") or "")


def _reduce(source: str, layer: Any) -> tuple[Any, ...]:
    """A pickle carries the source, since no file holds the class for a fresh process to import."""
    return restore, (source, type(layer).__name__), layer.__getstate__()


def restore(source: str, class_name: str) -> object:
    """An empty instance of a generated class, which unpickling then fills."""
    return object.__new__(getattr(load_module(source), class_name))


restore.__module__ = "nnspec.pickles"  # the lasting name, which is what a pickle stores
