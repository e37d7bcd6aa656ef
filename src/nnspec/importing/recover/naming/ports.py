"""Names the inputs and outputs of blocks, so that a tensor keeps its name as it is handed on."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from string import digits

from nnspec.importing.recover.blocks import Block, Link, Node
from nnspec.importing.recover.spelling import LONGEST_NAME, VAGUE, distinct, legal, undetached
from nnspec.importing.recover.steps import ScopedPort, mentions
from nnspec.importing.recover.tree import Body

LONG_LIST = 3  # whose items are not named one by one
_PLACED = re.compile(r"[cpx]\d+")  # the name of one call's input
TESTS = dict.fromkeys(["Gt", "Ge"], "is_above") | dict.fromkeys(["Lt", "Le"], "is_below")
DEEPEST_LEVEL = 8  # of a pyramid, whose maps are then 256 times smaller than the image


class PortNames:
    def __init__(self, blocks: list[Block], outputs: list[str]) -> None:
        """Each block comes after those that it calls. The last is the model, with these outputs."""
        self.known: dict[ScopedPort, str] = {}
        for root in blocks[-1].calls:
            named = zip(root.outputs, outputs, strict=True)
            self.known |= {port: name for port, name in named if not _is_vague(name.split("_")[0])}
        self.results = {block: self._telling_outputs(block) for block in blocks[:-1]}

    def model_outputs(self, root: Body, given: list[str]) -> list[str]:
        """The items of a tuple go by their variables, if each has one."""
        ports = [x.step.operands[0] if x.step.op_name == "Unbatch" else x for x in root.outputs]
        listed = _listed_names(ports)
        options = ((*_own_names(x, root), self.known.get(x, ""), *_other_names(x)) for x in ports)
        names = [next(filter(None, own), "") for own in options]
        if not _all_differ(names):
            pairs = zip(_in_long_lists(listed), names, listed, strict=True)
            names = [next(filter(None, own), "") for own in pairs]
        if not _all_differ(names):
            names = _by_last_layers(ports)
        is_tuple = len(given) > 1 and all(
            map(_is_vague, (re.sub(r"(_\d+)+$", "", x) for x in given))
        )
        return names if is_tuple and _all_differ(names) else given

    def _telling_outputs(self, block: Block) -> list[str]:
        """Empty where the source says nothing of it."""
        body, once = block.calls[0], _is_called_once(block)
        if len(body.outputs) == 1:
            return [""]
        names = [self.known.get(port, "") if once else "" for port in body.outputs]
        own = [next(_own_names(port, body), "") for port in body.outputs]
        levels = _pyramid([call.outputs for call in block.calls], block)
        is_miscounted = _all_differ(own) and all(re.fullmatch(r"[cp]\d", x) for x in own)
        if levels and not _all_differ(names) and (is_miscounted or not _all_differ(own)):
            is_backbone = len(body.inputs) == 1 and level_of(body.inputs[0], body) == 0
            letter = own[0][0] if is_miscounted else "c" if is_backbone and not any(names) else "p"
            names = distinct([f"{letter}{level}" for level in levels])
        listed = _listed_names(body.outputs)
        is_mixed = 2 * len(set(filter(None, own))) > len(own)  # a tuple, and no list of like things
        lists = [_listed_names(body.outputs, body), _in_long_lists(listed)]
        for place, port in enumerate(body.outputs):
            first = [names[place], *(x[place] for x in ([] if is_mixed else lists))]
            others = _other_names(port) if once else _collecting_lists(port, body)
            options = *first, own[place], *others, listed[place], _before_reshaping(port, body)
            options += (_as_feature_map(port, body), _list_that_holds(port))
            names[place] = next((x for x in options if x and x not in names[:place]), "")
        names = _firsts_of_pairs(names)
        if len(maps := [x for x in names if re.fullmatch(r"features_\d", x)]) == 1:
            names[names.index(maps[0])] = "features"
        for call in block.calls if once else ():
            self.known |= {port: x for port, x in zip(call.outputs, names, strict=True) if x}
        return names

    def outputs(self, block: Block) -> list[str]:
        """Once its nodes and inputs have names."""
        ends = [block.reference(link) for link in block.outputs]
        plain = [end.rpartition(".")[2] if _is_wordy(end) else end for end in ends]
        if len(plain) > 1:  # `permute1` and `conv7` would only mislead
            pairs = enumerate(zip(block.outputs, plain, strict=True), 1)
            plain = [f"out{n}" if _has_a_dull_name(link.node) else x for n, (link, x) in pairs]
            ports = zip(plain, block.calls[0].outputs, strict=False)
            plain = [TESTS.get(y.step.op_name, x) if _is_vague(x) else x for x, y in ports]
            stems = [re.sub(r"_\d+$", "", name) for name in plain]  # a layer's number may vary
            plain = stems if _all_differ(stems) and not _is_called_once(block) else plain
        names = [legal(x or end) for x, end in zip(self.results[block], plain, strict=True)]
        states = [block.input_names[place] for place in _states(block)]
        names = [f"{x}_out" if x in block.input_names else x for x in names[len(states) :]]
        names = ["out"] if states and len(names) == 1 and _is_vague(names[0]) else names
        return [*states, *distinct(names, states)]

    def inputs(self, block: Block, outer: Block, caller: Node) -> list[str]:
        """The arguments' names. Without one, what the tensor is called where it comes from."""
        body, once = block.calls[0], _is_called_once(block)
        origins = [self._origin(outer, link) for link in caller.inputs]
        given = list(origins)
        if count := caller.example.item_count:
            given = ["x", *given[count:]]
        elif len(given) == 1 or (
            given and not (once or body.scope.kind == "function" or body.construct)
        ):
            given[0] = "x"
        names, items = given[: len(body.inputs)], []
        for place, port in enumerate(body.inputs):
            passed = body.passed(port)
            if passed and "." in passed.name:
                items.append(place)
            elif passed and not VAGUE.fullmatch(passed.name):
                names[place] = legal(passed.name)
            elif once and len(names) > 1 and port in self.known:
                names[place] = self.known[port]
            elif passed:
                names[place] = legal(passed.name) if place else "x"
        if items and len(names) > 1:
            for place, name in zip(items, self._item_names(block, items), strict=True):
                names[place] = name
        if body.scope.is_turn and len(origins) == len(names):
            names = [_as_taken(x, first, names) for x, first in zip(names, origins, strict=True)]
        names = _for_any_call(names, block)
        for place in _states(block):
            names[place] = "state"
        own, names = {node.key.hint for node in block.nodes}, list(map(undetached, names))
        return distinct([f"{name}_in" if name in own else name for name in names])

    def _item_names(self, block: Block, places: list[int]) -> list[str]:
        """For the inputs that come in a list."""
        body = block.calls[0]
        ports = [body.inputs[place] for place in places]
        known = [self.known.get(port, "") for port in ports]
        if _is_called_once(block) and _all_differ(known):
            return known
        if levels := _pyramid([[call.inputs[n] for n in places] for call in block.calls], block):
            return distinct([f"p{level}" if level else "image" for level in levels])
        own = [next(_own_names(port, body), "") for port in ports]
        passed = [
            legal(re.sub(r"^(xs?|inputs?|args)\.", "x", x.name))
            for x in map(body.passed, ports)
            if x
        ]
        passed = _firsts_of_pairs(passed)
        if len(ports) == 1:
            passed = [passed[0].rstrip("_" + digits)]
        elif not _is_called_once(block) and not _takes_the_same_items(block, places):
            known, stem = [""] * len(ports), passed[0].rstrip("_" + digits)
            passed = [f"{stem}{number}" for number in range(1, len(ports) + 1)]
        best = own if _all_differ(own) else _in_long_lists(passed)
        return [next(filter(None, names)) for names in zip(best, own, known, passed, strict=True)]

    def _origin(self, block: Block, link: Link) -> str:
        if link.node is None:
            return block.input_names[link.part]
        node, callee = link.node, link.node.key.callee
        if callee and len(callee.outputs) > 1 and not node.example.each:
            place = link.part % len(callee.outputs)
            if name := self.results[callee][place]:
                return name
            if inner := callee.outputs[place].node:
                return legal(
                    inner.example.variable(next(iter(inner.parts)).scope) or inner.key.hint
                )
        body, part = next(iter(node.parts.items()))
        # A piece or a reshape is named after what it is made from.
        is_piece = part.step and part.step.op_name in ("Unbind", "Flatten", "Unflatten")
        plain = self._origin(block, node.inputs[0]) if is_piece else node.name
        return next(_own_names(part.outputs[link.part], body), plain)


