"""One caption for a box that stands for several calls: `16 / 24 / 32 channels`."""

from __future__ import annotations

import re
from collections import Counter
from itertools import groupby

from nnspec.compiler.graph.checked import Call, Graph, Node
from nnspec.compiler.graph.modes import EACH, REPEAT, SINGLE
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.opaque import Opaque
from nnspec.core.diagnostics import count
from nnspec.core.tensors import Bundle, tensors
from nnspec.renderers.poster.arguments import MOST_LISTED, brief, notable
from nnspec.renderers.poster.captions import Words, words_for
from nnspec.renderers.poster.constructs import frozen_fact, loops, tally
from nnspec.renderers.poster.content import Box
from nnspec.renderers.poster.contents import shared_by, shared_in
from nnspec.renderers.poster.kinds import grouped
from nnspec.renderers.poster.listing import MOST, MOST_PHRASES, NUMBER, Lister
from nnspec.renderers.poster.roles import tells_role
from nnspec.renderers.poster.sketch import Item
from nnspec.renderers.poster.switches import in_words, is_switch
from nnspec.renderers.poster.terminals import numbered_runs, span_text

SHARED = "shared weights"
_STRIDE = re.compile(r", s=[\d×]+$")


def merged_box(box_id: str, items: list[Item], lister: Lister, read: set[tuple[int, ...]]) -> Box:
    """The box for one node, from each call of the block that holds it.

    `read` holds the paths of the results that other boxes use.
    """
    node = items[0].nodes[-1]
    calls = [(item, call) for item in items for call in dict.fromkeys(item.nodes[-1].calls)]
    each = [words_for(item, call) for item, call in calls]
    # The shapes come first, since they set the order and the letters that the words follow.
    shapes = _result_facts(items, lister, read) if each[0].shows_shape else []
    by_call = lister if len(calls) == len(items) else lister.plain()
    words = _merged_words(each, items[0], [call for _, call in calls], by_call)
    if title := _title_in_order(items):
        words = words._replace(title=title)
    facts = [words.op] if words.op else []
    if len(items) == 1 and node.mode is EACH and (windows := _windows_in_order(items[0])):
        words = words._replace(title=words.title.partition(" ")[0])
        facts.append(windows)
    if words.shows_shape and (shapes := shapes or _result_facts(items, lister, read)):
        facts += [*shapes[:-1], f"{shapes[-1]} {words.after_shape}".rstrip()]
    facts += [*_unseen_sizes([call for _, call in calls], by_call), *words.inside]
    if (
        len(items) == 1
        and not title
        and node.mode.numbered
        and not node.control
        and all(isinstance(c.target, Graph) for c in node.calls)
    ):
        shown = zip(words.params, words.facts, strict=True)
        facts += [_copy_by_copy(name, node) or fact for name, fact in shown]
    elif title:
        shown = zip(words.params, words.facts, strict=False)
        facts += [_in_order(name, items) or fact for name, fact in shown if name != "groups"]
    else:
        facts += words.facts
    nodes = [item.nodes[-1] for item in items]
    if not title and any(len(other.calls) > 1 or other.control for other in nodes):
        facts.append(lister.text(map(tally, nodes)))
    if frozen := frozen_fact(nodes):
        facts.append(frozen)
    sharing = _sharing(node, items[0].graph)
    facts += filter(None, [sharing])
    if isinstance(block := items[0].call.target, Graph):
        facts = [in_words(fact, block) for fact in facts]
        facts = [x for x in facts if not (x.startswith("act=") and f"with {x[4:]}" in facts)]
        facts = [x for x in facts if x != "size=none"]  # a scale then stands in its place
    if words.inside and len(node.calls) > 1 and not node.control:  # or it seems to count a layer
        facts.sort(key=lambda fact: fact in words.inside)
    box = Box(box_id, words.title, words.kind, facts=tuple(facts), doc=words.doc, tag=words.tag)
    box.inside = words.inside
    box.stacked = not title and node.mode.numbered and any(len(other.calls) > 1 for other in nodes)
    box.looped, box.shared = any(map(loops, nodes)), sharing == SHARED
    box.level = next((tensor.shape[1:] for tensor in tensors(items[0].value)), ())
    op, call = items[0].call.target, items[0].call
    plain = node.mode is SINGLE and not any(call.prose[:2])
    if isinstance(op, Op) and op.symbol and plain and 1 < len(items[0].feeds) <= 3:
        box.form, box.title = "circle", op.symbol  # it has three sides to spare
    elif node.shared and not call.prose.label and _shares_otherwise(node, items[0].graph):
        box.title, box.named = f"{box.title} ({node.shared})", True
    elif not call.prose.label and tells_role(node.name, call, box.title, box.kind, items[0].graph):
        role = node.name.removesuffix(f"_{call.name.lower()}")
        box.title, box.named = f"{box.title} ({role})", True
    return box


