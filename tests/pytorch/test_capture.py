import dataclasses
import gc
import weakref
from collections import namedtuple
from contextlib import suppress

import pytest
import torch
import torch.nn.functional as F
from torch import fx, nn

from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.callables import load_callable, parse_arguments
from nnspec.pytorch.capture import RunError, arguments, capture, facts, op_name, overwritten


class Net(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs, **keywords):
        return self.function(self, *inputs, **keywords)


def sample(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def calls(captured):
    return [node for node in captured.graph.nodes if node.op == "call_function"]


def replayed(captured, *inputs):
    """What the graph gives if nothing shares memory, so that only its edges carry values."""
    values = dict(zip(captured.inputs, inputs, strict=True))

    def copy(node):
        return values[node].clone() if isinstance(values[node], torch.Tensor) else values[node]

    for node in captured.graph.nodes:
        if node.op == "get_attr":
            values[node] = captured.attributes[node.target]
        elif node.op == "call_function":
            args, kwargs = fx.map_arg((node.args, node.kwargs), copy)
            result = node.target(*args, **kwargs)
            values[node] = args[0] if result is None else result
    return {name: values[node] for name, node in captured.outputs.items()}


def test_composite_ops_arrive_whole_with_their_module_and_line():
    def forward(self, x):
        return self.body(self.body(x)).reshape(2, -1)

    captured = capture(Net(forward, body=nn.Sequential(nn.Conv2d(3, 3, 3))), sample(2, 3, 7, 7))
    first, second, flat = calls(captured)
    assert list(map(op_name, calls(captured))) == ["conv2d", "conv2d", "reshape"]
    stack = [(call.path, call.number) for call in facts(second).stack]
    assert stack == [("", 0), ("body", 1), ("body.0", 1)]
    assert facts(first).line == (__file__, forward.__code__.co_firstlineno + 1)
    assert (facts(flat).shape, facts(flat).dtype, facts(flat).path) == ((2, 27), torch.float32, "")
    assert arguments(first)["groups"] == 1
    assert arguments(first)["weight"].target == "body.0.weight"
    assert captured.calls[facts(second).stack[-1]] == {"": second}


def test_attention_takes_no_fast_path_and_the_setting_comes_back():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    assert "scaled_dot_product_attention" in map(op_name, calls(capture(layer, sample(2, 3, 8))))
    assert torch.backends.mha.get_fastpath_enabled()


def test_each_node_knows_what_it_depends_on_and_small_constants_keep_their_values():
    net = Net(lambda m, x: x * (m.gain * 2) + torch.arange(3.0), gain=nn.Parameter(torch.ones(3)))
    found = [facts(node) for node in calls(capture(net, sample(2, 3)))]
    origins = [(x.from_inputs, x.from_weights) for x in found]
    assert origins == [(False, True), (True, True), (False, False), (True, True)]
    assert [x.value is None for x in found] == [True, True, False, True]
    assert found[2].value.tolist() == [0, 1, 2]


def through_a_slice(_, x):
    y = x + 1
    y[:, :2] *= 3
    return y


def under_an_older_view(_, x):
    y = x + 1
    turned = y.t()
    y.relu_()
    return turned * 2


def through_an_alias(_, x):
    y = x + 1
    F.dropout(y, training=False).neg_()
    return y.data + 1


def into_a_constant(_, x):
    y = torch.zeros(2, 8)
    y[:, ::2] = x
    return y


def into_a_list(_, x):
    parts = [x + 1, x + 2]
    torch._foreach_mul_(parts, 3)
    return parts[0] - parts[1]


@pytest.mark.parametrize(
    "forward",
    [through_a_slice, under_an_older_view, through_an_alias, into_a_constant, into_a_list],
)
def test_the_edges_alone_carry_every_write(forward):
    captured, other = capture(Net(forward), sample(2, 4)), -sample(2, 4).flip(0)
    assert facts(captured.outputs[""]).from_inputs
    assert replayed(captured, other)[""].equal(forward(None, other))


def test_a_write_beside_a_view_leaves_it_alone():
    def forward(_, x):
        left, right = (x + 1).chunk(2, 1)
        return left.relu_() + right

    assert overwritten not in [node.target for node in calls(capture(Net(forward), sample(2, 4)))]


def test_an_op_that_returns_its_operand_does_not_take_its_place():
    captured = capture(Net(lambda _, x: F.dropout(x, training=False) + x), sample(2, 4))
    assert list(map(op_name, captured.outputs[""].args)) == ["dropout", "x0"]


@pytest.mark.parametrize(
    ("how", "read"),
    [
        ("bool", bool),
        ("item", float),
        ("tolist", lambda x: x.tolist()),
        ("numpy", lambda x: x.numpy()),
    ],
)
def test_reading_values_in_python_is_recorded(how, read):
    def forward(_, x):
        read(x.sum())
        read(torch.ones(()))
        return x

    found = capture(Net(forward), sample(2)).reads
    assert [(x.how, x.from_inputs, x.line.file) for x in found] == [
        (how, True, __file__),
        (how, False, __file__),
    ]


def test_only_the_named_ops_are_decomposed():
    net = nn.Sequential(nn.Linear(4, 3), nn.Flatten(0))
    captured = capture(net, sample(2, 4), decompose={"linear"})
    assert list(map(op_name, calls(captured))) == ["t", "addmm", "flatten"]
    assert captured.results[""].equal(net(sample(2, 4)))


def test_float64_holds_where_the_module_asks_for_less():
    def forward(self, x):
        tenth = torch.tensor(0.1, dtype=torch.float32)
        return x.float().softmax(-1, dtype=torch.float16) * tenth + self.plain

    x = sample(2, 4).double() / 3
    captured = capture(Net(forward, plain=torch.ones(4)), x, float64=True)
    assert captured.results[""].equal(x.softmax(-1) * 0.1 + 1)
    assert torch.get_default_dtype() == torch.float32


def test_other_weights_stand_in_even_where_the_module_keeps_its_own_reference():
    layer = nn.Linear(2, 1, bias=False)
    net = Net(lambda m, x: m.layer(x) + x @ m.kept[0].T, layer=layer, kept=(layer.weight,))
    captured = capture(net, torch.ones(1, 2), weights={"layer.weight": torch.full((1, 2), 3.0)})
    assert captured.results[""].item() == 12
    assert list(captured.attributes) == ["layer.weight"]


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("float64", [False, True])
def test_the_module_and_the_inputs_are_left_as_they_were(fails, float64):
    def forward(self, x):
        self.cache, self.norm.eps = x, 1
        self.log.append(x)
        self.plain.add_(1)
        self.norm.weight.data.mul_(2)
        self.norm.register_forward_hook(lambda *_: None)
        self.register_buffer("late", torch.rand(1))
        self.norm.train()(x.add_(1))
        return 1 / 0 if fails else x

    net = Net(forward, norm=nn.BatchNorm1d(4), off=nn.Dropout().eval(), plain=torch.ones(1), log=[])
    x, weight, random = sample(2, 4), net.norm.weight, torch.get_rng_state()
    before = {key: value.clone() for key, value in net.state_dict().items()}
    if fails:
        with pytest.raises(RunError, match=r"test_capture.py:\d+: ZeroDivisionError"):
            capture(net, x, float64=float64)
    else:
        capture(net, x, float64=float64)
    torch.testing.assert_close(dict(net.state_dict()), before, rtol=0, atol=0)
    assert net.norm.weight is weight and x.equal(sample(2, 4)) and net.plain.item() == 1
    assert [part.training for part in net.modules()] == [True, True, False]
    assert (net.log, net.norm.eps, hasattr(net, "cache")) == ([], 1e-5, False)
    assert not net.norm._forward_hooks and not nn.modules.module._global_forward_hooks
    assert torch.get_rng_state().equal(random)


def test_inputs_may_be_keywords_and_outputs_keep_their_names():
    Pair = namedtuple("Pair", "low high")
    Result = dataclasses.make_dataclass("Result", ["pair", "more", "nothing"])
    net = Net(lambda _, ids, n: Result(Pair(ids - n, ids + n), {"list": [ids]}, None))
    captured = capture(net, {"ids": torch.tensor([5]), "n": 2})
    found = {name: value.item() for name, value in captured.results.items()}
    assert found == {"pair.low": 3, "pair.high": 7, "more.list.0": 5}
    assert [node.name for node in captured.inputs] == ["ids"]


def test_a_lazy_module_is_refused_and_stays_lazy():
    layer = nn.LazyLinear(3)
    with pytest.raises(NnspecError, match="run the module once"):
        capture(layer, sample(2, 4))
    assert layer.has_uninitialized_params()


@pytest.fixture
def folder(write, tmp_path, monkeypatch):
    write(
        """
        from torch import nn
        Net, instance, number = nn.Linear, nn.Linear(1, 7), 3
        def make(width): return nn.Linear(1, width)
        def wrong(): return []
        """,
        "some_models.py",
    )
    write("1 / 0", "broken_models.py")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Net", ["in_features=1", "out_features=7"]), ("make", ["width=7"]), ("instance", [])],
)
def test_a_class_a_function_or_an_instance_is_found_in_the_current_folder(folder, name, settings):
    assert load_callable(f"some_models:{name}", parse_arguments(settings)).out_features == 7


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ("some_models", [], "expected MODULE:CALLABLE"),
        ("some_models.py:Net", [], "leave out `.py`"),
        ("absent_models:Net", [], "No module named 'absent_models'"),
        ("broken_models:Net", [], "ZeroDivisionError"),
        ("some_models:mak", [], "did you mean `make`"),
        ("some_models:make", [], "pass arguments with --arg"),
        ("some_models:number", [], "cannot be called"),
        ("some_models:wrong", [], "returned a list"),
        ("some_models:instance", ["a=1"], "takes no --arg"),
        ("some_models:make", ["width"], "takes name=value"),
        ("some_models:make", ["a=1", "a=2"], "twice"),
        ("some_models:make", ["a=[1"], "not a YAML value"),
        ("some_models:make", ["a=!!python/name:len"], "not a YAML value"),
    ],
)
def test_a_wrong_callable_is_explained(folder, target, settings, message):
    with pytest.raises(NnspecError, match=message):
        load_callable(target, parse_arguments(settings))


