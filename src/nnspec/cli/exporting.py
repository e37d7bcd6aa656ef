"""The command that writes ONNX."""

from pathlib import Path

import click

from nnspec.cli import options
from nnspec.cli.options import Texts, architecture
from nnspec.core.diagnostics import visible


@click.command()
@options.spec
@options.output("A .onnx file.", required=True)
@options.settings
@click.option("--weights", metavar="PATH", help=f"{options.WEIGHTS_HELP} Default: random.")
@options.no_ema
@options.ignore_config
@options.optimize
@options.flag("--dynamic-sizes", help="Leave free every input axis that can be.")
@options.force
def export(
    spec: str,
    output: Path,
    settings: Texts,
    weights: str | None,
    no_ema: bool,
    ignore_config: bool,
    optimize: bool,
    dynamic_sizes: bool,
    force: bool,
) -> None:
    """Write the model as ONNX, with a dynamic batch."""
    if output.suffix.lower() != ".onnx":
        raise click.BadParameter(f"{output} does not end in .onnx", param_hint="--output")
    arch = architecture(spec, settings)
    model = arch.build_with(weights, ema=not no_ema, check_config=not ignore_config)
    arch.export(model, output, optimize=optimize, dynamic_sizes=dynamic_sizes, force=force)
    from nnspec.pytorch.export.saving import written_files  # needs the onnx extra

    files = " and ".join(map(visible, written_files(output)))
    print(f"wrote {files}, with random weights" if weights is None else f"wrote {files}")
