"""The command that puts several networks in one table."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
from click.core import ParameterSource

from nnspec import comparing
from nnspec.cli import options
from nnspec.cli.options import Texts, deliver, deliver_report, spec_files, wrong_usage
from nnspec.cli.streams import prints_to_stderr
from nnspec.core.diagnostics import listing
from nnspec.renderers.text.compare import COLUMNS, Comparison

FORMATS = {".txt": "text", ".md": "markdown", ".tex": "latex", ".csv": "csv", ".json": "json"}
WRITERS: dict[str, Callable[[Comparison], str]] = {
    "text": Comparison.__str__,
    "markdown": Comparison.markdown,
    "latex": Comparison.latex,
    "csv": Comparison.csv,
    "json": partial(json.dumps, indent=2),
}


@click.command()
@click.argument(
    "specs",
    metavar="SPEC...",
    nargs=-1,
    required=True,
    help=f"{options.SPEC_HELP} A lone spec without one gives all its variants.",
)
@options.output("A .txt, .md, .tex, .csv or .json file.")
@options.settings
@options.choice("--format", "form", tuple(WRITERS), "For standard output.")
@options.repeated("--name", "names", metavar="TEXT", help="Label the next row.")
@options.repeated(
    "--column",
    "columns",
    metavar="NAME",
    type=click.Choice(COLUMNS),
    help=f"Show this in text, Markdown or LaTeX: {', '.join(COLUMNS)}.",
)
@options.flag("--time", help="Measure latency. The models take turns.")
@click.option("--rounds", type=int, metavar="N", default=comparing.ROUNDS, help="Of --time.")
@click.option("--device", default="cpu", help="Of --time, such as cpu, cuda or mps.")
@options.optimize
@options.force
def compare(
    specs: Texts,
    output: Path | None,
    settings: Texts,
    form: str,
    names: Texts,
    columns: Texts,
    time: bool,
    rounds: int,
    device: str,
    optimize: bool,
    force: bool,
) -> None:
    """Put several networks in one table, with changes against the first."""
    source = click.get_current_context().get_parameter_source
    for name in ("rounds", "device", "optimize"):
        if not time and source(name) is not ParameterSource.DEFAULT:
            raise click.BadParameter("it needs --time", param_hint=f"--{name}")
    if output and source("form") is ParameterSource.DEFAULT:
        if output.suffix.lower() not in FORMATS:
            raise click.UsageError(f"the file name must end in {listing(FORMATS, 'or')}")
        form = FORMATS[output.suffix.lower()]
    found = comparing.architectures(specs, partial(options.architecture, settings=settings))
    with wrong_usage():
        comparing.check_choices(len(found), names, columns, time, rounds)
    with prints_to_stderr():
        comparison = comparing.compare(
            *found.values(),
            names=names or list(found),
            columns=columns,
            time=time,
            rounds=rounds,
            device=device,
            optimize=optimize,
        )
    content = WRITERS[form](comparison) + "\n"
    if output:
        deliver_report(content, output, spec_files(*found.values()), force)
    else:
        deliver(content, None)
