"""The path of calls, in the panels, the inspector, the address, the history and search."""

import re

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, watched_page
from support.pages import box, button, camera, inside, marked, rows

import nnspec


@pytest.fixture(scope="module")
def address_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")

    def address(spec):
        file = folder / f"{spec.replace(':', '-')}.html"
        return (file if file.exists() else nnspec.load(spec).render(file)).as_uri()

    return address


@pytest.fixture
def show(page, address_of):
    page.emulate_media(reduced_motion="reduce")
    return lambda spec, fragment="": page.goto(f"{address_of(spec)}#{fragment}")


def expect_path(page, path):
    expect(page.get_by_role("navigation", name="Path of calls")).to_have_text(path)
    expect(page).to_have_url(re.compile(f"&(call|inside)={re.escape(path)}$"))


def test_a_definition_shows_the_shapes_of_the_call_that_led_to_it(page, show):
    show("yolo9:t")
    first = box(page, "RepNCSPELAN/cv1")
    for_all_calls = first.locator("text").all_text_contents()
    box(page, "Backbone/b3").click()
    button(page, "Go to definition").click()
    expect_path(page, "backbone.b3")
    expect(first).to_contain_text("64 × 80 × 80")
    expect(page.locator('[data-panel="RepNCSPELAN"] .path')).to_have_text("backbone.b3")
    expect(page.locator(".description")).to_have_text("Part width: 64.")
    assert rows(page, "Inputs") == {"x": "64 × 80 × 80"}
    first.click()
    expect_path(page, "backbone.b3.cv1")
    page.get_by_role("navigation").get_by_role("button", name="b3").click()
    assert marked(page, "selected") == ["Backbone/b3"]
    page.keyboard.press("Escape")
    expect(first.locator("text")).to_have_text(for_all_calls)
    expect(first).to_contain_text("channels")


def test_a_jump_from_a_repeat_enters_the_copy_that_has_that_definition(page, show):
    show("resnet:r18")
    box(page, "ResNetBackbone/c4").click()
    button(page, "Go to BasicBlock").click()
    panel = page.locator(".panel.selected")
    expect(panel.locator(".node").first).to_contain_text("256 × 14 × 14")
    panel.locator(".node").first.click()
    assert rows(page, "Shape") == {"x": "256 × 14 × 14"}
    panel = page.locator(".panel:has(.selected)")
    panel.locator(".node").nth(1).click()
    expect_path(page, "backbone.c4.1.conv1")
    expect(page.locator("#back")).to_contain_text("(C4)")


def test_a_change_of_variant_keeps_the_call_and_going_back_keeps_the_variant(page, show):
    show("yolo9:t", "call=backbone.b5")
    page.keyboard.press("d")
    page.get_by_role("radio", name="c").check()
    assert rows(page, "Inputs") == {"x": "512 × 20 × 20"}
    expect(page.locator(".panel.selected .node").first).to_contain_text("512 × 20 × 20")
    page.locator("#back").click()
    expect(box(page, "Backbone/b5")).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_role("radio", name="c")).to_be_checked()
    assert page.url.endswith("#variant=c&call=backbone.b5")


def test_d_goes_to_the_definition_that_this_call_has(page, show):
    show("eomt:s", "call=guided")
    for name in ("block", "attention"):
        page.keyboard.press("d")
        page.locator(f'.panel.selected [data-node$="/{name}"]').click()
    page.keyboard.press("d")
    expect_path(page, "guided.0.block.attention")
    expect(page.locator("#subject h2")).to_have_text("Joint masked self-attention")


def test_a_chosen_call_lasts_through_a_link_a_jump_and_the_next_box(page, show):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    show("yolo9:t", "node=RepNCSPELAN/cv1")
    menu = page.get_by_role("combobox", name="Call")
    menu.select_option(index=3)
    expect_path(page, "neck.n4.cv1")
    button(page, "Copy link").click()
    expect(button(page, "Link copied")).to_be_visible()
    link = page.evaluate("navigator.clipboard.readText()")
    button(page, "Go to definition").click()
    expect_path(page, "neck.n4.cv1")
    page.go_back()
    expect(box(page, "RepNCSPELAN/cv1")).to_have_attribute("aria-pressed", "true")
    expect(menu).to_have_value("neck.n4.cv1")
    page.locator('[data-section="Feeds"] button').click()
    expect(menu).to_have_value(re.compile(r"neck\.n4\.(?!cv1)"))
    page.goto("about:blank")
    page.goto(link)
    expect(menu).to_have_value("neck.n4.cv1")
    assert rows(page, "Inputs") == {"x": "224 × 40 × 40"}


@pytest.mark.parametrize("spec", ["yolo9:t", "eomt:s"])
def test_search_finds_the_paths_that_summary_prints(page, show, spec):
    show(spec)
    paths = [row["path"] for row in nnspec.load(spec).summary(3)["nodes"]]
    unfound = page.locator("#search").evaluate(
        """(field, paths) => paths.filter(path => {
            field.value = path;
            field.dispatchEvent(new Event("input"));
            return !document.querySelector("#results li");
        })""",
        paths[::3],
    )
    assert len(paths) > 50 and unfound == []


