"""What the names in one folder say about its frames: which belong together, and in what order.

Names are read from the left. Those that start with the same text belong together, and the first
number that tells them all apart is their clock. What follows it is ignored, unless it names a
camera or gives a time.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from operator import attrgetter
from statistics import median_low
from typing import NamedTuple, TypeVar

from pipemode.listings.footage.holes import Reading, steady_gap

T = TypeVar("T")

_NEXT = re.compile(r"([^0-9/]*)([0-9]*)([^/]*)/")
_FRACTION = re.compile(r"\.([0-9]+)")
_TICKS = re.compile(r"[-_ ,]([0-9]+)")
_NUMBER = re.compile(r"((?:cam|camera|view|ch|channel)[-_ ]?[0-9]{1,2}(?![0-9]))|[0-9]+")
"""Any number but a camera's, which the group holds."""
_TIME = re.compile(r"[0-9]{10}|[0-9]\.[0-9]")
_SECONDS_DIGITS = (9, 10)
"""Seconds since 1970 have this many digits, from 1973 to 2286."""

# No digit comes before a stamp. Looking behind for one at every place would slow the search.
_DATE = r"(?P<year>(?:19|20)\d\d)(?<!\d{5})[-_.]?(?P<month>\d\d)[-_.]?(?P<day>\d\d)"
_MINUTE = rf"{_DATE}(?:[-_. t]{{0,2}}| at )(?P<hour>\d\d)[-_.:h]?(?P<minute>\d\d)"
_STAMPS = [
    re.compile(rf"{stamp}(?!\d)", re.ASCII)
    for stamp in (
        rf"{_MINUTE}[-_.:m]?(?P<second>\d\d)(?P<fraction>\d{{3}}|\d{{6}})?",
        _MINUTE,
        _DATE,
        r"(?P<hour>\d\d)(?<!\d{3})(?P<mark>[-_.:])(?P<minute>\d\d)(?P=mark)(?P<second>\d\d)",
    )
]


class Series(NamedTuple):
    """One camera's frames, in time order."""

    places: list[int]
    """Where each is among the folder's names."""
    clock: list[Reading]
    """Each one's number or time. Empty if the names give none."""


@dataclass(slots=True)
class _Name:
    place: int
    number: str
    """The last number that was read."""
    reading: Reading
    """Its value."""
    rest: str


_READING = attrgetter("reading")


def series_in(names: Sequence[str]) -> list[Series]:
    """`names` are in natural order. Unrelated pictures stay in it, as one series with no clock."""
    texts = _with_seconds([name.casefold() for name in names])
    found = sorted(_series(range(len(texts)), texts))
    if len(found) == 1 or 2 * sum(len(s.places) for s in found if _related(s, texts)) > len(names):
        return found
    return [Series(list(range(len(names))), [])]


def _related(series: Series, texts: Sequence[str]) -> bool:
    """Hashes can start alike by chance, but neither go on alike nor count evenly."""
    if len(series.places) > 2 and steady_gap(series.clock):
        return True
    return len(series.clock) > 1 and len({_shape(texts[at]) for at in series.places}) == 1


def _series(places: Iterable[int], texts: Iterable[str]) -> Iterator[Series]:
    """`texts` are what is yet to be read of the names at these places."""
    starts: defaultdict[tuple[str, bool], list[_Name]] = defaultdict(list)
    parts = _NEXT.findall("/".join(texts) + "/")
    for place, (text, number, rest) in zip(places, parts, strict=True):
        starts[text, bool(number)].append(_Name(place, number, int(number or 0), rest))
    for (_, numbered), group in starts.items():
        yield from _numbered(group) if numbered else [Series([n.place for n in group], [])]


def _read_on(names: Sequence[_Name]) -> Iterator[Series]:
    return _series([name.place for name in names], [name.rest for name in names])


def _numbered(names: list[_Name]) -> Iterator[Series]:
    """The series among names that are alike up to a number."""
    if _is_decimal(names):
        names = [_with_fraction(name, _FRACTION, 0) for name in names]
    elif ticks := _ticks(names):
        if _usual_step(map(int, ticks)) != 1:
            width = max(map(len, ticks))
            names = [_with_fraction(name, _TICKS, width) for name in names]
        elif _usual_step(int(name.number) for name in names) == 1:
            yield _in_order(names)  # The frames are counted within each second.
            return
    numbers = len(set(map(_READING, names)))
    if numbers == len(names) and not _take_turns(names):
        yield _with_later_time(_in_order(names), names)
    elif numbers > 1 and len({(n.number, _shape(n.rest)) for n in names}) == len(names):
        yield from map(_in_order, _grouped(names, lambda name: _shape(name.rest)))
    else:
        for same in _grouped(names, _READING):
            yield from _read_on(same)


