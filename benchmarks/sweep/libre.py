"""Lists libreyolo's families, and builds them with random weights."""

from functools import cache


@cache
def families():
    """The class of each registered family, by its name."""
    from libreyolo.models import try_ensure_rfdetr
    from libreyolo.models.base.model import BaseModel

    try_ensure_rfdetr()
    return {kind.FAMILY: kind for kind in BaseModel._registry if kind.FAMILY}


def sizes(family):
    """The height and width of the image that each size takes. The smallest size is first."""
    kind = families()[family]
    sides = kind.TASK_INPUT_SIZES.get(kind.DEFAULT_TASK, kind.INPUT_SIZES)
    return {size: side if isinstance(side, tuple) else (side, side) for size, side in sides.items()}


def build(family, size=None):
    size = size or next(iter(sizes(family)))
    return families()[family]._from_scratch(size=size, device="cpu").model.eval()
