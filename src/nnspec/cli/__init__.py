"""The command line. Each command imports what it needs, because start-up is most of its time."""

from __future__ import annotations

import atexit
import gc
import io
import sys

import typer

from nnspec.cli import checking, editing, importing, predicting, writing
from nnspec.cli.options import common_options
from nnspec.compiler.diagnostics import DiagnosticError, NnspecError

app = typer.Typer(
    help="Compile a YAML spec of a neural network to PyTorch and a poster, and prove it.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(common_options)
for commands in (
    checking.commands,
    writing.commands,
    predicting.commands,
    editing.commands,
    importing.commands,
):
    app.add_typer(commands)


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
