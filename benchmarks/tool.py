"""How soon nnspec answers: whole commands, the Python API and the live preview."""

import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from timing import NNSPEC, process, race, show


def commands(folder):
    peer = "torchview draws libreyolo's YOLO9-T"
    jobs = {peer: process(sys.executable, Path(__file__).with_name("peer.py"))}
    for line in (
        "check yolo9:t",
        "summary yolo9:t",
        "compile yolo9:t",
        "diff yolo9:t yolo9-p2:t",
        *(f"render yolo9:t -o x.{suffix}" for suffix in ("svg", "png", "pdf", "html", "dot")),
        "verify yolo9:t",
        "check deepseek:v3",
        "render deepseek:v3 -o x.svg",
        "list",
        "schema",
    ):
        jobs[f"nnspec {line}"] = process(NNSPEC, *line.split(), cwd=folder)
    show("Cold processes", race(jobs), peer)


def live(folder):
    import peer

    import nnspec

    jobs = {"torchview": peer.draw, "nnspec.load().svg()": lambda: nnspec.load("yolo9:t").svg()}
    show("YOLO9-T again, in a live process", race(jobs, 15), "torchview")
    show("The stages of that", race(stages("yolo9:t"), 15, in_order=True))


def stages(name):
    """Each job takes what the one before it left."""
    from nnspec.compiler.language.loader import load_spec, locate
    from nnspec.compiler.resolve import resolve
    from nnspec.renderers.layout.sheet import lay_out
    from nnspec.renderers.poster.views import poster_of
    from nnspec.renderers.svg import draw_svg

    (path, variant), made = locate(name), {}

    def count_variants():
        made["variants"] = made["model"].siblings()
        return [(model.parameters, model.flops) for model in made["variants"]]

    return {
        "parse": lambda: made.update(spec=load_spec(path)),
        "check": lambda: made.update(model=resolve(made["spec"], variant)),
        "check and count the variants, for the table": count_variants,
        "panels": lambda: made.update(poster=poster_of(made["model"])),
        "layout": lambda: made.update(sheet=lay_out(made["poster"])),
        "SVG": lambda: draw_svg(made["sheet"]),
    }


POSTERS = ("svg.poster", "svg.poster:not([aria-busy])")  # a draft is busy
# Polled on animation frames. A task that is queued in one runs when it has been painted.
PAINTED = """([selector, text]) => new Promise(function poll(done) {
    const shown = () => document.querySelector(selector)?.textContent.includes(text);
    requestAnimationFrame(() => (shown() ? setTimeout(done) : poll(done)));
})"""


def preview(folder):
    from playwright.sync_api import sync_playwright

    path = folder / "live.yaml"
    spec = "extends: yolo9\nname: live\nparams: {{classes: {}}}\n"
    path.write_text(spec.format(80))
    command = [NNSPEC, "serve", f"{path}:t", "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as driver,
    ):
        try:
            page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(re.search(r"http\S+", server.stdout.readline())[0])
            times = {"the redrawn poster": [], "its table, inspector and problems": []}
            for classes in range(101, 116):
                time.sleep(0.5)
                start = time.perf_counter()
                path.write_text(spec.format(classes))
                for found, selector in zip(times.values(), POSTERS, strict=True):
                    page.evaluate(PAINTED, [selector, f"of {classes} classes"])
                    found.append(time.perf_counter() - start)
        finally:
            server.terminate()
    print("\nFrom a save of YOLO9-T, in Chromium, to")
    for name, found in times.items():
        print(f"  {name}: median {statistics.median(found):.3f} s, most {max(found):.3f} s")
    show("The server's stages", race(preview_stages(path), 15, in_order=True))


def preview_stages(path):
    from nnspec.compiler.language.loader import load_spec
    from nnspec.compiler.resolve import check, resolve
    from nnspec.renderers.page import draft_data, page_data

    made = {}
    return {
        "parse": lambda: made.update(spec=load_spec(path)),
        "check the variant on show": lambda: made.update(model=resolve(made["spec"], "t")),
        "draw the draft": lambda: draft_data(made["model"], "poster", None, "light", list("tsmc")),
        "check the other variants": lambda: made.update(checked=check(made["spec"])),
        "draw it all, with the page's data": lambda: page_data(made["model"], all_variants=False),
    }


def building(folder):
    from libreyolo.models.eomt.nn import LibreEoMTNet
    from libreyolo.models.yolo9.nn import LibreYOLO9Model

    import nnspec

    for spec, reference in (
        ("yolo9:t", lambda: LibreYOLO9Model("t")),
        ("eomt:s", lambda: LibreEoMTNet("s")),
    ):
        jobs = {
            "the reference's constructor": reference,
            "arch.build()": nnspec.load(spec).build,
            "nnspec.load(spec).build()": lambda spec=spec: nnspec.load(spec).build(),
        }
        show(f"Building {spec}", race(jobs, 7), "the reference's constructor")


def exporting(folder):
    specs = ("yolo9:t", "yolo9:c", "eomt:s", "eomt:l")
    jobs = {
        f"nnspec export {s}": process(NNSPEC, "export", s, "-o", "x.onnx", cwd=folder)
        for s in specs
    }
    show("Exporting to ONNX, in a cold process", race(jobs, 1, warm_up=False))
