"""`nnspec serve` in a process of its own, with a browser, git and vim."""

import http.client
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import pytest
from playwright.sync_api import expect
from support.browser import DESKTOP, browser  # noqa: F401
from support.cli import run
from support.pages import box, button, camera, inside, marked

LINEAR = "nnspec: 1\nname: net\ninputs: {x: [8]}\nnodes: {a: {op: Linear, out_features: %s}}\n"
LIBRARY = "nnspec: 1\nname: far\nblocks: {Far: {nodes: {b: {op: Linear, out_features: %s}}}}\n"
IMPORTER = "nnspec: 1\nname: net\nimports: [%s]\ninputs: {x: [8]}\nnodes: {a: {op: Far}}\n"
VARIANTS = """\
nnspec: 1
name: net
variants:
  s: {width: 4}
  m: {width: 6}
inputs: {x: [8]}
nodes:
  a: {op: Linear, out_features: width}
  b: {op: Pair}
blocks:
  Pair:
    nodes:
      up: {op: Linear, out_features: 16}
      down: {op: Linear, out_features: 2}
"""

# Tests that run as a background job ignore Ctrl+C, and the server would inherit that.
INTERRUPTIBLE = (
    "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    "runpy.run_module('nnspec', run_name='__main__')"
)


class Served(NamedTuple):
    url: str
    port: int
    log: Path  # its standard error

    def expect_printed(self, text):
        deadline = time.monotonic() + 10
        while not self.log.read_text("utf-8").endswith(text) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert text and self.log.read_text("utf-8").endswith(text)


@contextmanager
def serving(spec, options=("--port", "0"), cwd=None):
    command = [sys.executable, "-c", INTERRUPTIBLE, "serve", str(spec), *options]
    with (
        NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, cwd=cwd) as server,
    ):
        try:
            address = re.search(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())
            yield Served(address[0], int(address[1]), Path(log.name))
            assert server.poll() is None
        finally:
            server.send_signal(signal.SIGINT)
            try:
                server.communicate(timeout=20)
            finally:
                server.kill()
        assert "Traceback" not in Path(log.name).read_text("utf-8")


@pytest.fixture
def tab(browser):  # noqa: F811
    """Unwatched, since a server that stops is a console error."""
    with browser.new_context(reduced_motion="reduce", **DESKTOP) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


def expect_drawn(tab, text):
    expect(box(tab, "net/a")).to_contain_text(text)
    expect(tab.locator("#sheet > [aria-busy]")).to_have_count(0)  # as a draft is
    expect(tab.locator("#problems")).to_be_hidden()


def program(name, *options, cwd):
    if not shutil.which(name):
        pytest.skip(f"needs {name} on PATH")
    return lambda *arguments: subprocess.run(
        [name, *options, *arguments], cwd=cwd, check=True, capture_output=True, timeout=30
    )


def test_the_page_follows_saves_keeps_its_zoom_and_shows_errors_beside_the_last_poster(write, tab):
    parent = write("nnspec: [", "base/base.yaml")
    with serving(write("extends: ../base/base\nname: net", "mine/child.yaml")) as server:
        tab.goto(server.url)
        expect(tab.get_by_text("invalid YAML")).to_be_visible()
        parent.write_text(LINEAR % 4)
        expect_drawn(tab, "8 to 4")
        button(tab, "Zoom in").click()
        zoomed = camera(tab)
        write(LINEAR % 5, "base/draft.tmp").replace(parent)  # as many editors save
        expect_drawn(tab, "8 to 5")
        assert camera(tab) == zoomed
        parent.write_text(LINEAR % "oops")
        expect(tab.get_by_text("base.yaml:4:")).to_be_visible()
        expect(box(tab, "net/a")).to_contain_text("8 to 5")
        parent.write_text(LINEAR % 6)
        expect_drawn(tab, "8 to 6")


def test_it_follows_a_folder_that_git_deletes_and_makes_again(write, tab, tmp_path):
    git = program("git", "-c", "user.name=Test", "-c", "user.email=t@example.org", cwd=tmp_path)
    git("init", "-b", "main")
    git("commit", "--allow-empty", "-m", "Start")
    git("checkout", "-b", "work")
    spec = write(LINEAR % 4, "models/net.yaml")
    git("add", ".")
    git("commit", "-m", "Add a spec")
    with serving("net.yaml", cwd=spec.parent) as server:  # the server's own folder goes too
        tab.goto(server.url)
        expect_drawn(tab, "8 to 4")
        git("checkout", "main")
        assert not spec.parent.exists()
        expect(tab.locator("#problems")).to_contain_text("cannot read net.yaml")
        git("commit", "--allow-empty", "-m", "Move on")
        git("checkout", "work")
        expect_drawn(tab, "8 to 4")
        git("rebase", "main")
        spec.write_text(LINEAR % 5)
        expect_drawn(tab, "8 to 5")
        tab.reload()
        spec.write_text(LINEAR % 6)
        expect_drawn(tab, "8 to 6")
        expect(tab.locator("#connection")).to_have_text("Live")