def test_an_argument_that_looks_like_a_date_is_text_as_in_a_spec():
    assert parse_arguments(["a=2027-01-02", "b=2027-13-45"]) == {
        "a": "2027-01-02",
        "b": "2027-13-45",
    }


def test_arguments_are_values_and_never_code():
    settings = ["a=1e-5", "b=[1, 2]", "c=true", "d=len('x')", "e=null", "f=1.2.3e4"]
    wanted = {"a": 1e-5, "b": [1, 2], "c": True, "d": "len('x')", "e": None, "f": "1.2.3e4"}
    assert parse_arguments(settings) == wanted


def test_a_run_frees_its_copy_of_the_weights_without_a_collection():
    module, copies = nn.Linear(2, 2), []
    module.register_forward_pre_hook(lambda part, _: copies.append(weakref.ref(part.weight)))
    gc.disable()
    try:
        capture(module, torch.rand(1, 2), float64=True, frames=True).attributes.clear()
        assert copies[0]() is None
    finally:
        gc.enable()


def test_a_failed_run_frees_its_copy_of_the_weights_at_once():
    copies = []

    class Refuses(nn.Linear):
        def forward(self, x):
            copies.append(weakref.ref(self.weight))
            return super().forward(x).view(7)

    gc.disable()
    try:
        with suppress(RunError):
            capture(Refuses(2, 2), torch.rand(1, 2), float64=True)
        assert copies[0]() is None
    finally:
        gc.enable()
