"""Seeded random specs that use the whole graph language.

Nodes are drawn blindly, and kept if the oracle can run them on the first call of their block.
Later calls at other widths, or a last node that was not tried, may then make a spec invalid.
"""

import random
from types import SimpleNamespace

import torch
from support.random_ops import REFUSALS, rarely
from support.spec_oracle import Oracle
from support.tensors import default_dtype, random_tensor

ORACLE_REFUSALS = (*REFUSALS, AttributeError, KeyError, NameError)
# Some of these are also names that generated code likes to use.
NAMES = """a b c d e f g h y z item block torch nn sum i l dtype device range math out_1 len
in_channels zip norm table""".split()  # noqa: SIM905
SHARED = {
    "norm": {"op": "LayerNorm"},
    "mix": {"op": "Conv2d", "out_channels": "width", "kernel_size": 1},
    "table": {"op": "Parameter", "shape": ["width", 1, 1]},
    "squash": {"op": "Tanh"},
    "half_of": {"op": "Mul", "other": "1 / width"},
}


def random_spec(seed, author=None):
    torch.manual_seed(seed)
    with default_dtype(torch.float64), torch.no_grad():
        return (author or Author)(random.Random(seed)).model()


def random_inputs(spec, batch=2):
    return [
        random_tensor([batch, *(spec["params"].get(s, s) for s in given["shape"])], given["dtype"])
        for given in spec["inputs"].values()
    ]


def run_oracle(spec, inputs, **options):
    """The oracle and its result, or None if the spec is invalid."""
    oracle = Oracle(spec, **options)
    try:
        with default_dtype(torch.float64), torch.no_grad():
            return oracle, oracle(*inputs)
    except ORACLE_REFUSALS:
        return None


def readable(name):
    """Whether the oracle's expressions, which are Python's, can name this value."""
    return "." not in name and name not in ("i", "len")


