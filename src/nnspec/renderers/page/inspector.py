"""What the page's inspector says about the model, each panel and each box.

A box in a block's panel stands for that node in every call of the block. Its costs are totals
over one pass through the model, and its `calls` list each distinct way that it runs.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from nnspec.compiler.graph.checked import Call, Graph, Model, Node
from nnspec.compiler.language.evaluate import show
from nnspec.core.diagnostics import Span
from nnspec.core.tensors import Bundle, Value
from nnspec.renderers.numbers import notable_subtotals, rounded
from nnspec.renderers.page.excerpts import excerpts, node_spans
from nnspec.renderers.poster.constructs import frozen_fact
from nnspec.renderers.poster.content import Box, Panel, Poster
from nnspec.renderers.poster.listing import side_by_side
from nnspec.renderers.poster.panels import Panels
from nnspec.renderers.themes import KINDS
from nnspec.renderers.typography import cleaned

Json = dict[str, Any]
Row = list[str]  # a name and a value
LONGEST_VALUE = 200


class Inspector:
    def __init__(self, model: Model, poster: Poster, family: bool) -> None:
        self.model, self.poster = model, poster
        self.times, self.built = model.times_called(), model.times_built()
        self.numbers = {graph: number for number, graph in enumerate(model.graph.descendants())}
        # A family's sheet is made from its first variant's panels, but the figures are this one's.
        own = Panels(model, symbols=False).all() if family else []
        self.own_panels = {panel.name: panel for panel in own}
        self.own_boxes = {box.id: box for panel in own for box in panel.boxes}
        self.drawn = {panel.name for panel in poster.panels}
        self.tags = dict.fromkeys(
            box.title
            for panel in poster.panels
            for box in panel.boxes
            if panel.main and box.form == "tag"
        )

    def overview(self) -> Json:
        model = self.model
        return {
            "title": model.title,
            "description": _unique([model.graph.prose.doc, *model.graph.prose.notes]),
            "inputs": _shapes(model.graph.inputs.items()),
            "outputs": _shapes(model.outputs.items()),
            "training_outputs": _shapes(
                (name, model.all_outputs[name]) for name in model.graph.training_outputs
            ),
            "subtotals": [
                [name.capitalize(), text]
                for name, text in notable_subtotals(model.counts, "{:,}".format).items()
            ],
            "arguments": _values(model.params),
            "source": model.source or "",
            **self.costs(model.parameters, model.flops),
        }

    def panel(self, panel: Panel) -> Json:
        own = self.own_panels.get(panel.name, panel)
        graphs, definition = own.graphs, own.graphs[0].definition
        if graphs == [self.model.graph]:
            parameters, flops = self.model.parameters, self.model.flops
            spans = [node.span for node in definition.nodes.values()]
        elif own.node:  # another part may call the same graphs
            parameters, flops, spans = own.node.parameters, own.node.flops, [definition.span]
        else:
            parameters = sum(self.built[graph] * graph.parameters for graph in set(graphs))
            flops = sum(self.times[graph] * graph.flops for graph in set(graphs))
            spans = [definition.span]
        return {
            "id": panel.name,
            "title": panel.title,
            "kind": "Main part" if panel.main else "Block definition",
            "main": panel.main,
            "description": panel.notes,
            "times": sum(self.times[graph] for graph in set(graphs)),
            "excerpts": excerpts(spans),
            **self.costs(parameters, flops),
        }

    def box(self, panel: Panel, box: Box) -> Json:
        own = self.own_boxes.get(box.id, box)
        details = (
            self.step(self.own_panels.get(panel.name, panel), own)
            if own.role == "node" and own.form != "tag"
            else self.terminal(panel, own)
        )
        return {
            "id": box.id,
            "panel": panel.name,
            "title": details["op"] if box.form == "circle" else box.title,
            "facts": list(box.facts),
            "kind": "Tensor" if box.form == "tag" else KINDS[box.kind].legend,
            "definitions": [name for name in box.defined_in if name in self.drawn],
            **details,
        }

    def step(self, panel: Panel, box: Box) -> Json:
        """A box that stands for nodes."""
        nodes = [node for _, group in box.members for node in group]
        calls = [call for _, group in box.members for call in dict.fromkeys(group[-1].calls)]
        shared = dict.fromkeys(node.shared for node in nodes if node.shared)
        parameters = sum(self.model.shared[name].parameters for name in shared)
        flops = 0
        forms: dict[str, Json] = {}
        for graph, runs, copies, group in self.members(panel, box):
            parameters += copies * sum(node.parameters for node in group)
            flops += runs * sum(node.flops for node in group)
            for call, repeats in group[-1].times_called().items():
                form = _form(group, call)
                form = forms.setdefault(
                    json.dumps(form), {**form, "times": 0, "within": [], "enters": []}
                )
                form["times"] += runs * repeats
                # With these, a jump to a definition can show the very call that it came from.
                form["within"].append(self.numbers[graph])
                if isinstance(call.target, Graph):
                    form["enters"].append(self.numbers[call.target])
        names = _unique(call.name for call in calls)
        definitions = dict.fromkeys(node.definition for node in nodes)
        return {
            "op": " / ".join(names),
            "groups": [f"op {name}" for name in names],
            "description": [*_description(calls), *_how_it_runs(box)],
            "shared": list(shared),
            "times": sum(form["times"] for form in forms.values()),
            "calls": list(forms.values()),
            "excerpts": excerpts(s for d in definitions for s in node_spans(d, self.model.spec)),
            **self.costs(parameters, flops),
        }

    def members(self, panel: Panel, box: Box) -> Iterator[tuple[Graph, int, int, list[Node]]]:
        """The box's nodes in each of the panel's graphs, with how often that runs and is built.

        A member's own graph will not do: a block that is drawn inline has boxes for each caller.
        """
        if panel.main:
            runs = 0 if box.training_only else 1
            yield from ((graph, runs, 1, nodes) for graph, nodes in box.members)
        else:
            for graph, (_, nodes) in zip(panel.graphs, box.members, strict=True):
                yield graph, self.times[graph], self.built[graph], nodes

    def terminal(self, panel: Panel, box: Box) -> Json:
        """An input, an output, or a tag for either."""
        role, name = box.role, box.name
        if role == "node":
            return self.carried(panel, box)
        forms: dict[str, Json] = {}
        for graph, _ in box.members:
            value = graph.inputs[name] if role == "input" else graph.value(graph.outputs[name])
            shapes = _shapes([(name, value)])
            form = forms.setdefault(str(shapes), {"tensors": shapes, "times": 0, "within": []})
            form["times"] += 1 if panel.main else self.times[graph]
            form["within"].append(self.numbers[graph])
        block = box.members[0][0].definition
        span = (block.inputs if role == "input" else block.outputs)[name].span
        written: list[Span] = [span] if span != block.span else []  # `x` need not be declared
        return {
            "op": "",
            "groups": self.tag_groups(panel, box),
            "description": [f"The {role} `{name}` of {block.name}."],
            "calls": list(forms.values()),
            "excerpts": excerpts(written),
        }

    def carried(self, panel: Panel, box: Box) -> Json:
        """A tag that stands for a wire inside one panel."""
        step = self.step(panel, box)
        calls = [
            {"tensors": call["outputs"], "times": call["times"], "within": call["within"]}
            for call in step["calls"]
        ]
        return {
            "op": "",
            "groups": [f"tag {panel.name}/{box.title}"],
            "description": [f"A result of `{box.name}`, which several boxes read."],
            "calls": calls,
            "excerpts": step["excerpts"],
        }

    def tag_groups(self, panel: Panel, box: Box) -> list[str]:
        """Only main parts pass tensors by tag. `raw` also continues `raw.0` and `raw.1`."""
        if not panel.main:
            return [f"tag {panel.name}/{box.title}"]
        return [f"tag {tag}" for tag in self.tags if f"{tag}.".startswith(f"{box.title}.")]

    def costs(self, parameters: int, flops: int) -> Json:
        return {
            "parameters": _cost(parameters, self.model.parameters),
            "flops": _cost(flops, self.model.flops),
        }


def _cost(amount: int, whole: int) -> Json:
    """The counts are text, since JavaScript's numbers would round the largest."""
    share = amount / whole if whole else 0
    return {"short": rounded(amount), "exact": f"{amount:,}", "share": float(f"{share:.6g}")}


