"""Standard output holds nnspec's answer alone, with nothing in it that a terminal would obey."""

from __future__ import annotations

import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from nnspec.core.diagnostics import visible_lines

STDOUT, STDERR = 1, 2


class _Escaping(io.TextIOWrapper):
    def write(self, text: str, /) -> int:
        super().write(visible_lines(text))
        return len(text)


def set_up() -> None:
    """Standard error is not filtered, because progress bars need their control characters."""
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(errors="backslashreplace")
    if sys.stdout is None:
        sys.exit("error: standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding
        sys.stdout = _Escaping(sys.stdout.buffer, encoding, "backslashreplace", line_buffering=True)


def discard_output() -> None:
    """After a failed write, or Python would try it again on exit and print a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT)


QUIET_SECONDS = 8


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """For the user's code. Moving the descriptor also catches the programs that it starts."""
    sys.stdout.flush()
    saved = os.dup(STDOUT)
    os.dup2(STDERR, STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, STDOUT)
        os.close(saved)


@contextmanager
def progress_shown() -> Iterator[None]:
    """Tells each stage of the work on standard error, once it has taken a while."""
    import logging

    start, logger = time.monotonic(), logging.getLogger("nnspec")
    handler, level = logging.StreamHandler(sys.stderr), logger.level
    handler.setFormatter(logging.Formatter("... %(message)s"))
    handler.addFilter(lambda _: time.monotonic() - start > QUIET_SECONDS)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