def test_search_goes_to_the_call_that_a_path_names(poster):
    field = poster.get_by_role("combobox", name="Search")
    field.fill("body.b")
    expect(poster.locator("#results small")).to_contain_text(["body.b1:", "body.b2:"])
    field.fill("body.deep.1.conv")
    field.press("Enter")
    expect_path(poster, "body.deep.1.conv")
    assert rows(poster, "Inputs") == {"tensor": "8 × 8 × 8"}
    expect(poster.locator("#call :checked")).to_contain_text("body.deep.0-1.conv")


def test_keys_work_after_a_click_on_a_control(poster):
    box(poster, "Body/b2").click()
    button(poster, "Read at 100%").click()
    x, y, _ = camera(poster)
    poster.keyboard.press("ArrowUp")
    assert camera(poster) == [x, y + 80, 1]
    poster.get_by_role("radio", name="m").click()
    poster.keyboard.press("d")
    assert marked(poster, "selected") == ["Unit"]
    button(poster, "Zoom in").click()
    poster.keyboard.press("Backspace")
    expect(box(poster, "Body/b2")).to_have_attribute("aria-pressed", "true")
    zoom = camera(poster)[2]
    button(poster, "Zoom out").focus()
    poster.keyboard.press("Enter")
    assert camera(poster)[2] == pytest.approx(zoom / 1.3, rel=1e-3)


def test_a_double_click_on_back_does_not_jump_in_again(poster):
    box(poster, "Body/b2").dblclick()
    at = poster.locator("#back").bounding_box()
    poster.mouse.click(at["x"] + 20, at["y"] + 10)
    expect(poster.locator("#back")).to_be_hidden()
    poster.mouse.down(click_count=2)
    poster.mouse.up(click_count=2)
    assert marked(poster, "selected") == ["Body/b2"]


def test_a_link_to_nothing_says_so_over_the_whole_poster(poster, url):
    for fragment, said in {
        "variant=xl": "There is no variant xl here, so this is s.",
        "call=body.deep.2": "Sample-s has no body.deep.2.",
        "node=Body/b9": "Sample-s has no Body/b9.",
        "inside=constructor": "Sample-s has no constructor.",
        "panel=__proto__": "Sample-s has no __proto__.",
        'node="]%E0%A4': 'Sample-s has no "]',
    }.items():
        poster.goto(f"{url}#{fragment}")
        expect(poster.get_by_role("alert")).to_contain_text(said)
        expect(poster.locator("#subject h2")).to_have_text("Sample-s")
    poster.goto(f"{url}#variant=m&node=Head/gate")
    expect(poster.get_by_role("alert")).to_be_hidden()
    poster.get_by_role("radio", name="s").check()
    expect(poster.get_by_role("alert")).to_contain_text("Sample-s has no head.gate.")


def is_uncovered(locator):
    return locator.evaluate(
        """target => {
            const r = target.getBoundingClientRect();
            return [0.15, 0.85].every(x => [0.15, 0.85].every(y =>
                target.contains(document.elementFromPoint(r.x + x * r.width, r.y + y * r.height))));
        }"""
    )


@pytest.mark.parametrize("size", [(375, 667), (667, 375), (844, 390)], ids=str)
def test_on_a_phone_a_jump_can_be_read_and_nothing_covers_the_selection(browser, address_of, size):
    phone = PHONE | {"viewport": {"width": size[0], "height": size[1]}}
    with watched_page(browser, reduced_motion="reduce", **phone) as page:
        page.goto(address_of("yolo9:t"))
        box(page, "Backbone/spp").tap()
        assert 12 * camera(page)[2] >= 10 and is_uncovered(box(page, "Backbone/spp"))
        button(page, "Go to definition").tap()
        assert 12 * camera(page)[2] >= 10 and is_uncovered(box(page, "SPPELAN/in-x"))
        page.get_by_role("combobox", name="Search").fill("head")
        page.keyboard.press("Enter")  # the widest panel
        first = page.locator(".panel.selected .node").first
        assert 12 * camera(page)[2] >= 10 and is_uncovered(first)
        first.tap()
        page.set_viewport_size({"width": size[1], "height": size[0]})
        expect(page.locator(".node.selected")).to_be_in_viewport(ratio=1)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        assert is_uncovered(page.locator(".node.selected"))


def test_every_variant_can_be_reached_beside_a_long_title(page, load, tmp_path):
    names = [f"variant-{n}" for n in range(6)]
    arch = load(f"""
        title: {"A long title " * 8}{{variant}}
        variants: {{{", ".join(f"{name}: {{n: {n + 1}}}" for n, name in enumerate(names))}}}
        inputs: {{x: [4]}}
        nodes: {{a: {{op: Linear, out_features: n}}}}
    """)
    page.set_viewport_size({"width": 1920, "height": 800})
    page.goto(arch.render(tmp_path / "long.html").as_uri())
    assert all(map(is_uncovered, page.get_by_role("radio").all()))
    expect(page.get_by_role("radio")).to_have_count(6)
    menu = page.get_by_role("combobox", name="Variant")
    for width, height, name in ((768, 1024, names[5]), (375, 667, names[4]), (667, 375, names[3])):
        page.set_viewport_size({"width": width, "height": height})
        menu.select_option(name)
        expect(page).to_have_title(re.compile(f"{name}$"))
        for control in page.locator("header :is(button, input, select):visible").all():
            assert inside(control, page.locator("body")) and is_uncovered(control)
