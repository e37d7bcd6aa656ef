"""Fixtures for tests in Chromium. Use them with `from support.browser import browser, page`,
in a test module or a conftest.py; `page` needs `browser` beside it.
"""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


# One thread can run one Playwright at a time, and each module that imports this fixture gets a
# copy of its own, so it must end with the module.
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if program is None:
        pytest.skip(f"browser tests need one of {', '.join(PROGRAMS)} on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield chromium
        chromium.close()


@contextmanager
def watched_page(browser, **options):
    """A page that fails on a console error, an uncaught exception or an outside request.

    It may load the file that it is sent to, and anything from a server on 127.0.0.1 that it is
    sent to. Other requests are stopped before they leave. `options` are `new_context`'s.
    """
    context = browser.new_context(**DESKTOP | options)
    context.set_default_timeout(10_000)
    page, problems = context.new_page(), []

    def screen(route):
        url, here = urlsplit(route.request.url), urlsplit(page.url)
        local = url.scheme == "file" or url.hostname == "127.0.0.1"
        own_server = url.scheme == "http" and url.netloc == here.netloc
        if local and (route.request.is_navigation_request() or own_server):
            route.continue_()
        else:
            problems.append(f"request for {route.request.url}")
            route.abort()

    def listen(message):
        if message.type == "error":
            problems.append(f"console error: {message.text}")

    context.route("**/*", screen)
    page.on("console", listen)
    page.on("pageerror", lambda error: problems.append(f"uncaught exception: {error}"))
    try:
        yield page
    finally:
        context.close()
    assert not problems, "\n".join(problems)


@pytest.fixture
def page(browser):
    with watched_page(browser) as watched:
        yield watched
