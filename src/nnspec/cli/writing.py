"""Commands that write modules and posters."""

from pathlib import Path
from typing import Any

import click

from nnspec.cli import options
from nnspec.cli.options import Texts, architecture, deliver, deliver_report, spec_files, wrong_usage
from nnspec.cli.reports import finish
from nnspec.core.diagnostics import SpecError, count, listing
from nnspec.project.targets import check_targets, is_folder


@click.command()
@options.spec
@options.output("A .svg, .png, .pdf, .html or .dot file. Default: NAME.svg.")
@options.settings
@options.look
@options.force
def render(spec: str, output: Path | None, settings: Texts, force: bool, **choices: Any) -> None:
    """Draw the poster, or a figure for a paper."""
    from nnspec.renderers import formats

    suffix, look = output.suffix.lower() if output else ".svg", formats.Look(**choices)
    with wrong_usage():
        formats.check_request(suffix, look)
    arch = architecture(spec, settings)
    content = formats.render(arch.checked, suffix, look)
    if output is None:
        deliver(str(content), Path(f"{arch.name}.svg"), force)
    else:
        deliver_report(content, output, spec_files(arch), force)


@click.command("compile")
@options.spec
@options.output("A .py file. Default: standard output.")
@options.settings
@options.force
def compile_spec(spec: str, output: Path | None, settings: Texts, force: bool) -> None:
    """Write a Python module that needs only torch and defines build()."""
    if output and output.suffix != ".py":
        raise click.BadParameter(f"{output} does not end in .py", param_hint="--output")
    deliver(architecture(spec, settings).source(), output, force)


@click.command()
@click.argument("targets", metavar="[SPEC|DIR]...", nargs=-1, help="Default: the folder specs.")
@options.output("The folder to keep.", metavar="DIR", default="generated")
@options.flag("--check", help="Write nothing, and fail if a file is out of date.")
@options.repeated(
    "--png", metavar="NAME:VARIANT", help="Also keep a PNG of this from now on, or of `none`."
)
@options.report
@options.force
def generate(targets: Texts, output: Path, check: bool, png: Texts, form: str, force: bool) -> None:
    """Keep a folder of modules, posters and pages in step with specs."""
    from nnspec.project.generate import plan

    targets = targets or ["specs"]
    findings = check_targets(targets)
    if findings.failed:
        finish(findings.diagnostics, form, [])
    folders = [Path(target) for target in targets if is_folder(target)]
    try:
        found = plan(findings.models, output, folders, png or None, force)
        notes = []
        if found.others:
            notes.append(f"{output}: also holds {listing(found.others)}, from other specs")
        if check:
            finish(
                found.findings, form, [] if found.findings else [f"{output}: up to date", *notes]
            )
        found.carry_out()
    except SpecError as error:
        finish(error.diagnostics, form, [])
    done = f"wrote {count(len(found.writes), 'file')}, removed {len(found.removals)}"
    finish([], form, [f"{output}: {done}, left {found.current}", *notes])
