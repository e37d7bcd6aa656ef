"""Runs a spec, given as plain data, with PyTorch alone. It shares no code with nnspec.

It knows the graph rules of the language and a few ops. Weights are made on first use, and kept
under the state-dict keys that the language gives them. It runs as in training, and marks the
tensors that evaluation would lack.
"""

import math
import operator
import re
from functools import reduce
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from support.random_ops import require
from support.tensors import randomised
from torch import nn

NODE_KEYS = {"op", "use", "from", "repeat", "each", "when", "else"}
NODE_KEYS |= {"experts", "route", "scan", "along", "times", "frozen", "training_only"}
LOOPS = {"repeat", "times", "experts", "scan"}
# Each layer that has weights, with the width that it infers.
WIDTHS = {
    "Conv2d": lambda x: {"in_channels": x.shape[1]},
    "BatchNorm2d": lambda x: {"num_features": x.shape[1]},
    "Linear": lambda x: {"in_features": x.shape[-1]},
    "LayerNorm": lambda x: {"normalized_shape": x.shape[-1]},
    "Embedding": lambda x: {},
}
IMAGE_LAYERS = {"Conv2d", "BatchNorm2d", "MaxPool2d", "AdaptiveAvgPool2d", "Upsample"}
SOURCES = {"Parameter", "Constant", "Arange"}
WORDS = ["ReLU", "SiLU", "Tanh", "Identity", "Sin", "LayerNorm", "BatchNorm2d"]


class Named(list):
    """The results of a block with several outputs."""

    names = ()


def named(items, names):
    result = Named(items)
    result.names = list(names)
    return result


def spread(values):
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def flattened(values):
    return flattened(spread(values)) if any(isinstance(v, list) for v in values) else values


def marked(value, training_only):
    """New tensors with the same values."""
    if isinstance(value, list):
        return named([marked(item, training_only) for item in value], getattr(value, "names", ()))
    if value is not None:
        value = value.clone()
        value.training_only = training_only
    return value


def is_marked(value):
    return getattr(value, "training_only", False)


def tensors_in(values):
    return [x for x in flattened(values) if x is not None]


def has_gaps(value):
    return value is None or (isinstance(value, list) and (not value or any(map(has_gaps, value))))


def all_marked(value):
    found = tensors_in([value])
    return bool(found) and all(map(is_marked, found))


def fills_many(block, leading):
    """Whether a copy's results can be the next copy's inputs, if the last of those is `many`."""
    *others, last = block["inputs"].values() if block else [{}]
    if not last.get("many") or len(leading) <= len(others):
        return True
    return isinstance(leading[-1], list) and all(map(torch.is_tensor, leading[-1]))


def kind(value):
    """What a loop must keep."""
    if isinstance(value, list):
        return list(map(kind, value))
    return None if value is None else (value.shape, value.dtype)


def per_sample(function, xs):
    samples = range(max(map(len, xs)))
    return torch.stack([function(*(x[n % len(x)] for x in xs)) for n in samples])


def stretched(xs):
    return [x.expand(max(map(len, xs)), *x.shape[1:]) for x in xs]


def arithmetic(function):
    def run(*xs, other=None):
        numbers = [] if other is None else [other]
        require(len(xs) + len(numbers) == 2 or (len(xs) > 2 and not numbers), "two operands")
        return per_sample(lambda *samples: reduce(function, [*samples, *numbers]), xs)

    return run


def chunk(x, chunks, dim):
    require(x.shape[dim] % chunks == 0, "the parts are equal")
    return list(x.chunk(chunks, dim))


