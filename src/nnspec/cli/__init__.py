"""The command line. Each command imports what it needs, because start-up is most of its time.

The commands are grouped by what they are for. `options` holds what several take, and `reports`
prints diagnostics.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import sys
from pathlib import Path
from typing import Any

import click

from nnspec.cli import checking, editing, exporting, importing, predicting, writing
from nnspec.compiler.diagnostics import DiagnosticError, NnspecError

COMMANDS = [
    *(checking.list_specs, checking.check, checking.summary, checking.verify),
    *(writing.render, writing.compile_spec, writing.generate, exporting.export),
    predicting.predict_photos,
    *(editing.new, editing.print_resolved, editing.diff, editing.serve, editing.schema),
    importing.import_model,
]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, where click would sort them

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)  # click's own status, 1, would say that a check failed


@click.group(
    cls=_Commands,
    commands=COMMANDS,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 110,
    },
)
@click.version_option(package_name="nnspec", message="nnspec %(version)s")
@click.option(
    "--ops",
    metavar="MODULE",
    multiple=True,
    help="Import a module that defines ops. May be repeated.",
)
def app(ops: tuple[str, ...]) -> None:
    """Compile a YAML spec of a neural network to PyTorch and a poster, and prove it."""
    if ops:
        sys.path.append(str(Path.cwd()))
    for name in ops:
        try:
            importlib.import_module(name.removesuffix(".py"))
        except Exception as error:  # whatever the user's module raises
            raise NnspecError(f"cannot import `{name}`: {error}") from None


def main() -> None:
    gc.set_threshold(50_000)  # a run makes many small objects and next to no garbage
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # spares the last collection, which would only delay the exit
    try:
        app(prog_name="nnspec")
    except NnspecError as error:
        sys.exit(str(error) if isinstance(error, DiagnosticError) else f"error: {error}")
