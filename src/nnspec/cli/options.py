"""Arguments and options that several commands take."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nnspec.architecture import Architecture
from nnspec.compiler.diagnostics import NnspecError
from nnspec.compiler.language.loader import load_spec, locate
from nnspec.compiler.resolve import override, resolve
from nnspec.compiler.resolve.model import Overrides


class ReportFormat(StrEnum):
    text = "text"
    json = "json"
    github = "github"


class TableFormat(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"


class Theme(StrEnum):
    light = "light"
    dark = "dark"


class View(StrEnum):
    poster = "poster"
    overview = "overview"
    family = "family"


SPEC_HELP = "A file or a bundled name, with an optional variant: yolo9:t, my.yaml:s."
SpecArgument = Annotated[str, typer.Argument(metavar="SPEC", help=SPEC_HELP)]
Targets = Annotated[list[str], typer.Argument(metavar="SPEC|DIR...", help=SPEC_HELP)]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Override a param. May be repeated."),
]
Report = Annotated[ReportFormat, typer.Option("--format", help="github writes annotations.")]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")]


ViewOption = Annotated[
    View,
    typer.Option("--view", help="overview is the main parts alone; family has symbolic widths."),
]
PanelOption = Annotated[
    str | None, typer.Option("--panel", metavar="NAME", help="Draw one block alone.")
]
Optimize = Annotated[bool, typer.Option("--optimize", help="Fold and merge layers first.")]
ThemeOption = Annotated[Theme, typer.Option("--theme")]
Scale = Annotated[float, typer.Option(min=0.01, help="Pixels of a PNG for each unit of the SVG.")]


@contextmanager
def wrong_usage() -> Iterator[None]:
    """Reports an error as a mistake in the command line, which exits with status 2."""
    try:
        yield
    except NnspecError as error:
        raise typer.BadParameter(str(error)) from None


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"nnspec {version('nnspec')}")
        raise typer.Exit


def common_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
    ops: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE", help="Import a module that defines ops. May be repeated."),
    ] = None,
) -> None:
    if ops:
        sys.path.append(str(Path.cwd()))
    for name in ops or ():
        try:
            importlib.import_module(name.removesuffix(".py"))
        except Exception as error:  # whatever the user's module raises
            raise NnspecError(f"cannot import `{name}`: {error}") from None


def overrides_of(settings: list[str] | None) -> Overrides:
    found = {}
    for setting in settings or ():
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not (name and equals and value):
            raise typer.BadParameter(f"expected NAME=VALUE, not {setting!r}", param_hint="--set")
        found[name] = override(name, value)
    return found


def architecture(spec: str, settings: list[str] | None) -> Architecture:
    path, variant = locate(spec)
    return Architecture(resolve(load_spec(path), variant, overrides_of(settings)))