def _sharing(node: Node, holder: Graph) -> str:
    """A block's box is marked if it has weights that something outside it has too."""
    own = shared_by(node)
    is_here = len(node.calls) > 1 or any(shared_in(holder)[name] > own[name] for name in own)
    # If all of a block's weights are shared, its own box says so.
    if not own or not (is_here or holder.parameters or _is_model(holder)):
        return ""
    if node.shared:
        return SHARED
    if not is_here and 1 not in own.values():
        return ""
    return f"some {SHARED}" if node.calls[0].parameters else SHARED


def _shares_otherwise(node: Node, holder: Graph) -> bool:
    """Whether it recurs in a panel where another set of shared weights has the same op."""
    alike = (x for x in holder.nodes.values() if x.calls and x.calls[0].name == node.calls[0].name)
    counts = Counter(x.shared for x in alike if x.shared)
    return len(counts) > 1 and counts[node.shared or ""] > 1


def _is_model(graph: Graph) -> bool:
    return any(x.shape for x in graph.definition.inputs.values())


def _title_in_order(items: list[Item]) -> str:
    """For a short repeat of unlike convolutions: `Conv 3×3, s=2 → 1×1`."""
    nodes = [item.nodes[-1] for item in items]
    if nodes[0].mode is not REPEAT or any(len(node.calls) > MOST_PHRASES for node in nodes):
        return ""
    rows = {tuple(_with_grouping(x, call) for call in x.nodes[-1].calls) for x in items}
    (first, *rest), *others = rows
    name = first.partition(" ")[0] + " "
    if (
        others
        or {first} >= {*rest}
        or not all(x.startswith(name) and "×" in x for x in (first, *rest))
    ):
        return ""
    return " → ".join([first, *(title.removeprefix(name) for title in rest)])


def _windows_in_order(item: Item) -> str:
    """For unlike convolutions side by side: `1×1 on 3 inputs and 3×3, s=2 on 1`."""
    windows = [words_for(item, call).title.partition(" ")[2] for call in item.nodes[-1].calls]
    runs = [(window, len(list(run))) for window, run in groupby(windows)]
    if len(runs) != 2 or not all(re.match(r"\d+×", window) for window in windows):
        return ""
    (first, times), *rest = runs
    texts = [f"{first} on {count(times, 'input')}", *(f"{x} on {times}" for x, times in rest)]
    return " and ".join(texts)


def _with_grouping(item: Item, call: Call) -> str:
    title = words_for(item, call).title
    return grouped(title, call.target) if isinstance(call.target, Graph) else title


def _in_order(name: str, items: list[Item]) -> str | None:
    """If its copies differ alike in every call of the panel's block."""
    texts = {_copy_by_copy(name, item.nodes[-1]) for item in items}
    return texts.pop() if len(texts) == 1 else None


def _unseen_sizes(calls: list[Call], lister: Lister) -> list[str]:
    """Sizes that the shapes would tell, had they not been cut down to channels or to a range."""
    found: dict[str, list[str]] = {}
    for call in calls:
        op, many = call.target, len(tensors(call.result)) > MOST
        if isinstance(op, Op) and (many or (op.kind == "resample" and len(calls) > 1)):
            for name in set(op.shape_arguments) & set(op.op_given):
                found.setdefault(name, []).append(f"{name}={brief(getattr(op, name))}")
    return [lister.text(found[name]) for name in sorted(found)]


