"""The Python API. Each method imports what it needs, so that only models wait for torch."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.loader import locate, read_spec
from nnspec.compiler.language.recent import recent_spec
from nnspec.compiler.resolve import override, resolve
from nnspec.compiler.resolve.model import Overrides
from nnspec.core.collecting import rare_collections
from nnspec.core.diagnostics import Diagnostic, NnspecError
from nnspec.core.extras import needs
from nnspec.core.files import write_files

if TYPE_CHECKING:
    import networkx
    import torch

    from nnspec.pytorch.predict.photos import PhotoSource
    from nnspec.pytorch.predict.pipeline import Network
    from nnspec.pytorch.predict.prediction import Prediction
    from nnspec.pytorch.verify.against.verdict import Compared
    from nnspec.pytorch.verify.exact import Verified
    from nnspec.pytorch.verify.methods import Method
    from nnspec.pytorch.weights.loading import LoadReport
    from nnspec.renderers.text.diff import Diff
    from nnspec.renderers.text.summary import Summary


def load(
    spec: str | os.PathLike[str], /, variant: str | None = None, **params: Any
) -> Architecture:
    """Reads and checks a spec: a file or a bundled name, with an optional `:variant`.

    Keyword arguments override the spec's params. Raises `SpecError` with every mistake found.
    """
    overrides = {name: override(name, value, "load()") for name, value in params.items()}
    return load_with(spec, overrides, variant)


@rare_collections()
def loads(text: str, /, variant: str | None = None, **params: Any) -> Architecture:
    """As `load`, from YAML text. `extends` and `imports` are looked for in the current folder."""
    overrides = {name: override(name, value, "loads()") for name, value in params.items()}
    return Architecture(resolve(read_spec(text), variant, overrides))


@rare_collections()
def load_with(
    spec: str | os.PathLike[str], overrides: Overrides, variant: str | None = None
) -> Architecture:
    path, named = locate(spec)
    return Architecture(resolve(recent_spec(path), variant or named, overrides))


@rare_collections()
def diff(
    old: Architecture | str | os.PathLike[str], new: Architecture | str | os.PathLike[str], /
) -> Diff:
    """What differs between two specs, as a dict that prints as a table."""
    from nnspec.compiler.graph.difference import compare
    from nnspec.renderers.text.diff import Diff

    before, after = (x if isinstance(x, Architecture) else load(x) for x in (old, new))
    return Diff(compare(before.checked, after.checked))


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
    def trainable_parameters(self) -> int:
        """Those that are not frozen."""
        return self.checked.counts.trainable

    @property
    def active_parameters(self) -> int:
        """All but those of the experts that one token skips."""
        return self.checked.counts.active

    @property
    def flops(self) -> int:
        """Twice the multiply-adds of convolutions and matrix products, for one sample."""
        return self.checked.flops

    @property
    def opaque(self) -> list[str]:
        """The paths of the nodes that the spec only describes. It is empty if the spec is whole."""
        return list(self.checked.opaque)

    @property
    def warnings(self) -> list[Diagnostic]:
        from nnspec.compiler.resolve.lints import lint

        return [*self.checked.warnings, *lint(self.checked.spec)]

    @rare_collections()
    def summary(self, depth: int = 2) -> Summary:
        """Shapes, parameters and FLOPs, as a dict that prints as a table."""
        from nnspec.renderers.text.summary import summarise

        return summarise(self.checked, depth)

    def graph(self, depth: int | None = None) -> networkx.DiGraph[str]:
        """A networkx graph keyed by node path, with blocks opened to `depth`, or all the way.

        Each node has `op`, `arguments`, `shape`, `parameters` and `flops`.
        """
        from nnspec.compiler.graph.network import as_networkx

        if depth is not None and depth < 1:
            raise NnspecError(f"`depth` must be at least 1, not {depth}")
        return as_networkx(self.checked, depth)

    @rare_collections()
    def render(
        self,
        path: str | os.PathLike[str],
        *,
        view: str = "poster",
        panel: str | None = None,
        theme: str = "light",
        scale: float = 1,
        width: str | None = None,
        open: str | Sequence[str] = (),
        highlight: str | Sequence[str] = (),
        hide: str | Sequence[str] = (),
        figure: str | None = None,
    ) -> Path:
        """Draws the poster. The suffix picks .svg, .png, .pdf, .html or .dot.

        `view` is `poster`, `overview`, `family` or `figure`; `panel` names one block to draw
        alone. A figure takes a `width`, such as `3.3in`, and the blocks to `open` in place.
        `highlight` and `hide` take patterns for nodes, such as `neck.*`. `figure` names one that
        the spec keeps.
        """
        from nnspec.renderers.formats import Look, names, render

        file = Path(path)
        look = Look(
            view, panel, theme, scale, width, names(open), names(highlight), names(hide), figure
        )
        write_files({file: render(self.checked, file.suffix.lower(), look)})
        return file

    @rare_collections()
    def svg(
        self,
        *,
        view: str = "poster",
        panel: str | None = None,
        theme: str = "light",
        width: str | None = None,
        open: str | Sequence[str] = (),
        highlight: str | Sequence[str] = (),
        hide: str | Sequence[str] = (),
        figure: str | None = None,
    ) -> str:
        """The poster as SVG text. The options are those of `render`."""
        from nnspec.renderers.formats import Look, names, render

        look = Look(
            view, panel, theme, 1, width, names(open), names(highlight), names(hide), figure
        )
        return str(render(self.checked, ".svg", look))

    def _repr_svg_(self) -> str:
        return self.svg()

    @rare_collections()
    def resolved(self) -> str:
        """This variant as YAML that stands alone, with no `extends`, `edits` or `imports`."""
        from nnspec.compiler.resolve.standalone import resolved_text

        return resolved_text(self.checked)

    def source(self, outputs: Sequence[str] | None = None) -> str:
        """A Python module that needs only torch and defines `build()`."""
        if outputs is None:
            return self._source
        from nnspec.compiler.graph.keeping import keeping

        return Architecture(keeping(self.checked, outputs)).source()

    @cached_property
    @rare_collections()
    def _source(self) -> str:
        from nnspec.compiler.codegen import generate_source

        return generate_source(self.checked)

    @needs("torch", "building a model")
    def build(
        self,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        opaque: Mapping[str, Callable[..., Any]] | None = None,
        outputs: Sequence[str] | None = None,
    ) -> torch.nn.Module:
        """Runs `source()` and returns a new model, in training mode.

        `opaque` gives the module or function for each path in `self.opaque`.
        With `outputs`, the model returns the nodes at those paths instead, as a dict.
        """
        from nnspec.pytorch.build import build
        from nnspec.pytorch.modules import RETURNS_NODES

        model = build(self.checked, self.source(outputs), device, dtype, opaque or {})
        if outputs is not None:
            vars(model)[RETURNS_NODES] = True
        return model

    @needs("torch", "optimising")
    def optimize(
        self,
        model: torch.nn.Module,
        *,
        outputs: Sequence[str] | None = None,
        portable: bool = False,
    ) -> torch.nn.Module:
        """A faster, inference-only copy of `model`, checked against it on an example.

        `outputs` names the ones to keep. A `portable` copy uses only what ONNX export can follow.
        """
        from nnspec.pytorch.modules import RECORDED
        from nnspec.pytorch.optimize.pipeline import optimize

        fast = optimize(self.checked, model, self.build("meta"), outputs, portable)
        vars(fast)[RECORDED] = dict(getattr(model, RECORDED, {}))
        return fast

    @needs("onnx", "ONNX export")
    def export(
        self,
        model: torch.nn.Module,
        path: str | os.PathLike[str],
        *,
        optimize: bool = False,
        dynamic_sizes: bool = False,
        force: bool = False,
    ) -> Path:
        """Writes `model`, in evaluation mode, as ONNX with a dynamic batch.

        With `dynamic_sizes`, the input axes that the model does not build in are dynamic too.
        The file is kept only if it gives the model's results in onnxruntime. Weights of over
        1.5 GiB go in `<path>.data`, and only `force` lets that replace an unrelated file.
        """
        from nnspec.pytorch.export import export_onnx

        prepare = partial(self.optimize, portable=True) if optimize else None
        export_onnx(self.checked, model, Path(path), dynamic_sizes, force, prepare)
        return Path(path)

    @needs("photos", "predicting")
    def predict(
        self,
        image: PhotoSource,
        model: Network | None = None,
        *,
        weights: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        random_weights: bool = False,
        metadata: Mapping[str, Any] | None = None,
        device: torch.device | str | None = None,
        **settings: Any,
    ) -> Prediction:
        """Runs `model`, or a new one with `weights`, on a path, a PIL image or an RGB array.

        `metadata` adds to what the checkpoint recorded. `settings`, such as `confidence`
        and `iou`, override those of the spec's `task`.
        """
        from nnspec.pytorch.predict.pipeline import predict, prepare

        task, model = prepare(
            self.checked,
            self.build_with,
            model,
            weights,
            random_weights,
            device,
            metadata,
            settings,
        )
        return predict(task, model, image, device)

    def build_with(self, weights: Any, **options: Any) -> torch.nn.Module:
        """A new model with a checkpoint's weights, or for `None` with random ones.

        `options` are those of `load_weights`.
        """
        if weights is None:
            return self.build("cpu")
        model = self.build("meta")
        self.load_weights(model, weights, **options)
        return model

    @needs("torch", "verifying")
    def verify(
        self,
        model: torch.nn.Module | None = None,
        *,
        method: Method = "auto",
        training: bool = True,
    ) -> Verified | Compared:
        """Compares `model`, or a fresh build without weights, with the spec.

        `trace` is the exact check for what nnspec built; `run` allows any spelling of the network,
        and leaves training mode out if `training` is false.
        Raises `VerificationError` at the first difference.
        """
        from nnspec.pytorch.verify.methods import verify_any

        chosen = self.build("meta") if model is None else model
        return verify_any(self.checked, self.source(), chosen, method, training)

    @needs("torch", "loading weights")
    def load_weights(
        self,
        model: torch.nn.Module,
        checkpoint: Mapping[str, Any] | str | os.PathLike[str],
        *,
        strict: bool = True,
        names: str = "auto",
        ema: bool = True,
        check_config: bool = True,
        into: str | None = None,
    ) -> LoadReport:
        """Loads a state dict, a checkpoint's file or folder, or `hf://owner/name`.

        Raises `WeightsError`, and leaves `model` as it was, unless everything fits. With
        `strict=False` it transfers what fits, and the report lists the rest.
        `names` is `auto`, `own`, `renamed` or one of the spec's layouts.
        `ema=False` takes the trained weights of a checkpoint that holds their average too.
        `check_config=False` accepts a config that contradicts the spec.
        `into` is the path of one part to load, by the rules of the spec that it came from.
        """
        from nnspec.pytorch.modules import RECORDED
        from nnspec.pytorch.weights.loading import load_weights, unwrapped

        report = load_weights(
            self.checked,
            model,
            checkpoint,
            strict=strict,
            names=names,
            ema=ema,
            check_config=check_config,
            into=into,
        )
        if report.into:  # its classes and preprocessing are another model's
            return report
        recorded = dict(report.metadata)  # so that `predict` pads and names as it says
        if report.skipped:  # a head of another size has other classes
            recorded.pop("names", None)
            recorded.pop("thing_class_ids", None)
        vars(model)[RECORDED] = vars(unwrapped(model))[RECORDED] = recorded
        return report

    @needs("torch", "saving weights")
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
        from nnspec.pytorch.weights.loading import save_weights

        return save_weights(self.checked, model, path, names, metadata)
