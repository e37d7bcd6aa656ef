import pytest
from support.language import whole

import nnspec


@pytest.fixture
def spec(write):
    """Loads a spec whose one input is `x: [4]`."""
    return lambda text, **params: nnspec.load(write(whole(text)), **params)
