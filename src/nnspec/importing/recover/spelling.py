"""Legal names that stay close to the author's."""

from __future__ import annotations

import keyword
import re
from collections import Counter
from collections.abc import Collection, Sequence
from string import digits

from nnspec.compiler.language.keys import CONSTRUCT_KEYS, NODE_KEYS
from nnspec.compiler.language.names import MODULE_ATTRIBUTES
from nnspec.compiler.ops import PRIMITIVES
from nnspec.importing.recover.steps import Scope
from nnspec.importing.recover.tree import Body, Part

RESERVED = {*keyword.kwlist, "true", "false", "none", "copies", *MODULE_ATTRIBUTES}
NOT_PARAMS = {"i", "variant", *NODE_KEYS, *CONSTRUCT_KEYS}
ROLES = {"conv": "conv", "norm": "norm", "activation": "act", "resample": "pool"}
SHORT = {"ScaledDotProductAttention": "attend", "MatMul": "matmul", "Dropout": "dropout"}
SHORT |= {"To": "cast", "StochasticDepth": "drop_path"}
# Variables that say nothing of what they hold.
VAGUE = re.compile(
    r"([xyzho]|(in|out)puts?|outs?|xs|args|res(ults?)?|ret|te?mp|hidden_states?|x_or_\w+)_?\d*"
)
SHORT_NAME, LONGEST_NAME = 12, 20
MOST_NAMED = 3  # kinds of layer, in the name of a block that has none of its own
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")


def legal(name: str) -> str:
    name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:80]
    name = name if name[:1].islower() else name.lower()
    name = name if name[:1].isalpha() else f"n{name}"
    return f"{name}_" if name in RESERVED else name