def _copy_by_copy(name: str, node: Node) -> str | None:
    """A param that differs between the copies, in their order: `s=2, then 1` or `d=1, 2, 4`."""
    blocks = [call.target for call in node.calls]
    values = [brief(b.params[name]) for b in blocks if isinstance(b, Graph) and name in b.params]
    if len(values) < len(blocks) or len(set(values)) == 1:
        return None
    if len(set(values[1:])) == 1 and (len(values) > 2 or name in ("s", "stride")):
        return f"{name}={values[0]}, then {values[1]}"
    numbers = [int(value) for value in values if value.isdigit()]
    if len(numbers) > MOST and numbers not in (sorted(numbers), sorted(numbers)[::-1]):
        return None  # so many in no order are read more easily as a set
    listed = values if len(values) <= MOST_LISTED else [*values[:3], "…", values[-1]]
    return f"{name}={', '.join(listed)}"


def _result_facts(items: list[Item], lister: Lister, read: set[tuple[int, ...]]) -> list[str]:
    """The result's shape, or the names and shapes of the outputs that are used."""
    if all(_hands_on_a_selection(item.call.target) for item in items):
        return ["shapes vary"]
    lists = [item.value for item in items if isinstance(item.value, Bundle)]
    if len(items) == 1 and lists and (named := _by_name(lists[0], lister)):
        return named
    if not lists or not lists[0].names or not read or () in read:
        return lister.values([item.value for item in items])
    used = sorted({path[0] for path in read})
    shapes = {n: ", ".join(lister.values([found.items[n] for found in lists])) for n in used}
    names = {n: lists[0].names[n] for n in used}
    for first, *rest in numbered_runs(names, shapes):
        names[first] = span_text(names[first], names[rest[-1]])
        shapes = {n: shape for n, shape in shapes.items() if n not in rest}
    return [f"{names[n]}: {shape}" for n, shape in shapes.items()]


def _hands_on_a_selection(target: Op | Graph) -> bool:
    """Whether all its results come from opaque nodes that have only one run's shapes."""
    if not isinstance(target, Graph):
        return False
    wires = map(target.origin, target.outputs.values())
    nodes = (target.nodes.get(wire.name) if wire else None for wire in wires)
    makers = [node.calls[0].target if node and node.calls else None for node in nodes]
    return bool(makers) and all(
        not x.per_sample if isinstance(x, Opaque) else x is not None and _hands_on_a_selection(x)
        for x in makers
    )


def _by_name(copies: Bundle, lister: Lister) -> list[str]:
    """For copies side by side that each have several results."""
    results = [x for x in copies.items if isinstance(x, Bundle) and x.names]
    if len(results) < len(copies.items) or len({x.names for x in results}) != 1:
        return []
    columns = zip(results[0].names, zip(*(x.items for x in results), strict=True), strict=True)
    return [f"{name}: {', '.join(lister.plain().values(list(own)))}" for name, own in columns]


def _with_strides(titles: list[str]) -> list[str]:
    """So that they merge as `3×3, s=1 / 2`."""
    if not any(_STRIDE.search(title) for title in titles):
        return titles
    return [title if _STRIDE.search(title) else f"{title}, s=1" for title in titles]


def merged_title(titles: list[str]) -> str:
    return Lister().text(_with_strides(titles))


