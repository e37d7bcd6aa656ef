"""Commands that write modules and posters."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nnspec.cli.options import (
    Scale,
    Settings,
    SpecArgument,
    Theme,
    ThemeOption,
    architecture,
    wrong_usage,
)
from nnspec.files import write_files

commands = typer.Typer()


class View(StrEnum):
    poster = "poster"
    overview = "overview"
    family = "family"


@commands.command()
def render(
    spec: SpecArgument,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .svg, .png, .pdf, .html or .dot file. Default: NAME.svg."
        ),
    ] = None,
    settings: Settings = None,
    view: Annotated[
        View, typer.Option(help="overview is the main parts alone; family has symbolic widths.")
    ] = View.poster,
    panel: Annotated[str | None, typer.Option(metavar="NAME", help="Draw one block alone.")] = None,
    theme: ThemeOption = Theme.light,
    scale: Scale = 1,
) -> None:
    """Draw the poster."""
    from nnspec.renderers.formats import Look, check_request

    with wrong_usage():
        check_request(output.suffix.lower() if output else ".svg", Look(view, panel, theme, scale))
    arch = architecture(spec, settings)
    file = arch.render(
        output or f"{arch.name}.svg", view=view, panel=panel, theme=theme, scale=scale
    )
    print(f"wrote {file}")


@commands.command("compile")
def compile_spec(
    spec: SpecArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .py file. Default: standard output.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Write a Python module that needs only torch and defines build()."""
    if output and output.suffix != ".py":
        raise typer.BadParameter(f"{output} does not end in .py", param_hint="--output")
    source = architecture(spec, settings).source()
    if output:
        write_files({output: source})
        print(f"wrote {output}")
    else:
        typer.echo(source.encode(), nl=False)
