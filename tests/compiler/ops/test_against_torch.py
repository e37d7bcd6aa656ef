"""Every primitive, with random arguments, shapes and dtypes, against PyTorch.

Each is checked, compiled, run, verified, imported and exported. A new op needs only a generator.
"""

import json
import random
from collections import Counter
from itertools import islice

import onnxruntime
import pytest
import torch
from support.importing import import_whole
from support.random_ops import DTYPES, GENERATORS, REFUSALS, REWRITTEN, require
from support.tensors import assert_same, default_dtype, random_tensor, randomised, seeded
from torch import nn
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

import nnspec
from nnspec.compiler.graph.expanded import Expanded
from nnspec.compiler.ops import PRIMITIVES
from nnspec.core.tensors import tensors

VALID, REFUSED, MOST = 10, 3, 200  # draws of each op
IMPORTED, EXPORTED = 4, 2  # of the valid ones
BATCH = 2


def bilinear_flops(first, forms, second, *args, **kwargs):
    """The counter does not know `nn.Bilinear`, so it counts the same sum as two products."""
    with FlopCounterMode(display=False) as counter:
        rows = torch.ones(first) @ torch.ones(forms).transpose(0, 1).flatten(1)
        rows.unflatten(1, (forms[0], -1)) @ torch.ones(second)[..., None]
    return counter.get_total_flops()


UNCOUNTED = {torch.ops.aten._trilinear: bilinear_flops}


def test_every_primitive_has_a_generator():
    # The others have test_across_the_batch.py and test_opaque.py.
    assert sorted([*GENERATORS, "AcrossBatch", "Unbatch", "Opaque", "Unused"]) == sorted(PRIMITIVES)


@pytest.mark.parametrize("name", GENERATORS)
def test_random_calls_agree_with_pytorch(name, write):
    outcomes = Counter()
    while outcomes["valid"] < VALID or outcomes["refused"] < REFUSED:
        assert outcomes.total() < MOST, f"the generator is one-sided: {outcomes}"
        outcomes[check_draw(name, outcomes.total(), write)] += 1


def check_draw(name, seed, write):
    rng = random.Random(f"{name} {seed}")
    torch.manual_seed(seed)
    draw = GENERATORS[name](rng, name)
    spec, operands, inputs = spec_for(name, draw, rng)
    path = write(json.dumps(spec))
    try:
        try:
            reference, wanted = run_reference(name, draw, operands)
        except REFUSALS as refusal:
            with pytest.raises(nnspec.SpecError):
                nnspec.load(path)
                pytest.fail(f"the spec loads, but PyTorch says: {refusal}")
            return "refused"
        compare(nnspec.load(path), inputs, reference, wanted)
    except BaseException as error:
        error.add_note(f"seed {seed}: {json.dumps(spec)}")
        raise
    return "valid"


def spec_for(name, draw, rng):
    """A spec that makes the call, with its operands and the model's inputs.

    An operand is a model input, a source, or the result of an op on a source: the code differs.
    """
    inputs, nodes, operands = {"unused": random_tensor([BATCH, 1])}, {}, []
    declared = {"unused": [1]}
    for index, (shape, dtype) in enumerate(draw.inputs):
        own, origin = f"a{index}", rng.choice(["input"] * 4 + ["source", "derived"])
        if index in draw.sources:
            origin = rng.choice(["source", "derived"])
        operands.append(tensor := random_tensor([BATCH if origin == "input" else 1, *shape], dtype))
        constant = {"op": "Constant", "value": tensor[0].tolist(), "dtype": dtype}
        if origin == "input":
            declared[own], inputs[own] = {"shape": shape, "dtype": dtype}, tensor
        elif origin == "source":
            nodes[own] = constant
        else:
            nodes |= {f"{own}_source": constant, own: {"op": "Identity"}}
    wires = {"from": [f"a{index}" for index in range(len(operands))]} if operands else {}
    if draw.after:
        nodes["ranged"], wires = {"op": draw.after} | wires, {}
    nodes["call"] = {"op": name} | wires | draw.arguments
    return {"nnspec": 1, "name": "draw", "inputs": declared, "nodes": nodes}, operands, inputs


def run_reference(name, draw, operands):
    """The reference and its result, worked out one sample at a time."""
    batch = max((len(x) for x in operands), default=1)
    with default_dtype(torch.float64), torch.no_grad():
        reference = draw.reference()
        if isinstance(reference, nn.Module):
            randomised(reference)
        if name.startswith("BatchNorm") or draw.random:  # statistics may span the batch
            return reference, seeded(reference, *operands)
        samples = [[x[n % len(x)][None].clone() for x in operands] for n in range(batch)]
        results = [reference(*sample) for sample in samples]
    if isinstance(results[0], list):
        require(results[0], "a list has items")
        return reference, [torch.cat(parts) for parts in zip(*results, strict=True)]
    require(results[0].numel(), "no tensor is empty")
    return reference, torch.cat(results)