def _as_taken(name: str, first_given: str, names: list[str]) -> str:
    """What a loop calls its `output` is what its next turn takes."""
    if undetached(name) != "output":
        return name
    return "last_output" if first_given in names or _is_vague(first_given) else first_given


def _for_any_call(names: list[str], block: Block) -> list[str]:
    """Without the numbers of a list's items, where those are true of the first call alone."""
    if not _is_called_once(block) and any(map(_PLACED.fullmatch, names[1:])):
        names = [_by_scale(block, place) or name for place, name in enumerate(names)]
    names = _without_lone_numbers(names)
    if not block.calls[0].scope.is_turn:
        return names
    names = _for_any_turn(names, block)
    are_items = all(re.search(r"_\d$", name) for name in names)
    levels = _pyramid([call.inputs for call in block.calls], block) if are_items else []
    return [f"p{level}" for level in levels] or names


def _for_any_turn(names: list[str], block: Block) -> list[str]:
    """Without the first turn's number, where each turn takes another item of a list."""
    stems = [name.rstrip("_" + digits) for name in names]
    found = []
    for place, (name, stem) in enumerate(zip(names, stems, strict=True)):
        varies = stems.count(stem) == 1 and not _takes_the_same_items(block, [place])
        found.append(name if not varies or stem == name else stem if stem[1:] else "x")
    return found if _all_differ(found) else names


