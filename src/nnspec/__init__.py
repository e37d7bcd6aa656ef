"""Compile a YAML spec of a neural network to a PyTorch module, a poster, and a proof.

arch = nnspec.load("yolo9:t", classes=3)
arch.render("yolo9-t.svg")
model = arch.build()
arch.verify(model)
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nnspec.core.diagnostics import (
    Diagnostic,
    NnspecError,
    RenderError,
    SpecError,
    VerificationError,
    WeightsError,
)
from nnspec.core.extras import needs as _needs

if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Mapping

    from markdown import Extension
    from torch import nn

    from nnspec.architecture import Architecture, diff, load, loads
    from nnspec.comparing import compare
    from nnspec.imported import Imported

__all__ = [
    "Architecture",
    "Diagnostic",
    "NnspecError",
    "RenderError",
    "SpecError",
    "VerificationError",
    "WeightsError",
    "compare",
    "diff",
    "from_config",
    "from_factory",
    "from_module",
    "load",
    "loads",
]


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        """Imports the compiler on first use, so that the command line can prepare for that."""
        if name not in __all__:
            raise AttributeError(f"module 'nnspec' has no attribute {name!r}")
        if name == "compare":
            from nnspec.comparing import compare

            return compare
        from nnspec import architecture

        return getattr(architecture, name)

    def __dir__():
        return sorted({*globals(), *__all__})


@_needs("torch", "importing a module")
def from_module(
    model: nn.Module,
    example: Any,
    *,
    name: str | None = None,
    follow_branches: bool = False,
    strict: bool = False,
) -> Imported:
    """Writes a spec for `model`, and checks that the two give the same outputs.

    `example` is a tensor, a tuple of arguments, or a dict of keyword arguments. The result
    is an `Architecture` that also has the spec's `text`, and `save(path)`. What has no op
    becomes an opaque node, or with `strict` an error.
    """
    from nnspec.imported import Imported
    from nnspec.importing.drafts import Options
    from nnspec.importing.pipeline import import_module

    return Imported(*import_module(model, example, Options(name, follow_branches, strict)))


@_needs("torch", "importing a module")
def from_factory(
    factory: Callable[..., nn.Module],
    example: Any,
    *,
    arguments: Mapping[str, Any] | None = None,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    name: str | None = None,
    follow_branches: bool = False,
    strict: bool = False,
) -> Imported:
    """As `from_module`, for what `factory(**arguments)` builds.

    Each numeric argument that shapes the network becomes a param. `variants` gives further
    arguments under each variant's name, and one spec then holds them all.
    """
    from nnspec.imported import Imported
    from nnspec.importing.drafts import Options
    from nnspec.importing.factories import import_factory

    options = Options(name, follow_branches, strict)
    return Imported(*import_factory(factory, example, arguments or {}, variants or {}, options))


@_needs("torch", "importing a config")
def from_config(
    source: str | os.PathLike[str], *, name: str | None = None, strict: bool = False
) -> Imported:
    """Writes a spec for a config of transformers or diffusers, whose fields become its params.

    `source` is `hf://OWNER/NAME[@REVISION]`, a folder or a JSON file. No weights are needed.
    """
    from nnspec.imported import Imported
    from nnspec.importing.configs.pipeline import import_config
    from nnspec.importing.drafts import Options

    return Imported(*import_config(str(source), Options(name, strict=strict)))


def makeExtension(**config: Any) -> Extension:
    """What Python-Markdown calls for `markdown_extensions: [nnspec]`."""
    from nnspec.project.markdown_extension import NnspecExtension

    return NnspecExtension(**config)
