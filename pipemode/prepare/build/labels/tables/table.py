"""A label table's rows, as spreadsheets, people and programs save them.

It is CSV, a workbook, JSON or Parquet, unless `exports` knows it as a labelling tool's. JSON goes
through the manifest's reader, which knows its lines.
"""

import csv
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice, repeat
from operator import eq
from typing import Any, NamedTuple

from pipemode.errors import ConfigError, needs_extra
from pipemode.listings.manifest import read_batches
from pipemode.listings.suffixes import suffix
from pipemode.listings.text import USE_UTF8, LineLimit, TextFile, Unreadable, read_text
from pipemode.prepare.build import exports
from pipemode.prepare.build.labels.cells import folded, is_file
from pipemode.prepare.build.labels.tables.annotations import Export
from pipemode.prepare.build.labels.tables.header import (
    SEPARATORS,
    Hints,
    TableLayout,
    find_layout,
    is_comment,
    split_line,
)
from pipemode.storage.limit import Limit, OverLimit
from pipemode.storage.text import UNDECODED

NumberedRows = Generator[tuple[int, list[Any]], None, None]

_HEAD_LINES = 60
_PLAINLY_DECIMAL = re.compile(r'(?:^|;)[ "+-]*(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))[ "]*(?:;|$)')
_QUOTE_IT = 'put quotes around a cell that holds the separator, as in "[0, 2, 1]" or "1,5"'
_JSON = re.compile(r"[\s\ufeff]*(\{|\[\s*(\{|$))", re.MULTILINE)
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")


class LabelTable(NamedTuple):
    file: TextFile
    columns: list[str]
    rows: NumberedRows
    """Each row's line, and its cells: text from CSV, else any JSON value; None if empty."""
    typed: bool = True
    headed: bool = True
    decimal_point: bool = True
    """False where 1.200 may mean 1200: with semicolons, and no other number to show which."""


def read_table(file: TextFile, hints: Hints) -> LabelTable | Export:
    csv.field_size_limit(max(csv.field_size_limit(), LineLimit().value))
    with closing(file.location.chunks(4)) as chunks:
        magic = next(chunks, b"")
    if magic == b"PAR1":
        return _parquet_table(file)
    if magic == b"PK\x03\x04":
        from pipemode.prepare.build.exports.workbook import workbook_lines  # Slow to import.

        return _text_table(file, iter(workbook_lines(file)), hints, ",")
    pieces = _pieces(file)
    start = next((piece for piece in pieces if piece.strip()), "")
    if not start:
        raise ConfigError(f"{file} is empty", "it needs a header and a row for each file")
    if export := exports.from_text(file, start, _checked(file, chain([start], pieces))):
        return export
    if _JSON.match(start) or suffix(str(file)) in ("json", "jsonl", "ndjson"):
        return _json_table(file)
    return _text_table(file, _lines(file), hints)


def _text_table(
    file: TextFile, lines: Iterator[str], hints: Hints, separator: str | None = None
) -> LabelTable | Export:
    head = list(islice(lines, _HEAD_LINES))
    _require_narrow(file, max(map(_most_cells, head)))
    for each in separator or SEPARATORS:
        top = [cells for line in head if any(cells := split_line(line, each))]
        rows = (row for row in _split(file, chain(head, lines), each) if any(row[1]))
        if export := exports.from_sheet(file, top, rows):
            return export
    layout = find_layout(head, hints, separator)
    point = layout.separator != ";" or any(map(_PLAINLY_DECIMAL.search, head))
    cells_by_line = _csv_rows(file, chain(head[layout.above :], lines), layout)
    return LabelTable(file, layout.columns, cells_by_line, False, layout.headed, point)


def _most_cells(line: str) -> int:
    bare = re.sub(r'"[^"]*"', "", line)
    return max(len(bare.split()), *(bare.count(separator) + 1 for separator in ",;\t|"))


def _require_narrow(file: TextFile, columns: int) -> None:
    limit = Limit("TABLE_COLUMNS", 10_000)
    if columns > limit.value:
        raise limit.exceeded("the table is wider than", "columns").at(file.place())


def _pieces(file: TextFile) -> Iterator[str]:
    try:
        yield from read_text(file.location.chunks(), file.encoding, {})
    except (Unreadable, OverLimit) as error:
        raise error.at(file.place()) from None