def _form(nodes: list[Node], call: Call) -> Json:
    """One call of the last of `nodes`. The others are the reshapes that are folded into its box."""
    inputs, arguments = list(call.inputs), _arguments(call)
    if len(nodes) > 1:
        arguments = [
            [f"{node.name}.{name}", value]
            for node in nodes
            for name, value in _arguments(node.calls[0])
        ]
        inputs[-1] = nodes[0].calls[0].inputs[0]
    if isinstance(call.target, Graph):
        named, results = list(call.target.inputs.items()), list(call.target.outputs)
    else:
        named = [(str(n) if len(inputs) > 1 else "", value) for n, value in enumerate(inputs, 1)]
        results = []
    return {
        "op": call.name,
        "inputs": _shapes(named),
        "outputs": _shapes([(results[0] if len(results) == 1 else "", call.result)]),
        "arguments": arguments,
        "parameters": f"{call.parameters:,}",
        "flops": f"{call.flops:,}",
    }


def _arguments(call: Call) -> list[Row]:
    """Defaults and inferred widths included."""
    if isinstance(call.target, Graph):
        return _values(call.target.params)
    values = dict(call.target) | call.target.widths(call.operands)
    return _values({name: value for name, value in values.items() if value is not None})


def _values(values: dict[str, Any]) -> list[Row]:
    return [[name, _shortened(show(value))] for name, value in values.items()]


