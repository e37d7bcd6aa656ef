"""Ops that a user defines in Python, for what the primitives cannot say."""

import re
import sys
from typing import Any, ClassVar

from nnspec.compiler.diagnostics import NnspecError
from nnspec.compiler.language.keys import KINDS, NODE_KEYS
from nnspec.compiler.ops.base import PRIMITIVES, Inputs, Op, OpFault, Site
from nnspec.compiler.tensors import fixed

_PATH = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*:[A-Za-z_]\w*", re.ASCII)


class CustomOp(Op, abstract=True):
    """An op that is an `nn.Module` of the user's. Defining a subclass registers it.

    Its fields are passed to the module by name, and the module keeps each as an attribute,
    which is where `verify` reads it. `widths` fills in the fields that follow from the input.
    """

    inline = False
    rereads = False
    # `package.module:Class`. It is text so that checking a spec need not import torch.
    implementation: ClassVar[str] = ""

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if not abstract and (problem := _problem(cls)):
            raise NnspecError(f"cannot register the op `{cls.__name__}`: {problem}")
        super().__init_subclass__(abstract)

    def check(self, inputs: Inputs) -> None:
        for name, size in fixed(tuple(self.widths(inputs).items())):
            if getattr(self, name) not in (None, size):
                raise OpFault(f"`{name}` is {getattr(self, name)}, but the input has {size}", name)

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        inferred = self.widths(inputs)
        return {name: inferred.get(name) if value is None else value for name, value in self}

    def module(self, site: Site) -> str:
        # Every field, since the module's own defaults may not be the op's.
        names = type(self).model_fields
        return f"{self.op_name}({', '.join(f'{name}={site.argument(name)}' for name in names)})"


def _problem(kind: type[CustomOp]) -> str | None:
    name = kind.__name__
    if not re.fullmatch(r"[A-Z]\w+", name, re.ASCII) or name in ("Any", "Tensor", "ValueError"):
        return "its name must start upper-case, and be free for generated code to import"
    if not issubclass(PRIMITIVES.get(name, CustomOp), CustomOp):
        return "a built-in op has that name"
    if not _PATH.fullmatch(kind.implementation):
        return 'it needs `implementation = "package.module:Class"`'
    if kind.kind not in KINDS:
        return f"`kind` must be one of {', '.join(KINDS)}"
    if clashes := sorted(NODE_KEYS.keys() & kind.__annotations__.keys()):
        return f"`{clashes[0]}` is a key of every node, so it cannot be an argument"
    return None


def op_implemented_by(layer: object) -> type[CustomOp] | None:
    """The registered op whose module `layer` is."""
    for kind in PRIMITIVES.values():
        if issubclass(kind, CustomOp):
            module, _, name = kind.implementation.partition(":")
            if getattr(sys.modules.get(module), name, None) is type(layer):
                return kind
    return None
