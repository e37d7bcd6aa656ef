"""Seeded random changes to a random spec. Many change nothing, and some make it invalid."""

import copy

NEW_VALUES = {
    "other": [0.5, 0.5000001, 2, 2.0, "k", "width"],
    "dim": [1, -1],
    "k": [1, 3],
    "n": [1, 2],
    "repeat": [1, 2],
    "when": [True, False],
    "size": [[4, 4], "image.shape[2:]", ["rows", "columns"]],
    "op": ["Tanh", "SiLU", "Sin"],
    "times": [1, 2],
    "frozen": [True, False],
    "training_only": [True, False],
    "along": [1, 2],
    "label": ["Something"],
}


def randomly_edited(spec, rng):
    spec = copy.deepcopy(spec)
    graph = rng.choice([spec, *spec["blocks"].values()])
    rng.choice(EDITS)(spec, graph, rng)
    return spec


def _shuffled(mapping, rng):
    return dict(rng.sample(list(mapping.items()), len(mapping)))


def _reorder_inputs(spec, graph, rng):
    graph["inputs"] = _shuffled(graph["inputs"], rng)


def _reorder_outputs(spec, graph, rng):
    graph["outputs"] = _shuffled(graph["outputs"], rng)


def _reorder_sources(spec, graph, rng):
    rng.shuffle(rng.choice(list(graph["nodes"].values())).get("from", []))


def _rewire(spec, graph, rng):
    if sources := rng.choice(list(graph["nodes"].values())).get("from"):
        sources[-1] = rng.choice([*graph["inputs"], *graph["nodes"]])


def _hide_a_param(spec, graph, rng):
    graph["params"] = {rng.choice(["width", "depth"]): rng.choice([1, 2, 4]), **graph["params"]}


def _hide_an_op(spec, graph, rng):
    name = rng.choice(["SiLU", "Sin", "LayerNorm", "Identity"])
    spec["blocks"][name] = {"nodes": {"inner": {"op": "Sigmoid"}}}


def _change_a_value(spec, graph, rng):
    node = rng.choice(list(graph["nodes"].values()))
    key = rng.choice([key for key in NEW_VALUES if key in node or key in ("repeat", "label")])
    node[key] = rng.choice(NEW_VALUES[key])


def _change_a_param(spec, graph, rng):
    name = rng.choice(list(graph["params"]))
    is_flag = isinstance(graph["params"][name], bool)
    graph["params"][name] = rng.choice([True, False] if is_flag else [1, 2, 3, 4])


EDITS = [
    _reorder_inputs,
    _reorder_outputs,
    _reorder_sources,
    _rewire,
    _hide_a_param,
    _hide_an_op,
    _change_a_value,
    _change_a_param,
]
