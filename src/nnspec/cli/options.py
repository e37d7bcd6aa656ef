"""Arguments and options that several commands take."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from nnspec.architecture import Architecture, load_with
from nnspec.cli.streams import prints_to_stderr, progress_shown
from nnspec.compiler.language.loader import names_config
from nnspec.compiler.resolve import override, resolve
from nnspec.compiler.resolve.model import Overrides
from nnspec.core.diagnostics import NnspecError, visible, visible_lines
from nnspec.core.files import check_not_inputs, write_files, write_stamped
from nnspec.project.targets import namesake

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Texts = Sequence[str]

PATH = click.Path(path_type=Path, readable=False)
SPEC_HELP = "A file or a bundled name, with an optional variant: yolo9:t, my.yaml:s."
WEIGHTS_HELP = "A checkpoint's file or folder, or hf://OWNER/NAME for one on Hugging Face."
TABLE_FORMATS = ("text", "json", "markdown")


def choice(flag: str, name: str, choices: Texts, help: str | None = None) -> Decorator:
    """The first choice is the default."""
    return click.option(flag, name, type=click.Choice(choices), default=choices[0], help=help)


def output(help: str, **more: Any) -> Decorator:
    return click.option("--output", "-o", type=PATH, help=help, **more)


def flag(*names: str, help: str) -> Decorator:
    return click.option(*names, is_flag=True, help=help)


def repeated(*names: str, metavar: str, help: str, **more: Any) -> Decorator:
    return click.option(
        *names, metavar=metavar, multiple=True, help=f"{help} May be repeated.", **more
    )


def note_namesake(name: str, folder: Path = Path()) -> None:
    """A bare name means the bundled spec, which the owner of a file so named may not expect."""
    if file := namesake(name, folder):
        note = f"`{name}` means the bundled spec; for your own, write `{visible(file)}`"
        print(f"note: {note}", file=sys.stderr)


def _noted(context: click.Context, parameter: click.Parameter, given: str | Texts) -> str | Texts:
    for target in [given] if isinstance(given, str) else given:
        note_namesake(target.partition(":")[0])
    return given


spec = click.argument("spec", help=SPEC_HELP, callback=_noted)
targets = click.argument(
    "targets", metavar="SPEC|DIR...", nargs=-1, required=True, help=SPEC_HELP, callback=_noted
)
settings = repeated("--set", "settings", metavar="NAME=VALUE", help="Override a param.")
arguments = repeated("--arg", "arguments", metavar="NAME=VALUE", help="Pass it an argument.")
report = choice("--format", "form", ("text", "json", "github"), "github writes annotations.")
strict = flag("--strict", help="Fail on warnings too.")
force = flag("--force", help="Replace a file that nnspec did not write, or that was edited.")
no_ema = flag("--no-ema", help="Load a checkpoint's plain weights, and not their moving average.")
ignore_config = flag("--ignore-config", help="Load a checkpoint whose config contradicts the spec.")
optimize = flag("--optimize", help="Use a faster, inference-only copy of the model.")
page_view = choice(
    "--view",
    "view",
    ("poster", "overview", "family"),
    "overview is the main parts alone; family has symbolic widths.",
)
panel = click.option("--panel", metavar="NAME", help="Draw one block alone.")
theme = choice("--theme", "theme", ("light", "dark", "print"))
scale = click.option(
    "--scale",
    type=click.FloatRange(min=0.01),
    metavar="NUMBER",
    default=1,
    help="Pixels of a PNG for each unit of the SVG.",
)
_LOOK = (
    choice(
        "--view",
        "view",
        ("poster", "overview", "family", "figure"),
        "overview is the main parts alone; family has symbolic widths; figure fits a paper.",
    ),
    panel,
    theme,
    scale,
    click.option(
        "--width",
        metavar="SIZE",
        help="Of a figure: 3.3in, 85mm, or 7inx5.5in to limit its height.",
    ),
    repeated("--open", metavar="BLOCK", help="Open a block in place in a figure, or `none`."),
    repeated("--highlight", metavar="GLOB", help="Bring these nodes forward, and mute the rest."),
    repeated("--hide", metavar="GLOB", help="Leave these nodes out."),
    click.option("--figure", metavar="NAME", help="Draw a figure that the spec keeps."),
)


def look(command: Callable[..., Any]) -> Callable[..., Any]:
    """An option for each field of `Look`."""
    for option in reversed(_LOOK):
        command = option(command)
    return command


@contextmanager
def wrong_usage() -> Iterator[None]:
    """Reports an error as a mistake in the command line, which exits with status 2."""
    try:
        yield
    except NnspecError as error:
        raise click.UsageError(str(error)) from None


def overrides_of(settings: Texts) -> Overrides:
    found = {}
    for setting in settings:
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not (name and equals and value):
            raise click.BadParameter(f"expected NAME=VALUE, not {setting!r}", param_hint="--set")
        found[name] = override(name, value)
    return found


def architecture(spec: str, settings: Texts = ()) -> Architecture:
    overrides = overrides_of(settings)
    if not names_config(spec):
        return load_with(spec, overrides)
    from nnspec import from_config

    with prints_to_stderr(), progress_shown():
        return Architecture(resolve(from_config(spec).checked.spec, None, overrides))


def spec_files(*architectures: Architecture) -> list[Path]:
    return [Path(file.name) for arch in architectures for file in arch.checked.spec.libraries]


def deliver(content: str, file: Path | None, force: bool = False) -> None:
    """Writes a stamped file, or without one prints its content, which is UTF-8 in any locale."""
    if file:
        write_stamped(file, content, force=force)
        print(f"wrote {visible(file)}")
    else:
        shown = visible_lines(content) if sys.stdout.isatty() else content
        click.echo(shown.encode(), nl=False)


def deliver_report(content: str | bytes, file: Path, inputs: list[Path], force: bool) -> None:
    """Writes a picture or a table to the file that the user named for it."""
    check_not_inputs([file], inputs, "an input of this command")
    write_files({file: content}, force=force)
    print(f"wrote {visible(file)}")
