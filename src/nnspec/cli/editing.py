"""Commands for the loop of editing a spec."""

import json
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from nnspec.cli.options import (
    SPEC_HELP,
    PanelOption,
    Scale,
    Settings,
    SpecArgument,
    TableFormat,
    Theme,
    ThemeOption,
    View,
    ViewOption,
    architecture,
    overrides_of,
    wrong_usage,
)
from nnspec.compiler.diagnostics import NnspecError
from nnspec.compiler.language.loader import SUFFIXES
from nnspec.compiler.language.names import FILE_NAME
from nnspec.files import write_files

commands = typer.Typer()
TEXT_SUFFIXES = {".txt": TableFormat.text, ".md": TableFormat.markdown, ".json": TableFormat.json}


@commands.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Writes NAME.yaml.")],
    extends: Annotated[
        str | None, typer.Option(metavar="SPEC", help="A spec to start from.")
    ] = None,
) -> None:
    """Start a commented spec."""
    from nnspec.starter import starter_text

    file = Path(name if name.lower().endswith(SUFFIXES) else f"{name}.yaml")
    if not FILE_NAME.fullmatch(file.stem):
        raise typer.BadParameter("use ASCII letters, digits, `_`, `-` and `.`", param_hint="NAME")
    if file.exists():
        raise NnspecError(f"{file} exists already")
    write_files({file: starter_text(file, extends)})
    print(f"wrote {file}")


@commands.command("resolve")
def print_resolved(spec: SpecArgument, settings: Settings = None) -> None:
    """Print one variant as a spec of its own, with extends, edits, imports and params resolved."""
    typer.echo(architecture(spec, settings).resolved().encode(), nl=False)


@commands.command()
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help=SPEC_HELP)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="--set applies to this one alone.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .txt, .md or .json file, or a .svg, .png or .pdf poster."
        ),
    ] = None,
    settings: Settings = None,
    form: Annotated[
        TableFormat, typer.Option("--format", help="For standard output.")
    ] = TableFormat.text,
    theme: ThemeOption = Theme.light,
    scale: Scale = 1,
) -> None:
    """Show the nodes, shapes, parameters and FLOPs that differ between two specs."""
    from nnspec.compiler.difference import compare
    from nnspec.renderers import diff as renderers
    from nnspec.renderers.formats import PICTURES, Look, check_request, picture

    suffix, look = output.suffix.lower() if output else ".txt", Look(theme=theme, scale=scale)
    with wrong_usage():
        check_request(suffix, look, (*TEXT_SUFFIXES, *PICTURES))
    found = compare(architecture(old, None).checked, architecture(new, settings).checked)
    form = TEXT_SUFFIXES.get(suffix, form) if output else form
    if suffix in PICTURES:
        content = picture(renderers.diff_poster(found), suffix, look)
    elif form is TableFormat.json:
        content = json.dumps(renderers.diff_data(found), indent=2) + "\n"
    else:
        content = (renderers.diff_text if form is TableFormat.text else renderers.diff_markdown)(
            found
        ) + "\n"
    if output:
        write_files({output: content})
    print(f"wrote {output}\n" if output else content, end="")


@commands.command()
def serve(
    spec: SpecArgument,
    settings: Settings = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8642,
    open_browser: Annotated[
        bool, typer.Option("--open", help="Open the page in a browser.")
    ] = False,
    view: ViewOption = View.poster,
    panel: PanelOption = None,
    theme: ThemeOption = Theme.light,
) -> None:
    """Show the poster in a browser, and redraw it on every save."""
    from nnspec.renderers.formats import Look
    from nnspec.serve import Preview, Server

    def announce(error: str | None) -> None:
        print(error or "redrawn", file=sys.stderr if error else sys.stdout, flush=True)

    preview = Preview(spec, overrides_of(settings), Look(view, panel, theme))
    with Server(preview, port) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(f"showing {spec} at {server.url} (Ctrl+C stops)", flush=True)
        if preview.error:
            announce(preview.error)
        if open_browser:
            typer.launch(server.url)
        try:
            preview.watch(announce, threading.Event())
        except KeyboardInterrupt:
            server.shutdown()


@commands.command()
def schema(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: standard output.")
    ] = None,
) -> None:
    """Print the JSON Schema that gives editors completion and hover text."""
    from nnspec.renderers.schema import json_schema

    text = json.dumps(json_schema(), indent=1) + "\n"
    if output:
        write_files({output: text})
    print(f"wrote {output}\n" if output else text, end="")