def _firsts_of_pairs(names: list[str]) -> list[str]:
    """`feats_2` for `feats_2_0`, if no item's second part is there."""
    is_plain = all(re.search(r"\d_0$", name) for name in names)
    return [name.removesuffix("_0") for name in names] if is_plain else names


def _without_lone_numbers(names: list[str]) -> list[str]:
    """`boxes` for `boxes_0`, if its list has no other item."""
    stems = Counter(re.sub(r"_\d+$", "", name) for name in names)
    return [x[:-2] if x.endswith("_0") and stems[x[:-2]] == 1 and x[2:] else x for x in names]


def _by_last_layers(ports: list[ScopedPort]) -> list[str]:
    """After the model's attribute that gives each, with numbers where one gives several."""
    modules = ([x for x in port.step.scope if x.kind == "module" and x.path] for port in ports)
    heads = [legal(own[0].path.partition(".")[0]) if own else "" for own in modules]
    if not all(heads) or len(set(heads)) == 1 or any(re.fullmatch(r"n\d+", x) for x in heads):
        return [""] * len(ports)
    numbered = (f"{x}_{heads[:place].count(x)}" for place, x in enumerate(heads))
    return [x if heads.count(x) == 1 else own for x, own in zip(heads, numbered, strict=True)]


def _takes_the_same_items(block: Block, places: list[int]) -> bool:
    """Whether every call is given the same tensors."""
    calls = [call for call in block.calls if call.member is block.calls[0].member]
    return len({tuple(call.inputs[place] for place in places) for call in calls}) == 1


def _by_scale(block: Block, place: int) -> str:
    """How an input lies to the result, if each call takes it from another level of a pyramid."""
    pairs = {(level_of(x.inputs[place], x), level_of(x.outputs[-1], x)) for x in block.calls}
    is_flat = all(len({level_of(port, x) for port in x.inputs}) == 1 for x in block.calls)
    if len(pairs) == 1 or is_flat or any(own is None for own, _ in pairs):
        return ""
    steps = {None if own is None or result is None else own - result for own, result in pairs}
    if len(steps) > 1 or (step := steps.pop()) is None:
        return "" if place else "x"
    return "coarser" if step > 0 else "finer" if step < 0 else "same_scale"


def _in_long_lists(names: list[str]) -> list[str]:
    """Blank for all but the items of a long list with a telling name."""
    lengths = Counter(name.rstrip(digits) for name in names if not _is_vague(name))
    return [name if lengths[name.rstrip(digits)] >= LONG_LIST else "" for name in names]


def _has_a_dull_name(node: Node | None) -> bool:
    """Whether it is only named after its op or its block."""
    if node is None or len(node.example.outputs) > 1:
        return False
    body, part = next(iter(node.parts.items()))
    is_attribute = any(map(str.isalpha, part.path.removeprefix(body.path)))
    is_numbered = part.step is not None or node.name[-1].isdigit()
    return (
        is_numbered
        and not is_attribute
        and node.name.rstrip("_" + digits) == node.key.hint.rstrip("_" + digits)
    )


