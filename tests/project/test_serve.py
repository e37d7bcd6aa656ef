import http.client
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from support.browser import browser  # noqa: F401

PARENT = "nnspec: 1\nname: base\ninputs: {x: [8]}\nnodes: {a: {op: Linear, out_features: %s}}"

# Tests that run as a background job ignore Ctrl+C, and the server would inherit that.
INTERRUPTIBLE = (
    "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    "runpy.run_module('nnspec', run_name='__main__')"
)


@contextmanager
def serving(path):
    command = [sys.executable, "-c", INTERRUPTIBLE, "serve", str(path), "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())
        finally:
            server.send_signal(signal.SIGINT)
            try:
                assert "Traceback" not in server.communicate(timeout=20)[1]
            finally:
                server.kill()


@pytest.fixture
def tab(browser):  # noqa: F811
    with browser.new_context() as context:
        yield context.new_page()


def test_the_page_follows_saves_keeps_its_zoom_and_shows_errors_over_the_last_poster(write, tab):
    parent = write(PARENT % 4, "base/base.yaml")
    with serving(write("extends: ../base/base\nname: child", "mine/child.yaml")) as address:
        tab.goto(address[0])
        box = tab.locator("[data-node='child/a']")
        expect(box).to_contain_text("8 to 4")
        fitted = box.bounding_box()
        tab.get_by_role("button", name="Read at 100%").click()
        tab.mouse.move(300, 300)
        tab.mouse.wheel(0, -400)
        tab.wait_for_timeout(500)
        zoomed = box.bounding_box()
        assert zoomed != fitted
        write(PARENT % 5, "base/draft.tmp").replace(parent)  # as editors save
        expect(box).to_contain_text("8 to 5")
        assert box.bounding_box() == zoomed
        write(PARENT % "oops", "base/base.yaml")
        expect(tab.get_by_text("base.yaml:4:")).to_be_visible()
        expect(box).to_contain_text("8 to 5")
        write(PARENT % 6, "base/base.yaml")
        expect(box).to_contain_text("8 to 6")
        expect(tab.get_by_text("base.yaml:4:")).to_be_hidden()


def test_a_spec_that_starts_wrong_is_drawn_once_it_is_right(write, tab):
    with serving(write("nnspec: [")) as address:
        tab.goto(address[0])
        expect(tab.get_by_text("invalid YAML")).to_be_visible()
        write(PARENT % 4)
        expect(tab.locator("[data-node='base/a']")).to_contain_text("8 to 4")


def test_it_serves_only_the_preview_and_only_under_a_loopback_name(write):
    with serving(write(PARENT % 4)) as address:

        def status(path, **headers):
            connection = http.client.HTTPConnection("127.0.0.1", int(address[1]), timeout=20)
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as response:
                return response.status

        assert [status(path) for path in ("/", "/spec.yaml", "/../spec.yaml")] == [200, 404, 404]
        assert status("/", Host="elsewhere.invalid") == 403
