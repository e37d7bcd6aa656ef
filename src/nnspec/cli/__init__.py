"""The command line. Each command imports what it needs, because start-up is most of its time.

The commands are grouped by what they are for, and `commands` lists them. `options` holds what
several take, `reports` prints diagnostics, and `streams` guards standard output.
"""

import atexit
import gc
import sys


def main() -> None:
    # Imports and runs make many small objects and next to no garbage, so this comes first.
    gc.set_threshold(250_000)
    from nnspec.cli import streams
    from nnspec.cli.commands import app
    from nnspec.core.diagnostics import DiagnosticError, NnspecError, visible

    streams.set_up()
    atexit.register(gc.freeze)  # spares the last collection, which would only delay the exit
    try:
        app(prog_name="nnspec")
    except NnspecError as error:
        sys.exit(str(error) if isinstance(error, DiagnosticError) else f"error: {error}")
    except OSError as error:  # such as a full disk under standard output
        streams.discard_output()
        place = f"{visible(error.filename)}: " if error.filename else ""
        sys.exit(f"error: {place}{visible(error.strerror or error)}")