def _is_called_once(block: Block) -> bool:
    return len({call.member for call in block.calls}) == len(block.calls)


def _all_differ(names: Sequence[str]) -> bool:
    return all(names) and len(set(names)) == len(names)


def _is_vague(name: str) -> bool:
    return not name.strip("_0123456789") or VAGUE.fullmatch(name.lower()) is not None


def _own_names(port: ScopedPort, body: Body) -> Iterator[str]:
    """Its key among the call's results, and its variables there."""
    own = [x for x in mentions(port) if x.scope == body.scope and x.role != "argument"]
    names = [x.name for x in sorted(own, key=lambda x: x.role != "result")]
    if body.scope.kind != "module" and not port.path:
        names.append(port.step.variables.get(body.scope, ""))
    return (legal(name) for name in names if "." not in name and not _is_vague(name))


def _other_names(port: ScopedPort) -> list[str]:
    """The variables and arguments that hold it in other calls."""
    names = (x.name for x in mentions(port) if x.role != "result")
    return [legal(name) for name in names if "." not in name and not _is_vague(name)]


def _as_feature_map(port: ScopedPort, body: Body) -> str:
    result = body.mention(port, "result")
    is_map = result and result.name.isdigit() and level_of(port, body) is not None
    return f"features_{body.outputs.index(port)}" if is_map else ""


def _list_that_holds(port: ScopedPort) -> str:
    """For the one turn's result that is kept of those that a loop collects."""
    lists = (x.name.partition(".")[0] for x in mentions(port) if "." in x.name)
    is_a_turn = any(scope.is_turn for scope in port.step.scope)
    return next((legal(x) for x in lists if not _is_vague(x)), "") if is_a_turn else ""


def _before_reshaping(port: ScopedPort, body: Body) -> str:
    """The name of the tensor that it is another layout of."""
    while port.step.op and port.step.op.kind == "layout" and port.step.scope[-1] == body.scope:
        port = port.step.operands[0]
        if names := [*_own_names(port, body), *_other_names(port)]:
            return names[0]
    return ""


def _collecting_lists(port: ScopedPort, body: Body) -> list[str]:
    """The lists that a loop adds it to."""
    own = (x for x in mentions(port) if x.role == "variable" and x.scope.path == body.path)
    names = (x.name.partition(".")[0] for x in own if "." in x.name and body.scope.is_turn)
    return [legal(re.sub(r"^all_|_list$", "", name)) for name in names if not _is_vague(name)]


def _listed_names(ports: list[ScopedPort], body: Body | None = None) -> list[str]:
    """As items of a list that holds several of them: one of that call's, or else of any."""
    lists = []
    for port in ports:
        items = (x for x in mentions(port) if "." in x.name and (not body or x.scope == body.scope))
        lists.append({(x.scope, x.name.partition(".")[0]): x.name for x in items})
    counts = Counter(key for own in lists for key in own if not _is_vague(key[1]))
    best = [max(own, key=counts.__getitem__, default=None) for own in lists]
    return [
        legal(x[key]) if key and counts[key] > 1 else "" for x, key in zip(lists, best, strict=True)
    ]


def _pyramid(columns: list[list[ScopedPort]], block: Block) -> list[int]:
    """Their levels, if they are maps of different strides that are the same in every call."""
    pairs = zip(columns, block.calls, strict=True)
    levels, *others = {tuple(level_of(port, call) for port in ports) for ports, call in pairs}
    found = [level for level in levels if level is not None]
    is_varied = len(set(found)) >= max(2, len(levels) - 1)  # two may have the same stride
    return found if not others and is_varied and len(found) == len(levels) > 1 else []


def level_of(port: ScopedPort, body: Body) -> int | None:
    """How often the model's image has been halved, to give its sides."""
    image, shape = body.member.programs[0].inputs[0].ports[0].tensor.shape, port.tensor.shape
    if not len(image) == len(shape) == 3:
        return None
    halved = [tuple(-(-side // 2**n) for side in image[1:]) for n in range(DEEPEST_LEVEL + 1)]
    return halved.index(shape[1:]) if shape[1:] in halved else None


def _states(block: Block) -> range:
    construct = block.calls[0].construct
    return construct.op.states() if construct else range(0)


def _is_wordy(reference: str) -> bool:
    """Whether the name of the result would do without that of its node."""
    return len(reference) > LONGEST_NAME and re.search(r"\.[a-z]\w*$", reference) is not None
