"""The Python API. Each method imports what it needs, so that only models wait for torch."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnspec.compiler.diagnostics import Diagnostic
from nnspec.compiler.graph import Model
from nnspec.compiler.language.loader import load_spec, locate
from nnspec.compiler.resolve import override, resolve
from nnspec.files import write_files

if TYPE_CHECKING:
    import torch

    from nnspec.compiler.runtime.verify import Verified
    from nnspec.compiler.runtime.weights import LoadReport
    from nnspec.renderers.summary import Summary


def load(
    spec: str | os.PathLike[str], /, variant: str | None = None, **params: Any
) -> Architecture:
    """Reads and checks a spec: a file or a bundled name, with an optional `:variant`.

    Keyword arguments override the spec's params. Raises `SpecError` with every mistake found.
    """
    path, named = locate(spec)
    overrides = {name: override(name, value, "load()") for name, value in params.items()}
    return Architecture(resolve(load_spec(path), variant or named, overrides))


class Architecture:
    """One variant of a spec, with every shape checked."""

    def __init__(self, checked: Model) -> None:
        self.checked = checked

    def __repr__(self) -> str:
        return f"<Architecture {self.name}: {self.parameters:,} parameters>"

    @property
    def name(self) -> str:
        return self.checked.name

    @property
    def variant(self) -> str:
        return self.checked.variant

    @property
    def params(self) -> dict[str, Any]:
        """The value of each of the spec's params."""
        return dict(self.checked.params)

    @property
    def parameters(self) -> int:
        """The number of trained values. Shared weights count once."""
        return self.checked.parameters

    @property
    def flops(self) -> int:
        """Twice the multiply-adds of convolutions and matrix products, for one sample."""
        return self.checked.flops

    @property
    def warnings(self) -> list[Diagnostic]:
        from nnspec.compiler.resolve.lints import lint

        return [*self.checked.warnings, *lint(self.checked.spec)]

    def summary(self, depth: int = 2) -> Summary:
        """Shapes, parameters and FLOPs, as a dict that prints as a table."""
        from nnspec.renderers.summary import summarise

        return summarise(self.checked, depth)

    def render(
        self,
        path: str | os.PathLike[str],
        *,
        view: str = "poster",
        panel: str | None = None,
        theme: str = "light",
        scale: float = 1,
    ) -> Path:
        """Draws the poster. The suffix picks .svg, .png, .pdf, .html or .dot.

        `view` is `poster`, `overview` or `family`; `panel` names one block to draw alone.
        """
        from nnspec.renderers.formats import Look, render

        file = Path(path)
        write_files(
            {file: render(self.checked, file.suffix.lower(), Look(view, panel, theme, scale))}
        )
        return file

    def svg(self, *, view: str = "poster", panel: str | None = None, theme: str = "light") -> str:
        """The poster as SVG text."""
        from nnspec.renderers.formats import Look, render

        return str(render(self.checked, ".svg", Look(view, panel, theme)))

    def _repr_svg_(self) -> str:
        return self.svg()

    def resolved(self) -> str:
        """This variant as YAML that stands alone, with no `extends`, `edits` or `imports`."""
        from nnspec.renderers.resolved import resolved_text

        return resolved_text(self.checked)

    def source(self) -> str:
        """A Python module that needs only torch and defines `build()`."""
        return self._source

    @cached_property
    def _source(self) -> str:
        from nnspec.compiler.codegen import generate_source

        return generate_source(self.checked)

    def build(
        self, device: torch.device | str | None = None, dtype: torch.dtype | None = None
    ) -> torch.nn.Module:
        """Runs `source()` and returns a new model, in training mode."""
        from nnspec.compiler.runtime.build import load_module

        model: torch.nn.Module = load_module(self.source()).build(device, dtype)
        return model

    def verify(self, model: torch.nn.Module | None = None) -> Verified:
        """Traces `model`, or a fresh build without weights, and compares it with the spec.

        Raises `VerificationError` at the first difference.
        """
        from nnspec.compiler.runtime.verify import verify

        return verify(self.checked, self.build("meta") if model is None else model)

    def load_weights(
        self,
        model: torch.nn.Module,
        checkpoint: Mapping[str, Any] | str | os.PathLike[str],
        *,
        strict: bool = True,
        names: str = "auto",
    ) -> LoadReport:
        """Loads a state dict, a checkpoint's file or folder, or a Hugging Face id.

        Raises `WeightsError`, and leaves `model` as it was, unless everything fits. With
        `strict=False` it transfers what fits, and the report lists the rest.
        `names` is `auto`, `own`, `renamed` or one of the spec's layouts.
        """
        from nnspec.compiler.runtime.weights import load_weights

        return load_weights(self.checked, model, checkpoint, strict, names)

    def save_weights(
        self,
        model: torch.nn.Module,
        path: str | os.PathLike[str] | None = None,
        *,
        names: str = "renamed",
        metadata: Mapping[str, Any] | None = None,
    ) -> dict[str, torch.Tensor]:
        """The state dict under the reference's names, or `own`, or those of a layout.

        Given a path, it also writes .safetensors or .pt, with `metadata` beside the tensors.
        """
        from nnspec.compiler.runtime.weights import save_weights

        return save_weights(self.checked, model, path, names, metadata)
