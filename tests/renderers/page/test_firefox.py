"""The page in Firefox, driven by Marionette: Playwright needs a patched build of its own."""

import shutil
from io import BytesIO

import pytest
from PIL import Image

import nnspec

marionette = pytest.importorskip("marionette_driver.marionette")
Wait = pytest.importorskip("marionette_driver").Wait


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def firefox(downloads, tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("needs firefox-esr or firefox on PATH")
    settings = {
        "browser.download.dir": str(downloads),
        "browser.download.folderList": 2,
        "browser.download.alwaysOpenPanel": False,
        "ui.prefersReducedMotion": 1,
    }
    folder = tmp_path_factory.mktemp("firefox")
    driver = marionette.Marionette(
        bin=program,
        port=0,
        headless=True,
        prefs=settings,
        workspace=str(folder),
        gecko_log=str(folder / "gecko.log"),
    )
    try:
        driver.start_session()
        yield driver
    finally:
        driver.cleanup()


def find(firefox, selector):
    return firefox.find_element("css selector", selector)


def click(firefox, selector):
    """With the mouse, since WebDriver's own click finds no point in an SVG group."""
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.click(element=find(firefox, selector)).perform()


def test_a_click_selects_and_its_link_opens_the_same_call(firefox, url):
    firefox.navigate(url)
    find(firefox, "[value='m']").click()
    click(firefox, "[data-node='Body/b2'] .outline")
    assert find(firefox, "#subject h2").text == "Unit 3×3 (B2)"
    find(firefox, ".actions .primary").click()
    click(firefox, "[data-node='Unit/conv'] .outline")
    link = firefox.get_url()
    assert link == f"{url}#variant=m&call=body.b2.conv"
    firefox.navigate("about:blank")
    firefox.navigate(link)
    selected = find(firefox, ".node.selected")
    assert selected.get_attribute("data-node") == "Unit/conv"
    assert "32 × 8 × 8" in selected.get_property("textContent")
    assert find(firefox, "[data-section='Outputs'] dd").text == "32 × 8 × 8"


def test_both_downloads(firefox, url, downloads, sample_path):
    def download(kind):
        file = downloads / f"sample-s.{kind}"
        find(firefox, f"#download-{kind}").click()
        Wait(firefox, timeout=20).until(
            lambda _: file.exists() and file.stat().st_size and not any(downloads.glob("*.part"))
        )
        return file.read_bytes()

    firefox.navigate("about:blank")
    firefox.navigate(url)
    sheet = find(firefox, "#sheet > svg")
    size = tuple(2 * int(sheet.get_attribute(side)) for side in ("width", "height"))
    picture = Image.open(BytesIO(download("png")))
    assert picture.size == size
    assert picture.convert("L").crop((0, 0, 600, 180)).getextrema()[0] < 40  # the title's ink
    assert download("svg") == nnspec.load(sample_path).svg().encode()
