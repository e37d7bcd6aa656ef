"""The keys of each part of a spec, with the help that editors show for them."""

from __future__ import annotations

from collections.abc import Iterator

from nnspec.compiler.language.document import Mapping, Scalar
from nnspec.core.diagnostics import Fault, closest, suggest

FORMAT_VERSION = 1

TEXT_KEYS = {
    "label": "A short name for posters. `{expression}` is substituted.",
    "doc": "A sentence for posters and docstrings. `{expression}` is substituted.",
    "notes": "A list of remarks for the foot of the panel.",
}
NODE_KEYS = {
    "op": "The primitive or block to call.",
    "use": "Instead of `op`: an entry of `shared`, whose weights all its calls share.",
    "from": "The inputs, in order. Default: the node above.",
    "repeat": "Chains this many copies, each with weights of its own.",
    "each": "Runs one copy for each item of a list, giving a list.",
    "when": "If false, the node is not built and stands for `else`.",
    "else": "What the node stands for when it is not built. Default: its first input.",
    "with": "Where a param picks the op: further keys, under each op that needs them.",
    "expect": "The shape that the result must have, without the batch axis.",
    **TEXT_KEYS,
}
WIRING_KEYS = ("from", "each", "else", "route", "scan")  # those that hold references
# A param of the node's block or custom op wins over one of these.
CONSTRUCT_KEYS = {
    "experts": "Makes this many copies, of which each token runs those that `route` names.",
    "route": "For `experts`: each token's indices and weights, as `[best.indices, best.values]`.",
    "scan": "Sequences to run a block along. An output named like an input is its next state.",
    "along": "For `scan`: the axis of the steps. Default: 1.",
    "times": "Applies the same weights this many times, each to the last result.",
    "frozen": "If true, its weights get no gradient.",
    "training_only": "If true, it runs only in training mode, as does whatever reads it.",
}
GRAPH_KEYS = {
    "params": "Named values. In a block, one without a value is required.",
    "inputs": "The model maps names to shapes. A block lists names; its default is `[x]`.",
    "nodes": "The steps of the graph, in order.",
    "outputs": "A list of references, or names mapped to references. Default: the last node.",
    "poster": "Hints for drawing.",
    **TEXT_KEYS,
}
BLOCK_KEYS = {
    **GRAPH_KEYS,
    "export": "If true, it is there for other specs to import, so nothing here need call it.",
}
MODEL_KEYS = {
    "nnspec": f"The format version, {FORMAT_VERSION}.",
    "name": "Names generated files and the model's class.",
    "title": "The poster's title. `{expression}` is substituted.",
    "source": "Where the architecture comes from, for the poster's footer.",
    "proof": "What the spec has been tested against, for the gallery. It is not inherited.",
    "extends": "A spec to inherit everything from: a file beside this one, or a bundled spec.",
    "imports": "Files whose blocks this spec may call, each with an optional `:variant`.",
    "edits": "Changes to inherited nodes and blocks, applied in order.",
    "variants": "Named sets of param values. The first is the default.",
    "shared": "Ops or blocks whose weights are shared by every node that has `use: NAME`.",
    "blocks": "Reusable graphs. Their names start upper-case.",
    "weights": "How state-dict keys map to a checkpoint's.",
    "task": "How `nnspec predict` prepares a photo and reads the outputs.",
    "expect": "Output shapes and budgets that `nnspec check` asserts.",
    **GRAPH_KEYS,
}
MODEL_INPUT_KEYS = {
    "shape": "The shape, without the batch axis.",
    "max_shape": "The largest size that the model accepts on each axis, or `none` for no limit.",
    "dtype": "`float` (default), `int` or `bool`.",
    "label": TEXT_KEYS["label"],
}
BLOCK_INPUT_KEYS = {
    "label": TEXT_KEYS["label"],
    "many": "If true, this last input is the list of all the tensors that the caller has left.",
    "optional": "If true, a caller may leave it out, and it is then `none`.",
}
OUTPUT_KEYS = {
    "from": "The reference that it returns.",
    "when": "If false, the graph has no such output.",
}
EDIT_KEYS = {
    "set": "Keys to overwrite.",
    "insert": "Nodes to add after the target. Whatever read the target reads the last of them.",
}
LAYOUT_KEYS = {
    "rename": "Our key segments mapped to the checkpoint's. `{n}` captures digits.",
    "ignore": "Checkpoint keys that contain these segments need not be used.",
    "transposed": "Checkpoint keys that contain these segments hold their matrices transposed.",
    "fused": "Checkpoint keys that contain these segments join several of ours along axis 0.",
    "stacked": "Checkpoint keys that contain these segments hold numbered copies along a new axis.",
    "batched": "Checkpoint keys that contain these segments have an extra first axis of size 1.",
    "constants": "Checkpoint keys that the model lacks, and whose values follow from params.",
    "aliases": "Checkpoint keys that duplicate one of ours, mapped to that key.",
    "config": "Keys of a checkpoint's config.json, mapped to the values that the spec stands for.",
}
CONFIG_KEYS = {
    "value": "What the config must hold, if it has the key.",
    "one_of": "Instead of `value`: a list of values, any of which will do.",
    "default": "What a config means by leaving the key out. Without it, nothing is checked then.",
    "also": "Other keys that configs use for the same setting.",
    "identifies": "If true, a config.json without this value is taken for another network's.",
}
WEIGHTS_KEYS = {
    **LAYOUT_KEYS,
    "prefix": "A wrapper's part of every key, such as `model`. Saving adds it; loading allows it.",
    "layouts": "Other layouts of the checkpoint, by name, each laid over the rules above.",
}
CONSTANT_KEYS = {
    "value": "A number that fills `shape`, or a flat list of numbers.",
    "shape": "The tensor's shape. Default: that of `value`.",
    "dtype": MODEL_INPUT_KEYS["dtype"],
    "required": "If true, a checkpoint that holds other values is refused.",
}
EXPECT_KEYS = {
    "outputs": "Output names mapped to the shapes that they must have.",
    "max_parameters": "The most parameters that the model may have.",
    "max_flops": "The most FLOPs that one sample may take.",
}
BLOCK_POSTER_KEYS = {
    "draw": "`panel`, `once` for one wiring alone, `inline` in its caller, or a closed `box`.",
    "flow": "Whether its panel flows `down` or `right`.",
    "kind": "The colour of its boxes.",
    "params": "The params that its boxes may show. Default: all.",
    "stack": "Names such as `step`, for nodes such as `step1` and `step2` to share a box.",
}
MODEL_POSTER_KEYS = {
    "flow": BLOCK_POSTER_KEYS["flow"],
    "stack": BLOCK_POSTER_KEYS["stack"],
    "table": "The params for the variant table. Default: those that the variants set.",
    "symbols": "Params mapped to the letters that stand for them in the family view.",
    "figures": "Figures for `generate` to draw, by name.",
}
FIGURE_KEYS = {
    "width": "Its size on paper: `3.3in`, `85mm`, or `7inx5.5in` to limit its height too.",
    "theme": "`light`, `dark` or `print`.",
    "open": "The blocks to open in place, or `none`.",
    "highlight": "Patterns for the nodes to bring forward.",
    "hide": "Patterns for the nodes to leave out.",
}
THEMES = ("light", "dark", "print")
# What a box does, which decides its colour.
KINDS = (
    "block",
    "conv",
    "linear",
    "norm",
    "activation",
    "resample",
    "attention",
    "join",
    "math",
    "layout",
    "weights",
)
POSTER_CHOICES = {
    "draw": ("panel", "once", "inline", "box"),
    "flow": ("down", "right"),
    "kind": KINDS,
}


class UnknownKey(Fault):
    def __init__(self, key: Scalar, known: dict[str, str], where: str) -> None:
        hint = suggest(key.text, known, "the keys are")
        super().__init__("unknown-key", f"unknown key `{key.text}` in {where}", key.span, hint)
        self.misspelt = closest(key.text, known) is not None


def unknown_keys(mapping: Mapping, known: dict[str, str], where: str) -> Iterator[UnknownKey]:
    return (UnknownKey(key, known, where) for key, _ in mapping if key.text not in known)


def check_keys(mapping: Mapping, known: dict[str, str], where: str) -> Mapping:
    for fault in unknown_keys(mapping, known, where):
        raise fault
    return mapping
