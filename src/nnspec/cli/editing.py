"""Commands for the loop of editing a spec."""

import os
import sys
import threading
from pathlib import Path
from typing import Any

import click

from nnspec.cli import options
from nnspec.cli.options import (
    Texts,
    architecture,
    deliver,
    deliver_report,
    overrides_of,
    spec_files,
    wrong_usage,
)
from nnspec.cli.reports import print_diagnostics
from nnspec.compiler.language.loader import SUFFIXES
from nnspec.compiler.language.names import FILE_NAME
from nnspec.core.diagnostics import Diagnostic, NnspecError, visible, visible_lines
from nnspec.core.files import write_files

TEXT_SUFFIXES = {".txt": "text", ".md": "markdown", ".json": "json"}
PORTS = range(8642, 8742)


@click.command()
@click.argument("name", help="Writes NAME.yaml.")
@click.option("--extends", metavar="SPEC", help="A spec to start from.")
@options.force
def new(name: str, extends: str | None, force: bool) -> None:
    """Start a commented spec."""
    from nnspec.project.starter import starter_text

    file = Path(name if name.lower().endswith(SUFFIXES) else f"{name}.yaml")
    if not FILE_NAME.fullmatch(file.stem):
        raise click.BadParameter("use ASCII letters, digits, `_`, `-` and `.`", param_hint="NAME")
    if os.path.lexists(file) and not force:
        raise NnspecError(f"{visible(file)} exists already; --force replaces it")
    write_files({file: starter_text(file, extends)}, force=force)  # no stamp: it is the user's now
    print(f"wrote {visible(file)}")
    options.note_namesake(file.stem, file.parent)


@click.command("resolve")
@options.spec
@options.settings
def print_resolved(spec: str, settings: Texts) -> None:
    """Print one variant as a spec that stands alone."""
    deliver(architecture(spec, settings).resolved(), None)


@click.command()
@click.argument("old", help=options.SPEC_HELP)
@click.argument("new", help="--set applies to this one alone.")
@options.output("A .txt, .md or .json file, or a .svg, .png or .pdf poster.")
@options.settings
@options.choice("--format", "form", options.TABLE_FORMATS, "For standard output.")
@options.look
@options.flag("--all-panels", help="Draw the panels that have not changed too.")
@options.force
def diff(
    old: str,
    new: str,
    output: Path | None,
    settings: Texts,
    form: str,
    all_panels: bool,
    force: bool,
    **choices: Any,
) -> None:
    """Show what differs between two specs, node by node."""
    from nnspec.compiler.graph.difference import compare
    from nnspec.renderers.formats import PICTURES, Look, check_request, picture
    from nnspec.renderers.text import diff as renderers

    suffix, look = output.suffix.lower() if output else ".txt", Look(**choices)
    with wrong_usage():
        check_request(suffix, look, (*TEXT_SUFFIXES, *PICTURES))
    before, after = architecture(old), architecture(new, settings)
    found = compare(before.checked, after.checked)
    form = TEXT_SUFFIXES.get(suffix, form) if output else form
    if suffix in PICTURES:
        content = picture(after.checked, suffix, look, found, all_panels)
    elif form == "json":
        import json

        content = json.dumps(renderers.diff_data(found), indent=2) + "\n"
    else:
        write = renderers.diff_text if form == "text" else renderers.diff_markdown
        content = visible_lines(write(found)) + "\n"
    if output:
        deliver_report(content, output, spec_files(before, after), force)
    else:
        deliver(str(content), None)


@click.command()
@options.spec
@options.settings
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help=f"Default: the first free one from {PORTS[0]}. 0 picks any.",
)
@options.flag("--open", "open_browser", help="Open the page in a browser.")
@options.page_view
@options.panel
@options.theme
def serve(
    spec: str,
    settings: Texts,
    port: int | None,
    open_browser: bool,
    view: str,
    panel: str | None,
    theme: str,
) -> None:
    """Show the poster in a browser, and redraw it on every save."""
    from nnspec.project.serve import Preview, Server
    from nnspec.renderers.formats import Look

    def announce(diagnostics: list[Diagnostic], refusal: str | None) -> None:
        print_diagnostics(diagnostics)
        if refusal:
            print(refusal, file=sys.stderr)
        elif not diagnostics:
            print("ok", flush=True)

    preview = Preview(spec, overrides_of(settings), Look(view, panel, theme))
    with Server(preview, PORTS if port is None else [port]) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(f"showing {spec} at {server.url} (Ctrl+C stops)", flush=True)
        if open_browser:
            click.launch(server.url)
        try:
            preview.watch(announce)
        except KeyboardInterrupt:
            server.shutdown()


@click.command()
@options.output("Default: standard output.")
@options.force
def schema(output: Path | None, force: bool) -> None:
    """Print the JSON Schema, for completion in editors."""
    import json

    from nnspec.project.schema import json_schema

    deliver(json.dumps(json_schema(), indent=1) + "\n", output, force)
