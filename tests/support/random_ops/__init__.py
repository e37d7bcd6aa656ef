"""Random calls of every primitive, each with the same computation in plain PyTorch.

A draw is valid if its reference runs. Where the language is stricter than PyTorch, the reference
says so with `require`. Nothing here imports nnspec.

draws.py holds what the generators share. Each other file holds one family, and is found by itself.
"""

from importlib import import_module
from pkgutil import iter_modules

from support.random_ops.draws import (
    DTYPES,
    GENERATORS,
    LATE_BIAS,
    REFUSALS,
    REWRITTEN,
    rarely,
    require,
)

for family in iter_modules(__path__):
    import_module(f"{__name__}.{family.name}")

__all__ = ["DTYPES", "GENERATORS", "LATE_BIAS", "REFUSALS", "REWRITTEN", "rarely", "require"]
