"""No name or text in a spec changes what the generated code does."""

import ast
import json
import re
from string import Template

import pytest
import torch
from support.generated import ruff
from support.tensors import assert_same, random_tensor, randomised

import nnspec
from nnspec.pytorch.build import load_module

# It has loops, a comprehension, a helper, a guard and a shared entry, so it needs many names.
SPEC = Template("""
    nnspec: 1
    name: $spec
    params: {$constant: 4}
    inputs: {$image: [3, $constant]}
    shared: {$shared: {op: Linear, out_features: $constant}}
    nodes:
      body:  {op: $block, repeat: 2, $param: i + 1, from: [$image, $image]}
      parts: {op: $block, each: [body.0, body.1], from: $image, $param: 2}
    outputs: {$output: parts.0.$output, rest: parts.1.rest}
    blocks:
      $block:
        params: {$param}
        inputs: [$input, other]
        nodes:
          $node:  {op: Linear, from: $input, out_features: "max($constant, ceil($param / 2))"}
          scaled: {op: Mul, repeat: $param, other: $param + i}
          tied:   {use: $shared}
          padded: {op: ZeroPad1d, padding: [0, "min(other.shape[1], 0)"]}
          ramp:   {op: Arange, end: $constant, dtype: float}
          total:  {op: Add, from: [padded, ramp, $node, $input]}
        outputs: {$output: total, rest: $node}
""")
PLAIN = {
    "spec": "plain",
    "constant": "size",
    "image": "image",
    "shared": "common",
    "block": "Part",
    "param": "count",
    "input": "first",
    "node": "layer",
    "output": "result",
}
LOWER = "torch nn math sum x y block item dtype device range zip max super getattr check_shape l"
UPPER = "Tensor F Any ValueError SIZE Plain I"
CASES = {
    "spec": "torch tensor none 3d part f",
    "constant": "f nn range self any",
    "image": f"{LOWER} self i input",
    "shared": f"{LOWER} i",
    "block": UPPER,
    "param": f"{LOWER} self in_features training",
    "input": f"{LOWER} self i",
    "node": f"{LOWER} self i count",
    "output": "Class None_ self x torch Other",
}


def outputs_of(write, **names):
    arch = nnspec.load(write(SPEC.substitute(PLAIN | names)))
    torch.manual_seed(0)
    model, image = randomised(arch.build(dtype=torch.float64)), random_tensor([2, 3, 4])
    arch.verify(model)
    assert_same(torch.fx.symbolic_trace(model)(image), model(image))
    return list(model(image).values()), arch.source()


@pytest.mark.parametrize("role", CASES)
def test_a_name_that_python_or_the_module_uses_changes_nothing(role, write, tmp_path):
    wanted, _ = outputs_of(write)
    for number, name in enumerate(CASES[role].split()):
        found, source = outputs_of(write, **{role: name})
        assert_same(found, wanted)
        write(source, f"module{number}.py")
    assert ruff("check", tmp_path) == ""


TEXTS = [
    '"""\nraise SystemExit\n"""',
    "''' + str(1 / 0) + '''",
    "ends in a backslash \\",
    'ends in a quote"',
    "\\N and \\x and \\u",
    "a null \x00 0 \x01, a return \r, a feed \x0c and a separator \u2028",
    "right to left \u202e and F.relu math.pi Any equal_parts(",
    "# coding: utf-7",
    "x" * 200 + '"' * 5 + " (" * 60,
]


def skeleton(source):
    """The syntax tree, with every string emptied."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
    return ast.dump(tree)


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_text_stays_text(text, load):
    def source_with(text):
        word = "'" + re.sub(r"['\\\n]", "", text) + "'"  # words have no escapes
        return load(f"""
            title: {json.dumps(text)}
            doc: {json.dumps(text)}
            params: {{word: {json.dumps(word)}}}
            inputs: {{x: [4]}}
            nodes: {{a: {{op: Part, kind: word}}, b: {{op: Part, kind: plain}}}}
            blocks:
              Part:
                doc: {json.dumps(text)}
                params: {{kind}}
                nodes: {{scaled: {{op: Mul, other: 2 if kind == 'plain' else 3}}}}
        """).source()

    source = source_with(text)
    assert skeleton(source) == skeleton(source_with("harmless"))
    module = load_module(source)
    assert set(text) - set("'\\\n") == set(module.WORD)
    assert module.Part.__doc__.split() == text.split()
    assert module.build()(torch.ones(1, 4)).tolist() == [[6.0] * 4]