def test_it_follows_each_way_that_vim_saves_and_reports_no_half_written_file(write, tab, tmp_path):
    vim = program("vim", "-u", "NONE", "-i", "NONE", "-N", "-es", cwd=tmp_path)
    write(LINEAR % 10, "real/net.yaml")
    (tmp_path / "link.yaml").symlink_to("real/net.yaml")
    with serving(tmp_path / "link.yaml") as server:
        tab.goto(server.url)
        for width, how in enumerate(["backupcopy=no", "backupcopy=yes", "nowritebackup"], 11):
            edit = f"%s/{width - 1}/{width}/"
            vim("-c", f"set backupskip= {how}", "-c", edit, "-c", "wq", "real/net.yaml")
            expect_drawn(tab, f"8 to {width}")
        assert server.log.read_text() == ""


def test_it_follows_imports_that_do_not_exist_yet_or_move(write, tab, tmp_path):
    spec = write(IMPORTER % "../lib/deep/far", "models/net.yaml")
    with serving(spec) as server:
        tab.goto(server.url)
        expect(tab.locator("#problems")).to_contain_text("there is no spec ../lib/deep/far")
        write(LIBRARY % 31, "lib/deep/far.yaml")
        expect_drawn(tab, "31")
        (tmp_path / "lib").rename(tmp_path / "parts")
        expect(tab.locator("#problems")).to_contain_text("there is no spec ../lib/deep/far")
        spec.write_text(IMPORTER % "../parts/deep/far")
        expect_drawn(tab, "31")
        write(LIBRARY % 32, "parts/deep/far.yaml")
        expect_drawn(tab, "32")


def test_the_page_and_the_terminal_report_what_check_does(write, tab):
    parent, spec = write(VARIANTS, "base.yaml"), write("extends: base\nname: net\n")
    problems = tab.locator("#problem-list li")
    with serving(f"{spec}:s") as server:
        tab.goto(server.url)
        expect_drawn(tab, "8 to 4")
        spec.write_text("extends: base\nname: net\nparams: {widht: 3}\n")
        expect(problems).to_contain_text(["warning: nothing uses the param widht"])
        server.expect_printed(run("check", spec).stderr)
        spec.write_text("extends: base\nname: net\n")
        parent.write_text(
            VARIANTS.replace("b: {op: Pair", "c: {op: ReLU}\n  b: {from: a, op: Pair")
        )
        expect(problems).to_contain_text(["warning: c feeds nothing"])
        assert marked(tab, "warned") == ["net/c"]
        server.expect_printed(run("check", spec).stderr)
        parent.write_text(VARIANTS.replace("width: 6", "width: -6").replace("width: 4", "width: 5"))
        expect(problems).to_contain_text(["affects variant m"])
        expect(tab.locator("#problems-title")).to_have_text("1 error")
        expect(box(tab, "net/a")).to_contain_text("8 to 5")
        expect(tab.locator("#variants .broken")).to_have_text("m")
        server.expect_printed(run("check", spec, status=1).stderr)


def test_each_tab_has_its_variant_and_falls_back_when_that_is_renamed(write, tab):
    spec = write(VARIANTS)
    with serving(spec) as server:
        tab.goto(server.url)
        box(tab, "Pair/up").click()
        tab.get_by_role("radio", name="m").check()
        expect_drawn(tab, "8 to 6")
        assert tab.url.endswith("#variant=m&call=b.up")
        tab.reload()
        expect_drawn(tab, "8 to 6")
        assert marked(tab, "selected") == ["Pair/up"]
        (other := tab.context.new_page()).goto(server.url)
        spec.write_text(VARIANTS.replace("[8]", "[9]"))
        expect_drawn(tab, "9 to 6")
        expect_drawn(other, "9 to 4")
        spec.write_text(VARIANTS.replace("m:", "big:"))
        expect_drawn(tab, "8 to 4")
        expect(tab.get_by_role("alert")).to_contain_text("no variant m, so this is s.")
        tab.get_by_role("radio", name="big").check()
        expect_drawn(tab, "8 to 6")
        expect(tab.get_by_role("alert")).to_be_hidden()


def test_a_fitted_poster_stays_fitted_as_it_grows_and_the_window_narrows(write, tab):
    spec = write(LINEAR % 4)
    with serving(spec) as server:
        tab.goto(server.url)
        expect_drawn(tab, "8 to 4")
        more = "".join(f", n{n}: {{op: Linear, out_features: {n + 1}}}" for n in range(24))
        spec.write_text((LINEAR % 5).replace("5}}", f"5}}{more}}}"))
        expect_drawn(tab, "8 to 5")
        assert inside(tab.locator("#sheet > svg"), tab.locator("#stage"))
        zoom = tab.inner_text("#zoom")
        tab.set_viewport_size({"width": 420, "height": 500})
        expect(tab.locator("#zoom")).not_to_have_text(zoom)
        assert inside(tab.locator("#sheet > svg"), tab.locator("#stage"))


