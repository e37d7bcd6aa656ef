"""Commands that read specs and write no file."""

import json
import sys
from contextlib import redirect_stdout
from typing import Annotated, NoReturn

import typer

from nnspec.architecture import Architecture
from nnspec.cli.options import (
    Report,
    ReportFormat,
    Settings,
    SpecArgument,
    Strict,
    TableFormat,
    Targets,
    architecture,
    overrides_of,
    wrong_usage,
)
from nnspec.cli.reports import finish
from nnspec.compiler.diagnostics import DiagnosticError, SpecError
from nnspec.compiler.graph import Model
from nnspec.compiler.language.loader import bundled_folder, bundled_names, load_spec
from nnspec.renderers.numbers import cost_text
from nnspec.renderers.tables import text_table
from nnspec.targets import Findings, check_targets

commands = typer.Typer()


@commands.command("list")
def list_specs() -> None:
    """List the bundled specs and their variants."""
    rows = [["Spec", "Variants", "Blocks to import"]]
    for name in bundled_names():
        spec = load_spec(bundled_folder() / f"{name}.yaml")
        variants = " ".join(spec.variants) if "variants" in spec.document else ""
        rows.append([name, variants, "" if spec.graph else " ".join(spec.library.blocks)])
    print(text_table(rows))


def _findings(targets: list[str], settings: list[str] | None) -> Findings:
    try:
        return check_targets(targets, overrides_of(settings))
    except SpecError as error:
        return Findings([], list(error.diagnostics))


def _label(model: Model) -> str:
    return model.spec.name + f":{model.variant}" * ("variants" in model.spec.document)


@commands.command()
def check(
    targets: Targets,
    settings: Settings = None,
    form: Report = ReportFormat.text,
    strict: Strict = False,
) -> None:
    """Check the shapes of every variant, or of the one that is named."""
    models, diagnostics = _findings(targets, settings)
    passed = [
        f"{_label(model)}: ok, {cost_text(model.parameters, model.flops)}" for model in models
    ]
    finish(diagnostics, form, passed, strict)


@commands.command()
def summary(
    spec: SpecArgument,
    settings: Settings = None,
    form: Annotated[TableFormat, typer.Option("--format")] = TableFormat.text,
    depth: Annotated[int, typer.Option(min=1, help="How many levels of blocks to open.")] = 2,
) -> None:
    """Show shapes, parameters and FLOPs, block by block."""
    found = architecture(spec, settings).summary(depth)
    if form is TableFormat.json:
        print(json.dumps(found, indent=2))
    else:
        print(found.markdown() if form is TableFormat.markdown else found)


def _verify_against(
    against: str,
    arguments: list[str] | None,
    targets: list[str],
    settings: list[str] | None,
    form: ReportFormat,
    strict: bool,
) -> NoReturn:
    from nnspec.foreign.callables import load_callable, parse_arguments

    with wrong_usage():
        keywords = parse_arguments(arguments)
    models, diagnostics = _findings(targets, settings)
    if len(models) > 1:
        example = f"{targets[0]}:{models[0].variant}" if len(targets) == 1 else _label(models[0])
        message = f"it takes one variant of one spec, such as {example}"
        raise typer.BadParameter(message, param_hint="--against")
    if not models or any(diagnostic.severity == "error" for diagnostic in diagnostics):
        finish(diagnostics, form, [], strict)
    from nnspec.foreign.against import compare

    passed = []
    try:
        with redirect_stdout(sys.stderr):  # what the model prints must not spoil the report
            module = load_callable(against, keywords)
            found = compare(models[0], Architecture(models[0]).source(), module)
        passed.append(f"{_label(models[0])}: verified against {against}, {found.headline}")
        diagnostics += found.warnings
    except DiagnosticError as error:
        diagnostics += error.diagnostics
    finish(diagnostics, form, passed, strict)


@commands.command()
def verify(
    targets: Targets,
    settings: Settings = None,
    form: Report = ReportFormat.text,
    strict: Strict = False,
    against: Annotated[
        str | None,
        typer.Option(metavar="MODULE:CALLABLE", help="Check your own model in place of ours."),
    ] = None,
    arguments: Annotated[
        list[str] | None,
        typer.Option("--arg", metavar="NAME=VALUE", help="Pass it an argument. May be repeated."),
    ] = None,
) -> None:
    """Compare the spec with each variant's traced build, or with a run of your own model."""
    if against is not None:
        _verify_against(against, arguments, targets, settings, form, strict)
    if arguments:
        raise typer.BadParameter("it needs --against", param_hint="--arg")
    models, diagnostics = _findings(targets, settings)
    passed = []
    for model in models:
        try:
            passed.append(f"{_label(model)}: verified, {Architecture(model).verify()}")
        except DiagnosticError as error:
            diagnostics += error.diagnostics
    finish(diagnostics, form, passed, strict)
