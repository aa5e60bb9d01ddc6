"""The rows' cells as their attributes' values, a column at a time."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from pipemode.errors import ConfigError
from pipemode.listings.manifest import as_sent
from pipemode.prepare.build.labels.cells import (
    cell_value,
    frame_number,
    listed_in,
    moment,
    unquoted,
)
from pipemode.prepare.build.labels.columns.attributes import EPISODE, GROUP, TIME
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.prepare.build.labels.rows import ChosenTable, LabelColumns, RowStore
from pipemode.prepare.build.labels.tables.annotations import NOTHING
from pipemode.wording import excerpt

MISSING = "NaN"
"""Stands for a missing value, since strict JSON has no such number."""
_NUMBERS = {int, float, bool, type(None)}


class CellValues:
    def __init__(self, options: LabelOptions, rows: RowStore) -> None:
        self._options, self._rows = options, rows
        self.class_attribute: str | None = None
        self._kinds: dict[tuple[str, bool], tuple[Any, int]] = {}
        """An attribute's first word and its first other value, each with its row."""
        self._blanks: dict[str, array[int]] = defaultdict(lambda: array("i", [0]) * len(rows))
        """For each row, since one may be read several times."""

    @property
    def missing(self) -> int:
        """How many blank cells were kept."""
        return sum(map(sum, self._blanks.values()))

    def of(self, numbers: Iterable[int]) -> dict[str, dict[int, Any]]:
        """By attribute and row. A value is None where a blank cell leaves the frame without it."""
        values: dict[str, dict[int, Any]] = {}
        for rows in self._rows.columns(numbers):
            for name, [first, *_] in rows.cells.items():
                found = first if name in (EPISODE, GROUP) else self._values(rows, name)
                values.setdefault(name, {}).update(zip(rows.numbers, found, strict=True))
        return values

    def blanked(self, name: str, cells: Sequence[Any]) -> Sequence[Any]:
        """A column with a blank for each value that means no label."""
        if NOTHING in cells:
            cells = [None if cell == NOTHING else cell for cell in cells]
        if not (missing := self._options.missing) or name == TIME:
            return cells
        numbers = set(map(frame_number, missing)) - {None}
        texts = ((cell, as_sent(cell)) for cell in cells)
        return [None if t in missing or frame_number(t) in numbers else c for c, t in texts]

    def background(self, name: str, source: ChosenTable) -> Any:
        """None where the background's name cannot stand for the attribute's several numbers."""
        text, width = self._options.background or "", len(source.attributes[name])
        value = (
            text if name == self.class_attribute or name in self._rows.worded else unquoted(text)
        )
        value = text if value is None else value
        if name in source.lists:
            return [value]
        return value if width == 1 else None if isinstance(value, str) else [value] * width

    def _values(self, rows: LabelColumns, name: str) -> Sequence[Any]:
        source, options, stored = rows.source, self._options, rows.cells[name]
        columns = [self.blanked(name, cells) for cells in stored]
        keep, alone = name != TIME and options.keeps_blanks, len(stored) == 1
        # In a row for a frame, an empty cell may say that nothing happens.
        empty = (None,) if alone and name != TIME and not source.keys.span else ()
        if name in source.lists:
            each = zip(rows.numbers, stored[0], zip(*columns, strict=True), strict=True)
            columns = [
                [
                    [] if first in empty else self._classes(source, name, row, cells)
                    for row, first, cells in each
                ]
            ]
        elif name != self.class_attribute:
            columns = [self._read(source, name, rows.numbers, c, alone=alone) for c in columns]
            if not alone:
                self._require_numbers(rows, name, columns, keep=keep)
            elif name != TIME and not source.table.typed:
                self._require_one_kind(name, rows.numbers, columns[0])
        values = columns[0] if len(columns) == 1 else [*map(list, zip(*columns, strict=True))]
        if alone and options.background and not options.keep_missing:
            quiet, background = (*empty, NOTHING), self.background(name, source)
            values = [background if c in quiet else v for c, v in zip(*stored, values, strict=True)]
        if keep:
            return [*map(self._kept, repeat(self._blanks[name]), rows.numbers, values)]
        if len(columns) > 1 and any(None in column for column in columns):
            return [None if None in value else value for value in values]
        return values

    def _classes(
        self, source: ChosenTable, name: str, row: int, cells: Sequence[Any]
    ) -> list[Any] | None:
        """The classes in a row's cells, or the names of the columns that hold 1 and not 0."""
        items = []
        if len(cells) > 1 and {frame_number(as_sent(cell)) for cell in cells} <= {0, 1}:
            columns = (source.table.columns[at] for at in source.attributes[name])
            return [c for c, cell in zip(columns, cells, strict=True) if unquoted(cell)]
        for cell in cells:
            whole = source.keys.tool or not isinstance(cell, str) or cell.startswith("[")
            parts = [cell] if whole else listed_in(cell)
            for value in self._read(source, name, [row] * len(parts), parts, alone=len(parts) == 1):
                items += value if isinstance(value, list) else [value] * (cell is not None)
        if len(items) > 1 and any(isinstance(item, float) and item % 1 for item in items):
            cause = f"--overlap all keeps lists of classes, and {excerpt(items)} is not one"
            raise self._rows[row].fault(cause, "choose the classes' column with --label")
        flags = len(cells) > 1 and not any(isinstance(item, str) for item in items)
        blank = None in cells if flags else all(cell is None for cell in cells)
        return None if blank or None in items else items

    def _read(
        self,
        source: ChosenTable,
        name: str,
        rows: Sequence[int],
        cells: Sequence[Any],
        *,
        alone: bool,
    ) -> Sequence[Any]:
        """Each of `cells` is in one of `rows`, where it is `alone` or one of several values."""
        comma = source.decimal_comma
        if name != TIME and source.table.typed:
            return cells if alone and name in self._rows.worded else [*map(unquoted, cells)]
        values: list[Any] = []
        known: dict[str | None, Any] = {None: None}
        try:
            for cell in cells:
                if name == TIME:
                    values.append(None if cell is None else moment(cell, decimal_comma=comma))
                    continue
                if cell not in known:
                    known[cell] = cell_value(cell, decimal_comma=comma)
                values.append(known[cell])
        except ConfigError as error:
            lists = name != TIME and re.fullmatch(r"[0-9]+([,; ]+[0-9]+)+", cell)
            remedy = error.remedy + "; if a cell lists classes, add --overlap all" * bool(lists)
            row = self._rows[rows[len(values)]]
            raise error.but(remedy=remedy).at(row.file.place(row.line)) from None
        return values

    def _kept(self, blanks: "array[int]", row: int, value: Any) -> Any:
        blanks[row] = 0

        def filled(part: Any) -> Any:
            if isinstance(part, list):
                return list(map(filled, part))
            blanks[row] += part is None
            return MISSING if part is None else part

        return filled(value)

    def _require_numbers(
        self, rows: LabelColumns, name: str, columns: list[Sequence[Any]], *, keep: bool
    ) -> None:
        """In the rows that give a label."""
        names = [rows.source.table.columns[at] for at in rows.source.attributes[name]]
        for column, values in zip(names, columns, strict=True):
            for at, value in enumerate(values) if {*map(type, values)} - _NUMBERS else ():
                if type(value) not in _NUMBERS and (keep or None not in (c[at] for c in columns)):
                    cause = f"column {column!r} holds {excerpt(value)}, not a number"
                    remedy = f"choose from {excerpt(names, 400)} with --label A,B or --label NAME=A"
                    raise self._rows[rows.numbers[at]].fault(cause, remedy)

    def _require_one_kind(self, name: str, rows: Sequence[int], values: Sequence[Any]) -> None:
        kinds = [*map(type, values)]
        for kind in dict.fromkeys(kinds):
            if values[at := kinds.index(kind)] is not None:
                self._kinds.setdefault((name, kind is str), (values[at], rows[at]))
        if (name, True) in self._kinds and (name, False) in self._kinds:
            (word, at), (number, other) = self._kinds[name, True], self._kinds[name, False]
            where = self._rows[other].seen_from(worded := self._rows[at])
            cause = f"the label {excerpt(word)} is text, and {where} has {excerpt(number)}"
            raise worded.fault(cause, "correct one, or use --classes for names")
