"""Times things side by side. Rounds are interleaved, so that drift affects every entry alike."""

import gc
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

NNSPEC = str(Path(sys.executable).with_name("nnspec"))


class Cost(NamedTuple):
    seconds: float
    megabytes: float = 0


def process(*command, cwd=None):
    """A job that runs a cold process, and gives its peak memory."""

    def job():
        child = subprocess.Popen(list(map(str, command)), cwd=cwd, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise RuntimeError(f"{command} failed")
        return Cost(0, usage.ru_maxrss / 1024)

    return job


def race(
    jobs, rounds=5, warm_up=True, tidy=False, in_order=False, clock=time.perf_counter, before=None
):
    """The median cost of each job, after a round that warms the disk cache.

    The order is shuffled, since a job pays for the caches and memory that the last one left.
    With `tidy`, no job pays for collecting the garbage of the one before it. `before` is given each
    job ahead of its turn, and is not timed.
    """
    costs, order, rng = {name: [] for name in jobs}, list(jobs.items()), random.Random(0)
    for _ in range(rounds + warm_up):
        for name, job in order if in_order else rng.sample(order, len(order)):
            if tidy:
                gc.collect()
            if before:
                before(job)
            start = clock()
            result = job()
            memory = result.megabytes if isinstance(result, Cost) else 0
            costs[name].append((clock() - start, memory))
    return {
        name: Cost(*map(statistics.median, zip(*found[warm_up:], strict=True)))
        for name, found in costs.items()
    }


def show(title, costs, baseline=None):
    print(f"\n{title}")
    for name, cost in costs.items():
        ratio = f"{costs[baseline].seconds / cost.seconds:7.2f}×" if baseline else ""
        memory = f"{cost.megabytes:7.0f} MB" if cost.megabytes else ""
        print(f"  {name:<52}{cost.seconds:9.3f} s{memory}{ratio}", flush=True)
