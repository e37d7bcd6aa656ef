import textwrap
from unittest import mock

import pytest

import nnspec
from nnspec.compiler.ops import PRIMITIVES


@pytest.fixture(autouse=True)
def own_ops():
    """Forgets the custom ops that a test defines, and brings back any built-ins that they hid."""
    with mock.patch.dict(PRIMITIVES):
        yield


@pytest.fixture
def write(tmp_path):
    """Saves a spec's text, and returns its path."""

    def save(text, name="spec.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return save


@pytest.fixture
def load(write):
    """Loads a spec from its text, which may leave out `nnspec` and `name`."""

    def from_text(text, **params):
        return nnspec.load(write(textwrap.dedent(text) + "\nnnspec: 1\nname: test\n"), **params)

    return from_text
