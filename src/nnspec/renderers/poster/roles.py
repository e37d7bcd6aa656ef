"""Whether a node's name is worth showing: `q_proj` says more than Linear, and `conv2` does not."""

from __future__ import annotations

import re

from nnspec.compiler.graph.checked import Call, Graph
from nnspec.renderers.poster.remembering import per_graph
from nnspec.renderers.poster.sketch import own_words

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
# Words that would fit any step, and then those that fit any step of one kind.
_GENERIC = {
    *("layer", "block", "module", "model", "net", "body", "list", "op", "fn"),
    *("feature", "out", "output", "result", "cv", "fc", "step"),
}
_GENERIC_FOR = {
    "activation": {"act", "activation", "nonlinearity"},
    "conv": {"conv"},
    "linear": {"dense"},
    "norm": {"norm", "bn", "ln", "layernorm"},
}
PICKS = ("Select", "Slice")
LONGEST = 26
_IN_A_LIST = re.compile(r"_\d+$")
_LETTERS = {"q", "k", "v"}  # the only ones that mean something alone


def words_in(name: str) -> list[str]:
    """`input_layerNorm2` gives input, layer and norm."""
    return [word.lower() for word in _WORD.findall(name)]


def readable(name: str) -> str:
    """`Hidden states`, from `hidden_states` or `hiddenStates`. Capitals such as `RGB` stay."""
    spaced = re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda found: f" {found[0].lower()}", name)
    spaced = spaced.replace("_", " ").strip() or name
    return spaced[0].upper() + spaced[1:]


def tells_role(name: str, call: Call, title: str, kind: str, holder: Graph) -> bool:
    """Whether a word of the name is new beside the box's title."""
    # They are named for a tensor, which their wires show. A pick's name says what it picks.
    if kind in ("layout", "join") and not (call.name in PICKS and _names_a_pick(name, holder)):
        return False
    if len(name) > LONGEST:
        return False
    if kind in ("activation", "norm") and _IN_A_LIST.search(name):  # the layer before says which
        return False
    words = words_in(name)
    # A name that is only numbered, or is beside its block's label, has to tell twins apart.
    labelled = isinstance(call.target, Graph) and own_words(call.target)
    if (name[-1].isdigit() or labelled) and shown_name(call) not in _twins(holder):
        return False
    if words in map(words_in, holder.inputs):  # a variable that is assigned again and again
        return False
    generic = _GENERIC | _GENERIC_FOR.get(kind, set())
    known = [words_in(title), words_in(shown_name(call) if not labelled else call.name)]
    return any(
        (word in _LETTERS and kind != "weights")
        or not (
            len(word) == 1
            or word.removesuffix("s") in generic
            or any(_abbreviates(word, said) for said in known)
        )
        for word in words
    )


def _names_a_pick(name: str, holder: Graph) -> bool:
    """`query_slice` only does beside another slice of the same tensor."""
    if not any(pick.lower() in name for pick in PICKS):
        return True
    node = holder.nodes.get(name)
    twins = (x for x in holder.nodes.values() if node and x is not node and x.wires == node.wires)
    return name.endswith("_slice") and any(x.name.endswith("_slice") for x in twins)


def only_counts(name: str, call: Call) -> bool:
    """As `layers_17` does, and `conv_concat2` for a ConvConcat."""
    own = {*_GENERIC, *words_in(call.name)}
    words = words_in(name)
    is_plain = all(word in own or word.removesuffix("s") in own for word in words)
    is_compound = len(parts := words_in(call.name)) > 1 and "".join(words) == "".join(parts)
    return is_compound or (is_plain and _IN_A_LIST.search(name) is not None)


def shown_name(call: Call) -> str:
    return (isinstance(call.target, Graph) and call.target.prose.label) or call.name


@per_graph
def _twins(graph: Graph) -> set[str]:
    """The ops and blocks that it calls under names that differ in more than a number."""
    names: dict[str, set[tuple[str, ...]]] = {}
    for name, node in graph.nodes.items():
        if node.calls:
            names.setdefault(shown_name(node.calls[0]), set()).add(tuple(words_in(name)))
    return {op for op, found in names.items() if len(found) > 1}


def _abbreviates(word: str, said: list[str]) -> bool:
    """As `cat` does Concat, `attn` SelfAttention, and `bn` BatchNorm."""
    stem = word.removesuffix("s") or word
    if stem in "".join(said) or any(
        len(other) > 3 and word.startswith(other[:5]) for other in said
    ):
        return True
    tails = ("".join(said[start:]) for start in range(len(said)))
    return any(tail[0] == stem[0] and _is_subsequence(stem, tail) for tail in tails)


def _is_subsequence(short: str, long: str) -> bool:
    letters = iter(long)
    return all(letter in letters for letter in short)
