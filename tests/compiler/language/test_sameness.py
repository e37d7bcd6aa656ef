"""The fingerprint, and the two things that rest on it: `diff`'s "the same", and `resolve`."""

import random

import pytest
import torch
import yaml
from support.random_edits import randomly_edited
from support.random_graphs import random_inputs, random_spec
from support.tensors import default_dtype
from torch.utils._pytree import tree_leaves

import nnspec
from nnspec.compiler.graph.difference import compare
from nnspec.compiler.graph.fingerprint import fingerprint
from nnspec.compiler.language.expressions import unparse
from nnspec.compiler.resolve import override

GAP = """
params: {k: 2}
inputs: {a: [1], b: [1]}
nodes:
  s: {op: Gap, from: [a, b]}
  r: {op: ReLU}
outputs: [s, r]
blocks:
  Gap:
    inputs: [u, v]
    nodes:
      d: {op: Sub, from: [u, v]}
      m: {op: Mul, other: k}
"""
LIBRARY = """
nnspec: 1
name: library
blocks:
  Act: {nodes: {a: {op: ReLU}}}
  Up:  {nodes: {a: {op: Upsample, scale_factor: 2, mode: nearest}}}
"""


def details(old, new):
    return {change.path: change.details for change in compare(old.checked, new.checked).changes}


def same_print(one, other):
    return fingerprint([one.checked]) == fingerprint([other.checked])


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("inputs: [u, v]", "inputs: [v, u]", {"s.inputs": ("order: [u, v] → [v, u]",)}),
        ("{a: [1], b: [1]}", "{b: [1], a: [1]}", {"inputs": ("order: [a, b] → [b, a]",)}),
        ("outputs: [s, r]", "outputs: [r, s]", {"outputs": ("order: [s, r] → [r, s]",)}),
        ("    inputs: [u", "    params: {k: 9}\n    inputs: [u", {"s.m": ("other: 2 → 9",)}),
        ("k: 2", "k: 2.0000001", {"s.m": ("other: 2 → 2.0000001",)}),
        ("op: ReLU", "op: ReLU, repeat: 1", {"r": ("mode: single → repeat",)}),
        (
            "blocks:",
            "blocks:\n  ReLU: {nodes: {t: {op: Tanh}}}",
            {"r": ("op: the op ReLU → the block ReLU",)},
        ),
    ],
)
def test_diff_sees_what_leaves_a_node_s_text_alone(load, before, after, expected):
    assert details(load(GAP), load(GAP.replace(before, after))) == expected


def test_a_size_that_is_read_differs_from_one_that_is_written(load):
    spec = "inputs: {{x: [1, 4, 4]}}\nnodes: {{up: {{op: Upsample, size: {}}}}}"
    found = details(load(spec.format("'x.shape[2:]'")), load(spec.format([4, 4])))
    assert found == {"up": ("size: x.shape[2:] → [4, 4]",)}


def test_the_names_of_blocks_params_and_block_inputs_do_not_count(load):
    renamed = GAP.replace("Gap", "Space").replace("u, v", "p, q").replace("k", "gain", 1)
    new = load(renamed.replace("other: k", "other: gain"))
    assert same_print(load(GAP), new)
    assert details(load(GAP), new) == {}


def load_data(write, spec):
    try:
        return nnspec.load(write(yaml.safe_dump(spec, sort_keys=False)))
    except nnspec.SpecError:
        return None


def outputs(arch, weights, inputs):
    model = arch.build(dtype=torch.float64).eval()
    model.load_state_dict(weights)
    return tree_leaves(model(*inputs))


@pytest.mark.parametrize("seed", range(40))
def test_diff_says_the_same_only_of_one_network(write, seed):
    spec, rng = random_spec(seed), random.Random(seed)
    if (old := load_data(write, spec)) is None:
        return
    with default_dtype(torch.float64):
        inputs = random_inputs(spec)
    weights = old.build(dtype=torch.float64).state_dict()
    expected = outputs(old, weights, inputs)
    for _ in range(12):
        if (new := load_data(write, randomly_edited(spec, rng))) is None:
            continue
        found = details(old, new)
        assert (not found) == same_print(old, new)
        assert "model" not in found, "the change is seen, but not named"
        if not found:
            torch.testing.assert_close(outputs(new, weights, inputs), expected, equal_nan=True)


