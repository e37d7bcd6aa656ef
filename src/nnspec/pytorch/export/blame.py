"""Finds the spec's node for a step of an exported program.

The exporter records which module a step ran in. An op that is a module is named by that alone,
and one that is written inline is looked for among its block's nodes.
"""

from __future__ import annotations

from typing import Any

from torch import fx

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded, SpecStep


def place(model: Model, node: fx.Node) -> str:
    function: Any = getattr(node.target, "overloadpacket", node.target)
    name: str = function.__name__
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    module = paths[-1] if paths else ""
    steps = Expanded(model).steps
    suspects = [step for step in steps if module in (step.path, step.owner)]
    if not suspects:
        inside = [step for step in steps if not module or step.path.startswith(f"{module}.")]
        suspects = [step for step in inside if name in _names(step)]
    if not 1 <= len(suspects) <= 3:
        return f"{name} in `{module}`" if module else name
    return " or ".join(dict.fromkeys(f"`{step.path}`" for step in suspects)) + f" ({name})"


def _names(step: SpecStep) -> set[str]:
    assert step.op is not None
    return {step.op.op_name.lower(), *step.op.traced_as, *step.op.aten_names()}
