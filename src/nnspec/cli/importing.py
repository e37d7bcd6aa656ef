"""The command that writes a spec for an existing model."""

import re
import sys
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from nnspec.cli import options
from nnspec.cli.options import Texts, deliver, wrong_usage
from nnspec.cli.streams import prints_to_stderr, progress_shown
from nnspec.compiler.language.loader import SUFFIXES, names_config
from nnspec.core.diagnostics import NnspecError, count, visible

if TYPE_CHECKING:
    from torch import Tensor


_SIZE = r"[1-9][0-9]{0,8}"
_NAME = r"(?:([A-Za-z_]\w*)=)?"
_INPUT = re.compile(rf"{_NAME}({_SIZE}(?:x{_SIZE})*|scalar)(?::(float|bool|int)({_SIZE})?)?")
INPUT_HELP = (
    "One sample's shape, such as 3x224x224, or scalar. Add :int, :int1000 (values below 1000) or"
    " :bool for other types, and NAME= to pass it by keyword."
)
TARGET_HELP = (
    "MODULE:CALLABLE for a model or what returns one, or a config:"
    " hf://OWNER/NAME, a folder or a JSON file."
)


class InputOption(NamedTuple):
    """What one `--input` says."""

    name: str | None
    shape: tuple[int, ...]
    dtype: str
    bound: int  # integers stay below it


@click.command("import")
@click.argument("target", metavar="MODEL", help=TARGET_HELP)
@options.repeated("--input", "inputs", metavar="SHAPE", help=INPUT_HELP)
@options.output("A .yaml file. Default: print the spec.")
@options.arguments
@options.repeated("--variant", "variants", metavar="NAME:ARG=VALUE,...", help="Add a variant.")
@options.flag("--follow-branches", help="Where code tests its input, keep the path taken.")
@options.flag("--strict", help="Fail, and write nothing, if anything would be opaque.")
@options.force
def import_model(
    target: str,
    inputs: Texts,
    output: Path | None,
    arguments: Texts,
    variants: Texts,
    follow_branches: bool,
    strict: bool,
    force: bool,
) -> None:
    """Write a spec for an existing PyTorch model, and prove it."""
    from nnspec.pytorch.callables import current_folder_on_path, find_factory, parse_arguments

    with wrong_usage():
        wanted, keywords = _inputs(inputs), parse_arguments(arguments)
        table = {name: parse_arguments(texts) for name, texts in _variants(variants).items()}
        if output and output.suffix.lower() not in SUFFIXES:
            raise NnspecError(f"a spec's file ends in .yaml or .yml, unlike `{output}`")
        if names_config(target) and (inputs or arguments or variants):
            raise NnspecError(
                "a config takes no --input, --arg or --variant; use --set on its spec"
            )
        if not (names_config(target) or inputs):
            raise NnspecError("give the shape of each input, as in --input 3x224x224")
    from nnspec import from_config, from_factory

    name = output.stem if output else None
    with prints_to_stderr(), progress_shown():
        if names_config(target):
            arch = from_config(target, name=name, strict=strict)
        else:
            with current_folder_on_path():
                arch = from_factory(
                    find_factory(target),
                    _example(wanted),
                    arguments=keywords,
                    variants=table,
                    name=name,
                    follow_branches=follow_branches,
                    strict=strict,
                )
    for note in arch.notes:
        print(f"note: {visible(note)}", file=sys.stderr)
    if output is None:
        deliver(arch.text, None)
    else:
        lines = count(len(arch.text.splitlines()), "line")
        arch.save(output, force=force)
        proof = f"with the same outputs as {target}"
        if isnan(arch.difference):
            proof = f"with the same shapes and keys as {target}"
        if arch.opaque:
            proof = f"equal to {target} but for {count(len(arch.opaque), 'opaque node')}"
        print(f"wrote {visible(output)}: {lines}, {proof}")


def _variants(texts: Texts) -> dict[str, list[str]]:
    found = {}
    for text in texts:
        name, colon, rest = text.partition(":")
        if not (name and colon) or name in found:
            raise NnspecError(f"--variant takes a new name and its arguments, unlike `{text}`")
        found[name] = re.split(r",(?=\s*\w+=)", rest) if rest else []  # a list has commas too
    return found


def _inputs(texts: Texts) -> list[InputOption]:
    found = []
    for text in texts:
        match = _INPUT.fullmatch(text)
        if not match or (match[4] and match[3] != "int"):
            raise NnspecError(f"--input takes a shape such as 3x224x224 or 128:int, not `{text}`")
        shape = () if match[2] == "scalar" else tuple(map(int, match[2].split("x")))
        found.append(InputOption(match[1], shape, match[3] or "float", int(match[4] or 2)))
    names = [given.name for given in found]
    if any(names) and len({*names} - {None}) < len(names):
        raise NnspecError("give every --input a name of its own, or none of them")
    return found


def _example(inputs: list[InputOption]) -> "list[Tensor] | dict[str, Tensor]":
    import torch

    generator, tensors = torch.Generator().manual_seed(0), []
    for _, shape, dtype, bound in inputs:
        try:
            drawn = torch.rand(1, *shape, generator=generator)
        except RuntimeError:
            raise NnspecError(f"an input of {'x'.join(map(str, shape))} is too large") from None
        kinds = {"int": (drawn.double() * bound).long(), "bool": drawn < 0.5}
        tensors.append(kinds.get(dtype, drawn))
    named = {given.name: x for given, x in zip(inputs, tensors, strict=True) if given.name}
    return named or tensors