def snake(name: str) -> str:
    name = re.sub(r"[123]d$", "", name).replace("LU", "lu")
    return legal(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", name).lower())


def undetached(name: str) -> str:
    """`boxes` for `boxes_detach`, which says nothing more of the tensor."""
    return re.sub(r"(?<=[a-z])_(un)?detach(ed)?$", "", name)


def words(name: str) -> list[str]:
    return _WORD.findall(name)


def camel(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def escaped(text: str) -> str:
    """For a place where a spec reads braces as an expression."""
    return text.replace("{", "{{").replace("}", "}}")


def class_name(scope: Scope) -> str:
    name = scope.class_name if scope.kind == "module" else camel(scope.class_name)
    name = re.sub(r"\W", "", name, flags=re.ASCII).lstrip("_0123456789") or "Block"
    return name[0].upper() + name[1:80]


def contents_name(parts: Sequence[Part]) -> str:
    """For layers that the source has no class for, as in `ConvBNReLU`."""
    names = []
    for part in parts:
        if part.calls:
            names.append(class_name(part.calls[0].scope))
        elif part.step and part.step.op and part.step.op.kind not in ("layout", "weights"):
            names.append(part.step.op_name)
    short = [re.sub(r"[123]d$", "", name).replace("BatchNorm", "BN") for name in names]
    kinds = list(dict.fromkeys(short))
    if len(kinds) > MOST_NAMED and "SigmoidMul" in "".join(kinds):
        return "Gate" + "".join(kinds[kinds.index("Mul") + 1 :][:1])
    if _is_feed_forward(parts):
        return "FeedForward"
    if len(short) == 1 < len(parts):
        return f"{short[0]}WithReshape"
    if len(kinds) > MOST_NAMED or len("".join(kinds)) > LONGEST_NAME + 4 or len(kinds) < 2:
        return f"{kinds[0] if kinds else 'Layer'}{'Pair' if len(parts) == 2 else 'Group'}"
    return ("Double" if short == 2 * kinds else "") + "".join(kinds)


def _is_feed_forward(parts: Sequence[Part]) -> bool:
    """Whether it is two `Linear`s that widen and narrow again, with an activation between."""
    steps = [x.step for x in parts if x.step and x.step.op_name not in ("Dropout", "Add")]
    kinds = [step.op.kind for step in steps if step.op]
    if kinds != ["linear", "activation", "linear"] or any(x.calls for x in parts):
        return False
    given, hidden, result = steps[0].operands[0], steps[0].ports[0], steps[2].ports[0]
    return given.tensor == result.tensor and hidden.tensor.shape[-1] > given.tensor.shape[-1]


def ending(name: str) -> str:
    """A long name's last word, with the one before if it needs that and that is no abbreviation."""
    *before, last = words(name) or [name]
    if len(name) <= SHORT_NAME or not before:
        return name
    is_enough = len(last) > len("Module") or len(before[-1]) <= 3 or before[-1].isupper()
    return last if is_enough else before[-1] + last


def hints(body: Body) -> list[str]:
    """A name for each part: the end of its module's path, or else what it does."""
    short = [_hint(part, body, 1) for part in body.parts]
    if body.scope.is_turn:  # each turn may have the module of its own number, as `head2`
        stems = [legal(name.rstrip(digits)) for name in short]
        short = [x if stems.count(x) == 1 else name for x, name in zip(stems, short, strict=True)]
    paths = Counter(
        name for name, _ in {(n, x.path) for n, x in zip(short, body.parts, strict=True) if x.path}
    )
    return [
        _hint(part, body, 3) if paths[name] > 1 else name
        for name, part in zip(short, body.parts, strict=True)
    ]


def _segments(part: Part, body: Body) -> list[str]:
    start = body.path.rpartition(".")[0] if body.scope.kind == "group" else body.path
    if body.scope.kind == "group" and part.path.removeprefix(f"{start}.").isdigit():
        return ["0"]
    path = part.path
    if part.calls and part.calls[0].scope.kind == "group" and path[-1:].isdigit():
        path = part.calls[0].parts[0].path  # its own number counts rounds, and means nothing
    path = "" if path == start else path.removeprefix(f"{start}.")
    segments = path.split(".") if path else []
    if body.scope.kind != "module" and segments:  # each call has the module of its own number
        stems = (x.rstrip("_" + digits) if body.scope.kind == "group" else x for x in segments)
        return [stem for stem in stems if stem and not stem.isdigit()] or ["0"]
    return segments


def is_named(part: Part, body: Body) -> bool:
    """Whether it is a module or a saved tensor, whose name a checkpoint has too."""
    return bool(_segments(part, body) or (part.step and (part.step.name or part.step.weights)))


def _hint(part: Part, body: Body, length: int) -> str:
    segments = _segments(part, body)
    named = [index for index, segment in enumerate(segments) if not segment.isdigit()]
    if named:
        return legal("_".join(segments[named[-length:][0] :]))
    if part.construct:
        return part.construct.op.hint
    if part.step is None:
        scope = part.calls[0].scope
        if scope.kind in ("function", "plumbing"):
            return snake(camel(scope.class_name)) if scope.is_turn else legal(scope.class_name)
        return "layers" if part.repeats and not segments else snake(class_name(scope))
    step = part.step
    own = step.weights.get("weight", "").rpartition(".")[2].removesuffix("weight")
    if step.op_name == "Opaque":
        return snake(step.arguments["source"].removesuffix(".forward").rpartition(".")[2])
    if step.name in ("weight", "bias") and step.weights:  # of a layer, which may be another's
        owner = step.weights[""].rpartition(".")[0]
        if owner != body.path and not (last := owner.rpartition(".")[2]).isdigit():
            return legal(f"{last}_{step.name}")
    if step.name or own:
        return legal(step.name or own)
    if step.weights and not segments:  # a layer's weights, used without calling it
        owner = next(iter(step.weights.values())).rpartition(".")[0]
        if owner != body.path:
            return legal(owner.rpartition(".")[2])
    kind = PRIMITIVES[step.op_name].kind
    role = ROLES.get(kind) if segments and (kind != "resample" or "Pool" in step.op_name) else None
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
