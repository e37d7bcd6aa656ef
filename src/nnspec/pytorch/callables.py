"""Finds the module that `MODULE:CALLABLE` names on a command line."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from nnspec.compiler.language.document import Item, Parser, Scalar, Sequence
from nnspec.core.diagnostics import Fault, NnspecError, Source

if TYPE_CHECKING:
    from torch import nn


def parse_arguments(settings: Iterable[str]) -> dict[str, Any]:
    """Keyword arguments from `name=value` texts. Values are read as in a spec, not evaluated."""
    found: dict[str, Any] = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals or not name.isidentifier():
            raise NnspecError(f"--arg takes name=value, not `{setting}`")
        if name in found:
            raise NnspecError(f"--arg gives `{name}` twice")
        source = Source("--arg", text.encode(errors="surrogateescape"))
        try:
            found[name] = _plain(Parser().parse(source)) if text.strip() else None
        except Fault as fault:
            message = f"--arg {name}: `{text}` is not a YAML value: {fault.message}"
            raise NnspecError(message) from None
    return found


def _plain(item: Item) -> Any:
    if isinstance(item, Scalar):
        return item.value
    if isinstance(item, Sequence):
        return [_plain(part) for part in item.items]
    return {key.value: _plain(value) for key, value in item}


def import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except SystemExit as error:
        advice = 'put what it runs under `if __name__ == "__main__":`'
        raise NnspecError(f"importing `{name}` failed: {show_error(error)}; {advice}") from error
    except Exception as error:  # whatever the user's code raises
        advice = "; leave out `.py`" if name.endswith(".py") else ""
        raise NnspecError(f"importing `{name}` failed: {show_error(error)}{advice}") from error


def load_callable(target: str, arguments: Mapping[str, Any] | None = None) -> nn.Module:
    """The module that `target` is, or that calling it with `arguments` returns."""
    with current_folder_on_path():
        return made_by(find_factory(target), arguments or {})


def find_factory(target: str) -> Callable[..., Any]:
    found = _look_up(target)
    if not callable(found):
        raise NnspecError(f"`{target}` is a {type(found).__name__}, which cannot be called")
    return found


def made_by(factory: Callable[..., Any], arguments: Mapping[str, Any]) -> nn.Module:
    from torch import nn

    if isinstance(factory, nn.Module):
        if arguments:
            raise NnspecError(
                f"the {type(factory).__name__} is already a model, so it takes no --arg"
            )
        return factory
    name = f"{getattr(factory, '__module__', '')}:{getattr(factory, '__qualname__', factory)}"
    try:
        made = factory(**arguments)
    except (Exception, SystemExit) as error:  # whatever the user's code raises
        message = f"calling `{name}` failed: {show_error(error)}"
        if isinstance(error, TypeError):
            message += "; pass arguments with --arg name=value"
        raise NnspecError(message) from error
    if not isinstance(made, nn.Module):
        raise NnspecError(f"`{name}` returned a {type(made).__name__}, not a torch.nn.Module")
    return made


def _look_up(target: str) -> object:
    path, _, names = target.partition(":")
    if not all(part.isidentifier() for part in (*path.split("."), *names.split("."))):
        raise NnspecError(f"expected MODULE:CALLABLE, such as `models.net:Net`, not `{target}`")
    found: object = import_module(path)
    for name in names.split("."):
        if not hasattr(found, name):
            close = get_close_matches(name, dir(found), 1)
            advice = f"; did you mean `{close[0]}`?" if close else ""
            raise NnspecError(f"`{path}` has no `{name}`{advice}")
        found, path = getattr(found, name), f"{path}.{name}"
    return found


@contextmanager
def current_folder_on_path() -> Iterator[None]:
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(folder)


def show_error(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r})"
    return f"{type(error).__name__}: {error}"
