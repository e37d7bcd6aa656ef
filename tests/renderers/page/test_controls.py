from io import BytesIO

import pytest
from PIL import Image
from playwright.sync_api import expect
from support.browser import PHONE, watched_page
from support.pages import box, button, camera, inside, marked, rows

import nnspec


def test_a_click_describes_a_box_and_lights_its_wires_and_occurrences(poster):
    box(poster, "Body/b1").click()
    expect(poster.locator(".description")).to_have_text(
        ["The first unit.", "Convolves, then rectifies."]
    )
    assert marked(poster, "selected") == ["Body/b1"]
    assert marked(poster, "occurrence") == ["Body/b2", "Body/deep"]
    assert marked(poster, "definition") == ["Unit"]
    wires = poster.locator(".wire").evaluate_all(
        "all => all.map(w => [w.dataset.from, w.dataset.to, getComputedStyle(w).stroke])"
    )
    lit = {stroke for *ends, stroke in wires if "Body/b1" in ends}
    assert len(lit) == 1
    assert lit.isdisjoint(stroke for *ends, stroke in wires if "Body/b1" not in ends)


def test_a_tag_lights_its_namesake_in_another_panel(poster):
    box(poster, "Body/out-b1").click()
    assert marked(poster, "occurrence") == ["Head/in-b1"]
    assert rows(poster, "Shape") == {"b1": "8 × 8 × 8"}


@pytest.mark.parametrize(
    "clear",
    [
        lambda page: button(page, "Clear selection").click(),
        lambda page: page.keyboard.press("Escape"),
        lambda page: page.locator("#stage").click(position={"x": 4, "y": 4}),
    ],
    ids=["button", "escape", "background"],
)
def test_the_selection_can_be_cleared(poster, clear):
    box(poster, "Body/b1").click()
    clear(poster)
    expect(poster.locator("#sheet :is(.selected, .occurrence, .lit)")).to_have_count(0)
    expect(poster.locator("#subject h2")).to_have_text("Sample-s")
    assert "call=" not in poster.url


def test_tab_and_enter_select_a_box_and_a_screen_reader_is_told(poster):
    poster.get_by_role("application", name="Diagram").focus()
    for key in ("Tab", "Tab", "Enter"):
        poster.keyboard.press(key)
    expect(poster.get_by_role("button", pressed=True)).to_have_accessible_name(
        "Unit 3×3 (B1), 8 × 8 × 8"
    )
    expect(poster.get_by_role("status")).to_contain_text("The first unit.")
    expect(
        poster.get_by_role("group", name="Body", exact=True).get_by_role("button")
    ).to_have_count(6)
    poster.keyboard.press("i")
    expect(poster.locator("#details")).to_be_focused()
    poster.keyboard.press("Escape")
    expect(box(poster, "Body/b1")).to_be_focused()


def test_every_control_has_a_name(poster):
    box(poster, "Unit/conv").click()
    tree = poster.context.new_cdp_session(poster).send("Accessibility.getFullAXTree")["nodes"]
    roles = ("button", "radio", "combobox", "application")
    controls = [node for node in tree if node.get("role", {}).get("value") in roles]
    assert len(controls) > 25
    assert all(node["name"]["value"] for node in controls)


def test_tab_brings_a_box_into_view(poster):
    box(poster, "Head/flat").focus()
    for _ in range(12):
        poster.keyboard.press("ArrowLeft")
    assert not inside(box(poster, "Head/logits"), poster.locator("#stage"))
    poster.keyboard.press("Tab")
    assert inside(box(poster, "Head/logits"), poster.locator("#stage"))


def test_the_inspector_gives_shapes_arguments_costs_and_lines(poster):
    box(poster, "Head/logits").click()
    assert rows(poster, "Inputs") == {"tensor": "1536"}
    assert rows(poster, "Outputs") == {"tensor": "10"}
    assert rows(poster, "Arguments") == {
        "in_features": "1536",
        "out_features": "10",
        "bias": "true",
    }
    expect(poster.locator('[data-cost="Parameters"]')).to_contain_text("15,370")
    expect(poster.locator('[data-cost="FLOPs"]')).to_contain_text("30,720")
    expect(poster.locator(".excerpt figcaption")).to_have_text("sample.yaml:30")
    expect(poster.locator(".excerpt pre")).to_have_text("logits: {op: Linear, out_features: 10}")
    poster.locator('[data-section="Reads"] button').click()
    assert marked(poster, "selected") == ["Head/flat"]


