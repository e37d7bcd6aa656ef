import json
import queue
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from support.pages import box, button, camera, marked, rows

import nnspec
from nnspec.renderers.page import draft_data, draw_page, draw_waiting_page, page_data


class Preview(BaseHTTPRequestHandler):
    """Serves one page, and relays the messages that a test queues."""

    def do_GET(self):
        self.server.paths.append(self.path)
        events = self.path == "/events"
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if events else "text/html")
        self.end_headers()
        if not events:
            self.wfile.write(self.server.page.encode())
        while events and (message := self.server.messages.get()):
            self.wfile.write(f"data: {json.dumps(message)}\n\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Preview) as preview:
        preview.messages, preview.paths = queue.Queue(), []
        preview.url = f"http://127.0.0.1:{preview.server_port}/"
        threading.Thread(target=preview.serve_forever, args=(0.01,)).start()
        yield preview
        preview.messages.put(None)
        preview.shutdown()


@pytest.fixture
def live(server, page, sample):
    server.page = draw_page(sample.checked, "poster", None, "light", live=True)
    page.emulate_media(reduced_motion="reduce")
    page.goto(server.url)
    expect(page.locator("#connection")).to_have_text("Live")
    return page


def update(architecture, theme="light"):
    return {"data": page_data(architecture.checked, "poster", None, theme, False)}


def test_an_update_keeps_the_zoom_the_pan_and_the_selection(server, live, sample_path):
    expect(live.get_by_role("radio")).to_have_count(0)
    box(live, "Body/b2").click()
    for key in ("+", "ArrowDown", "ArrowRight"):
        live.keyboard.press(key)
    before = camera(live)
    server.messages.put(update(nnspec.load(sample_path, width=12)))
    expect(box(live, "Body/b2")).to_contain_text("24 × 8 × 8")
    assert camera(live) == pytest.approx(before)
    assert (marked(live, "selected"), rows(live, "Arguments")) == (["Body/b2"], {"out": "24"})
    expect(box(live, "Body/b2")).to_be_focused()
    assert server.paths == ["/", "/events"]


def test_a_draft_changes_the_picture_and_keeps_the_reader_where_they_are(server, live, sample_path):
    box(live, "Body/b2").click()
    wider = nnspec.load(sample_path, width=12)
    draft = draft_data(wider.checked, "poster", None, "light", ["s", "m"])
    server.messages.put({"draft": draft})
    expect(box(live, "Body/b2")).to_contain_text("24 × 8 × 8")
    texts = re.findall(r"<text[^>]*>([^<]*)", draft["svg"])
    assert live.locator("#sheet text").all_text_contents() == texts
    server.messages.put(update(wider))
    expect(box(live, "Body/b2")).to_be_focused()
    assert rows(live, "Arguments") == {"out": "24"}


def test_an_update_drops_a_selection_that_is_gone(server, live, sample_path):
    box(live, "Body/deep").click()
    server.messages.put(update(nnspec.load(sample_path, depth=0)))
    expect(box(live, "Body/deep")).to_have_count(0)
    expect(live.locator("#subject h2")).to_have_text("Sample-s")


def test_an_error_stays_beside_the_last_good_poster_until_the_next(server, live, sample):
    text = "a.yaml:3:1: error: <img src=x>\n    3 | nodes:\n      | ^^^^^"
    server.messages.put({"error": text})
    expect(live.get_by_role("alert")).to_be_visible()
    assert live.locator("#problems pre").inner_text() == text
    expect(box(live, "Body/b1")).to_be_visible()
    server.messages.put(update(sample))
    expect(live.get_by_role("alert")).to_be_hidden()


def test_a_waiting_page_shows_its_error_until_the_first_poster(server, page, sample):
    server.page = draw_waiting_page("</script> no `nodes`")
    page.goto(server.url)
    expect(page.locator("#problems")).to_contain_text("</script> no `nodes`")
    expect(button(page, "Download SVG")).to_be_disabled()
    page.locator("#stage").click()
    page.keyboard.press("0")
    server.messages.put(update(sample, "dark"))
    expect(page).to_have_title("Sample-s")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    expect(page.locator("#sheet > svg")).to_be_in_viewport(ratio=1)
    expect(button(page, "Download SVG")).to_be_enabled()


@pytest.mark.parametrize("is_live", [False, True])
def test_only_a_live_page_may_reach_its_own_server(server, browser, sample, is_live):
    server.page = draw_page(sample.checked, "poster", None, "light", live=is_live)
    with browser.new_context() as context:  # unwatched, since a refusal is a console error
        (page := context.new_page()).goto(server.url)
        reached = page.evaluate("fetch('probe').then(() => true, () => false)")
    assert reached == ("/probe" in server.paths) == is_live
