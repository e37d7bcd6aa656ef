"""Gives each output memory of its own, so that writing to one changes nothing else.

Earlier passes merge equal calls and drop copies, after which an output may be an input, a
constant or another output, or a view of one. Those are cloned, and the rest are left alone.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg

from nnspec.pytorch.optimize.program import Program, evaluate, example, is_tensor, name_of
from nnspec.pytorch.private import tree_leaves, tree_map_only

# Whether these copy depends on the input's size and layout, so one example does not settle it.
SOMETIMES_VIEWS = ("reshape", "reshape_as", "flatten", "contiguous")


def separate_outputs(program: Program) -> None:
    taken: set[Node] = set()

    def separate(node: Node) -> Node:
        owner = _owner(node)
        if name_of(owner) and owner not in taken:
            taken.add(owner)
            return node
        return program.call("clone" if is_tensor(node) else clone_each, node)

    output = program.graph.output_node()
    with program.graph.inserting_before(output):
        output.args = map_arg(output.args, separate)


def clone_each(parts: Any) -> Any:
    return tree_map_only(Tensor, Tensor.clone, parts)


def _owner(node: Node) -> Node:
    """The node that allocates the memory which `node` may be a view of."""
    if not name_of(node):
        return node
    if name_of(node) in SOMETIMES_VIEWS:
        return _owner(node.all_input_nodes[0])
    # A stored example may date from before the node's operands were replaced.
    memory = _storages(evaluate(node, example))
    shared = (x for x in node.all_input_nodes if not memory.isdisjoint(_storages(example(x))))
    source = next(shared, None)
    return node if source is None else _owner(source)


def _storages(value: Any) -> set[Any]:
    return {x.untyped_storage() for x in tree_leaves(value) if isinstance(x, Tensor)}
