"""Makes layers of weights that the source multiplies by itself, or holds several of in one."""

from __future__ import annotations

from dataclasses import replace

from nnspec.compiler.graph.flat import Port
from nnspec.importing.recover.constructs import Routed
from nnspec.importing.recover.functions import Uses
from nnspec.importing.recover.steps import Program, ScopedPort, ScopedStep, trial_shapes


def part_fused_experts(program: Program) -> None:
    """An expert's layer whose result is only cut in parts is a layer for each, as if published."""
    routes = (x for x in program.steps if isinstance(x.op, Routed) and x.op.stacked)
    stacked = {key for step in routes for key in step.hidden_keys}
    uses, stands_for, steps = program.uses(), dict[ScopedPort, ScopedPort](), list[ScopedStep]()
    for step in program.steps:
        steps.append(step)
        if step.op_name != "Linear" or step.weights.get("weight") not in stacked:
            continue
        cut, *others = uses[Port(step)]
        if others or not cut or cut.op_name != "Chunk" or cut.arguments["dim"] not in (-1, 1):
            continue
        names = _part_names(step.weights["weight"], len(cut.ports))
        for share, port in enumerate(cut.ports):
            results = [port.tensor.with_shape(shape) for shape in trial_shapes(port)]
            part = replace(step, share=share, name=names[share], variables={}, mentions={})
            part.result, *part.other_results = results
            part.update(out_features=port.tensor.shape[-1])
            steps.append(part)
            stands_for[port] = Port(part)
    program.steps = steps
    program.replace(stands_for)


def _part_names(key: str, count: int) -> list[str]:
    """`gate_proj` and `up_proj`, for two parts of `gate_up_proj`."""
    words = key.removesuffix(".weight").rpartition(".")[2].split("_")
    if len(words) < count:
        return ["_".join(words)] * count
    return ["_".join([word, *words[count:]]) for word in words[:count]]


def fold_linears(program: Program) -> None:
    """A layer's matrix in an `F.linear` is a `Linear`, and so is each part that it is cut in."""
    weights = [x for x in program.steps if _is_a_weight(x, rank=2)]
    uses, is_changed = program.uses() if weights else {}, False
    for weight in weights:
        pieces = _pieces(weight, uses)
        products = [step for piece in pieces if (step := _product_with(piece, uses))]
        if len(products) < len(pieces) or not (pieces[1:] or _is_a_layers(weight, products[0])):
            continue
        keys, sums = {"weight": weight.weights[""]}, _with_biases(products, uses)
        if sums and (bias := sums[0].operands[1].step.operands[0].step).frozen == weight.frozen:
            keys["bias"] = bias.weights[""]
        ends = sums if "bias" in keys else products
        if ends != sorted(ends, key=program.steps.index):  # rows go to layers as those run
            continue
        for share, (product, step) in enumerate(zip(products, ends, strict=True)):
            step.operands, step.weights = product.operands[:1], dict(keys)
            step.frozen, is_changed = weight.frozen, True
            step.set_op("Linear", out_features=Port(step).tensor.shape[-1])
            if "bias" not in keys:
                step.update(bias=False)
            if pieces[1:]:
                step.share, step.name = share, _linear_name(step, keys["weight"], share)
    if is_changed:
        program.prune()


def _is_a_weight(step: ScopedStep, rank: int) -> bool:
    is_learned = step.op_name == "Parameter" and not step.arguments.get("buffer")
    return is_learned and bool(step.weights) and len(Port(step).tensor.shape) == rank


def _is_a_layers(weight: ScopedStep, product: ScopedStep) -> bool:
    is_own = product.scope == weight.scope and not product.scope[-1].is_builtin
    return is_own and weight.weights[""].endswith(".weight")


def _pieces(weight: ScopedStep, uses: Uses) -> list[ScopedPort]:
    """Its equal runs of rows, if all that is done with it is to cut it. Otherwise itself."""
    cut = _only_reader(Port(weight), uses, "Chunk")
    if not cut or cut.arguments["dim"] != 1 or cut.scope[-1].is_builtin:
        return [Port(weight)]
    return cut.ports if len({x.tensor for x in cut.ports}) == 1 else [Port(weight)]


def _only_reader(port: ScopedPort, uses: Uses, op_name: str) -> ScopedStep | None:
    [step] = uses[port] if len(uses.get(port, ())) == 1 else [None]
    return step if step and step.op_name == op_name and step.operands[-1] == port else None


def _product_with(rows: ScopedPort, uses: Uses) -> ScopedStep | None:
    turned = _only_reader(rows, uses, "Permute")
    return turned and _only_reader(Port(turned), uses, "MatMul")


def _with_biases(products: list[ScopedStep], uses: Uses) -> list[ScopedStep]:
    """The steps that add each its own part of one vector, if all have one."""
    readers = [uses[Port(step)] for step in products]
    sums = [x for x, *others in readers if x and not others and x.op_name == "Add"]
    if len(sums) < len(products) or any(len(step.operands) != 2 for step in sums):
        return []
    cut = sums[0].operands[1].step
    in_order = [step.operands[1] for step in sums] == cut.ports
    fits = Port(sums[0]).tensor.shape[-1:] == cut.ports[0].tensor.shape
    is_own = in_order and fits and all(len(uses[piece]) == 1 for piece in cut.ports)
    whole = cut.operands[0].step if cut.op_name == "Chunk" else cut
    is_cut = whole is not cut and _is_a_weight(whole, rank=1) and _pieces(whole, uses) == cut.ports
    return sums if is_own and is_cut else []


def _linear_name(step: ScopedStep, key: str, share: int) -> str:
    """`q_proj`, if its result is called `q`."""
    variable = next(filter(None, reversed(step.variables.values())), "")
    stem = key.removesuffix("weight").rstrip("._").rpartition(".")[2]
    return f"{variable}_{stem.rpartition('_')[2]}" if variable else f"{stem}{share + 1}"
