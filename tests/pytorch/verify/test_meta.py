"""Remembered shapes are those that PyTorch gives, and never hide a write."""

import torch

from nnspec.pytorch.meta import RememberedShapes


def results():
    x, ids = torch.empty(2, 3, 4, device="meta"), torch.empty(3, dtype=torch.long, device="meta")
    turned = torch.empty(4, 3, 2, device="meta").permute(2, 1, 0)
    found = [x + 1, turned + 1, x.double() + 1, ids * 2, ids * 2.0, *x.max(1), *x.max(2)]
    found += [x.sum(1, dtype=torch.float64), x.sum(1, dtype=torch.float16)]
    found += [x[:, torch.tensor([True, keep, False])] for keep in (True, False)]
    return [(y.shape, y.stride(), y.dtype) for y in found]


def test_calls_that_differ_in_anything_are_told_apart():
    wanted = results()
    with RememberedShapes():
        assert results() == results() == wanted


def test_a_write_reaches_a_view_but_not_an_equal_result():
    x = torch.empty(2, 3, device="meta")
    with RememberedShapes():
        first, second = x.exp(), x.exp()
        view = first.t()
        first.add_(1)
    assert (view._version, second._version) == (1, 0)
    assert first.untyped_storage() is not second.untyped_storage()
