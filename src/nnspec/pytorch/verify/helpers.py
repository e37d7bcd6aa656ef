"""Knows the classes and functions that a generated module defines for ops that torch lacks.

A trace takes each as one step. The name alone would not do: a spec's own block may have it, and
a generated file may have been edited. So the code itself must be ours.
"""

from __future__ import annotations

from functools import cache
from inspect import unwrap
from types import CodeType
from typing import Any

from nnspec.compiler.codegen.module import helper_source
from nnspec.compiler.ops.base import BUILT_INS, Op
from nnspec.pytorch.build import is_generated, load_module

_IMPORTS = """
from typing import Any
import torch
import torch.nn.functional as F
from torch import Tensor, nn
"""
_OPS = {kind.helper: kind for kind in BUILT_INS.values() if kind.helper}


def op_of_helper(definition: Any) -> type[Op] | None:
    """The op for which a class or function is the unchanged helper."""
    name = getattr(definition, "__name__", "")
    if name not in _OPS or not is_generated(_function(definition)):
        return None
    return _OPS[name] if _behaviour(definition) == _expected(name) else None


@cache
def _expected(name: str) -> object:
    return _behaviour(getattr(load_module(_IMPORTS + helper_source(name)), name))


def _function(definition: Any) -> Any:
    return unwrap(getattr(definition, "forward", definition))


def _behaviour(definition: Any) -> object:
    function = _function(definition)
    return getattr(definition, "__bases__", ()), _steps(function.__code__), function.__defaults__


def _steps(code: CodeType) -> object:
    """What code does, whichever lines it stands on."""
    constants = [_steps(x) if isinstance(x, CodeType) else x for x in code.co_consts]
    return code.co_code, constants, code.co_names
