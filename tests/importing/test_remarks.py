"""A step that only moves values about says what it is for."""

import pytest
import torch
from support.importing import Wrap, imported
from torch import nn


def docs(spec):
    graphs = spec, *spec.get("blocks", {}).values()
    return [node["doc"] for graph in graphs for node in graph["nodes"].values() if "doc" in node]


def heading(self, x):
    x = self.fc(x)

    # 2. Group the channels in pairs [B, 6, 2, 2]
    return x.reshape(-1, 6, 2, 2)


def trailing(self, x):
    return self.fc(x.transpose(1, 2)[..., :4])  # mixes the tokens


def trailing_a_move(self, x):
    x = self.fc(x)
    return x.transpose(1, 2)  # put channels first


def of_the_code(self, x):
    x = self.fc(x)
    # needed because of the export
    return x.transpose(1, 2)


def of_several_lines(self, x):
    x = self.fc(x)
    # The rows become columns, and then
    # the columns become rows
    return x.transpose(1, 2)


def of_a_branch(self, x):
    x = self.fc(x)
    # Join the clips
    if x.ndim == 5:
        x = x.flatten(1, 2)
    return x.transpose(1, 2)


def of_the_other_branch(self, x):
    x = self.fc(x)
    # Join the clips
    if x.ndim == 5:
        x = x.flatten(1, 2)
        x = x.relu()
    else:
        x = x.transpose(1, 2)
    return x


@pytest.mark.parametrize(
    ("function", "kept"),
    [
        (heading, ["Group the channels in pairs."]),
        (trailing_a_move, ["Put channels first."]),
        (trailing, []),
        (of_the_code, []),
        (of_several_lines, []),
        (of_a_branch, []),
        (of_the_other_branch, []),
    ],
)
def test_a_short_comment_on_a_move_is_its_doc(function, kept):
    assert docs(imported(Wrap(function, fc=nn.Linear(4, 4)), (6, 4))) == kept


class Tokens(nn.Module):
    def __init__(self, pick):
        super().__init__()
        self.cls_token, self.fc = nn.Parameter(torch.rand(1, 1, 4)), nn.Linear(4, 4)
        self.pick = pick

    def forward(self, x):
        x = torch.cat([self.cls_token.expand(len(x), -1, -1), x], 1)
        return self.fc(x)[:, self.pick]


@pytest.mark.parametrize(
    ("pick", "kept"),
    [
        (0, ["Takes the row of cls_token."]),
        (slice(1, None), ["Leaves out cls_token."]),
        (1, []),
        (slice(2, None), []),
    ],
)
def test_a_pick_names_the_token_that_it_keeps_or_drops(pick, kept):
    assert docs(imported(Tokens(pick), (6, 4))) == kept


def test_a_join_that_is_split_again_names_its_parts():
    def detect(self, x):
        joined = torch.cat([self.first(x), self.second(x)], 1).flatten(2)
        boxes, scores = joined.split([4, 3], 1)
        return torch.cat([boxes.relu(), scores.sigmoid()], 1)

    module = Wrap(detect, first=nn.Conv2d(2, 4, 1), second=nn.Conv2d(2, 3, 1))
    assert docs(imported(module, (2, 8, 8))) == [
        "Joins boxes and scores.",
        "Into boxes and scores.",
    ]


def test_a_split_names_its_parts_though_the_names_are_used_again():
    def mix(self, x):
        gates, values = self.fc(x).split([1, 3], -1)
        gates, values = gates.sigmoid(), values.tanh()
        return gates * values

    assert docs(imported(Wrap(mix, fc=nn.Linear(4, 4)), (6, 4))) == ["Into gates and values."]


def test_a_split_of_the_batch_names_its_parts():
    def mix(self, x):
        tiles, whole = self.conv(x.transpose(0, 1).flatten(0, 1)).split([2 * len(x), len(x)])
        return tiles.unflatten(0, (2, -1)).sum(0) + whole.tanh()

    spec = imported(Wrap(mix, conv=nn.Conv2d(2, 2, 1)), (3, 2, 4, 4))
    assert docs(spec) == ["Into tiles and whole."]


def test_a_join_says_nothing_if_its_parts_have_one_name():
    def levels(self, x):
        joined = torch.cat([self.first(x), self.second(x)], 1).flatten(2)
        value = joined.split([4, 3], 1)
        return torch.cat([value[0].relu(), value[1].sigmoid()], 1)

    module = Wrap(levels, first=nn.Conv2d(2, 4, 1), second=nn.Conv2d(2, 3, 1))
    assert docs(imported(module, (2, 8, 8))) == []


def test_a_module_that_is_only_used_through_a_method_lends_it_its_docstring():
    class Coder(nn.Module):
        """Turns offsets into corners."""

        def corners(self, x):
            return torch.cat([x.sin() - 1, x.cos() + 1], 1)

    module = Wrap(lambda self, x: self.coder.corners(self.fc(x)), fc=nn.Linear(4, 4), coder=Coder())
    assert imported(module, (4,))["blocks"]["Corners"]["doc"] == "Turns offsets into corners."


def rotate(x):
    return x.sin() + x.cos()


class SparedToken(Tokens):
    def forward(self, x):
        x = super().forward(x)
        return torch.cat([x[:, :1], rotate(x[:, 1:])], 1)


def test_a_token_that_is_put_back_only_skips_what_the_others_pass():
    assert docs(imported(SparedToken(slice(None)), (6, 4))) == ["cls_token skips rotate."]


def test_a_pick_that_gets_its_axis_back_has_the_variables_name():
    def split(self, x):
        intensity = x[:, 2].unsqueeze(1)
        return self.conv(intensity)

    nodes = imported(Wrap(split, conv=nn.Conv2d(1, 2, 1)), (3, 8, 8))["nodes"]
    assert nodes["intensity"]["op"] == "Select"


def test_a_sequence_that_is_put_in_another_order_says_so():
    def scans(self, x):
        x = self.second(self.first(x).flip(1))
        return self.third(x.unflatten(1, (2, 3)).transpose(1, 2).flatten(1, 2))

    layers = {name: nn.Linear(4, 4) for name in ("first", "second", "third")}
    assert docs(imported(Wrap(scans, **layers), (6, 4))) == [
        "Reverses the sequence.",
        "Swaps the rows and columns of the grid of tokens.",
    ]
