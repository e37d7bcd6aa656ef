"""Commands that write modules and posters."""

from pathlib import Path
from typing import Annotated

import typer

from nnspec.cli.options import (
    Optimize,
    PanelOption,
    Report,
    ReportFormat,
    Scale,
    Settings,
    SpecArgument,
    Theme,
    ThemeOption,
    View,
    ViewOption,
    architecture,
    wrong_usage,
)
from nnspec.cli.reports import finish
from nnspec.compiler.diagnostics import SpecError, count
from nnspec.files import write_files
from nnspec.targets import check_targets, is_folder

commands = typer.Typer()


@commands.command()
def render(
    spec: SpecArgument,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .svg, .png, .pdf, .html or .dot file. Default: NAME.svg."
        ),
    ] = None,
    settings: Settings = None,
    view: ViewOption = View.poster,
    panel: PanelOption = None,
    theme: ThemeOption = Theme.light,
    scale: Scale = 1,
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
        print(f"wrote {output}")
    else:
        typer.echo(source.encode(), nl=False)


@commands.command()
def generate(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="[SPEC|DIR]...", help="Default: the folder specs.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR")] = Path("generated"),
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and fail if a file is out of date.")
    ] = False,
    png: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME:VARIANT", help="Also keep a PNG of these from now on, or of `none`."
        ),
    ] = None,
    form: Report = ReportFormat.text,
) -> None:
    """Write a module and a poster for every variant, a page for every spec, and a gallery."""
    from nnspec.generate import plan

    targets = targets or ["specs"]
    findings = check_targets(targets)
    if findings.failed:
        finish(findings.diagnostics, form, [])
    try:
        found = plan(findings.models, output, any(map(is_folder, targets)), png)
        if check:
            finish(found.findings, form, [f"{output}: up to date"] * (not found.findings))
        found.carry_out()
    except SpecError as error:
        finish(error.diagnostics, form, [])
    done = f"wrote {count(len(found.writes), 'file')}, removed {len(found.removals)}"
    finish([], form, [f"{output}: {done}, left {found.current}"])


@commands.command()
def export(
    spec: SpecArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .onnx file.")],
    settings: Settings = None,
    weights: Annotated[
        str | None, typer.Option(help="A checkpoint file or a Hugging Face id. Default: random.")
    ] = None,
    optimize: Optimize = False,
    dynamic_sizes: Annotated[
        bool, typer.Option("--dynamic-sizes", help="Leave free every input axis that can be.")
    ] = False,
) -> None:
    """Write the model as ONNX, with a dynamic batch."""
    if output.suffix.lower() != ".onnx":
        raise typer.BadParameter(f"{output} does not end in .onnx", param_hint="--output")
    arch = architecture(spec, settings)
    model = arch.build()
    if weights is not None:
        arch.load_weights(model, weights)
    arch.export(model, output, optimize=optimize, dynamic_sizes=dynamic_sizes)
    print(f"wrote {output}" + ", with random weights" * (weights is None))