def _checked(file: TextFile, pieces: Iterable[str]) -> Iterator[str]:
    line = 1
    for piece in pieces:
        if found := (not piece.isascii() and UNDECODED.search(piece)) or _CONTROL.search(piece):
            line += piece.count("\n", 0, found.start())
            if found.re is UNDECODED:
                raise file.fault(line, "not UTF-8", USE_UTF8)
            raise file.fault(line, f"found the control character {found[0]!r}", "remove it")
        line += piece.count("\n")
        yield piece


def _lines(file: TextFile) -> Iterator[str]:
    limit, held, number = LineLimit(), "", 1
    for text in chain(_checked(file, _pieces(file)), [None]):
        *lines, held = (held + (text if text is not None else "\n" * bool(held))).split("\n")
        # Where files were joined, each may have had a mark.
        yield from [line.strip("\ufeff") for line in lines]
        number += len(lines)
        try:
            limit.require(len(held))
        except OverLimit as error:
            raise error.at(file.place(number)) from None


def _tidy(line: str, separator: str) -> str:
    """With any text after a closing quote moved inside it, as a spreadsheet reads it."""
    if '"' in line:
        mark = re.escape(separator)
        line = re.sub(f'(^|{mark}) *"([^"]*(?:""[^"]*)*)"([^"{mark}]*)', r'\1"\2\3"', line)
    return line.strip(" ") + "\n"


def _split(file: TextFile, lines: Iterable[str], separator: str, above: int = 0) -> NumberedRows:
    """Every row's cells, without the spaces around them."""
    tidied = map(_tidy, lines, repeat(separator))
    # If it were not strict, a stray quote would join the rows up to the next one.
    rows = csv.reader(tidied, delimiter=separator, skipinitialspace=True, strict=True)
    line = first = above + 1
    try:
        for cells in rows:
            yield line, list(map(str.strip, cells))
            line = first + rows.line_num
    except csv.Error:
        remedy = 'close it, and write a quote inside quotes twice, as in "a ""b"""'
        raise file.fault(line, "a quote is left open", remedy) from None


def _csv_rows(file: TextFile, lines: Iterable[str], layout: TableLayout) -> NumberedRows:
    header, width = list(map(folded, layout.columns)), len(layout.columns)
    files = None
    with closing(_split(file, lines, layout.separator, layout.above)) as rows:
        for line, cells in rows:
            if not any(cells) or is_comment(cells):
                continue
            # The header comes again where tables were joined. One letter rules out most rows.
            likely = len(cells) == width and header[-1][:1] in cells[-1].casefold()
            if likely and all(map(eq, map(folded, cells), header)):
                continue
            files = any(map(is_file, cells)) if files is None else files
            # A total or a note below the table is short too, but names no file.
            short = 1 < len(cells) < layout.least and (not files or any(map(is_file, cells)))
            if short or len(cells) != width:
                if short or any(cells[width:]):
                    cause = f"the row has {len(cells)} cells for {width} columns"
                    raise file.fault(line, cause, f"give every row the same cells, and {_QUOTE_IT}")
                cells = cells[:width] + [""] * (width - len(cells))
            yield line, cells if all(cells) else [cell or None for cell in cells]


def _json_table(file: TextFile) -> LabelTable | Export:
    batches = read_batches(file)
    first = next(batches, None)
    if first is None:
        raise ConfigError(f"{file} is empty", "it needs an object for each file")
    if export := exports.from_json(file, first.rows, (r for batch in batches for r in batch.rows)):
        return export
    numbered = (zip(batch.lines, batch.rows, strict=True) for batch in chain([first], batches))
    objects = chain.from_iterable(numbered)
    if first.rows[0] and all(map(is_file, first.rows[0])):  # {"0.png": 3, "1.png": 4}
        pairs = ((line, list(pair)) for line, row in objects for pair in row.items())
        return LabelTable(file, ["file", "label"], pairs)
    names = {folded(name): name for row in reversed(first.rows) for name in row}
    order = list(dict.fromkeys(folded(name) for row in first.rows for name in row))
    known = {name: short for short, name in names.items()}

    def rows() -> NumberedRows:
        for line, row in objects:
            cells = {known.get(name) or folded(name): value for name, value in row.items()}
            if len(cells) < len(row):
                raise file.fault(line, "two keys differ only in spelling")
            yield line, [None if cells.get(name) == "" else cells.get(name) for name in order]

    return LabelTable(file, [names[name] for name in order], rows())


def _parquet_table(file: TextFile) -> LabelTable:
    with needs_extra("parquet", f"the Parquet table {file}"):
        from pipemode.prepare.build.labels.tables.parquet import parquet_rows
    rows = parquet_rows(file)
    _, columns = next(rows)
    _require_narrow(file, len(columns))
    return LabelTable(file, columns, rows)
