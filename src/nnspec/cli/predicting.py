"""The command that runs a model on photos."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import click

from nnspec.cli import options
from nnspec.cli.options import Texts, architecture, spec_files, wrong_usage
from nnspec.cli.streams import prints_to_stderr
from nnspec.compiler.language.task import KINDS, SETTINGS
from nnspec.core.diagnostics import NnspecError, count, visible
from nnspec.core.files import check_not_inputs, check_ours, write_stamped

FORMATS = ("jpg", "png", "webp", "json")


@click.command("predict")
@options.spec
@click.argument(
    "source", metavar="IMAGE|FOLDER", type=options.PATH, help="A photo, or a folder of them."
)
@click.option("--weights", metavar="PATH|hf://ID", help=options.WEIGHTS_HELP)
@options.output(
    "A .png, .jpg, .webp or .json file, or a folder. Default: print JSON.", metavar="FILE|FOLDER"
)
@click.option(
    "--format", "form", type=click.Choice(FORMATS), help="Of a folder's files. Default: jpg."
)
@options.settings
@click.option("--confidence", type=float, help=SETTINGS["confidence"].about)
@click.option("--iou", type=float, help=SETTINGS["iou"].about)
@click.option("--top-k", type=int, help=SETTINGS["top_k"].about)
@click.option("--names", type=options.PATH, metavar="FILE", help="Class names, one on each line.")
@click.option("--device", default="cpu", help="Such as cpu, cuda or mps.")
@options.flag("--random-weights", help="Run an untrained model.")
@options.no_ema
@options.ignore_config
@options.optimize
@options.force
def predict_photos(
    spec: str,
    source: Path,
    weights: str | None,
    output: Path | None,
    form: str | None,
    settings: Texts,
    confidence: float | None,
    iou: float | None,
    top_k: int | None,
    names: Path | None,
    device: str,
    random_weights: bool,
    no_ema: bool,
    ignore_config: bool,
    optimize: bool,
    force: bool,
) -> None:
    """Run a model on photos, and draw or list what it finds."""
    from nnspec.pytorch.predict.photos import photos_in, read_photo
    from nnspec.pytorch.predict.prediction import check_destinations
    from nnspec.pytorch.predict.recorded import task_of
    from nnspec.pytorch.predict.records import json_text

    if random_weights == (weights is not None):
        raise click.UsageError("give either --weights, or --random-weights for an untrained model")
    arch = architecture(spec, settings)
    photos = photos_in(source) if source.is_dir() else [source]
    with wrong_usage():
        chosen = {"confidence": confidence, "iou": iou, "top_k": top_k, "names": _lines(names)}
        task = task_of(arch.checked, chosen)
        files = _destinations(photos, source.is_dir(), output, form)
        check_destinations(files, photos)
        inputs = [*spec_files(arch), *(Path(path) for path in (names, weights) if path)]
        check_not_inputs(files, inputs, "an input of this command")
    named = files == [output]  # in a folder, it is nnspec that chooses the names
    if not (named or force):
        for file in files:
            check_ours(file)
    # One bad photo stops the run before any file is replaced.
    sizes = [read_photo(photo).size for photo in _tracked(photos, "Reading")]

    import torch

    from nnspec.pytorch.predict.fitting import Size, place
    from nnspec.pytorch.predict.pipeline import predict, prepare

    for photo, (width, height) in zip(photos, sizes, strict=True):
        try:
            place(Size(height, width), task)
        except NnspecError as error:
            raise NnspecError(f"{photo}: {error}") from None
    records = []
    with prints_to_stderr():
        make = partial(arch.build_with, ema=not no_ema, check_config=not ignore_config)
        task, model = prepare(
            arch.checked, make, None, weights, random_weights, device, None, chosen
        )
        if optimize and isinstance(model, torch.nn.Module):
            wanted = [getattr(task, setting) for setting in KINDS[task.kind].outputs]
            model = arch.optimize(model, outputs=wanted)
        for index, photo in enumerate(_tracked(photos, "Predicting")):
            result = predict(task, model, photo, device)
            if output is None:
                records.append(result.data())
            elif named:
                result.save(output, force=force)
            else:
                write_stamped(files[index], result.encoded(files[index].suffix), force=force)
    if output is None:
        print(json_text(records if source.is_dir() else records[0]), end="")
    elif source.is_dir():
        print(f"wrote {count(len(files), 'file')} in {visible(output)}")
    else:
        print(f"wrote {visible(files[0])}")


def _lines(file: Path | None) -> list[str] | None:
    if file is None:
        return None
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace").strip().splitlines()
    except OSError as error:
        raise NnspecError(f"cannot read {file}: {error.strerror}") from None


def _destinations(
    photos: list[Path], many: bool, output: Path | None, form: str | None
) -> list[Path]:
    """A file for each photo. Photos that differ only in suffix keep it: a.png gives a.png.jpg."""
    if output is None:
        if form not in (None, "json"):
            raise NnspecError(f"--format {form} needs --output")
        return []
    is_file = output.is_file() or output.suffix.lower()[1:] in ("jpeg", *FORMATS)
    if many and is_file and not output.is_dir():
        raise NnspecError(f"a folder of photos needs a folder to write in, not {output}")
    if not many and not output.is_dir() and (is_file or output.suffix):
        if form and output.suffix.lower().replace("jpeg", "jpg") != f".{form}":
            raise NnspecError(f"--format {form} disagrees with {output}")
        return [output]
    uses = Counter(name.casefold() for photo in photos for name in (photo.stem, photo.name))
    stems = (photo.stem if uses[photo.stem.casefold()] == 1 else photo.name for photo in photos)
    return [output / f"{stem}.{form or FORMATS[0]}" for stem in stems]


def _tracked(photos: list[Path], doing: str) -> Iterable[Path]:
    if len(photos) == 1:
        return photos
    from rich.console import Console
    from rich.progress import track

    return track(photos, f"{doing:<10}", console=Console(stderr=True))
