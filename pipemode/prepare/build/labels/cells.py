"""What a cell's text means: a number, a list, a moment, a file's name or a word."""

import math
import re
from contextlib import suppress
from datetime import datetime, timezone
from decimal import Decimal
from typing import Any

from pipemode.errors import ConfigError
from pipemode.listings.lenient_json import Malformed, depth_limit, parse
from pipemode.listings.suffixes import IMAGES, VIDEOS, suffix
from pipemode.wording import excerpt

SINCE_1970 = 1e9
"""A time from here up is a date, and does not count from a recording's start."""

_WHOLE = re.compile(r"[+-]?[0-9]{1,100}")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_NUMBERLIKE = re.compile(r"[-+(\u2212$€£]*[\d.,'\u2019\s]*\d[\d.,;'\u2019\s]*[-)%$€£]*")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]+)?")
_FORMULA = re.compile(r'="(.*)"')
_NO_VALUE = {"nan", "n/a", "#n/a", "null", "#value!", "#ref!", "#div/0!", "#name?", "inf", "-inf"}
_CLOCK = re.compile(r"(?:([0-9]{1,9}):)?([0-9]{1,9}):([0-9]{1,2}(?:[.,][0-9]+)?)")
_TIMECODE = re.compile(r"([0-9]{1,2})[:;]([0-9]{2})[:;]([0-9]{2})([:;])([0-9]{2,3})")
_CLASS_LIST = re.compile(r"[0-9]{1,9}(?:,[0-9]{1,9}){2,}")
_SPELT = re.compile(r"[+-]?[0-9]{1,40}(?:[.,][0-9]{0,40})?(?:[eE][+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[,'\u2019\s][0-9]{3}){1,9}")
_PLAIN = re.compile(r"-?[0-9]{1,100}(?:\.[0-9]{1,100})?")
_SPACING = re.compile(r"[\W_]+")
_MEDIA = IMAGES | VIDEOS


def folded(name: str) -> str:
    """A column's name without what people vary: case, spaces, hyphens and underscores."""
    return _SPACING.sub("", name.casefold())


def is_file(cell: Any) -> bool:
    return isinstance(cell, str) and suffix(cell) in _MEDIA


def is_still(cell: str) -> bool:
    return suffix(cell) in IMAGES - {"gif", "apng"}


def is_numeric(cell: str) -> bool:
    """Whether it is meant as a number or a list, even if `cell_value` would refuse its spelling."""
    plain = _DECIMAL.fullmatch(cell[:200]) or _NUMBERLIKE.fullmatch(cell[:200])
    return bool(plain) or cell.startswith("[") or cell.casefold() in ("true", "false", *_NO_VALUE)


def frame_number(text: str) -> int | Decimal | None:
    """The same for 7, 007, 7.0 and 7e0. It is exact, as a float would round a timestamp."""
    if text[-1:].isalpha():  # It ends as a file's name does.
        return None
    if text.isascii() and text.isdigit() and len(text) < 100:
        return int(text)
    if _GROUPED.fullmatch(text):
        return int(re.sub(r"\D", "", text))
    if not _SPELT.fullmatch(text):
        return None
    number = Decimal(text.replace(",", "."))
    return int(number) if number == int(number) else number.normalize()


def unquoted(cell: Any) -> Any:
    """The number in a JSON string such as "2.5". Anything else is kept, as is the code "007"."""
    if isinstance(cell, str) and len(cell) < 100 and not re.match(r"0[0-9]", cell):
        if cell.casefold() == "nan":
            return None
        if _DECIMAL.fullmatch(text := cell.strip()) and math.isfinite(float(text)):
            return cell_value(text)
    return cell


def is_timecode(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_TIMECODE.fullmatch(cell))