FUNCTIONS = {
    "Add": arithmetic(operator.add),
    "Mul": arithmetic(operator.mul),
    "Gt": arithmetic(operator.gt),
    "Where": lambda x, input, other: torch.where(x, input, other),
    "Sin": lambda x: x.sin(),
    "MatMul": lambda a, b: per_sample(operator.matmul, [a, b]),
    "Concat": lambda *xs, dim: torch.cat(stretched(xs), dim),
    "Stack": lambda *xs, dim: torch.stack(stretched(xs), dim),
    "Chunk": chunk,
    "TopK": lambda x, k, dim: named(x.topk(k, dim), ["values", "indices"]),
    "Slice": lambda x, dim, start=0, stop=None: x.movedim(dim, 0)[start:stop].movedim(0, dim),
    "Mean": lambda x, dim, keepdim: x.mean(dim, keepdim),
    "Roll": lambda x, shifts, dims: x.roll(shifts, dims),
    "Transpose": lambda x, dim0, dim1: x.transpose(dim0, dim1),
    "Reshape": lambda x, shape: per_sample(lambda sample: sample.reshape(shape), [x]),
    "Expand": lambda x, shape: per_sample(lambda sample: sample.expand(shape), [x]),
    "ZeroPad1d": lambda x, padding: F.pad(x, padding),
    "Constant": lambda value, shape: torch.full(shape, float(value))[None],
    "Arange": lambda end: torch.arange(end)[None],
}


class Facts:
    """What an expression may read of a value."""

    def __init__(self, value):
        self.value, self.given = value, value is not None

    shape = property(lambda self: [None, *self.value.shape[1:]])
    channels = property(lambda self: self.value.shape[1])
    features = property(lambda self: self.value.shape[1:][-1])
    count = property(lambda self: list.__len__(self.value))


