from pathlib import Path

import pytest

import nnspec


@pytest.fixture(scope="session")
def sample():
    return nnspec.load(Path(__file__).with_name("sample.yaml"))


@pytest.fixture
def refusal():
    """The first word of the spec's line that `verify` blames, and its message."""

    def refuse(arch, module):
        with pytest.raises(nnspec.VerificationError) as caught:
            arch.verify(module, method="trace")
        (found,) = caught.value.diagnostics
        return found.span.source.line(found.line).partition(":")[0].strip(), found.message

    return refuse