def _merged_words(words: list[Words], item: Item, calls: list[Call], lister: Lister) -> Words:
    titles = _with_strides([word.title for word in words])
    names = list(dict.fromkeys(call.name for call in calls))
    blocks = [call.target for call in calls if isinstance(call.target, Graph)]
    few, plain = len(set(titles)) <= MOST_PHRASES, lister.plain()
    merged = words[0]._replace(
        kind=next((word.kind for word in words if word.kind != "weights"), "weights"),
        title=plain.text(titles) if few else " / ".join(names),
        facts=_merged_facts([word.facts for word in words], lister),
        inside=_merged_contents([word.inside for word in words], lister),
        after_shape=lister.text(word.after_shape for word in words if word.after_shape),
        doc=plain.text(word.doc for word in words if word.doc),
        op=plain.text(word.op for word in words if word.op),
        tag=plain.text(word.tag for word in words if word.tag),
    )
    alike = _alike([word.facts for word in words])
    if blocks:
        if alike and (few or len(names) > 1):
            return merged
        if len(names) > 1:
            params = {
                fact: name
                for word in words
                for fact, name in zip(word.facts, word.params, strict=False)
            }
            # A switch that only some of the blocks have would be said of them all.
            shared = set.intersection(*(set(block.params) for block in blocks))
            kept = (x for x in merged.facts if x.partition("=")[0] in shared or not is_switch(x))
            return merged._replace(facts=tuple(kept), params=tuple(params.values()))
        # A param that any of the calls shows is shown for them all.
        shown = [] if few else list(merged.in_title)
        shown += [name for word in words for name in word.params]
        facts = [
            lister.text(f"{name}={brief(block.params[name])}" for block in blocks)
            for name in dict.fromkeys(shown)
        ]
        return merged._replace(facts=tuple(facts), params=tuple(dict.fromkeys(shown)))
    folded = len(item.nodes) > 1
    if folded or (alike and (few or len(set(titles)) == len(names))):
        return merged
    # The captions differ too much to merge, so the arguments take their place.
    name, written = " / ".join(names), _as_written(item.nodes[-1], calls, lister)
    if calls[0].prose.label and not merged.tag:
        return merged._replace(op=name if merged.op else "", facts=written, shows_shape=True)
    title = f"{name} ({merged.tag})" if merged.tag else name
    return merged._replace(title=title, op="", facts=written, shows_shape=True)


def _alike(lists: list[tuple[str, ...]]) -> bool:
    """Whether the facts differ only in their values."""
    outlines = {
        tuple(NUMBER.sub("", fact).partition("=")[0] for fact in facts) for facts in set(lists)
    }
    return len(outlines) == 1


def _merged_facts(lists: list[tuple[str, ...]], lister: Lister) -> tuple[str, ...]:
    if _alike(lists):
        return tuple(lister.text(column) for column in zip(*lists, strict=True))
    alike: dict[str, list[str]] = {}
    for fact in dict.fromkeys(fact for facts in lists for fact in facts):
        alike.setdefault(NUMBER.sub("0", fact) if "×" not in fact else fact, []).append(fact)
    return tuple(lister.plain().text(facts) for facts in alike.values())


def _merged_contents(lists: list[tuple[str, ...]], lister: Lister) -> tuple[str, ...]:
    """Where each call has one line of its own, they are alternatives."""
    merged = _merged_facts(lists, lister)
    if len(merged) == 1 or any(len(lines) != 1 for lines in lists):
        return merged
    fullest = max(merged, key=len)
    if all({*re.split("[ ,]+", line)} <= {*re.split("[ ,]+", fullest)} for line in merged):
        return (fullest,) if fullest.startswith("with ") else _either(merged)
    return _either(merged)


def _either(lines: tuple[str, ...]) -> tuple[str, ...]:
    return (*lines[:1], *(f"or {line}" for line in lines[1:]))


def _as_written(node: Node, calls: list[Call], lister: Lister) -> tuple[str, ...]:
    """Each notable argument's value, or the spec's own formula where the calls differ."""
    ops = [(call.target, call.operands) for call in calls if isinstance(call.target, Op)]
    facts = []
    wanted = {name for op, inputs in ops for name in notable(op, inputs)}
    for name in dict.fromkeys(name for op, _ in ops for name in op.op_fields if name in wanted):
        values = [f"{name}={brief(getattr(op, name))}" for op, _ in ops if name in op.op_fields]
        given = node.definition.arguments.get(name)
        if len(set(values)) > 1 and given and given.formula.text not in (None, "", name):
            facts.append(f"{name}={given.formula.text}")
        else:
            facts.append(lister.text(values))
    return tuple(facts)