def _shortened(text: str) -> str:
    return f"{text[:LONGEST_VALUE]}…" if len(text) > LONGEST_VALUE else text


def _shapes(values: Iterable[tuple[str, Value]]) -> list[Row]:
    """A row for each tensor, named as a reference would pick it."""
    rows = []
    for name, value in values:
        if isinstance(value, Bundle):
            picks = value.names or map(str, range(len(value.items)))
            names = (f"{name}.{pick}".lstrip(".") for pick in picks)
            rows += _shapes(zip(names, value.items, strict=True))
        elif value is not None:
            rows.append([name, str(value)])
    return rows


def _description(calls: list[Call]) -> list[str]:
    """What the spec says of the node, then what is said of the block or op that it calls."""
    texts: dict[object, list[str]] = {}
    for call in calls:
        if isinstance(call.target, Graph):
            about = [call.target.prose.doc, *call.target.prose.notes]
        else:
            about = [" ".join((type(call.target).__doc__ or "").partition("\n\n")[0].split())]
        for owner, said in (("", [call.prose.doc, *call.prose.notes]), (call.name, about)):
            for position, text in enumerate(said):
                if text:
                    texts.setdefault((owner, position), []).append(cleaned(text))
    return _unique(map(side_by_side, texts.values()))


def _how_it_runs(box: Box) -> list[str]:
    node, said = box.members[0][1][-1], []
    if node.chosen:
        said.append("Each token runs only its own experts. The shapes below are one token's.")
    elif node.control:
        said.append("It carries a state along a sequence. The shapes below are one step's.")
    elif box.looped:
        said.append("The same weights run again on their own result.")
    if frozen := frozen_fact([nodes[-1] for _, nodes in box.members]):
        said.append(f"Weights: {frozen}.")
    if box.training_only:
        said.append("It runs in training only, so its FLOPs are not counted.")
    return said


def _unique(texts: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))
