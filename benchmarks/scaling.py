"""What ten times the nodes, copies, experts or variants cost, in each command.

Start-up would hide the growth, so each run is a fork of a process that has done the imports.
"""

import gc
import multiprocessing
import os
import resource
import tempfile
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from sizes import generated_spec
from timing import Cost

SMALL, LARGE = 100, 1000
MOST_GROWTH = 15
LEAST_MEGABYTES = 1  # the allocator takes memory in pieces of this size
HEAD = "nnspec: 1\nname: large\n"
LAYER = """blocks:
  Layer:
    params: {width: 8}
    nodes:
      up: {op: Linear, out_features: width}
      act: {op: ReLU}
      down: {op: Linear, out_features: 8}
"""


def repeats(number):
    """Each copy has a width of its own, so none can stand for another."""
    body = f"body: {{op: Layer, repeat: {number}, width: 8 + i}}"
    return f"{HEAD}inputs: {{x: [8]}}\nnodes:\n  {body}\n{LAYER}"


def items(number):
    return f"""{HEAD}inputs: {{x: [{number}, 2]}}
nodes:
  parts: {{op: Unbind, dim: 1}}
  heads: {{op: Linear, each: parts, out_features: 2}}
  joined: {{op: Stack, dim: 1}}
"""


def experts(number):
    return f"""{HEAD}inputs: {{x: [4, 8]}}
nodes:
  scores: {{op: Linear, out_features: {number}}}
  best: {{op: TopK, k: 2, dim: -1}}
  mix: {{op: Layer, from: x, experts: {number}, route: [best.indices, best.values]}}
{LAYER}"""


def variants(number):
    """A tenth as many, since a spec may have 100."""
    rows = "".join(f"  v{index}: {{hidden: {8 + index}}}\n" for index in range(number // 10))
    graph = "inputs: {x: [8]}\nnodes:\n  body: {op: Layer, width: hidden}\n"
    return f"{HEAD}params: {{hidden: 8}}\nvariants:\n{rows}{graph}{LAYER}"


SPECS = {
    "Nodes": generated_spec,
    "`repeat`": repeats,
    "`each`": items,
    "Experts": experts,
    "Variants": variants,
}
WITHOUT_TORCH = (
    *(f"{command} a.yaml" for command in ("check", "summary", "resolve", "compile", "generate")),
    *(f"{command} a.yaml b.yaml" for command in ("diff", "compare")),
    "diff a.yaml b.yaml -o x.svg",
    *(f"render a.yaml -o x.{suffix}" for suffix in ("svg", "html", "dot", "pdf", "png")),
    *(f"render a.yaml --view {view}" for view in ("overview", "family", "figure")),
)
WITH_TORCH = ('build("meta")', "verify a.yaml")


def run(line):
    import nnspec
    from nnspec.cli.commands import app

    if line == 'build("meta")':
        nnspec.load("a.yaml").build("meta")
        return
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        app(line.split(), standalone_mode=False)


def in_fork(line):
    """The CPU time and the further memory that it takes, or `None` if nnspec refuses."""
    from nnspec import NnspecError

    def child():
        memory, start = peak_megabytes(), time.process_time()
        try:
            run(line)
        except NnspecError:
            results.put(None)
        else:
            results.put(Cost(time.process_time() - start, peak_megabytes() - memory))

    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    process = context.Process(target=child)
    process.start()
    process.join()
    if process.exitcode:
        raise RuntimeError(f"{line} failed")
    return results.get()


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def place(folder, spec, number):
    """A new folder with a spec, and for comparisons a slightly larger one."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    (folder / "a.yaml").write_text(spec(number))
    (folder / "b.yaml").write_text(spec(number + 1))
    return chdir(folder)


def cell(small, large):
    if small is None or large is None:
        return "refused"
    slower = large.seconds / small.seconds
    larger = max(large.megabytes, LEAST_MEGABYTES) / max(small.megabytes, LEAST_MEGABYTES)
    text = f"{slower:.1f}, {larger:.1f} ({large.seconds:.2f} s)"
    return f"**{text}**" if max(slower, larger) > MOST_GROWTH else text


def scaling(folder):
    gc.set_threshold(250_000)  # as the command line does
    print(f"\nFrom {SMALL} to {LARGE:,}: the growth of CPU time, of memory, and the larger's time")
    print(f"\n| Command | {' | '.join(SPECS)} |\n|---|{'--:|' * len(SPECS)}")
    for line in (*WITHOUT_TORCH, *WITH_TORCH):
        with place(folder, repeats, 2):
            run(line)
        gc.freeze()
        cells = []
        for spec in SPECS.values():
            costs = []
            for number in (SMALL, LARGE):
                with place(folder, spec, number):
                    costs.append(in_fork(line))
            cells.append(cell(*costs))
        label = line.replace(" a.yaml", "").replace(" b.yaml", "")
        print(f"| `{label}` | {' | '.join(cells)} |", flush=True)
