"""Bytes into text."""

import codecs
import io
import re
from typing import Any

UNDECODED = re.compile("[\ud800-\udfff]")
"""Stands in the text for a byte that is not valid, so that a reader can name its line."""

_MARKS = {
    "utf-8-sig": codecs.BOM_UTF8,
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),  # First, as one begins like UTF-16's.
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


def open_text(
    file: Any, encoding: str = "utf-8", errors: str = "surrogateescape", newline: str | None = None
) -> io.TextIOWrapper:
    """A buffered binary file as text, in `encoding` unless a byte order mark names another."""
    marked = (name for name, marks in _MARKS.items() if file.peek(4).startswith(marks))
    return io.TextIOWrapper(file, next(marked, encoding), errors, newline)
