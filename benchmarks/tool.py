"""How soon nnspec answers: whole commands, the Python API and the live preview."""

import re
import shutil
import statistics
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

from scaling import items
from sizes import first_load
from timing import NNSPEC, process, race, show

PEER = "torchview draws libreyolo's YOLO9-T"
PEER_SCRIPT = Path(__file__).with_name("peer.py")


def cold_svg(folder):
    (folder / "each.yaml").write_text(items(4096))
    jobs = {PEER: process(sys.executable, PEER_SCRIPT)}
    for line in ("yolo9:t -o x.svg", "each.yaml -o each.svg", "each.yaml -o each.html"):
        jobs[f"nnspec render {line}"] = process(NNSPEC, "render", *line.split(), cwd=folder)
    show("Cold processes; each.yaml has 4,096 copies of a layer", race(jobs), PEER)


def commands(folder):
    jobs = {PEER: process(sys.executable, PEER_SCRIPT)}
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
    show("Cold processes", race(jobs), PEER)


def live(folder):
    import peer

    jobs = {"torchview": peer.draw, "nnspec.load().svg()": lambda: first_load("yolo9:t").svg()}
    show("YOLO9-T again, in a live process", race(jobs, 15), "torchview")
    show("The stages of that", race(stages("yolo9:t"), 15, in_order=True))


SWEEPS = (
    ("yolo9:t", "classes", 100, 1),
    ("yolo9:t", "w3", 64, 8),
    ("yolo9:t", "height", 320, 32),  # it reaches every block
    ("resnet:r50", "classes", 100, 1),
    ("vit:s16", "width", 96, 96),
    ("llama:70b", "depth", 10, 1),
)


def params(folder):
    """A sweep over one param, against loads that each start afresh."""
    import nnspec

    def step(load, spec, param, values, use):
        return lambda: use(load(spec, **{param: next(values)}))

    uses = {"Count": lambda arch: (arch.parameters, arch.flops), "Draw": lambda arch: arch.svg()}
    print(f"\n| Milliseconds, afresh and in a sweep | {' | '.join(uses)} |\n|---|--:|--:|")
    for spec, param, start, stride in SWEEPS:
        cells = []
        for use in uses.values():
            # Not interleaved, since starting afresh forgets what the sweep keeps.
            afresh, swept = (
                race({"": step(load, spec, param, count(start, stride), use)}, 11)[""].seconds
                for load in (first_load, nnspec.load)
            )
            cells.append(f"{1000 * afresh:.1f}, {1000 * swept:.1f} ({afresh / swept:.1f}×)")
        print(f"| `{spec}`, `{param}` | {' | '.join(cells)} |", flush=True)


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
            "nnspec.load(spec).build()": lambda spec=spec: first_load(spec).build(),
        }
        show(f"Building {spec}", race(jobs, 7), "the reference's constructor")


def exporting(folder):
    specs = ("yolo9:t", "yolo9:c", "eomt:s", "eomt:l")
    jobs = {
        f"nnspec export {s}": process(NNSPEC, "export", s, "-o", "x.onnx", cwd=folder)
        for s in specs
    }
    show("Exporting to ONNX, in a cold process", race(jobs, 1, warm_up=False))
