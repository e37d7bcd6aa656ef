"""The command that writes a spec for an existing model."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from nnspec.cli import options
from nnspec.cli.options import Texts, deliver, wrong_usage
from nnspec.cli.streams import prints_to_stderr
from nnspec.compiler.language.loader import SUFFIXES
from nnspec.core.diagnostics import NnspecError, count, visible

if TYPE_CHECKING:
    from torch import Tensor


_SIZE = r"[1-9][0-9]{0,8}"
_INPUT = re.compile(rf"(?:([A-Za-z_]\w*)=)?({_SIZE}(?:x{_SIZE})*)(?::(float|bool|int)({_SIZE})?)?")
INPUT_HELP = (
    "One sample's shape, such as 3x224x224. Add :int, :int1000 (values below 1000) or :bool"
    " for other types, and NAME= to pass it by keyword."
)


class InputOption(NamedTuple):
    """What one `--input` says."""

    name: str | None
    shape: tuple[int, ...]
    dtype: str
    bound: int  # integers stay below it


@click.command("import")
@click.argument("target", metavar="MODULE:CALLABLE", help="A model, or what returns one.")
@options.repeated("--input", "inputs", metavar="SHAPE", help=INPUT_HELP, required=True)
@options.output("A .yaml file. Default: print the spec.")
@options.arguments
@options.flag("--follow-branches", help="Where code tests its input, keep the path taken.")
@options.flag("--strict", help="Fail, and write nothing, if anything would be opaque.")
@options.force
def import_model(
    target: str,
    inputs: Texts,
    output: Path | None,
    arguments: Texts,
    follow_branches: bool,
    strict: bool,
    force: bool,
) -> None:
    """Write a spec for an existing PyTorch model, and prove it."""
    from nnspec.pytorch.callables import load_callable, parse_arguments

    with wrong_usage():
        wanted, keywords = _inputs(inputs), parse_arguments(arguments)
        if output and output.suffix.lower() not in SUFFIXES:
            raise NnspecError(f"a spec's file ends in .yaml or .yml, unlike `{output}`")
    from nnspec import from_module

    name = output.stem if output else None
    with prints_to_stderr():
        module = load_callable(target, keywords)
        arch = from_module(
            module, _example(wanted), name=name, follow_branches=follow_branches, strict=strict
        )
    for note in arch.notes:
        print(f"note: {visible(note)}", file=sys.stderr)
    if output is None:
        deliver(arch.text, None)
    else:
        lines = count(len(arch.text.splitlines()), "line")
        arch.save(output, force=force)
        proof = f"with the same outputs as {target}"
        if arch.opaque:
            proof = f"equal to {target} but for {count(len(arch.opaque), 'opaque node')}"
        print(f"wrote {visible(output)}: {lines}, {proof}")


def _inputs(texts: Texts) -> list[InputOption]:
    found = []
    for text in texts:
        match = _INPUT.fullmatch(text)
        if not match or (match[4] and match[3] != "int"):
            raise NnspecError(f"--input takes a shape such as 3x224x224 or 128:int, not `{text}`")
        shape = tuple(map(int, match[2].split("x")))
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
