"""Checks a primitive's arguments and inputs, and applies its shape rule."""

from __future__ import annotations

from collections.abc import Collection
from itertools import islice
from math import prod
from typing import Any

from nnspec.compiler.language.definitions import BlockDef, Formula, NodeDef
from nnspec.compiler.language.evaluate import describe, misspelling
from nnspec.compiler.language.keys import CONSTRUCT_KEYS, NODE_KEYS
from nnspec.compiler.ops.base import Inputs, Op, OpFault
from nnspec.compiler.ops.probing import with_dependence
from nnspec.compiler.resolve.batch import keep_batch_whole, refuse_bare
from nnspec.compiler.resolve.scope import Scope
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, closest, count, listing, plural, suggest
from nnspec.core.tensors import Bundle, Tensor, tensors

Target = type[Op] | BlockDef

FRACTION_HINT = "`/` and decimals give floats, even whole ones; use `//` or `round()`"
# What people call an argument elsewhere, and the names that it may have here.
_SYNONYMS = {
    "k": ["kernel_size"],
    "s": ["stride"],
    "p": ["padding"],
    "g": ["groups"],
    "axis": ["dim"],
    "epsilon": ["eps"],
    "out": ["out_channels", "out_features"],
    "channels": ["out_channels", "out"],
    "filters": ["out_channels", "out"],
    "units": ["out_features"],
    "kernel_size": ["k"],
    "stride": ["s"],
    "groups": ["g"],
    "out_channels": ["out", "out_features"],
    "input": ["from"],
    "inputs": ["from"],
    "repeats": ["repeat"],
    "n": ["repeat"],
}


def argument_faults(node: NodeDef, target: Target) -> list[Fault]:
    """Arguments that `target` does not take, and those that it needs but lacks."""
    known: Collection[str]
    if isinstance(target, BlockDef):
        owner, known = target.name, target.params
        required = {name for name, param in target.params.items() if param.value is None}
    else:
        owner, known, required = target.__name__, target.op_fields, target.op_required
    if required <= node.arguments.keys() <= {*known}:
        return []
    faults, meant = [], set()
    for name in islice((name for name in node.arguments if name not in known), limits.REPORTS):
        options = [
            *(key for key in known if key not in node.arguments),
            *NODE_KEYS,
            *CONSTRUCT_KEYS,
        ]
        near = next((s for s in _SYNONYMS.get(name, ()) if s in options), None)
        near = near or closest(name, options)
        meant.add(near)
        takes = f"it takes {listing(islice(known, 20))}" if known else "it takes no arguments"
        hint = f"did you mean `{near}`?" if near else takes
        message = f"`{owner}` has no argument `{name}`"
        faults.append(Fault("unknown-argument", message, node.arguments[name].key, hint))
    absent = (name for name in known if name in required and name not in node.arguments)
    if missing := [name for name in absent if name not in meant]:
        message = f"`{owner}` needs the {plural(len(missing), 'argument')} {listing(missing)}"
        faults.append(Fault("missing-argument", message, node.op.span if node.op else node.span))
    return faults


def argument_value(scope: Scope, kind: type[Op], name: str, formula: Formula) -> Any:
    # `nearest-exact` and GELU's `none` are choices, though they would parse as something else.
    words = kind.op_fields[name].rule.choices
    if formula.text in words and not formula.text.isidentifier():
        return formula.text
    value = scope.reread(formula) if kind.rereads else scope.built_in(formula)
    return "none" if value is None and "none" in words else value


def make_op(kind: type[Op], values: dict[str, Any]) -> tuple[Op | None, list[OpFault]]:
    """The op, which keeps its values as they are, or else what is wrong with them."""
    if refused := kind.refused(values):
        return None, [_bad_argument(kind, name, values[name], why) for name, why in refused.items()]
    return kind.of(**values) if values.keys() >= kind.op_required else None, []


def _bad_argument(kind: type[Op], name: str, value: Any, why: str) -> OpFault:
    if why:
        return OpFault(f"`{name}` cannot be {describe(value)}: {why}", name, code="bad-argument")
    rule, hint = kind.op_fields[name].rule, misspelling(value)
    if isinstance(value, str):
        hint = suggest(value, rule.choices, "") or hint
    elif "integer" in rule.wants and _holds_float(value):
        hint = FRACTION_HINT
    message = f"`{name}` must be {rule.wants}, not {describe(value)}"
    return OpFault(message, name, hint=hint, code="bad-argument")


def _holds_float(value: Any) -> bool:
    return any(map(_holds_float, value)) if isinstance(value, tuple) else isinstance(value, float)


def check_arity(kind: type[Op], given: int) -> None:
    fewest, most = kind.arity
    if given < fewest or (most is not None and given > most):
        wanted = count(fewest, "input") if most == fewest else f"{fewest} to {most} inputs"
        wanted = f"at least {count(fewest, 'input')}" if most is None else wanted
        hint = (
            "pick one from a list with `name.0`, or run on all with `each`" if most == 1 else None
        )
        message = f"takes {wanted}, not {given}"
        raise OpFault(
            message,
            operands=[],
            hint=hint if given > 1 else None,
            code="input-count",
            predicate=True,
        )


def infer(op: Op, inputs: Inputs) -> Tensor | Bundle:
    refuse_bare(inputs)
    try:
        result = op.infer(inputs)
        op.check(inputs)
    except OpFault:
        raise
    except Fault as fault:  # from building in the batch size, which knows of no op
        raise OpFault(fault.message, hint=fault.hint, code=fault.code) from None
    if op.implementation:
        result = with_dependence(op, inputs, result)
    for tensor in tensors(result)[:1]:
        keep_batch_whole(op, tensor)
        if len(tensor.shape) > limits.AXES:
            raise OpFault(f"the result has more than {limits.AXES} axes", code="limit")
        if prod(map(int, tensor.shape)) > limits.INTEGER:
            raise OpFault("the result's size does not fit in 64 bits", code="limit")
    return result
