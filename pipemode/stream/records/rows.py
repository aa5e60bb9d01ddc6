"""CSV rows into undecoded samples. Columns are found by a header's names, or else by position."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from pipemode.errors import SampleError, StreamError
from pipemode.fields.array import Array
from pipemode.fields.base import Field, Raw
from pipemode.framing.records import WRAPPING_ADVICE
from pipemode.stream.records.arrivals import Arrival, Samples, bare, dealt, is_numbers, width_of
from pipemode.stream.source import Encoded
from pipemode.wording import excerpt, plural

DELIMITERS = ",\t;| "

Cells = list[str]


def cells(line: bytes, delimiter: str) -> Cells:
    """One line's cells, or none if it is not CSV."""
    try:
        return next(csv.reader([_text(line)], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def delimiter_of(line: bytes, names: Iterable[str] = ()) -> str:
    """The delimiter that sets apart the most numbers and `names`, and then the most cells."""
    known = set(map(_key, names))

    def merit(delimiter: str) -> tuple[int, int]:
        row = cells(line, delimiter)
        return sum(_key(cell) in known or is_number(cell) for cell in row), len(row)

    best = max(DELIMITERS[:-1], key=merit)
    # Words have spaces between them too, so only a line of nothing else is cut at its spaces.
    told, count = merit(" ")
    return " " if told == count > merit(best)[1] == 1 else best


def is_number(cell: str) -> bool:
    return is_numbers(_stored(cell))


class _Layout(NamedTuple):
    """Which of a row's cells each field takes."""

    columns: dict[str, Sequence[int]]
    size: int
    header: Cells | None


def row_samples(fields: Mapping[str, Field], source: Iterator[Arrival]) -> Samples:
    for _, arrivals in groupby(source, attrgetter("file")):
        yield from _CsvFile(fields).samples(arrivals)


class _CsvFile:
    """One file, or all of those that a pipe has joined."""

    def __init__(self, fields: Mapping[str, Field]) -> None:
        self._fields = fields
        self._numeric = {n: f for n, f in fields.items() if isinstance(f, Array)}
        # A row that has one of these is a header. A text field's name could be a value as well.
        self._telling = {_key(name) for name in self._numeric or fields}

    def samples(self, arrivals: Iterator[Arrival]) -> Samples:
        group: list[Encoded] = []
        layout = None
        for row, line in _rows(arrivals, self._fields):
            if not any(map(str.strip, row)):
                pass
            elif layout is None or self._starts_another(row, layout):
                try:
                    layout = self._layout(row, layout)
                except StreamError as error:
                    raise error.at(f"record {line.number}") from None
                if layout.header is None:
                    group.append(self._sample(row, layout, line))
            else:
                group.append(self._sample(row, layout, line))
            if line.ends_arrival:
                yield group
                group = []

    def _starts_another(self, row: Cells, layout: _Layout) -> bool:
        """Whether `row` is the header of the next file in a pipe."""
        if layout.header is None:
            return False
        if row == layout.header:
            return True
        named = {_key(name) for name in self._fields} & set(map(_key, layout.header))
        return bool(named) and named <= set(map(_key, row))

    def _layout(self, row: Cells, before: _Layout | None) -> _Layout:
        named = not self._telling.isdisjoint(map(_key, row))
        if before or named or (self._numeric and not any(map(is_number, row))):
            return _Layout(self._by_name(row), len(row), row)
        widths = {name: width_of(field) for name, field in self._fields.items()}
        spans = dealt(widths, len(row)) or dealt(dict.fromkeys(widths, 1), len(row))
        if spans is None and not row[-1]:  # Each line may end with the delimiter.
            spans = dealt(widths, len(row) - 1)
        if spans is None or (len(widths) == 1 and len(row) == 1):
            raise StreamError(
                f"the first CSV row has {plural(len(row), 'cell')}, which do not fit the fields "
                f"{list(widths)}: {excerpt(row)}",
                "declare a field for every column in order, or add a header that names them. If "
                f"this is a manifest, {WRAPPING_ADVICE}",
            )
        return _Layout({name: range(len(row))[at] for name, at in spans.items()}, len(row), None)

    def _by_name(self, header: Cells) -> dict[str, Sequence[int]]:
        """Arrays that the header does not name share the columns that are left."""
        columns: dict[str, Sequence[int]] = {}
        for name in self._fields:
            exact = [at for at, cell in enumerate(header) if cell.strip() == name]
            alike = exact or [at for at, cell in enumerate(header) if _key(cell) == _key(name)]
            if len(alike) > 1:
                raise StreamError(f"the CSV header has {name!r} twice", "rename one of the columns")
            if alike:
                columns[name] = alike
        taken = {at for found in columns.values() for at in found}
        # A column without a name is a table library's row numbers.
        left = [at for at, cell in enumerate(header) if at not in taken and cell.strip()]
        widths = {n: width_of(field) for n, field in self._fields.items() if n not in columns}
        arrays = all(name in self._numeric and self._numeric[name].shape for name in widths)
        if not arrays or (spans := dealt(widths, len(left))) is None:
            raise StreamError(
                f"no column is named {', '.join(map(repr, widths))}: the CSV header has "
                f"{plural(len(header), 'column')}, {excerpt(header, 300)}",
                "name each field after its column, or give an array the size of all that are left",
            )
        columns |= {name: left[span] for name, span in spans.items()}
        return {name: columns[name] for name in self._fields}

    def _sample(self, row: Cells, layout: _Layout, line: "_Line") -> Encoded:
        if len(row) != layout.size:
            error = SampleError(
                f"this CSV row has {plural(len(row), 'cell')}, and the first has {layout.size}",
                "correct it, quote cells that hold the delimiter, and end each file with a line "
                "break, since a pipe puts none between files",
            )
            return Encoded({}, line.number, line.file, error)
        values = {
            name: _stored(row[at[0]]) if len(at) == 1 else self._array(name, [row[n] for n in at])
            for name, at in layout.columns.items()
        }
        return Encoded(values, line.number, line.file)

    def _array(self, name: str, row: Cells) -> Raw:
        # NumPy reads plain numbers far quicker than the field would, but it reads 1_0 as 10.
        if (field := self._numeric.get(name)) and "_" not in "".join(row):
            with suppress(ValueError, OverflowError):
                return np.array(row, "float64" if field.dtype.startswith("float") else "int64")
        return list(map(_stored, row))


class _Line(NamedTuple):
    file: str | None
    number: int
    ends_arrival: bool


def _rows(arrivals: Iterator[Arrival], names: Iterable[str]) -> Iterator[tuple[Cells, _Line]]:
    """Each row, and its last line: a quoted cell may hold line breaks."""
    line = _Line(None, 0, False)

    def texts(arrival: Arrival | None) -> Iterator[str]:
        nonlocal line
        while arrival:
            last = arrival.first + len(arrival.records) - 1
            for number, record in enumerate(arrival.records, arrival.first):
                line = _Line(arrival.file, number, number == last)
                yield _text(bare(record)) + "\n"
            arrival = next(arrivals, None)

    for arrival in arrivals:
        if first := next(filter(bytes.strip, map(bare, arrival.records)), None):
            delimiter = delimiter_of(first, names)
            try:
                lines = texts(arrival)
                for row in csv.reader(
                    lines, delimiter=delimiter, skipinitialspace=True, strict=True
                ):
                    yield row, line
            except csv.Error as error:
                raise StreamError(
                    f"the CSV is malformed ({error})",
                    "look for a quote that is not closed, or not doubled inside a quoted cell",
                    place=f"record {line.number}",
                ) from None


def _key(name: str) -> str:
    return name.strip().casefold()


def _text(line: bytes) -> str:
    return line.decode(errors="surrogateescape")


def _stored(cell: str) -> bytes:
    return cell.strip().encode(errors="surrogateescape")
