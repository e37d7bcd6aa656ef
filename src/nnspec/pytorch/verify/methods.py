"""Picks the check that suits a module."""

from __future__ import annotations

from typing import Literal, get_args

from torch import fx, nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import listing
from nnspec.pytorch.build import is_generated
from nnspec.pytorch.verify.against.pipeline import compare
from nnspec.pytorch.verify.against.verdict import Compared
from nnspec.pytorch.verify.exact import Verified, verify

Method = Literal["auto", "trace", "run"]


def verify_any(
    model: Model, source: str, module: nn.Module, method: Method, training: bool
) -> Verified | Compared:
    """Traces a module that nnspec built, or a copy of one, and runs any other."""
    if method not in get_args(Method):
        raise ValueError(f"`method` must be {listing(get_args(Method), 'or')}, not {method!r}")
    if not isinstance(module, nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not a {type(module).__name__}")
    if method == "trace" or (method == "auto" and _is_ours(model, module)):
        return verify(model, module)
    return compare(model, source, module, training)


def _is_ours(model: Model, module: nn.Module) -> bool:
    if isinstance(module, fx.GraphModule):  # editing a graph may add layers or drop them
        held, wanted = module.state_dict().keys(), model.weights().keys()
        return held >= wanted or bool(held and held <= wanted)
    return any(is_generated(vars(kind).get("forward")) for kind in type(module).__mro__)
