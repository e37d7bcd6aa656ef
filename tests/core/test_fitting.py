"""The exact ratio or offset between two columns."""

from fractions import Fraction

import pytest

from nnspec.core.fitting import exact_offset, exact_ratio


@pytest.mark.parametrize(
    ("values", "bases", "ratio", "offset"),
    [
        ([6, 9], [4, 6], Fraction(3, 2), None),
        ([3, 5], [4, 6], None, -1),
        ([4, 6], [4, 6], 1, 0),
        ([0, 8], [0, 4], 2, None),
        ([1, 8], [0, 4], None, None),
        ([0, 0], [0, 0], None, 0),
    ],
)
def test_a_relation_must_hold_in_every_row(values, bases, ratio, offset):
    assert (exact_ratio(values, bases), exact_offset(values, bases)) == (ratio, offset)
