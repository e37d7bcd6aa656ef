from pathlib import Path

import pytest
from support.browser import browser, page  # noqa: F401

import nnspec


@pytest.fixture(scope="session")
def sample_path():
    return Path(__file__).parent / "sample.yaml"


@pytest.fixture(scope="session")
def sample(sample_path):
    return nnspec.load(sample_path)


@pytest.fixture(scope="session")
def url(sample, tmp_path_factory):
    return sample.render(tmp_path_factory.mktemp("page") / "sample.html").as_uri()


@pytest.fixture
def poster(page, url):  # noqa: F811
    """The sample's page, open and without animation."""
    page.emulate_media(reduced_motion="reduce")
    page.goto(url)
    return page
