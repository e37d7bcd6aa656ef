"""Finds things on the interactive page, and reads its state as the browser shows it."""


def box(page, name):
    return page.locator(f'[data-node="{name}"]')


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def marked(page, mark):
    """The ids of the boxes and panels that have a mark."""
    found = page.locator(f"#sheet .{mark}")
    return sorted(found.evaluate_all("all => all.map(e => e.dataset.node ?? e.dataset.panel)"))


def rows(page, section):
    """A section of the inspector, as a dict."""
    part = page.locator(f'[data-section="{section}"]')
    names, values = (part.locator(tag).all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def camera(page):
    """The sheet's left, top and zoom on the screen."""
    return page.locator("#sheet > svg").evaluate(
        "svg => { const r = svg.getBoundingClientRect();"
        " return [r.x, r.y, r.width / svg.width.baseVal.value]; }"
    )


def inside(inner, outer):
    a, b = inner.bounding_box(), outer.bounding_box()
    return all(
        b[start] <= a[start] and a[start] + a[size] <= b[start] + b[size]
        for start, size in (("x", "width"), ("y", "height"))
    )
