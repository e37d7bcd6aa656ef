"""Imports each model in a process of its own, and prints a table."""

import argparse
import gc
import importlib
import json
import os
import warnings
from functools import partial
from pathlib import Path

from sweep.isolation import isolated
from sweep.sets import SETS
from sweep.tables import line, table

# What every child would otherwise import for itself.
PRELOADED = ["nnspec.imported", "nnspec.importing.pipeline", "nnspec.renderers.formats"]
PRELOADED += ["torch._dynamo", "torchvision"]
PRELOADED_FOR = {
    "transformers": ["transformers.models.llama.modeling_llama"],
    "diffusers": ["diffusers.models.unets"],
}


def _options(arguments):
    parser = argparse.ArgumentParser("run.py sweep", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"sets ({', '.join(SETS)}) or models (timm/resnet); default: all")
    add("--log", type=Path, help="a JSON line for each model; those that it has are not run again")
    add("--again", choices=["failed", "all"], help="run these models of the log again")
    add("--strict", action="store_true", help="stop at the first thing that would be opaque")
    add("--checks", action="store_true", help="compare on fresh inputs, and verify the original")
    add("--specs", type=Path, help="a folder to write the specs to")
    add("--seconds", type=int, default=300, help="CPU time for each model")
    add("--gigabytes", type=int, default=10, help="memory for each model")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name.partition("/")[0] not in SETS]:
        parser.error(f"{unknown[0]} is in no set")
    return options


def sweep(folder, *arguments):
    options = _options(arguments)
    os.environ |= {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    warnings.simplefilter("ignore")
    runner, sets = _Runner(options, folder), {}
    for name in options.names or SETS:
        group, _, member = name.partition("/")
        rows = sets.setdefault(group, [])
        members = SETS[group].members()  # which also imports the package, once for all children
        for module in (*PRELOADED, *PRELOADED_FOR.get(group, ())):
            importlib.import_module(module)
        for chosen in [member] if member else members:
            rows.append(runner.row(f"{group}/{chosen}"))
            if sum(row["runs"] for row in rows) == SETS[group].drawn:
                break
    print(f"\n{table(sets)}")


class _Runner:
    def __init__(self, options, folder):
        self.options, self.folder = options, folder
        self.log = options.log or folder / "sweep.jsonl"
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        self.known = {row["name"]: row for row in map(json.loads, lines)}  # the last line counts
        self.specs = options.specs and options.specs.resolve()
        if self.specs:
            self.specs.mkdir(parents=True, exist_ok=True)

    def row(self, name):
        from sweep.measuring import measure

        options, row = self.options, self.known.get(name)
        if row is None or self._is_stale(row):
            job = partial(measure, name, options.strict, options.checks, self.specs)
            gc.freeze()  # or each child's collector walks, and so copies, all that was imported
            row = {"name": name} | isolated(job, options.seconds, options.gigabytes, self.folder)
            with self.log.open("a") as log:
                print(json.dumps(row), file=log)
        print(line(row), flush=True)
        return row

    def _is_stale(self, row):
        if self.options.again == "failed":
            return row["runs"] and not (row.get("whole") and row.get("drawn"))
        return self.options.again == "all"
