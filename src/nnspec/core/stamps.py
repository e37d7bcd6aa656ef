"""The stamp by which nnspec knows a file that it wrote, and that nobody has edited since.

A stamp holds the digest of the rest of its file, in a place that readers of the format ignore.
The format is told by the content, since a link or `-o` can give a file any name.
"""

from __future__ import annotations

import re
import zlib

_WORDS = b"Written by nnspec; digest "
_STAMP = re.compile(re.escape(_WORDS) + rb"[0-9a-f]{16}")
_PNG, _JPEG, _WEBP = b"\x89PNG", b"\xff\xd8", b"RIFF"


def stamped(content: bytes) -> bytes:
    """Takes a PNG, a JPEG, a WebP, an SVG, a JSON object, or text that has `#` comments."""
    import hashlib  # it loads OpenSSL, which `check` has no use for

    stamp = _WORDS + hashlib.sha256(with_unix_lines(content)).hexdigest()[:16].encode()
    position, piece = _placed(content, stamp)
    return _with_true_size(content[:position] + piece + content[position:])


def is_stamped(data: bytes) -> bool:
    """Whether stamping the rest of `data` would give `data` again."""
    data = with_unix_lines(data)
    stamps = list(_STAMP.finditer(data))
    if not stamps:
        return False
    # The content may quote the words too, so take the match on the stamp's own side.
    match = stamps[0] if data.startswith((_JPEG, b"{")) else stamps[-1]
    _, piece = _placed(data, match[0])
    start = match.start() - piece.index(match[0])
    rest = _with_true_size(data[:start] + data[start + len(piece) :])
    return stamped(rest) == data


def with_unix_lines(data: bytes) -> bytes:
    """Undoes what git may do to the line ends of text."""
    return data if data.startswith((_PNG, _JPEG, _WEBP)) else data.replace(b"\r\n", b"\n")


def _placed(content: bytes, stamp: bytes) -> tuple[int, bytes]:
    """Where the stamp goes, and its form there."""
    if content.startswith(_PNG):  # a text chunk, before the 12 bytes of the closing one
        text = b"Comment\0" + stamp
        chunk = b"tEXt" + text
        return len(content) - 12, len(text).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    if content.startswith(_JPEG):  # a comment, after the JFIF segment, which must come first
        return 4 + int.from_bytes(content[4:6]), b"\xff\xfe" + (2 + len(stamp)).to_bytes(2) + stamp
    if content.startswith(_WEBP):  # RIFF's comment chunk, whose even length needs no padding
        return len(content), b"ICMT" + len(stamp).to_bytes(4, "little") + stamp
    if content.startswith(b"{"):
        return 1, b'"$comment": "%s",' % stamp
    if content.startswith(b"<"):
        return len(content), b"<!-- %s -->\n" % stamp
    return len(content), b"\n\n# %s\n" % stamp  # formatters want two blank lines after a function


def _with_true_size(data: bytes) -> bytes:
    """A WebP file opens with its own size."""
    if not data.startswith(_WEBP):
        return data
    return _WEBP + max(0, len(data) - 8).to_bytes(4, "little") + data[8:]