def test_each_call_of_a_box_can_be_inspected(poster):
    box(poster, "Unit/conv").click()
    assert rows(poster, "Inputs") == {"tensor": "3 × 8 × 8"}
    poster.get_by_role("combobox", name="Call").select_option("body.b2.conv")
    assert rows(poster, "Outputs") == {"tensor": "16 × 8 × 8"}
    assert rows(poster, "This call") == {"Parameters": "1,152", "FLOPs": "147,456"}


def test_a_panel_is_selected_from_the_contents_or_by_its_heading(poster):
    poster.locator('[data-section="Blocks"] button').click()
    assert marked(poster, "selected") == ["Unit"]
    assert marked(poster, "occurrence") == ["Body/b1", "Body/b2", "Body/deep"]
    button(poster, "Fit diagram").click()
    poster.locator('[data-panel="Head"] > text').first.click()
    assert marked(poster, "selected") == ["Head"]


@pytest.mark.parametrize(
    ("go", "come_back"),
    [
        (
            lambda page: button(page, "Go to definition").click(),
            lambda page: button(page, "Back to Unit 3×3 (B2)").click(),
        ),
        (lambda page: page.keyboard.press("d"), lambda page: page.keyboard.press("Backspace")),
        (lambda page: box(page, "Body/b2").dblclick(), lambda page: page.go_back()),
    ],
    ids=["buttons", "keys", "double click and history"],
)
def test_a_jump_shows_the_same_call_in_the_definition_and_comes_back(poster, go, come_back):
    box(poster, "Body/b2").click()
    poster.keyboard.press("-")
    before = camera(poster)
    go(poster)
    assert marked(poster, "selected") == ["Unit"]
    assert camera(poster) != before
    box(poster, "Unit/conv").click()
    assert rows(poster, "Outputs") == {"tensor": "16 × 8 × 8"}
    come_back(poster)
    expect(box(poster, "Body/b2")).to_have_attribute("aria-pressed", "true")
    expect(poster.locator("#back")).to_be_hidden()
    assert camera(poster) == before


def test_the_sheet_is_fitted_read_at_full_size_and_zoomed_by_buttons(poster):
    poster.set_viewport_size({"width": 900, "height": 500})
    expect(poster.locator("#sheet > svg")).to_be_in_viewport(ratio=1)
    button(poster, "Read at 100%").click()
    assert camera(poster)[2] == 1
    assert not inside(poster.locator("#sheet > svg"), poster.locator("#stage"))
    button(poster, "Zoom in").click()
    expect(poster.locator("#zoom")).to_have_text("130%")
    button(poster, "Zoom out").click()
    assert camera(poster)[2] == pytest.approx(1)
    button(poster, "Fit diagram").click()
    assert inside(poster.locator("#sheet > svg"), poster.locator("#stage"))


def test_keys_pan_and_zoom(poster):
    poster.keyboard.press("1")
    x, y, zoom = camera(poster)
    assert zoom == 1
    for key, moved in (("Left", (80, 0)), ("Up", (80, 80)), ("Right", (0, 80)), ("Down", (0, 0))):
        poster.keyboard.press(f"Arrow{key}")
        assert camera(poster) == [x + moved[0], y + moved[1], 1]
    poster.keyboard.press("+")
    assert camera(poster)[2] == pytest.approx(1.3)
    poster.keyboard.press("0")
    assert inside(poster.locator("#sheet > svg"), poster.locator("#stage"))


