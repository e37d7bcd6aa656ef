"""Finds the module that `MODULE:CALLABLE` names on a command line."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from nnspec.compiler.diagnostics import NnspecError

if TYPE_CHECKING:
    from torch import nn


def parse_arguments(settings: Iterable[str]) -> dict[str, Any]:
    """Keyword arguments from `name=value` texts. Values are YAML, and are never evaluated."""
    found: dict[str, Any] = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals or not name.isidentifier():
            raise NnspecError(f"--arg takes name=value, not `{setting}`")
        if name in found:
            raise NnspecError(f"--arg gives `{name}` twice")
        try:
            found[name] = yaml.load(text, _Values)
        except (yaml.YAMLError, ValueError):
            raise NnspecError(f"--arg {name}: `{text}` is not a YAML value") from None
    return found


class _Values(yaml.SafeLoader):
    """Also reads `1e-5` as a number, which YAML 1.1 takes for text."""


_Values.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[0-9]*\.?[0-9]+[eE][-+]?[0-9]+$"), "-+.0123456789"
)


def load_callable(target: str, arguments: Mapping[str, Any] | None = None) -> nn.Module:
    """The module that `target` is, or that calling it with `arguments` returns."""
    from torch import nn

    with _current_folder_on_path():
        found = _look_up(target)
        if isinstance(found, nn.Module):
            if arguments:
                raise NnspecError(f"`{target}` is already a model, so it takes no --arg")
            return found
        if not callable(found):
            raise NnspecError(f"`{target}` is a {type(found).__name__}, which cannot be called")
        try:
            made = found(**arguments or {})
        except Exception as error:  # whatever the user's code raises
            advice = "; pass arguments with --arg name=value" * isinstance(error, TypeError)
            raise NnspecError(f"calling `{target}` failed: {_show(error)}{advice}") from error
    if not isinstance(made, nn.Module):
        raise NnspecError(f"`{target}` returned a {type(made).__name__}, not a torch.nn.Module")
    return made


def _look_up(target: str) -> object:
    path, _, names = target.partition(":")
    if not all(part.isidentifier() for part in (*path.split("."), *names.split("."))):
        raise NnspecError(f"expected MODULE:CALLABLE, such as `models.net:Net`, not `{target}`")
    try:
        found: object = importlib.import_module(path)
    except Exception as error:  # whatever the user's code raises
        advice = "; leave out `.py`" * path.endswith(".py")
        raise NnspecError(f"importing `{path}` failed: {_show(error)}{advice}") from error
    for name in names.split("."):
        if not hasattr(found, name):
            close = get_close_matches(name, dir(found), 1)
            advice = f"; did you mean `{close[0]}`?" if close else ""
            raise NnspecError(f"`{path}` has no `{name}`{advice}")
        found, path = getattr(found, name), f"{path}.{name}"
    return found


@contextmanager
def _current_folder_on_path() -> Iterator[None]:
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(folder)


def _show(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