def compare(arch, inputs, reference, wanted):
    inferred = tensors(arch.checked.outputs["call"])
    assert [(x.shape, DTYPES[x.dtype]) for x in inferred] == [
        (x.shape[1:], x.dtype) for x in (wanted if isinstance(wanted, list) else [wanted])
    ]
    module = reference if isinstance(reference, nn.Module) else nn.Identity()
    state = {f"call.{k}".removesuffix(".tensor"): v for k, v in module.state_dict().items()}
    assert {k: w.shape for k, w in arch.checked.weights().items()} == {
        key: value.shape for key, value in state.items()
    }
    assert arch.parameters == sum(weight.numel() for weight in module.parameters())

    model = arch.build(dtype=torch.float64).eval()
    model.load_state_dict(state)
    given = {key: x.clone() for key, x in inputs.items()}
    assert_same(seeded(model, **given), wanted)
    assert_same(given, inputs)  # `inplace` overwrites nothing
    arch.verify(model)

    # Batch statistics need the whole batch, and cost no FLOPs.
    batch = BATCH if type(module).__name__.startswith("BatchNorm") else 1
    math = nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH)  # the counter sees into it
    with FlopCounterMode(display=False, custom_mapping=UNCOUNTED) as counter, math:
        model(*(x[:batch] for x in inputs.values()))
    assert arch.flops == counter.get_total_flops()


@pytest.mark.parametrize("name", GENERATORS)
def test_random_calls_are_imported(name):
    found = set()
    for number, (draw, spec, inputs) in enumerate(islice(valid_models(name), 4 * IMPORTED)):
        if number >= IMPORTED and name in found:  # simple calls may come back as a simpler op
            break
        # A call may change nothing, and a module that only returns its input is refused.
        spec["inputs"]["spare"], inputs["spare"] = [1], random_tensor([BATCH, 1])
        spec["nodes"]["other"] = {"op": "Tanh" if name == "Sigmoid" else "Sigmoid", "from": "spare"}
        spec["outputs"].append("other")
        model = randomised(nnspec.loads(json.dumps(spec)).build(dtype=torch.float64))
        if draw.not_imported:
            with pytest.raises(nnspec.NnspecError, match="cannot import"):
                import_whole(model, tuple(inputs.values()))
            continue
        try:
            imported = import_whole(model, tuple(inputs.values()))
            twin = imported.build(dtype=torch.float64).eval()
            imported.load_weights(twin, model.state_dict())
            assert_same(*(tree_leaves(seeded(m, *inputs.values())) for m in (twin, model)))
        except BaseException as error:
            error.add_note(json.dumps(spec))
            raise
        found |= {step.op.op_name for step in Expanded(imported.checked).steps}
    assert not found or (name in found) != (name in REWRITTEN), f"it is imported as {sorted(found)}"


def test_random_calls_are_exported(tmp_path):
    """In one model, since each export takes seconds however small it is."""
    whole, inputs = {"nnspec": 1, "name": "all", "inputs": {}, "nodes": {}, "outputs": []}, {}
    for name in GENERATORS:
        exportable = (model for model in valid_models(name) if not model[0].not_exported)
        for _, spec, own in islice(exportable, EXPORTED):
            whole["inputs"] |= spec["inputs"]
            whole["nodes"] |= spec["nodes"]
            whole["outputs"] += spec["outputs"]
            inputs |= {key: x.float() if x.is_floating_point() else x for key, x in own.items()}
    arch = nnspec.loads(json.dumps(whole))
    model = randomised(arch.build())
    session = onnxruntime.InferenceSession(arch.export(model, tmp_path / "all.onnx"))
    found = session.run(None, {x.name: inputs[x.name].numpy() for x in session.get_inputs()})
    names = [output.name for output in session.get_outputs()]
    torch.testing.assert_close(
        dict(zip(names, map(torch.from_numpy, found), strict=True)),
        dict(zip(names, tree_leaves(model(**inputs)), strict=True)),
        equal_nan=True,
    )


def valid_models(name):
    """Draws, each with a spec and its inputs. All names differ, so the specs can be merged."""
    for seed in range(MOST):
        torch.manual_seed(seed)
        draw, call = (
            GENERATORS[name](random.Random(f"{name} {seed}"), name),
            f"{name}_{seed}".lower(),
        )
        declared, inputs, nodes, wires = {}, {}, {}, []
        for index, (shape, dtype) in enumerate(draw.inputs):
            wires.append(own := f"{call}_in{index}")
            if index not in draw.sources:
                declared[own] = {"shape": shape, "dtype": dtype}
                inputs[own] = random_tensor([BATCH, *shape], dtype)
            else:
                value = random_tensor(shape, dtype).tolist()
                nodes[own] = {"op": "Constant", "value": value, "dtype": dtype}
        if draw.after:
            nodes[f"{call}_ranged"], wires = {"op": draw.after, "from": wires}, []
        nodes[call] = {"op": name} | ({"from": wires} if wires else {}) | draw.arguments
        if not inputs:  # a model's result must depend on the sample
            declared[f"{call}_in"], inputs[f"{call}_in"] = [1], random_tensor([BATCH, 1])
            nodes[f"{call}_sum"] = {"op": "Add", "from": [f"{call}_in", call]}
        spec = {"nnspec": 1, "name": "draw", "inputs": declared, "nodes": nodes}
        spec["outputs"] = list(nodes)[-1:]
        try:
            nnspec.loads(json.dumps(spec))
        except nnspec.SpecError:
            continue
        # In a tiny result every value may be NaN, and `import` then has nothing to compare.
        if all(x[0].numel() < 4 for x in inputs.values()) and draw.inputs:
            continue
        yield draw, spec, inputs