def test_a_drag_pans_and_selects_nothing(poster):
    x, y, zoom = camera(poster)
    start = box(poster, "Body/b1").bounding_box()
    poster.mouse.move(start["x"] + 20, start["y"] + 10)
    poster.mouse.down()
    poster.mouse.move(start["x"] + 120, start["y"] + 60, steps=4)
    poster.mouse.up()
    assert camera(poster) == pytest.approx([x + 100, y + 50, zoom])
    assert marked(poster, "selected") == []


def test_the_wheel_zooms_about_the_pointer(poster):
    before, readout = box(poster, "Body/b2").bounding_box(), poster.inner_text("#zoom")
    poster.mouse.move(before["x"], before["y"])
    poster.mouse.wheel(0, -200)
    expect(poster.locator("#zoom")).not_to_have_text(readout)
    after = box(poster, "Body/b2").bounding_box()
    assert after["width"] > 1.3 * before["width"]
    assert (after["x"], after["y"]) == pytest.approx((before["x"], before["y"]), abs=2)


def test_search_lists_and_marks_matches_and_goes_to_one(poster):
    poster.keyboard.press("/")
    poster.keyboard.type("unit")
    expect(poster.get_by_role("listbox").get_by_role("option").first).to_contain_text("definition")
    assert {"Unit", "Body/b1", "Body/b2", "Body/deep"} <= set(marked(poster, "match"))
    for key in ("ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        poster.keyboard.press(key)
    assert (marked(poster, "selected"), marked(poster, "match")) == (["Body/b1"], [])
    field = poster.get_by_role("combobox", name="Search")
    field.fill("24x8x8")
    poster.get_by_role("option", name="Concat").click()
    assert marked(poster, "selected") == ["Head/join"]
    field.fill("(nothing")
    expect(poster.get_by_role("status")).to_have_text("No matches")
    field.press("Escape")
    expect(field).to_have_value("")


def test_switching_variant_keeps_the_selection(poster):
    box(poster, "Body/b2").click()
    poster.get_by_role("radio", name="m").check()
    expect(poster).to_have_title("Sample-m")
    expect(box(poster, "Head/gate")).to_be_visible()
    assert rows(poster, "Arguments") == {"out": "32"}
    assert poster.url.endswith("#variant=m&call=body.b2")


def test_the_page_opens_on_the_variant_that_was_asked_for(page, sample_path, tmp_path):
    page.goto(nnspec.load(sample_path, "m").render(tmp_path / "m.html").as_uri())
    expect(page.get_by_role("radio")).to_have_count(2)
    expect(page.get_by_role("radio", name="m")).to_be_checked()


def test_a_copied_link_opens_its_node_and_variant(poster, url):
    poster.context.grant_permissions(["clipboard-read", "clipboard-write"])
    poster.get_by_role("radio", name="m").check()
    box(poster, "Head/gate").click()
    button(poster, "Copy link").click()
    expect(poster.get_by_role("status")).to_have_text("Link copied")
    link = poster.evaluate("navigator.clipboard.readText()")
    assert link == f"{url}#variant=m&call=head.gate"
    poster.goto(f"{url}#")
    poster.reload()
    poster.goto(link)
    expect(box(poster, "Head/gate")).to_have_attribute("aria-pressed", "true")
    poster.reload()
    assert marked(poster, "selected") == ["Head/gate"]


def test_boxes_are_coloured_by_their_share_against_a_scale(poster):
    def fill(name):
        return box(poster, name).locator(".outline").evaluate("e => getComputedStyle(e).fill")

    menu, by_kind = poster.get_by_role("combobox", name="Colour by"), fill("Body/b2")
    menu.select_option(label="FLOPs")
    expect(poster.locator("#scale")).to_contain_text("FLOPs")
    expect(box(poster, "Head/logits").locator(".badge")).to_have_text("8.7%")  # 30,720 of 353,280
    assert len({by_kind, fill("Body/b1"), fill("Body/b2"), fill("Head/flat")}) == 4
    menu.select_option(label="Parameters")
    expect(box(poster, "Head/logits").locator(".badge")).to_have_text("86%")  # 15,370 of 17,890
    menu.select_option(label="Kind")
    expect(poster.locator("#scale")).to_be_hidden()
    assert fill("Body/b2") == by_kind


def download(page, name):
    with page.expect_download() as started:
        button(page, name).click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def test_the_downloaded_svg_is_the_file_that_render_writes(poster, sample_path):
    poster.get_by_role("radio", name="m").check()
    box(poster, "Body/b1").click()
    svg = nnspec.load(sample_path, "m").svg()
    assert download(poster, "Download SVG") == ("sample-m.svg", svg.encode())


def test_the_downloaded_png_is_the_whole_sheet_at_twice_its_size(poster):
    name, data = download(poster, "Download PNG")
    sheet = poster.locator("#sheet > svg")
    size = tuple(2 * int(sheet.get_attribute(side)) for side in ("width", "height"))
    picture = Image.open(BytesIO(data))
    assert (name, picture.size) == ("sample-s.png", size)
    assert picture.getpixel((size[0] - 1, size[1] - 1)) == (255, 255, 255, 255)
    assert picture.convert("L").crop((0, 0, 600, 180)).getextrema()[0] < 40  # the title's ink


def test_a_phone_shows_every_control_and_takes_taps_and_pinches(browser, url):
    with watched_page(browser, reduced_motion="reduce", **PHONE) as page:
        page.goto(url)
        for control in page.locator(
            ":is(header, .toolbar) :is(button, input, select):visible"
        ).all():
            assert inside(control, page.locator("body"))
        assert page.locator("body").bounding_box()["width"] == 375
        expect(page.locator("#details")).to_be_hidden()
        box(page, "Head/logits").tap()
        expect(page.locator("#details")).to_contain_text("A learned linear map")
        assert inside(box(page, "Head/logits"), page.locator("#stage"))
        button(page, "Details").tap()
        expect(page.locator("#details")).to_be_hidden()
        zoom, session = camera(page)[2], page.context.new_cdp_session(page)
        for phase, gap in (("Start", 30), ("Move", 45), ("Move", 60), ("End", 0)):
            points = [{"x": 180 + side * gap, "y": 250, "id": side + 1} for side in (-1, 1) if gap]
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{phase}", "touchPoints": points}
            )
        expect(page.locator("#zoom")).to_have_text(f"{2 * zoom:.0%}")
        assert marked(page, "selected") == ["Head/logits"]


