"""Whatever the input, nothing but a diagnostic comes out. `FUZZ_ROUNDS=50` runs a wider sweep."""

import copy
import os
import random

import pytest
import yaml

from nnspec.compiler.language.document import Scalar
from nnspec.compiler.language.evaluate import Bindings
from nnspec.compiler.language.expressions import FUNCTIONS, PRECEDENCE
from nnspec.compiler.language.keys import EDIT_KEYS, MODEL_KEYS, NODE_KEYS
from nnspec.compiler.language.loader import bundled_folder
from nnspec.compiler.language.parser import parse_expression, parse_text
from nnspec.compiler.ops import PRIMITIVES
from nnspec.core.diagnostics import Fault, Source, Span
from nnspec.project.targets import check_targets

pytestmark = pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_ROUNDS", "1"))))

# The keys that the bundled specs leave out.
SAMPLER = """
nnspec: 1
name: sampler
imports: [tiny]
params: {n: 2, on: true, size: 8}
variants: {a: {}, b: {extends: a, n: 0, on: false}}
inputs: {x: {shape: [4, size, size], dtype: float, label: "{n}"}}
shared: {mix: {op: Conv, out: 4}}
nodes:
  a: {use: mix, repeat: n, expect: "x.shape[1:]"}
  b: {op: Chunk, each: [x, a], chunks: 2, dim: 1}
  c: {op: Concat, from: [a.copies, b], dim: 1, when: on, else: none, label: "{c.channels}"}
  d: {op: Pair, from: [x, c], repeat: 2}
outputs: {d, e: d.1, c}
blocks:
  Pair:
    params: {k: x.channels}
    inputs: {x, y: {optional: true}}
    nodes: {p: {op: Mul, other: k}, q: {op: ReLU, from: y, when: y.given}}
    outputs: [p, q]
edits: {a: {set: {doc: text}}, Pair.p: {insert: {r: {op: GELU}}}}
weights: {rename: {"d.{i}": "e.{i + n}"}, ignore: [loss]}
expect: {outputs: {e: [20, size, size]}, max_flops: 1e9}
poster: {table: [n], symbols: {n: N}, flow: down}
"""
SPLINTERS = [*"{}[],:&*!|>'\"#%-?\t\n\r \0\\é🙂\u2028\ufeff", "<<: ", "&a ", "*a", "---\n", ": "]
VALUES = [
    *[None, True, False, 0, 1, 2, -1, 3, 1.5, 2**62, float("inf"), "", [], {}, [0], [[1], [2]]],
    *["none", "i", "x", "x.0", "x.copies", "x.shape", "x.shape[1:]", "x.given", "{x.shape[9]}"],
]


def original(name):
    path = bundled_folder() / f"{name}.yaml"
    return SAMPLER if name == "sampler" else path.read_text(encoding="utf-8")


def outcome(path, variant=""):
    models, diagnostics = check_targets([f"{path}{variant}"])
    for diagnostic in diagnostics:
        assert str(diagnostic).startswith(f"{diagnostic.file}:{diagnostic.line}:")
    for model in models:
        assert min(model.parameters, model.flops) >= 0
    return bool(models)


def test_damaged_files(seed, tmp_path):
    rng, path, passed = random.Random(seed), tmp_path / "spec.yaml", set()
    for _ in range(300):
        data = bytearray(original(rng.choice(["tiny", "sampler"])).encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            new = rng.choice([rng.choice(SPLINTERS).encode()] * 5 + [b"", rng.randbytes(1)])
            data[at : at + rng.choice([0, 0, 1, 8])] = new
        path.write_bytes(data)
        passed.add(outcome(path))
    assert passed == {True, False}


def slots(tree):
    """Every place in a document that holds a value."""
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    for key in keys:
        yield tree, key
        yield from slots(tree[key])


def mutate(rng, tree):
    places = list(slots(tree))
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    borrowed = [other[other_key]] * 3 + [other_key, rng.choice([*PRIMITIVES])]
    value = copy.deepcopy(rng.choice([*borrowed, *rng.sample(VALUES, 4)]))
    roll = rng.random()
    if roll < 0.15:
        del holder[key]
    elif roll < 0.5 and isinstance(holder, dict):
        keys = [*NODE_KEYS] if "op" in holder else [*MODEL_KEYS, *EDIT_KEYS]
        holder[rng.choice([*keys, str(other_key)])] = value
    else:
        holder[key] = value


@pytest.mark.parametrize(
    ("name", "rounds"), [("sampler", 300), ("tiny", 100), ("yolo9-p2", 25), ("eomt", 25)]
)
def test_mutated_specs(seed, name, rounds, tmp_path):
    rng, path, passed = random.Random(seed), tmp_path / "spec.yaml", set()
    document = yaml.load(original(name), yaml.CBaseLoader)
    for _ in range(rounds):
        tree = copy.deepcopy(document)
        for _ in range(rng.randint(0, 2)):
            mutate(rng, tree)
        text = yaml.dump(tree, Dumper=yaml.CSafeDumper, sort_keys=False)
        path.write_text(text.replace(": ''\n", ":\n"), encoding="utf-8")
        passed.add(outcome(path, "" if rounds > 50 else ":s"))
    assert passed == {True, False}


def test_token_soup(seed):
    rng, passed = random.Random(seed), set()
    tokens = [*PRECEDENCE, *FUNCTIONS, *"()()[][],:.'\"{}\\é", "else", "1e999", "9" * 20, "x.shape"]
    tokens += [*"aw012", "1.5", "'s'", "none", "-1"] * 5
    names = Bindings({"a": 2**62, "w": (1, (2.0, "s"), None)})
    for _ in range(10_000):
        text = rng.choice(["", " "]).join(rng.choices(tokens, k=rng.randint(0, 7)))
        scalar = Scalar(text, Span(Source("test", b""), length=len(text)))
        try:
            names.text(parse_text(scalar) if "{" in text else [parse_expression(scalar)])
            passed.add(True)
        except Fault:
            passed.add(False)
    assert passed == {True, False}