def test_errors_mark_their_nodes_and_are_listed_in_a_pane_that_wraps_and_folds(write, tab):
    spec = write(VARIANTS)
    with serving(spec) as server:
        tab.goto(server.url)
        expect_drawn(tab, "8 to 4")
        # The lines move, so the old poster's own would point to other nodes.
        spec.write_text("# One\n# Two\n" + VARIANTS.replace("features: 2", "features: -2"))
        expect(tab.locator("#problems-title")).to_contain_text("Showing the last good poster")
        assert marked(tab, "failing") == ["Pair/down"]
        button(tab, "Show").click()
        assert marked(tab, "selected") == ["Pair/down"]
        wrong = "".join(f"  n{n}: {{op: No{n}, doc: {'word ' * 60}}}\n" for n in range(5))
        spec.write_text(VARIANTS.replace("blocks:", f"{wrong}blocks:"))
        expect(tab.locator("#problem-list li")).to_have_count(5)
        assert marked(tab, "failing") == []
        overflowing = "all => all.filter(e => e.scrollWidth > e.clientWidth).length"
        assert tab.locator("#problems :is(ul, li, pre)").evaluate_all(overflowing) == 0
        stage, pane = (tab.locator(name).bounding_box() for name in ("#stage", "#problems"))
        assert stage["y"] + stage["height"] <= pane["y"]
        tab.locator("#problems summary").click()
        expect(tab.locator("#problem-list")).to_be_hidden()
        assert tab.locator("#stage").bounding_box()["height"] > stage["height"] + 200


def test_a_poster_is_plainly_stale_until_its_server_is_back(write, tab):
    with serving(write(LINEAR % 4)) as server:
        tab.goto(server.url)
        expect(tab.locator("#connection")).to_have_text("Live")
    expect(tab.get_by_role("alert")).to_contain_text("The server has stopped")
    expect(tab.locator("#stage")).to_have_css("filter", "grayscale(1)")
    with serving(write(LINEAR % 5), ("--port", str(server.port))):
        expect_drawn(tab, "8 to 5")
        expect(tab.get_by_role("alert")).to_be_hidden()
        expect(tab.locator("#stage")).to_have_css("filter", "none")


def test_a_second_server_takes_the_next_free_port_unless_it_was_given_one(write, tab):
    spec = write(LINEAR % 4)
    with serving(spec, ()) as first, serving(write(LINEAR % 5, "other.yaml"), ()) as second:
        assert first.port < second.port
        tab.goto(second.url)
        expect_drawn(tab, "8 to 5")
        assert "cannot listen" in run("serve", spec, "--port", first.port, status=1).stderr


def test_a_spec_that_cannot_be_drawn_as_asked_says_why(write, tab):
    spec = write(LIBRARY % 4)
    with serving(spec, ("--port", "0", "--panel", "Pair")) as server:
        tab.goto(server.url)
        expect(tab.locator("#problems")).to_contain_text("holds only blocks")
        spec.write_text(VARIANTS)
        expect(box(tab, "Pair/up")).to_be_visible()
        spec.write_text(VARIANTS.replace("Pair", "Two"))
        expect(tab.locator("#problems")).to_contain_text("has no block `Pair`")
        expect(tab.locator("#problems-title")).to_contain_text("Showing the last good poster")


def test_the_tutorial_holds_with_the_preview_open(tab, tmp_path):
    text = (Path(__file__).parents[2] / "docs/tutorial.md").read_text("utf-8")
    first, mistaken, last = re.findall(r"```yaml\n(# digits\.yaml\n.*?)```", text, re.DOTALL)
    run("new", "digits", cwd=tmp_path)
    with serving("digits.yaml", cwd=tmp_path) as server:
        tab.goto(server.url)
        expect(box(tab, "digits/stem")).to_be_visible()
        (tmp_path / "digits.yaml").write_text(first, "utf-8")
        expect(box(tab, "digits/conv")).to_have_attribute("role", "button")
        expect(tab.get_by_role("alert")).to_have_count(0)
        (tmp_path / "digits.yaml").write_text(mistaken, "utf-8")
        expect(tab.locator("#problems")).to_contain_text("sizes 28 and 26 do not broadcast")
        expect(box(tab, "digits/conv")).to_be_visible()
        (tmp_path / "digits.yaml").write_text(last, "utf-8")
        expect(tab).to_have_title("Digits-s")
        expect(tab.get_by_role("alert")).to_have_count(0)
        tab.get_by_role("radio", name="m").check()
        expect(tab).to_have_title("Digits-m")


def test_it_serves_only_the_preview_and_only_under_a_loopback_name(write):
    with serving(write(LINEAR % 4)) as server:

        def status(path, **headers):
            connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as response:
                return response.status

        assert [status(path) for path in ("/", "/spec.yaml", "/../spec.yaml")] == [200, 404, 404]
        assert status("/", Host="elsewhere.invalid") == 403