class Oracle:
    def __init__(self, spec, weights=(), sizes=range(1, 2**62)):
        self.spec, self.sizes = spec, sizes  # how many values a tensor may hold
        self.weights = dict(weights)  # by path: a module or a parameter, and what it was made from
        self.built = {}  # by path: how a block or node was set up, which sharing may not change
        self.frozen = set()  # paths
        # Whether evaluation may lack something that bears no mark: a shape, `none` or an empty list.
        self.unsure = False

    def state_dict(self):
        state = {}
        for path, (holder, _) in self.weights.items():
            own = holder.state_dict() if isinstance(holder, nn.Module) else {"": holder}
            state |= {f"{path}.{key}".rstrip("."): value for key, value in own.items()}
        return state

    def __call__(self, *inputs):
        results = self.graph(self.spec, {}, dict(zip(self.spec["inputs"], inputs, strict=True)), "")
        given = {name: value for name, value in results.items() if value is not None}
        require(given, "a model returns something")
        return given if len(results) > 1 else next(iter(given.values()))

    def graph(self, graph, params, values, prefix):
        frame = SimpleNamespace(params=params, values=dict(values), prefix=prefix)
        for name, node in graph["nodes"].items():
            self.node(name, node, frame)
        results = {name: self.follow(wire, frame) for name, wire in graph["outputs"].items()}
        given = [value for value in results.values() if value is not None]
        require(not given or not all(map(all_marked, given)), "evaluation gets something")
        return results

    def follow(self, reference, frame):
        if reference == "none":
            return None
        name, *picks = reference.split(".")
        if picks and f"{name}.{picks[0]}" in frame.values:
            name = f"{name}.{picks.pop(0)}"
        value = frame.values[name]
        for pick in picks:
            require(isinstance(value, list), "only a list has items")
            value = value[int(pick) if pick.isdigit() else getattr(value, "names", []).index(pick)]
        return value

    def evaluate(self, written, frame, index=None):
        if isinstance(written, list):
            return [self.evaluate(item, frame, index) for item in written]
        if not isinstance(written, str):
            return written
        names = {name: Facts(value) for name, value in frame.values.items()}
        names |= {word: word for word in WORDS} | {"len": len}
        names |= {"ceil": math.ceil, "sqrt": math.sqrt, "true": True, "false": False, "i": index}
        read = (frame.values.get(name) for name in re.findall(r"(\w+)\.", written))
        self.unsure |= any(map(is_marked, read))
        return eval(written, names | self.spec["params"] | frame.params)

    def node(self, name, node, frame):
        values, path = frame.values, frame.prefix + name
        feeds, items, route, sequences = (
            [self.follow(reference, frame) for reference in node.get(key, [])]
            for key in ("from", "each", "route", "scan")
        )
        built = self.evaluate(node.get("when", True), frame)
        counted = next((node[key] for key in ("repeat", "experts", "times") if key in node), 1)
        copies = self.evaluate(counted, frame) if built else 0
        require(copies or not built or "repeat" in node, "only a repeat may have no copies")
        training_only = copies and self.evaluate(node.get("training_only", False), frame)
        if training_only:
            feeds, items, route, sequences = marked([feeds, items, route, sequences], False)
        elif copies:
            read = tensors_in([feeds, items, route, sequences])
            require(not any(map(is_marked, read)), "evaluation lacks an input")
        if "use" not in node:
            self.set_up(f"{path} copies", len(spread(items)) if items and built else copies)
        entry = self.spec["shared"][node["use"]] if "use" in node else node
        block = self.spec["blocks"].get(entry["op"])
        if not built and "else" in node:
            values[name] = self.follow(node["else"], frame)
        elif not copies:
            values[name] = next(
                iter(items or sequences or (feeds if block else flattened(feeds[:1]))), None
            )
        elif items:
            pairs = enumerate(spread(items))
            results = [self.call(node, f"{path}.{n}", [x, *feeds], frame, n)[0] for n, x in pairs]
            # In torch 2.10 a tensor has `names` too.
            lone_list = len(items) == 1 and isinstance(items[0], list)
            values[name] = named(results, getattr(items[0], "names", []) if lone_list else [])
        elif route:
            values[name] = self.routed(node, path, copies, *route, feeds, frame)
        elif sequences:
            values[name] = self.scanned(node, path, sequences, feeds, frame)
        elif "times" in node:
            for _ in range(copies):
                values[name], feeds, leading = self.call(node, path, feeds, frame, None)
                require(kind(leading) == kind(feeds[: len(leading)]), "a loop keeps its shapes")
                feeds = leading + feeds[len(leading) :]
        elif "repeat" not in node:
            values[name] = self.call(node, path, feeds, frame, 0)[0]
        if built and "repeat" in node:
            values[f"{name}.copies"] = results = []
            for index in range(copies):
                result, feeds, leading = self.call(node, f"{path}.{index}", feeds, frame, index)
                require(len(leading) <= len(feeds), "each result replaces an input")
                require(index + 1 == copies or fills_many(block, leading), "it takes a list")
                feeds = leading + feeds[len(leading) :]
                results.append(result)
            values[name] = results[-1] if results else values[name]
        if training_only:
            self.unsure |= has_gaps(values[name])
            for key in {name, f"{name}.copies"} & values.keys():
                values[key] = marked(values[key], True)
        if copies and not items and block and len(block["outputs"]) == 1:
            (output,) = block["outputs"]
            if output not in getattr(values[name], "names", ()):
                values[f"{name}.{output}"] = values[name]

    def routed(self, node, path, experts, indices, weights, feeds, frame):
        """Every expert runs on every token, and then each token adds up its own."""
        require(indices.dtype == torch.int64 and weights.is_floating_point(), "a route's dtypes")
        tokens, k = indices.shape[:-1], indices.shape[-1]
        require(weights.shape == indices.shape and k <= experts, "a route's shapes")
        require(len(indices) > 1, "a route depends on the input")
        require(all(x.shape[: len(tokens)] == tokens for x in feeds), "each token has a route")
        rows = [x.reshape(tokens.numel(), *x.shape[len(tokens) :]) for x in feeds]
        results = [self.call(node, f"{path}.{n}", rows, frame, None)[0] for n in range(experts)]
        first = results[0]
        require(isinstance(first, torch.Tensor) and first.is_floating_point(), "one float result")
        require(len(first) == tokens.numel(), "a result for each token")
        choices = zip(indices.reshape(-1, k), weights.reshape(-1, k), strict=True)
        sums = [
            sum(share * results[expert][token] for expert, share in zip(*choice, strict=True))
            for token, choice in enumerate(choices)
        ]
        return torch.stack(sums).reshape(*tokens, *first.shape[1:])

    def scanned(self, node, path, sequences, feeds, frame):
        block, axis = self.spec["blocks"][node["op"]], node.get("along", 1)
        given = [x for x in (*sequences, *feeds) if x is not None]
        require(all(isinstance(x, torch.Tensor) for x in (*given, *sequences)), "only tensors")
        require(len({x.shape[axis] for x in sequences}) == 1, "the lengths are equal")
        further = dict(zip(list(block["inputs"])[len(sequences) :], feeds, strict=False))
        require(len(further) == len(feeds), "too many inputs")
        states = [name for name in block["outputs"] if name in further]
        require(states, "a scan has a state")
        for name in states:
            further[name] = stretched([further[name], *given])[0]
        history = []
        for time in range(sequences[0].shape[axis]):
            step = [x.select(axis, time) for x in sequences]
            leading = self.call(node, path, [*step, *further.values()], frame, None)[2]
            require(all(isinstance(x, torch.Tensor) for x in leading), "it gives tensors")
            history.append(results := dict(zip(block["outputs"], leading, strict=True)))
            for name in states:
                require(kind(results[name]) == kind(further[name]), "a state keeps its shape")
                further[name] = results[name]
        results = [
            further[name] if name in states else torch.stack([h[name] for h in history], axis)
            for name in block["outputs"]
        ]
        return named(results, block["outputs"]) if len(results) > 1 else results[0]

    def set_up(self, path, how):
        require(self.built.setdefault(path, how) == how, "a shared entry is one module")

    def call(self, node, path, feeds, frame, index):
        """The result, the inputs as they were taken, and the results one by one."""
        caller = node
        if self.evaluate(node.get("frozen", False), frame, index):
            self.frozen.add(path)
        if "use" in node:
            path, node = node["use"], self.spec["shared"][node["use"]]
        op = frame.params.get(node["op"], node["op"])
        written = {key: value for key, value in node.items() if key not in NODE_KEYS}
        arguments = {key: self.evaluate(value, frame, index) for key, value in written.items()}
        if op not in self.spec["blocks"]:
            result = self.primitive(op, path, flattened(feeds), arguments)
            require(all(x.numel() in self.sizes for x in spread([result])), "no tensor is empty")
            return result, flattened(feeds), spread([result])
        block = self.spec["blocks"][op]
        *others, last = block["inputs"].values()
        if last.get("many"):
            require(not caller.keys() & {"experts", "scan"}, "these take plain inputs")
            feeds = [
                *(feeds + [None] * len(others))[: len(others)],
                tensors_in(feeds[len(others) :]),
            ]
            self.set_up(f"{path} many", len(feeds[-1]))
        require(len(feeds) <= len(block["inputs"]), "too many inputs")
        feeds = feeds + [None] * (len(block["inputs"]) - len(feeds))
        inputs = dict(zip(block["inputs"], feeds, strict=True))
        for name, declared in block["inputs"].items():
            require(declared.get("optional") or inputs[name] is not None, "an input is missing")
        inner = SimpleNamespace(params={}, values=inputs)
        for name, default in block["params"].items():
            require(name in arguments or default != "", "an argument is missing")
            inner.params[name] = (
                arguments[name] if name in arguments else self.evaluate(default, inner)
            )
        self.set_up(path, inner.params)
        results = self.graph(block, inner.params, inputs, f"{path}.")
        leading = list(results.values())
        lacking = any(map(is_marked, tensors_in(leading)))
        require(not (lacking and caller.keys() & LOOPS), "a loop needs every result")
        return named(leading, results) if len(leading) > 1 else leading[0], feeds, leading

    def primitive(self, op, path, xs, arguments):
        require(all(isinstance(x, torch.Tensor) for x in xs), "a primitive takes tensors")
        require(bool(xs) != (op in SOURCES), "only a source has no input")
        require(all(x.dim() > 1 for x in xs), "these graphs keep an axis besides the batch")
        require(op not in IMAGE_LAYERS or xs[0].dim() == 4, "it takes an image")
        if op == "Parameter":
            return self.weight(path, arguments, lambda: torch.randn(arguments["shape"]))[None]
        if op in FUNCTIONS:
            return FUNCTIONS[op](*xs, **arguments)
        require(op in ("Identity", "Embedding", "Flatten") or xs[0].is_floating_point(), "floats")
        if op not in WIDTHS:
            return getattr(nn, op)(**arguments)(*xs)
        arguments = WIDTHS[op](xs[0]) | arguments
        return self.weight(path, arguments, lambda: randomised(getattr(nn, op)(**arguments)))(*xs)

    def weight(self, path, arguments, make):
        if path not in self.weights:
            self.weights[path] = make(), arguments
        require(self.weights[path][1] == arguments, "a weight has one shape")
        return self.weights[path][0]