@pytest.mark.parametrize("seed", range(40))
def test_a_resolved_spec_has_its_source_s_fingerprint(write, seed):
    spec, rng = random_spec(seed), random.Random(seed)
    write(LIBRARY, "library.yaml")
    for _ in range(4):
        parent = randomly_edited(spec, rng)
        write(yaml.safe_dump(parent, sort_keys=False), "parent.yaml")
        target = rng.choice([*parent["nodes"], *parent["inputs"]])
        child = {"name": "child", "extends": "parent", "imports": ["library"]}
        child["edits"] = {target: {"insert": {"added": {"op": rng.choice(["Act", "Identity"])}}}}
        child["inputs"] = {"extra": [2], **parent["inputs"]}
        child["blocks"] = {"ReLU": {"nodes": {"t": {"op": "Tanh"}}}}
        if arch := load_data(write, child):
            assert same_print(arch, nnspec.load(write(arch.resolved(), "resolved.yaml")))


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        (
            "extends: parent\ninputs: {y: [1], x: [1]}\n"
            "edits: {a: {insert: {s: {op: Add, from: [a, y]}}}}",
            [[[1.0]], [[10.0]]],
        ),
        (
            "imports: [library]\ninputs: {x: [1]}\nnodes: {a: {op: Act}, b: {op: ReLU, from: x}}\n"
            "outputs: [a, b]\nblocks: {ReLU: {nodes: {t: {op: Tanh}}}}",
            [[[-1.0]]],
        ),
        (
            "imports: [library]\nparams: {nearest: linear}\ninputs: {x: [1, 2]}\n"
            "nodes: {a: {op: Up}}",
            [[[[0.0, 4.0]]]],
        ),
        (
            "imports: [library]\ninputs: {x: [1]}\nnodes: {a: {op: \"upper('a') + 'ct'\"}}",
            [[[-1.0]]],
        ),
    ],
    ids=["new first input", "hidden op", "captured word", "computed name"],
)
def test_names_keep_their_meaning_in_a_resolved_spec(write, load, text, inputs):
    write(LIBRARY, "library.yaml")
    write("nnspec: 1\nname: p\ninputs: {x: [1]}\nnodes: {a: {op: Mul, other: 2}}", "parent.yaml")
    arch, tensors = load(text), [torch.tensor(x) for x in inputs]
    again = nnspec.load(write(arch.resolved(), "resolved.yaml"))
    torch.testing.assert_close(again.build()(*tensors), arch.build()(*tensors))


def test_a_spec_that_would_resolve_to_another_network_is_refused(write, load):
    text = "{params: {act}, nodes: {a: {op: Mul, other: 2 if act == ReLU else 3}}}"
    write(f"nnspec: 1\nname: library\nblocks: {{Pick: {text}}}", "library.yaml")
    arch = load("""
        imports: [library]
        inputs: {x: [1]}
        nodes: {a: {op: Pick, act: ReLU}}
        blocks: {ReLU: {nodes: {t: {op: Tanh}}}}
    """)
    with pytest.raises(nnspec.NnspecError, match="it would be another network"):
        arch.resolved()


@pytest.mark.parametrize(
    "text",
    [
        "a - (b - c) - d",
        "(a ** b) ** c + a ** (b ** c)",
        "(-2) ** a * -(b + 1)",
        "(a if b else c) if (d if e else f) else g if h else j",
        "not (a or b) and (a < b) == c",
        "(a + b)[1:][::2][0] + x.1.shape[:-1]",
        "max([1e-5, 'word', none], 1e999)",
    ],
)
def test_an_expression_is_written_as_it_is_read(text):
    assert unparse(override("p", text, "test").expr) == text


BLOCK = """
nnspec: 1
name: parent
params: {k: 100}
inputs: {x: [1]}
nodes: {a: {op: B}}
blocks:
  B:
    params: {k: 2, j: k - 1}
    nodes: {m: {op: Mul, other: k}, n: {op: Add, other: j}}
"""


@pytest.mark.parametrize(
    ("changes", "result"),
    [
        ("{params: {j: 0}}", 2),
        ("{params: {k: 5}}", 9),
        ("{params: {extra: 3, k: extra + 1}}", 7),
        ("{params: {extra: 3}, nodes: {m: {op: Mul, other: extra * j}}}", 3),
    ],
)
def test_setting_one_param_of_a_block_keeps_the_others(write, load, changes, result):
    write(BLOCK, "parent.yaml")
    model = load(f"extends: parent\nedits: {{B: {{set: {changes}}}}}").build()
    assert model(torch.ones(1, 1)).item() == result


def test_a_block_that_is_written_afresh_drops_the_params_that_it_no_longer_names(write, load):
    write(BLOCK.replace("k: 2, j", "k, j").replace("op: B", "op: B, k: 2"), "parent.yaml")
    arch = load("""
        extends: parent
        edits:
          B: {set: {params: {gain: 3}, nodes: {m: {op: Mul, other: gain}}}}
          a: {set: {op: B}}
    """)
    assert arch.build()(torch.ones(1, 1)).item() == 3