def timecode_frame(cell: str, rate: float) -> int:
    """The number of the frame at 01:02:03:04. A semicolon marks a drop-frame timecode."""
    hours, minutes, seconds, mark, frame = _TIMECODE.findall(cell)[0]
    if int(frame) >= (nominal := round(rate)):
        cause = f"the timecode {cell} counts more frames than the {nominal} in a second"
        raise ConfigError(cause, "if it ends in milliseconds, put a point before them")
    minutes = 60 * int(hours) + int(minutes)
    dropped = (minutes - minutes // 10) * (nominal // 15) if mark == ";" else 0
    return int((60 * minutes + int(seconds)) * nominal + int(frame) - dropped)


def is_class_list(cell: Any) -> bool:
    """Whether it is like 3,12,7, which no way of writing one number gives."""
    return isinstance(cell, str) and bool(_CLASS_LIST.fullmatch(cell)) and not frame_number(cell)


def listed_in(cell: str) -> list[str]:
    """The classes in a cell such as `walk; sniff`, `3,12` or `3 12`."""
    items = re.split(r"[,;| ]" if re.fullmatch(r"[0-9,;| ]+", cell) else r"[,;|]", cell)
    return list(filter(None, map(str.strip, items)))


def moment(cell: Any, *, decimal_comma: bool | None = False) -> float:
    """A number as it is; a clock's reading such as 01:02.5, or an ISO date, in seconds."""
    value = cell
    if isinstance(cell, str):
        if clock := _CLOCK.fullmatch(cell):
            hours, minutes, seconds = clock.groups("0")
            return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
        if re.match(r"[0-9]{4}-[0-9]{2}-", cell):
            with suppress(ValueError):
                when = datetime.fromisoformat(cell.replace("Z", "+00:00"))
                return when.replace(tzinfo=when.tzinfo or timezone.utc).timestamp()
        value = cell_value(cell, decimal_comma=decimal_comma)
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e100:
        remedy = "write a number, 01:02:03.5 or 2024-01-31T01:02:03"
        raise ConfigError(f"{excerpt(cell or '')} is not a time or a frame's number", remedy)
    return float(value)


def is_moment(cell: str) -> bool:
    try:
        return is_timecode(cell) or moment(cell, decimal_comma="," in cell) is not None
    except ConfigError:
        return False


def unguarded(cell: str) -> str:
    """Without the `="..."` that stops a spreadsheet from reading text as a number."""
    match = cell.startswith("=") and _FORMULA.fullmatch(cell)
    return match[1] if match else cell


def cell_value(cell: str, *, decimal_comma: bool | None = False) -> Any:
    """A number, a boolean, a list, or else the text; None for a marker such as #N/A.

    `decimal_comma` is None where the table leaves the decimal mark in doubt.
    """
    if decimal_comma is False and _PLAIN.fullmatch(cell):  # As nearly all numbers are.
        return float(cell) if "." in cell else int(cell)
    cell = unguarded(cell)
    if cell.casefold() in _NO_VALUE:
        return None
    if cell.casefold() in ("true", "false"):
        return cell.casefold() == "true"
    if cell.startswith(("[", "{")):
        return _structure(cell)
    number = cell.replace("\u2212", "-")
    if _THOUSANDS.fullmatch(number) and decimal_comma is not False:
        if decimal_comma is None:
            cause = f"the point in {excerpt(cell)} may mark decimals or thousands"
            raise ConfigError(cause, "add --decimal-point or --decimal-comma")
        number = number.replace(".", "")
    if decimal_comma:
        number = "" if "." in number else number.replace(",", ".")
    if _WHOLE.fullmatch(number):
        return int(number)
    if _DECIMAL.fullmatch(number) and math.isfinite(float(number)):
        return float(number)
    if len(cell) < 200 and (_NUMBERLIKE.fullmatch(cell) or _DECIMAL.fullmatch(number)):
        mark = "without --decimal-comma" if decimal_comma else "or add --decimal-comma for 1,5"
        remedy = f"write a list as [0, 2, 1], and a number as 1234.5, {mark}"
        raise ConfigError(f"{excerpt(cell)} is not a plain number", remedy)
    return cell


def _structure(cell: str) -> Any:
    depth = depth_limit()
    try:
        value, end, _ = parse(cell, 0, depth.value)
    except Malformed as error:
        if error.too_deep:
            raise depth.exceeded("the cell's nesting depth is over", "levels") from None
        raise ConfigError(f"{excerpt(cell)} is not a list such as [0, 2, 1]: {error}") from None
    if end < len(cell):
        raise ConfigError(f"{excerpt(cell)} has text after its list", "remove it")
    return value
