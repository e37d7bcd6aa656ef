"""Legal names that stay close to the author's."""

from __future__ import annotations

import keyword
import re
from collections import Counter
from collections.abc import Collection, Sequence

from nnspec.compiler.language.keys import CONSTRUCT_KEYS, NODE_KEYS
from nnspec.compiler.language.names import MODULE_ATTRIBUTES
from nnspec.compiler.ops import PRIMITIVES
from nnspec.importing.recover.steps import Scope
from nnspec.importing.recover.tree import Body, Part

RESERVED = {*keyword.kwlist, "true", "false", "none", "copies", *MODULE_ATTRIBUTES}
NOT_PARAMS = {"i", "variant", *NODE_KEYS, *CONSTRUCT_KEYS}
ROLES = {"conv": "conv", "norm": "norm", "activation": "act", "resample": "pool"}
SHORT = {"ScaledDotProductAttention": "attend", "MatMul": "matmul", "Dropout": "dropout"}


def legal(name: str) -> str:
    name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:80]
    name = name if name[:1].islower() else name.lower()
    name = name if name[:1].isalpha() else f"n{name}"
    return f"{name}_" if name in RESERVED else name


def snake(name: str) -> str:
    name = re.sub(r"[123]d$", "", name).replace("LU", "lu")
    return legal(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", name).lower())


def escaped(text: str) -> str:
    """For a place where a spec reads braces as an expression."""
    return text.replace("{", "{{").replace("}", "}}")


def class_name(scope: Scope) -> str:
    name = re.sub(r"\W", "", scope.class_name, flags=re.ASCII).lstrip("_0123456789") or "Block"
    return name[0].upper() + name[1:80]


def hints(body: Body) -> list[str]:
    """A name for each part: the end of its module's path, or else what it does."""
    short = [_hint(part, body, 1) for part in body.parts]
    paths = Counter(
        name for name, _ in {(n, x.path) for n, x in zip(short, body.parts, strict=True) if x.path}
    )
    return [
        _hint(part, body, 3) if paths[name] > 1 else name
        for name, part in zip(short, body.parts, strict=True)
    ]


def _hint(part: Part, body: Body, words: int) -> str:
    path = "" if part.path == body.path else part.path.removeprefix(f"{body.path}.")
    segments = path.split(".") if path else []
    named = [index for index, segment in enumerate(segments) if not segment.isdigit()]
    if named:
        return legal("_".join(segments[named[-words:][0] :]))
    if part.construct:
        return part.construct.op.hint
    if part.step is None:
        return "layers" if part.repeats and not path else snake(class_name(part.calls[0].scope))
    step = part.step
    own = step.weights.get("weight", "").rpartition(".")[2].removesuffix("weight")
    if step.op_name == "Opaque":
        return snake(
            step.arguments["source"].removesuffix(".forward").rpartition(".")[2].partition(",")[0]
        )
    if step.name or own:
        return legal(step.name or own)
    if step.weights and not path:  # a layer's weights, used without calling it
        owner = next(iter(step.weights.values())).rpartition(".")[0]
        if owner != body.path:
            return legal(owner.rpartition(".")[2])
    role = ROLES.get(PRIMITIVES[step.op_name].kind) if path and step.op_name != "Upsample" else None
    return SHORT.get(step.op_name) or role or snake(step.op_name)


def distinct(names: Sequence[str], taken: Collection[str] = ()) -> list[str]:
    """Numbers the names that occur twice."""
    counts, found = Counter([*names, *taken]), list[str]()
    for name in names:
        joint = "_" if name[-1].isdigit() else ""
        numbered = (f"{name}{joint}{n}" for n in range(1, len(names) + len(counts) + 2))
        free = (option for option in numbered if option not in counts and option not in found)
        found.append(name if counts[name] == 1 else next(free))
    return found