def _in_order(names: Iterable[_Name]) -> Series:
    ordered = sorted(names, key=_READING)
    return Series([name.place for name in ordered], list(map(_READING, ordered)))


def _take_turns(names: Sequence[_Name]) -> bool:
    """Whether the endings are cameras that fire a little apart, and not the frames' labels."""
    if len({name.rest for name in names}) == 1:
        return False
    changes = sum(a != b for a, b in pairwise(_shape(name.rest) for name in names))
    cameras = map(_in_order, _grouped(names, lambda name: _shape(name.rest)))
    return 4 * changes > 3 * len(names) and all(
        len(c.clock) > 2 and steady_gap(c.clock) for c in cameras
    )


def _with_later_time(series: Series, names: Sequence[_Name]) -> Series:
    """A time that follows a frame's number shows pauses, which the numbers count straight past."""
    if all(_TIME.search(name.rest) for name in names):
        timed, *others = _read_on(names)
        if not others and timed.places == series.places and steady_gap(timed.clock):
            return timed
    return series


def _is_decimal(names: Sequence[_Name]) -> bool:
    """Whether a dot after the number starts its fraction, or a second number as in v1.10."""
    dotted = {
        rest: match[1] for rest in {n.rest for n in names} if (match := _FRACTION.match(rest))
    }
    if not (fractions := set(dotted.values())):
        return False
    first = next(name for name in names if name.rest in dotted)
    if len(first.number) in _SECONDS_DIGITS or len(set(map(len, fractions))) == 1:
        return True
    # Where widths vary, a fraction has no zero at its end, and a count has none at its start.
    if any(len(fraction) > 1 and fraction.endswith("0") for fraction in fractions):
        return False
    if any(len(fraction) > 1 and fraction.startswith("0") for fraction in fractions):
        return True
    as_times = _steps(Decimal(f"0.{fraction}") for fraction in fractions)
    return len(set(as_times)) < len(set(_steps(map(int, fractions))))


def _ticks(names: Sequence[_Name]) -> list[str]:
    """The numbers that follow whole seconds, if every name has both."""
    if not all(len(n.number) in _SECONDS_DIGITS and n.number[0] != "0" for n in names):
        return []
    ticks = [match[1] for name in names if (match := _TICKS.match(name.rest))]
    return ticks if len(ticks) == len(names) else []


def _with_fraction(name: _Name, fraction: re.Pattern[str], width: int) -> _Name:
    if not (match := fraction.match(name.rest)):
        return name
    number = f"{name.number}.{match[1].zfill(width)}"
    return _Name(name.place, number, Decimal(number), name.rest[match.end() :])


def _with_seconds(texts: list[str]) -> list[str]:
    """`texts` with each date or time as one number, so that 12:59 is next to 13:00."""
    together = "/".join(texts)
    for stamp in _STAMPS:
        if stamp.search(together):
            with suppress(ValueError):  # Some are impossible, so these are other numbers.
                return [stamp.sub(_seconds, text) for text in texts]
    return texts


def _seconds(stamp: re.Match[str]) -> str:
    parts = {"year": "2000", "month": "1", "day": "1"} | stamp.groupdict()
    units = "year", "month", "day", "hour", "minute", "second"
    year, month, day, hour, minute, second = (int(parts.get(unit, 0)) for unit in units)
    since = datetime(year, month, day, hour, minute, second) - datetime(1970, 1, 1)
    if "hour" not in parts:
        return str(since.days + datetime(1970, 1, 1).toordinal())
    fraction = parts.get("fraction")
    return str(abs(since) // timedelta(seconds=1)) + (f".{fraction}" if fraction else "")


def _shape(text: str) -> str:
    return _NUMBER.sub(lambda number: number[1] or "0", text)


def _steps(values: Iterable[Reading]) -> list[Reading]:
    return [after - before for before, after in pairwise(sorted(set(values)))]


def _usual_step(values: Iterable[int]) -> Reading:
    return median_low(_steps(values) or [0])


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterable[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.values()