class Author:
    def __init__(self, rng):
        self.rng = rng
        params = {"rows": rng.choice([4, 6]), "columns": rng.choice([4, 6, 8])}
        params |= {"width": rng.choice([2, 4]), "depth": rng.randint(0, 3), "on": rarely(rng, 0.5)}
        inputs = {"image": {"shape": [rng.choice([2, 4]), "rows", "columns"], "dtype": "float"}}
        if rarely(rng, 0.3):
            ids = {"ids": {"shape": [2, "rows", "columns"][rng.choice([0, 1]) :], "dtype": "int"}}
            inputs = ids if rarely(rng, 0.4) else ids | inputs
        self.spec = {"nnspec": 1, "name": "random", "params": params, "inputs": inputs}
        self.spec |= {"shared": dict(SHARED), "blocks": {}}
        self.oracle = Oracle(self.spec)
        self.examples = {}  # for each block, the inputs that it was written for

    def model(self):
        rng, spec = self.rng, self.spec
        values = dict(zip(spec["inputs"], random_inputs(spec), strict=True))
        frame = SimpleNamespace(params={}, values=values, prefix="")
        spec["nodes"] = self.nodes(frame, rng.randint(3, 8), depth=0)
        # Calls of one block that differ are what strains a class, so add some more.
        spec["nodes"] |= self.nodes(frame, rng.randint(1, 4), depth=0, kinds=["block"])
        if rarely(rng, 0.2):
            spec["nodes"]["untried"] = self.node(frame, depth=9)
        spec["outputs"] = self.outputs(frame, spec["nodes"], rng.randint(1, 4))
        return spec

    def nodes(self, frame, count, depth, kinds=None):
        nodes = {}
        for _ in range(12 * count):
            nodes |= self.kept(self.proposal(frame, depth, kinds), frame)
            if len(nodes) >= count:
                break
        return nodes or {"same": {"op": "Identity", "from": [next(iter(frame.values))]}}

    def free_names(self, frame, depth):
        return [n for n in NAMES if n not in frame.values and (depth or n not in SHARED)]

    def proposal(self, frame, depth, kinds):
        name = self.rng.choice(self.free_names(frame, depth))
        return {name: self.node(frame, depth, kinds)}

    def kept(self, nodes, frame):
        """All of `nodes` if the oracle can run them, and otherwise none."""
        trial = Oracle(self.spec, self.oracle.weights, sizes=range(1, 5000))
        trial.built = dict(self.oracle.built)
        after = SimpleNamespace(**vars(frame) | {"values": dict(frame.values)})
        try:
            for name, node in nodes.items():
                trial.node(name, node, after)
        except ORACLE_REFUSALS:
            return {}
        self.oracle, frame.values = trial, after.values
        return nodes

    def outputs(self, frame, nodes, count):
        picks = [list(nodes)[-1], *(self.reference(frame) for _ in range(count - 1))]
        return dict(zip(["first", "second", "y", "Last"], picks, strict=False))

    def block(self, outer, depth):
        """Writes a new block, for some of the values at hand."""
        sources = [self.reference(outer) for _ in range(self.rng.choice([1, 1, 2, 2, 3]))]
        given = [self.oracle.follow(wire, outer) for wire in sources]
        return self.block_for(sources, given, depth), sources

    def block_for(self, sources, given, depth, finish=lambda block, frame: None):
        """`finish` may add to the block once it has its nodes and outputs."""
        rng, name = self.rng, f"Part{len(self.examples)}"
        self.examples[name] = sources
        values = dict(zip(["x", "skip", "mask"], given, strict=False))
        declared = {
            own: {"optional": value is None or (own != "x" and rarely(rng, 0.6))}
            for own, value in values.items()
        }
        defaults = {"out": "", "k": 1, "n": "depth", "flag": True, "act": "ReLU"}
        if isinstance(values["x"], torch.Tensor):
            defaults["out"] = rng.choice(["", "x.channels", "width"])
        params = {"out": rng.choice([2, 4]), "k": 3, "n": 2, "flag": True, "act": "SiLU"}
        frame = SimpleNamespace(params=params, values=values, prefix=f"{name} draft.")
        before = self.oracle
        nodes = self.nodes(frame, rng.randint(1, 6), depth + 1)
        outputs = self.outputs(frame, nodes, rng.choice([1, 1, 1, 2, 2]))
        block = {"params": defaults, "inputs": declared, "nodes": nodes, "outputs": outputs}
        finish(block, frame)
        self.oracle = before
        self.spec["blocks"][name] = block
        if rarely(rng, 0.25):
            self.spec["shared"][name.lower()] = {"op": name, "out": "width"}
        return name

    def reference(self, frame, lists=0.3):
        """Usually a recent value, and usually a tensor in it."""
        names = list(frame.values)
        name = names[-1] if rarely(self.rng, 0.5) else self.rng.choice(names)
        value = frame.values[name]
        while isinstance(value, list) and value and not rarely(self.rng, lists):
            index = self.rng.randrange(len(value))
            picks = getattr(value, "names", ()) or range(len(value))
            name, value = f"{name}.{picks[index]}", value[index]
        return name

    def tensor(self, frame):
        """A name whose shape an expression can read."""
        names = [n for n, value in frame.values.items() if isinstance(value, torch.Tensor)]
        return self.rng.choice([n for n in names if readable(n)] or ["nothing"])

    def width(self, frame, counted):
        options = ["width", "2 * width", 2, 4, f"{self.tensor(frame)}.channels"]
        options += ["out", "out", "out", "max(out // 2, 1)", "out + k - 1"] * bool(frame.params)
        options += ["2 * (i + 1)", "width if i == 0 else 2", "[2, 4, 4][i % 3]"] * counted
        return self.rng.choice(options)

    def size(self, frame, counted):
        x, other = self.tensor(frame), self.tensor(frame)
        options = [2, f"{x}.shape[2]", f"{x}.features", f"{x}.shape[-1] // 2", f"{x}.shape[2] + 1"]
        options += [f"min({x}.features, 5)", f"max({x}.shape[2], {other}.features)", "rows"]
        options += [f"3 if {x}.features > 5 else 2", f"ceil({x}.features / 3)"]
        options += [f"round(sqrt({x}.features))", f"len({x}.shape)", f"{x}.features % 3 + 1"]
        options += [f"skip.features if skip.given else {x}.features"] * ("skip" in frame.values)
        options += [f"{x}.features // k + n"] * bool(frame.params)
        options += ["i + 1", f"max({x}.features - i, 1)"] * counted
        return self.rng.choice(options)

    def node(self, frame, depth, kinds=None):
        rng, inside = self.rng, bool(frame.params)
        mode = rng.choice(["single"] * 5 + ["repeat", "repeat", "each"])
        kind = rng.choice(kinds or ["primitive"] * 6 + ["block"] * (3 if depth else 6) + ["use"])
        if kind == "primitive":
            node = self.primitive(frame, mode != "single")
        elif kind == "use":
            shared = rng.choice(list(self.spec["shared"]))
            node = {"use": shared, "from": [self.reference(frame)] * (shared != "table")}
        else:
            node = self.block_call(frame, depth, mode != "single")
        if mode == "repeat":
            node["repeat"] = rng.choice([0, 1, 2, 3, 4, "depth", *["n", "n", "n + 1"] * inside])
        elif mode == "each":
            node["each"] = [self.reference(frame, 0.9) for _ in range(rng.choice([1, 1, 2, 3]))]
            node["from"] = node["from"][1:]
        if rarely(rng, 0.25):
            tests = ["on", "not on", f"{self.tensor(frame)}.channels != width"]
            tests += ["flag", "flag", "k > 1", "n > 0 and flag", "out != 2"] * inside
            given = [name for name in frame.values if readable(name)]
            tests += [f"{name}.given" for name in (rng.choice(given), "skip") if name in given] * 2
            node["when"] = rng.choice(tests)
            if rarely(rng, 0.4):
                node["else"] = rng.choice(["none", self.reference(frame)])
        return {key: value for key, value in node.items() if (key, value) != ("from", [])}

    def block_call(self, frame, depth, counted):
        rng, blocks = self.rng, self.spec["blocks"]
        if depth < 2 and len(self.examples) < 4 and (not blocks or rarely(rng, 0.1)):
            name, sources = self.block(frame, depth)
        elif blocks:
            name = rng.choice(list(blocks))
            sources = [self.reference(frame) for _ in blocks[name]["inputs"]]
            if set(self.examples[name]) <= set(frame.values) and rarely(rng, 0.5):
                sources = self.examples[name]
            sources = [sources[0], *("none" if rarely(rng, 0.3) else s for s in sources[1:])]
        else:
            return self.primitive(frame, counted)
        options = {
            "k": [1, 3, *["3 if i == 0 else 1"] * counted],
            "n": [0, 1, 2, 3, *["i"] * counted],
            "flag": [True, False, "on", *["i % 2 == 0"] * counted],
            "act": ["SiLU", "Tanh", "Identity", "Sin", "LayerNorm", *["act"] * bool(frame.params)],
        }
        node = {"op": name, "from": sources[: rng.choice([1, 3, 3, 3])]}
        if blocks[name]["params"]["out"] == "" or rarely(rng, 0.5):
            node["out"] = self.width(frame, counted)
        return node | {k: rng.choice(v) for k, v in options.items() if rarely(rng, 0.4)}

    def primitive(self, frame, counted):
        rng, inside = self.rng, bool(frame.params)
        width, size = self.width(frame, counted), self.size(frame, counted)
        kernel = "k" if inside else 3
        one = [self.reference(frame, 0.05)]
        several = [self.reference(frame) for _ in range(rng.choice([2, 2, 3]))]
        like = f"{self.tensor(frame)}.shape"
        convolution = {"out_channels": width, "kernel_size": kernel, "padding": f"{kernel} // 2"}
        stride = rng.choice([2, *["2 if i == 0 else 1"] * counted])
        op, sources, arguments = rng.choice(
            [
                *[("Conv2d", one, convolution)] * 4,
                (
                    "Conv2d",
                    one,
                    convolution | {"stride": stride, "bias": "flag" if inside else "on"},
                ),
                ("BatchNorm2d", one, {}),
                ("LayerNorm", one, {}),
                ("Linear", one, {"out_features": width}),
                ("Embedding", one, {"num_embeddings": 3, "embedding_dim": width}),
                *[("act" if inside else "SiLU", one, {})] * 2,
                ("Sin", one, {}),
                ("Softmax", one, {"dim": -1}),
                *[("Add", several, {})] * 3,
                ("Mul", several[:2], {}),
                ("Mul", one, {"other": rng.choice([0.5, f"1 / ({size})", size])}),
                ("Gt", one, {"other": 0.25}),
                ("Where", one, {"input": 0.5, "other": f"-({size})"}),
                ("MatMul", several[:2], {}),
                *[("Concat", several[: rng.randint(1, 3)], {"dim": rng.choice([1, 1, -1])})] * 3,
                ("Stack", several, {"dim": 1}),
                *[
                    (
                        "Chunk",
                        one,
                        {"chunks": 2 if counted else rng.randint(1, 2), "dim": rng.choice([1, -1])},
                    )
                ]
                * 2,
                ("Slice", one, {"dim": rng.choice([1, -1]), rng.choice(["start", "stop"]): size}),
                ("Mean", one, {"dim": rng.choice([1, -1]), "keepdim": True}),
                ("Roll", one, {"shifts": size, "dims": -1}),
                ("Transpose", one, {"dim0": -1, "dim1": rng.choice([1, 2])}),
                ("Flatten", one, {"start_dim": 2}),
                ("Reshape", one, {"shape": rng.choice([f"{like}[1:]", [width, -1, size]])}),
                ("Expand", one, {"shape": f"{like}[1:]"}),
                ("ZeroPad1d", one, {"padding": [size, 0]}),
                ("MaxPool2d", one, {"kernel_size": rng.choice([2, size])}),
                ("AdaptiveAvgPool2d", one, {"output_size": size}),
                ("Upsample", one, {"size": rng.choice([f"{like}[2:]", [size, 4]])}),
                ("Upsample", one, {"scale_factor": 2}),
                ("Parameter", [], {"shape": rng.choice([[width, 1, 1], f"{like}[1:]"])}),
                ("Constant", [], {"value": size, "shape": [width, 1, 1]}),
                ("Arange", [], {"end": size}),
            ]
        )
        return {"op": op, "from": sources} | arguments
