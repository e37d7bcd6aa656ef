"""How soon nnspec answers: whole commands, the Python API, large specs and the live preview."""

import random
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
        "render eomt:l -o x.svg",
        "render eomt:l -o x.png",
        "check tiny:s",
        "verify yolo9:t",
        "verify eomt:l",
    ):
        jobs[f"nnspec {line}"] = process(NNSPEC, *line.split(), cwd=folder)
    show("Cold processes", race(jobs), peer)


def live(folder):
    import peer

    import nnspec

    jobs = {"torchview": peer.draw, "nnspec.load().svg()": lambda: nnspec.load("yolo9:t").svg()}
    show("YOLO9-T again, in a live process", race(jobs, 9), "torchview")


def generated_spec(nodes):
    """A network of distinct nodes with forks and joins, from a seed that nothing was tuned to."""
    rng, lines = random.Random(nodes), []
    while len(lines) < nodes:
        n, width = len(lines), rng.randrange(8, 512)
        lines.append(f"n{n}: {{op: Conv2d, out_channels: {width}, kernel_size: 3, padding: 1}}")
        lines.append(f"n{n + 1}: {{op: {rng.choice(['BatchNorm2d', 'ReLU', 'SiLU'])}}}")
        if rng.random() < 0.5:
            lines.append(f"n{n + 2}: {{op: Conv2d, out_channels: {width}, kernel_size: 1}}")
            join = rng.choice(["Add", "Concat, dim: 1"])
            lines.append(f"n{n + 3}: {{op: {join}, from: [n{n}, n{n + 2}]}}")
    return "nnspec: 1\nname: large\ninputs: {x: [3, 32, 32]}\nnodes:\n  " + "\n  ".join(lines)


def scaling(folder):
    for nodes in (1000, 10_000):
        (folder / f"{nodes}.yaml").write_text(generated_spec(nodes))
    for line in ("check", "summary", "compile", "render -o x.svg", "verify"):
        jobs = {
            f"{n:,} nodes": process(NNSPEC, *line.split(), f"{n}.yaml", cwd=folder)
            for n in (10_000, 1000)
        }
        show(f"nnspec {line}", race(jobs, 3), "10,000 nodes")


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
            times = []
            for classes in range(101, 116):
                time.sleep(0.5)
                start = time.perf_counter()
                path.write_text(spec.format(classes))
                # Polled on animation frames, and one more frame lets the browser paint.
                page.wait_for_function(
                    "text => document.querySelector('svg.poster').textContent.includes(text)",
                    arg=f"of {classes} classes",
                )
                page.evaluate("() => new Promise(requestAnimationFrame)")
                times.append(time.perf_counter() - start)
        finally:
            server.terminate()
    print(
        f"\nFrom a save to the redrawn YOLO9-T in Chromium: median {statistics.median(times):.3f} s, most {max(times):.3f} s"
    )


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


def largest(folder):
    lines = (
        "check llama:70b",
        "summary llama:70b",
        "render llama:70b",
        "verify llama:70b",
        "verify tiny:s",
    )
    show(
        "The largest variant",
        race({line: process(NNSPEC, *line.split(), cwd=folder) for line in lines}, 3),
    )
