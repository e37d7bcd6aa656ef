"""A built model works wherever a hand-written one does."""

import copy
import inspect
import subprocess
import sys
import traceback

import pytest
import torch
from torch.utils._pytree import tree_leaves

import nnspec

SMALL = {
    "yolo9:t": {"height": 64, "width": 64, "classes": 3, "depth": 1},
    "eomt:s": {
        "height": 64,
        "width": 64,
        "classes": 3,
        "queries": 4,
        "embed": 48,
        "depth": 2,
        "joint": 1,
    },
}


@pytest.fixture(params=SMALL, scope="module")
def built(request):
    torch.manual_seed(0)
    arch = nnspec.load(request.param, **SMALL[request.param])
    model, image = arch.build().eval(), torch.rand(2, 3, 64, 64)
    with torch.no_grad():
        return arch, model, image, model(image)


def test_a_deep_copy_has_weights_of_its_own(built):
    arch, model, image, expected = built
    twin = copy.deepcopy(model)
    torch.testing.assert_close(twin(image), expected)
    assert not {*map(id, twin.parameters())} & {*map(id, model.parameters())}
    arch.verify(twin)


def test_a_pickle_opens_in_a_fresh_process(built, tmp_path):
    _, model, image, expected = built
    torch.save((model, image, expected), tmp_path / "model.pt")
    program = "import torch; m, x, y = torch.load('model.pt', weights_only=False); torch.testing.assert_close(m(x), y)"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_inspect_and_tracebacks_show_the_generated_source(built):
    arch, model, _, _ = built
    assert inspect.getsource(type(model)).startswith(f"class {type(model).__name__}(nn.Module):")
    assert inspect.getsource(model.forward) in arch.source()
    with pytest.raises(ValueError) as failure:
        model(torch.rand(1, 4, 64, 64))
    assert 'check_shape(image, "image"' in "".join(traceback.format_exception(failure.value))


def test_it_trains_under_autocast(built):
    _, model, image, _ = built
    model = copy.deepcopy(model).train()
    with torch.autocast("cpu", torch.bfloat16):
        results = [leaf for leaf in tree_leaves(model(image)) if leaf.is_floating_point()]
    assert torch.bfloat16 in {result.dtype for result in results}
    sum(result.float().square().mean() for result in results).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_a_meta_build_filled_in_later_is_the_same_model(built):
    arch, model, image, expected = built
    late = arch.build("meta").to_empty(device="cpu").eval()
    late.load_state_dict(model.state_dict())
    torch.testing.assert_close(late(image), expected)


def test_it_compiles_to_one_graph(built):
    _, model, image, expected = built
    with torch.no_grad():
        torch.testing.assert_close(
            torch.compile(model, fullgraph=True, backend="aot_eager")(image), expected
        )


def test_torch_export_keeps_the_batch_free(built):
    _, model, image, expected = built
    program = torch.export.export(model, (image,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    tripled = program.module()(image.repeat(3, 1, 1, 1))
    torch.testing.assert_close([leaf[:2] for leaf in tree_leaves(tripled)], tree_leaves(expected))
