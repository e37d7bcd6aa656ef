import json

import pytest
from playwright.sync_api import expect
from support.pages import box

from nnspec.renderers.page import draw_waiting_page

TEXTS = [
    "</script><script>console.error(1)</script>",
    "<!-- <script>",
    "<img src=x onerror=console.error(1)>",
    "</title></style>]]> \"'&amp; $& 卷积",
]


@pytest.fixture
def show(page, load, tmp_path):
    """Opens the page of a spec that says the given text wherever a spec can."""

    def open_page(text):
        quoted = json.dumps(text, ensure_ascii=False)
        architecture = load(f"""
        title: {quoted}
        doc: {quoted}
        source: {quoted}
        inputs: {{x: [4]}}
        nodes:
          act: {{op: ReLU, label: {quoted}, doc: {quoted}}}
        """)
        page.goto(architecture.render(tmp_path / "page.html").as_uri())

    return open_page


@pytest.mark.parametrize("text", TEXTS)
def test_markup_in_a_spec_stays_text(page, show, text):
    show(text)
    expect(page).to_have_title(text)
    expect(page.locator('[data-section="Source"] p')).to_have_text(text)
    box(page, "test/act").click()
    expect(page.locator("#subject h2")).to_have_text(text)
    expect(page.locator(".description").first).to_have_text(text)
    expect(page.locator(".excerpt pre")).to_contain_text(json.dumps(text, ensure_ascii=False))
    page.get_by_role("combobox", name="Search").fill(text)
    expect(page.locator("#results span")).to_have_text(text)
    assert (page.locator("script").count(), page.locator("img, a").count()) == (2, 0)


def test_an_error_cannot_end_the_script_that_holds_it():
    assert draw_waiting_page(" ".join(TEXTS)).count("</script>") == 2


def test_only_http_addresses_become_links(page, show):
    show(
        "javascript:alert(1) data:text/html,x file:///a ftp://example.org //example.org http://["
        ' (https://example.org/a?b=1&c=2), http://example.org/A_(b). https://example.org/"onclick=x'
    )
    links = page.locator('[data-section="Source"] a')
    assert links.evaluate_all("all => all.map(a => [a.href, a.rel])") == [
        ["https://example.org/a?b=1&c=2", "noopener noreferrer"],
        ["http://example.org/A_(b)", "noopener noreferrer"],
        ["https://example.org/", "noopener noreferrer"],
    ]
