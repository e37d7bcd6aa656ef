"""A spec's lines without its comments, which are the author's own and not for publishing."""

from __future__ import annotations

from functools import lru_cache

import yaml

from nnspec.core import limits
from nnspec.core.diagnostics import Source


@lru_cache(maxsize=limits.FILES)
def uncommented(source: Source) -> list[str]:
    """Each line keeps its number. Only the scanner knows whether a `#` is inside a value."""
    ends: dict[int, int] = {}  # for each line, the column at which its last token stops
    for token in yaml.scan(source.data, Loader=yaml.CBaseLoader):
        start, end = token.start_mark, token.end_mark
        assert start and end
        if start.index == end.index:
            continue
        ends |= {line: len(source.line(line + 1)) for line in range(start.line, end.line)}
        ends[end.line] = end.column
        if isinstance(token, yaml.ScalarToken) and token.style in ("|", ">"):
            header = source.line(start.line + 1)[start.column :].split()[0].partition("#")[0]
            ends[start.line] = start.column + len(header)  # the token spans a comment there
    return [line[: ends.get(number, 0)].rstrip() for number, line in enumerate(source.lines)]
