"""Writing strict manifests: UTF-8, one JSON object a line."""

import json
from collections.abc import Collection, Iterable
from itertools import chain, repeat
from secrets import token_hex
from typing import Any

from pipemode.errors import ConfigError
from pipemode.listings.manifest import Row
from pipemode.listings.references import BadReference, References, is_reference
from pipemode.storage.locations import Location

_STRICT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False)
# Some readers would take these for line ends.
_SEPARATORS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_BETWEEN = token_hex(8)
"""No data has it."""


def each_encoded(encoder: json.JSONEncoder, values: Iterable[Any], end: str) -> str:
    """Each value's JSON and then `end`. To start an encoder takes as long as a line does."""
    text = encoder.encode([*chain.from_iterable(zip(values, repeat(_BETWEEN))), None])
    return text.removeprefix("[").removesuffix("null]").replace(f', "{_BETWEEN}", ', end)


def strict_line(row: Row) -> bytes:
    return strict_lines([row])


def strict_lines(rows: Iterable[Row]) -> bytes:
    try:
        text = each_encoded(_STRICT, rows, "\n")
    except ValueError:
        raise ConfigError("a number is too large for JSON", "correct it") from None
    if not text.isascii():
        text = text.translate(_SEPARATORS)
    return text.encode(errors="backslashreplace")


def moved_row(row: Row, references: References, out: Location, used: Collection[str]) -> Row:
    """`row` for the manifest `out`, naming the same objects.

    A faulty reference is an error if its attribute is in `used`, or if none are named.
    """
    for name in filter(is_reference, row):
        try:
            if row[name] not in (None, ""):
                row[name] = references.moved(row[name], out)
        except BadReference:
            if name in used or not used:
                raise
    return row
