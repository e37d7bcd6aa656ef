"""Runs the benchmarks that are named, or all of them. Use an idle machine."""

import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

import tool
from against import against, against_large
from checkpoints import checkpoints
from configs import configs
from importing import importing, importing_large
from models import models, runtimes
from photos import photos
from scaling import scaling
from sequences import sequences
from sizes import calls, sizes
from sweep.command import sweep

JOBS = (
    *(tool.cold_svg, tool.commands, tool.live, tool.params, sizes, calls, scaling),
    *(tool.preview, tool.building),
    *(models, runtimes, sequences, checkpoints, photos, tool.exporting),
    *(against, against_large, importing, importing_large, configs, sweep),
)
BENCHMARKS = {job.__name__: job for job in JOBS}

if __name__ == "__main__":
    names = sys.argv[1:] or list(BENCHMARKS)
    options = []
    if names[0] in ("sweep", "configs"):  # the only ones that take any
        names, options = names[:1], names[1:]
    if not set(names) <= BENCHMARKS.keys():
        sys.exit(f"the benchmarks are: {', '.join(BENCHMARKS)}")
    # pip compiles what it installs, the peers included, but not a checkout in editable mode.
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)
    if len(names) > 1:
        # A process each, since a child's peak memory starts from its parent's.
        for name in names:
            subprocess.run([sys.executable, __file__, name], check=True)
    else:
        with tempfile.TemporaryDirectory() as folder:
            BENCHMARKS[names[0]](Path(folder), *options)