@pytest.mark.parametrize(
    ("name", "look"),
    [
        ("yolo9:t", {}),
        ("eomt:b", {"view": "family", "theme": "dark"}),
        ("yolo9:t", {"panel": "Cells"}),
        ("tiny", {"view": "overview"}),
    ],
    ids=["poster", "family", "panel", "overview"],
)
def test_every_box_of_a_bundled_poster_can_be_selected(page, tmp_path, name, look):
    page.goto(nnspec.load(name).render(tmp_path / "page.html", **look).as_uri())
    selectable = page.locator(".node").evaluate_all(
        """all => all.map(node => {
            node.dispatchEvent(new MouseEvent("click", {bubbles: true}));
            const text = document.querySelector("aside").textContent;
            return node.ariaPressed === "true" && !/undefined|NaN|null|object Object/.test(text);
        })"""
    )
    assert selectable and all(selectable)


def test_a_closed_box_opens_to_show_its_steps(page, load, tmp_path):
    arch = load("""
        inputs: {x: [4]}
        nodes: {a: {op: Wave}, b: {op: ReLU}}
        blocks:
          Wave: {poster: {draw: box}, nodes: {s: {op: Sin}, c: {op: Cos}}}
    """)
    page.goto(arch.render(tmp_path / "closed.html").as_uri())
    box(page, "test/a").click()
    button(page, "Open").click()
    expect(page.locator("#steps .node text[font-weight]")).to_have_text(["Input", "Sin", "Cos"])
    page.keyboard.press("Escape")
    expect(page.locator("#steps .node")).to_have_count(0)
    assert marked(page, "selected") == ["test/a"]
    box(page, "test/b").click()
    expect(button(page, "Open")).to_have_count(0)
