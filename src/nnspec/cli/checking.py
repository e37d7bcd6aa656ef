"""Commands that read specs and write no file."""

from typing import NoReturn

import click

from nnspec.architecture import Architecture
from nnspec.cli import options
from nnspec.cli.options import Texts, architecture, overrides_of, wrong_usage
from nnspec.cli.reports import finish
from nnspec.cli.streams import prints_to_stderr
from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.loader import bundled_folder, bundled_names, load_spec
from nnspec.compiler.resolve import Checked
from nnspec.core.diagnostics import DiagnosticError, SpecError
from nnspec.project.targets import check_targets
from nnspec.renderers.numbers import cost_text
from nnspec.renderers.text.tables import text_table


@click.command("list")
def list_specs() -> None:
    """List the bundled specs and their variants."""
    rows = [["Spec", "Variants", "Blocks to import"]]
    for name in bundled_names():
        spec = load_spec(bundled_folder() / f"{name}.yaml")
        variants = " ".join(spec.variants) if spec.has_variants else ""
        rows.append([name, variants, "" if spec.graph else " ".join(spec.library.blocks)])
    print(text_table(rows))


def _findings(targets: Texts, settings: Texts) -> Checked:
    try:
        return check_targets(targets, overrides_of(settings))
    except SpecError as error:
        return Checked([], list(error.diagnostics))


def _label(model: Model) -> str:
    return f"{model.spec.name}:{model.variant}" if model.spec.has_variants else model.spec.name


@click.command()
@options.targets
@options.settings
@options.report
@options.strict
def check(targets: Texts, settings: Texts, form: str, strict: bool) -> None:
    """Check the shapes of every variant, or of the one named."""
    models, diagnostics = _findings(targets, settings)
    passed = [f"{_label(model)}: ok, {cost_text(model.counts, model.flops)}" for model in models]
    finish(diagnostics, form, passed, strict)


@click.command()
@options.spec
@options.settings
@options.choice("--format", "form", options.TABLE_FORMATS)
@click.option(
    "--depth", type=click.IntRange(min=1), metavar="N", default=2, help="Levels of blocks to open."
)
def summary(spec: str, settings: Texts, form: str, depth: int) -> None:
    """Show shapes, parameters and FLOPs, block by block."""
    found = architecture(spec, settings).summary(depth)
    if form == "json":
        import json

        print(json.dumps(found, indent=2))
    else:
        print(found.markdown() if form == "markdown" else found)


def _verify_against(
    against: str,
    arguments: Texts,
    training: bool,
    targets: Texts,
    settings: Texts,
    form: str,
    strict: bool,
) -> NoReturn:
    from nnspec.pytorch.callables import load_callable, parse_arguments

    with wrong_usage():
        keywords = parse_arguments(arguments)
    models, diagnostics = checked = _findings(targets, settings)
    if len(models) > 1:
        example = f"{targets[0]}:{models[0].variant}" if len(targets) == 1 else _label(models[0])
        message = f"it takes one variant of one spec, such as {example}"
        raise click.BadParameter(message, param_hint="--against")
    if not models or checked.failed:
        finish(diagnostics, form, [], strict)
    from nnspec.pytorch.verify.against.pipeline import compare

    passed = []
    try:
        with prints_to_stderr():
            module = load_callable(against, keywords)
            found = compare(models[0], Architecture(models[0]).source(), module, training)
        passed.append(f"{_label(models[0])}: verified against {against}, {found.headline}")
        diagnostics += found.warnings
    except DiagnosticError as error:
        diagnostics += error.diagnostics
    finish(diagnostics, form, passed, strict)


@click.command()
@options.targets
@options.settings
@options.report
@options.strict
@click.option("--against", metavar="MODULE:CALLABLE", help="Check your own model in place of ours.")
@options.arguments
@click.option("--eval-only", is_flag=True, help="With --against, leave training mode out.")
def verify(
    targets: Texts,
    settings: Texts,
    form: str,
    strict: bool,
    against: str | None,
    arguments: Texts,
    eval_only: bool,
) -> None:
    """Compare the spec with its traced build, or with your own model."""
    if against is not None:
        _verify_against(against, arguments, not eval_only, targets, settings, form, strict)
    if arguments or eval_only:
        option = "--arg" if arguments else "--eval-only"
        raise click.BadParameter("it needs --against", param_hint=option)
    models, diagnostics = _findings(targets, settings)
    passed = []
    for model in models:
        try:
            with prints_to_stderr():
                passed.append(f"{_label(model)}: verified, {Architecture(model).verify()}")
        except DiagnosticError as error:
            diagnostics += error.diagnostics
    finish(diagnostics, form, passed, strict)
