"""Commands that write modules and posters."""

from pathlib import Path
from typing import Annotated

import typer

from nnspec.cli.options import Settings, SpecArgument, architecture
from nnspec.files import write_files

commands = typer.Typer()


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
    else:
        typer.echo(source.encode(), nl=False)
