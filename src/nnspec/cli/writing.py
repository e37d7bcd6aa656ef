"""Commands that write modules and posters."""

from pathlib import Path

import click

from nnspec.cli import options
from nnspec.cli.options import Texts, architecture, deliver, wrong_usage
from nnspec.cli.reports import finish
from nnspec.compiler.diagnostics import SpecError, count
from nnspec.targets import check_targets, is_folder


@click.command()
@options.spec
@options.output("A .svg, .png, .pdf, .html or .dot file. Default: NAME.svg.")
@options.settings
@options.view
@options.panel
@options.theme
@options.scale
def render(
    spec: str,
    output: Path | None,
    settings: Texts,
    view: str,
    panel: str | None,
    theme: str,
    scale: float,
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


@click.command("compile")
@options.spec
@options.output("A .py file. Default: standard output.")
@options.settings
def compile_spec(spec: str, output: Path | None, settings: Texts) -> None:
    """Write a Python module that needs only torch and defines build()."""
    if output and output.suffix != ".py":
        raise click.BadParameter(f"{output} does not end in .py", param_hint="--output")
    deliver(architecture(spec, settings).source(), output)


@click.command()
@click.argument("targets", metavar="[SPEC|DIR]...", nargs=-1, help="Default: the folder specs.")
@options.output("The folder to keep.", metavar="DIR", default="generated")
@options.flag("--check", help="Write nothing, and fail if a file is out of date.")
@options.repeated(
    "--png", metavar="NAME:VARIANT", help="Also keep a PNG of this from now on, or of `none`."
)
@options.report
def generate(targets: Texts, output: Path, check: bool, png: Texts, form: str) -> None:
    """Keep a folder of modules, posters and pages in step with specs."""
    from nnspec.generate import plan

    targets = targets or ["specs"]
    findings = check_targets(targets)
    if findings.failed:
        finish(findings.diagnostics, form, [])
    try:
        found = plan(findings.models, output, any(map(is_folder, targets)), png or None)
        if check:
            finish(found.findings, form, [f"{output}: up to date"] * (not found.findings))
        found.carry_out()
    except SpecError as error:
        finish(error.diagnostics, form, [])
    done = f"wrote {count(len(found.writes), 'file')}, removed {len(found.removals)}"
    finish([], form, [f"{output}: {done}, left {found.current}"])
