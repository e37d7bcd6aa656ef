"""Changes each node of a traced model in turn. Running the result says whether that mattered."""

import copy

import pytest
import torch
from support.sensitive import sensitise
from torch import fx
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import nnspec


def neighbours(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value + 1, value - 1]
    if isinstance(value, float):
        return [value * 1.5 + 0.001]
    if isinstance(value, slice) and isinstance(value.start, int) and isinstance(value.stop, int):
        return [slice(value.start - 1, value.stop - 1)]
    if isinstance(value, str) and "->" in value:
        return [value[:-2] + value[-1] + value[-2]]
    return []


def changed_arguments(node, values):
    """A node's arguments, each time with one number changed, or one wire moved, or two swapped."""
    leaves, layout = tree_flatten((node.args, node.kwargs))

    def alike(a, b):
        return torch.is_tensor(a) and torch.is_tensor(b) and a.shape == b.shape

    wires = [n for n, leaf in enumerate(leaves) if isinstance(leaf, fx.Node)]
    changes = [{n: other} for n, leaf in enumerate(leaves) for other in neighbours(leaf)]
    changes += [{a: leaves[b], b: leaves[a]} for a in wires for b in wires if a < b]
    for n in wires:
        earlier = [o for o in values if o < node and alike(values[o], values[leaves[n]])]
        changes += [{n: other} for other in earlier[-2:] if other is not leaves[n]]
    for change in changes:
        yield tree_unflatten([change.get(n, leaf) for n, leaf in enumerate(leaves)], layout)


def mutants(traced, values):
    """Describes each change while it is in place."""
    for node in list(traced.graph.nodes):
        original = node.args, node.kwargs
        for node.args, node.kwargs in list(changed_arguments(node, values)):  # noqa: B020
            yield node.format_node()
        node.args, node.kwargs = original
        if torch.is_tensor(values.get(node)) and values[node].is_floating_point():
            with traced.graph.inserting_after(node):
                extra = traced.graph.call_method("neg_", (node,))
            yield f"{node} overwritten"
            traced.graph.erase_node(extra)
        if node.op == "call_module":
            options = vars(traced.get_submodule(node.target))
            for name, value in list(options.items()):
                for other in neighbours(value) if name != "training" and name[0] != "_" else []:
                    options[name] = other
                    yield f"{node.target}.{name} = {other}"
                options[name] = value


def behaviour(traced, inputs):
    """The outputs while training, which uses every setting, and then while evaluating."""
    state, found = copy.deepcopy(traced.state_dict()), []
    try:
        for training in (True, False):
            torch.manual_seed(0)
            outputs = fx.Interpreter(traced.train(training)).run(*copy.deepcopy(inputs))
            found += [output.tolist() for output in tree_leaves(outputs)]
    except Exception:
        found = None
    traced.load_state_dict(state)
    return found


@torch.no_grad()
def sweep(arch):
    """The changes that alter the outputs, and those of them that `verify` lets through."""
    torch.manual_seed(0)
    inputs = [torch.randn(3, *x.shape).double() for x in arch.checked.graph.inputs.values()]
    traced = fx.symbolic_trace(sensitise(arch.build(dtype=torch.float64), *inputs))
    run = fx.Interpreter(traced, garbage_collect_values=False)
    run.run(*inputs)
    right, harmful, missed = behaviour(traced, inputs), [], []
    for change in mutants(traced, run.env):
        if behaviour(traced, inputs) != right:
            harmful.append(change)
            try:
                arch.verify(traced)
                missed.append(change)
            except nnspec.VerificationError:
                pass
    assert behaviour(traced, inputs) == right
    arch.verify(traced)
    return harmful, missed


@pytest.mark.filterwarnings("ignore")
def test_every_change_that_alters_the_outputs_is_caught(sample):
    harmful, missed = sweep(sample)
    assert len(harmful) > 150 and not missed
