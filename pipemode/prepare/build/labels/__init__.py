"""Labels for the listed frames, from one table or several.

`table` reads the rows, `columns` says what each column is for, `matching` gives each frame its row,
and `rows` turns that row's cells into values.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any

from pipemode.errors import ConfigError
from pipemode.listings.footage.frames import Frame, Labelled
from pipemode.listings.manifest import as_sent
from pipemode.listings.text import TextFile
from pipemode.prepare.build.labels.cells import is_numeric
from pipemode.prepare.build.labels.columns import Columns, Keys, is_key
from pipemode.prepare.build.labels.header import Hints
from pipemode.prepare.build.labels.lookup import FrameLookup, as_path, fold
from pipemode.prepare.build.labels.matching import NO_SEQUENCE, Matching
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.prepare.build.labels.rows import (
    MISSING,
    TIME,
    CellValues,
    ChosenTable,
    LabelRow,
    RowStore,
)
from pipemode.prepare.build.labels.table import LabelTable, read_table
from pipemode.progress import progress
from pipemode.storage.order import natural
from pipemode.wording import excerpt, plural

_SAMPLE_ROWS = 60
_HOW = {"position": "position", "frame-ranges": "ranges of frames", "time-ranges": "ranges of time"}


class Labels:
    """Call `match` first; the other methods tell what it found."""

    def __init__(self, files: Sequence[TextFile], options: LabelOptions) -> None:
        self.files = sorted(files, key=lambda file: natural(str(file)))
        self.attributes = list(options.attributes) or ["label"]
        self._options = options
        self._wanted = dict(options.attributes)
        self._rows = RowStore()
        self._values = CellValues(options, self._rows.worded)
        self._matchings: dict[tuple[str, ...], Matching] = {}
        self._absent: dict[str, ConfigError] = {}
        self._blank: tuple[LabelRow, str] | None = None
        self._rowless = 0

    def __str__(self) -> str:
        return str(self.files[0]) + f" and {len(self.files) - 1:,} more" * (len(self.files) > 1)

    def close(self) -> None:
        self._rows.close()

    @property
    def class_attribute(self) -> str:
        """The attribute that holds a class's name, with `LabelOptions.classes`."""
        return self._values.class_attribute or "label"

    def match(self, frames: Iterable[Frame], root: str) -> Iterator[Labelled]:
        """Read the frames and the tables, and give every frame back in order with its attributes.

        `root` is the absolute path or URI that the frames' paths start from. It is an error if the
        rows and the frames clearly do not correspond.
        """
        names = FrameLookup(list(frames), root)
        with progress("reading labels", "rows") as advance:
            for file, sequence in zip(self.files, self._sequences(names), strict=True):
                table = read_table(file, self._hints(names))
                with closing(table.rows):
                    for _ in self._read(table, sequence, names):
                        advance(1)
        for name in [*self.attributes, *([TIME] if self._options.time else [])]:
            if not any(name in held for held in self._matchings):
                raise self._absent[name]
        if self._options.classes:
            self._values.class_attribute = self._class_holder()
        for matching in self._matchings.values():
            for frame, *tied in matching.settle():
                self._require_same(names.frames[frame], *(self._rows[row] for row in tied))
        if not any(self._rows.used):
            raise self._mismatch(
                f"no row of {self} matches a file, such as {names.frames[0].path!r}"
            )
        return (self._labelled(at, frame) for at, frame in enumerate(names.frames))

    def _sequences(self, names: FrameLookup) -> Sequence[str | None]:
        """The sequence that each table is for, if they are not parts of one table."""
        if len(self.files) == 1:
            return [None]
        places = (str(f) if f.location.remote else os.path.abspath(str(f)) for f in self.files)  # noqa: PTH100
        found = [names.named_by(as_path(place)) for place in places]
        return [key or NO_SEQUENCE for key in found] if any(found) else found

    def _hints(self, names: FrameLookup) -> Hints:
        def is_listed(cell: str) -> bool:
            return bool(names.folder(as_path(cell)) or names.file(as_path(cell)))

        options = self._options
        is_named = partial(is_key, given=options.keys)
        return Hints(is_named, is_listed, options.header, options.decimal_comma)

    def _read(self, table: LabelTable, sequence: str | None, names: FrameLookup) -> Iterator[None]:
        """Yields after each row."""
        sample = list(islice(table.rows, _SAMPLE_ROWS))
        scope = (sequence and names.within(sequence)) or names
        try:
            columns = Columns(table.columns, [cells for _, cells in sample], scope)
            keys = columns.keys(self._options)
            attributes = self._choose(table, columns, keys)
        except ConfigError as error:
            raise error.at(table.file.place()) from None
        comma = self._options.decimal_comma
        comma = False if comma is None and table.decimal_point else comma
        self._rows.sources.append(ChosenTable(table, keys, attributes, comma, sequence))
        if (held := tuple(attributes)) not in self._matchings:
            self._matchings[held] = Matching(names, self._rows, self._options)
        for line, cells in chain(sample, table.rows):
            self._matchings[held].add(line, cells)
            yield

    def _choose(self, table: LabelTable, columns: Columns, keys: Keys) -> dict[str, list[int]]:
        """The attributes that this table holds, with their columns."""
        time, chosen = self._options.time, {}
        if not self._options.attributes:
            usual = columns.labels(keys, time)
            first = self._wanted.setdefault("label", usual)
            if len(usual) != len(first) or not all(map(columns.has, first)):
                cause = f"the labels are {excerpt(usual)}, but {excerpt(first)} in {self.files[0]}"
                raise ConfigError(cause, "give each its own name, with --label NAME=COLUMN")
        elif len(self._wanted) == 1:
            [(name, [column, *others])] = self._wanted.items()
            if not columns.has(column) and f"{name}={column}" in table.columns:
                self._wanted, self.attributes = {"label": [f"{name}={column}", *others]}, ["label"]
        for name, wanted in {**self._wanted, **({TIME: [time]} if time else {})}.items():
            try:
                chosen[name] = columns.find_all(wanted)
            except ConfigError as error:
                if name != TIME and any(map(columns.has, wanted)):
                    raise
                self._absent.setdefault(name, error.at(table.file.place()))
                absent = error
        if not chosen:
            raise absent
        return chosen

    def _class_holder(self) -> str:
        found = ["label"] if "label" in self.attributes else self.attributes
        if len(found) > 1:
            rows = (row.cells.items() for row in self._rows)
            cells = ((name, cell) for row in rows for name, [cell, *_] in row if name != TIME)
            found = list({name for name, c in cells if isinstance(c, str) and not is_numeric(c)})
        if len(found) != 1:
            remedy = "call it label, as in --label label=COLUMN"
            raise ConfigError("--classes numbers one attribute, and cannot tell which", remedy)
        if len(columns := self._wanted[found[0]]) > 1:
            remedy = f"choose from {excerpt(columns, 400)} with --label"
            raise ConfigError("--classes needs one column", remedy)
        return found[0]

    def _require_same(self, frame: Frame, first: LabelRow, second: LabelRow) -> None:
        if first.cells == second.cells:
            return
        one, other = self._values.of(first), self._values.of(second)
        if all(one[name] == other[name] for name in one.keys() & other.keys() - {TIME}):
            return
        where = first.seen_from(second)
        if second.source.keys.span:
            cause = f"the range overlaps the one on {where}, at {frame.path!r}"
            raise second.fault(cause, "correct one, or add --overlap earlier or --overlap later")
        cause = f"{excerpt(second.key or frame.path)} has another label on {where}"
        by_frame = second.source.keys.frame is not None
        remedy = "" if by_frame else "; if there is a row for each frame, add --match position"
        raise second.fault(cause, f"keep one, or choose other columns with --key{remedy}")

    def _labelled(self, at: int, frame: Frame) -> Labelled:
        values: dict[str, Any] = {}
        rows = [self._rows[m.row_of[at]] for m in self._matchings.values() if m.row_of[at] >= 0]
        for number, row in enumerate(rows):
            for earlier in rows[:number]:
                self._require_same(frame, earlier, row)
            for name, value in self._values.of(row).items():
                values.setdefault(name, value)
                if value is None and name != TIME:
                    self._blank = self._blank or (row, name)
        time = values.pop(TIME, None)
        self._rowless += len(values) < len(self.attributes)
        if len(values) < len(self.attributes) or None in values.values():
            return Labelled(frame, None)
        return Labelled(frame, {name: values[name] for name in self.attributes}, time)

    def as_names(self) -> list[str]:
        """The classes of all the rows, matched or not, in natural order."""
        names: dict[str, str] = {}
        for row in self._rows:
            [cell] = row.cells.get(self.class_attribute, [None])
            name = as_sent(cell)
            if cell is not None and names.setdefault(fold(name), name) != name:
                cause = f"{excerpt(name)} and {excerpt(names[fold(name)])} may be one class"
                raise row.fault(cause, "spell them alike")
        return sorted(names.values(), key=natural)

    def unlabelled(self, cause: str) -> ConfigError:
        """The error for frames that were left without a label; `cause` counts and names them."""
        if self._rowless and (not all(self._rows.used) or self._key_is_a_guess()):
            return self._mismatch(cause)
        if self._rowless and any(matching.sparse for matching in self._matchings.values()):
            return ConfigError(cause, "label them, or add --step 1/N if a row stands for N frames")
        if self._blank is None:
            return ConfigError(cause, "label them, or add --drop-unlabelled", details=self._notes())
        row, name = self._blank
        where = f"line {row.line}" + f" of {row.file}" * (len(self.files) > 1)
        details = f"On {where}, a cell of {excerpt(self._wanted[name], 400)} has no value."
        remedy = "label them, or add --keep-missing or --drop-unlabelled"
        return ConfigError(cause, remedy, details=details)

    def _key_is_a_guess(self) -> bool:
        """Whether numbers were taken for the frames' only because they fitted."""
        source, _, key, _ = self._rows[0]
        if source.keys.frame is None or self._options.keys:
            return False
        name = source.table.columns[source.keys.frame]
        return not is_key(name) and is_numeric(key.rpartition("/")[2])

    def _mismatch(self, cause: str) -> ConfigError:
        count, example = self._unused()
        lines = [f"Rows that match no file: {count:,}, such as {example}."] if count else []
        remedy = (
            "correct the names, choose other columns with --key, or say how rows go with --match"
        )
        if self._rows.sources[0].keys.span or self._options.rescaled:
            remedy = "check the sequences' names, and --key, --step, --offset or --fps"
        return ConfigError(cause, remedy, details="\n".join([*lines, self._notes()]))

    def _notes(self) -> str:
        table = self._rows.sources[0].table
        header = f" The header is {excerpt(table.columns, 200)}; --no-header makes it a row."
        doubted = table.headed and not table.typed and not any(map(is_key, table.columns))
        return f"Files are looked up by {self._how(self._rows.sources[0])}.{header * doubted}"

    def _how(self, source: ChosenTable) -> str:
        keys, options = source.keys, self._options
        names = [source.table.columns[at] or f"column {at + 1}" for at in keys.columns]
        parts = [_HOW.get(keys.match), str(names) if names else None]
        how = " in ".join(filter(None, parts))
        if source.sequence and keys.sequence is None:
            how += " within the sequence that each table is for"
        return how + f", at a step of {options.step or 1}" * options.rescaled

    def _unused(self) -> tuple[int, str]:
        """How many rows matched no file, and the first of them."""
        if not (count := self._rows.used.count(False)):
            return 0, ""
        row = self._rows[self._rows.used.index(False)]
        where = f"line {row.line}" + f" of {row.file}" * (len(self.files) > 1)
        return count, f"{excerpt(row.key, 120)} on {where}" if row.key else where

    def summary(self) -> list[str]:
        """Lines for the command to print: what was chosen, and any warnings."""
        chosen = {
            f"  {name if self._options.attributes and name != 'label' else 'labels'} from "
            f"{excerpt(self._wanted[name], 400)}, by {self._how(source)}": None
            for source in self._rows.sources
            for name in source.attributes
            if name != TIME
        }
        lines = list(chosen)
        for frame, row in filter(None, (matching.moved for matching in self._matchings.values())):
            key = excerpt(self._rows[row].key, 120)
            lines.append(f"  paths were matched by their ends: {key} is taken for {frame.path!r}")
        if any(source.keys.trimmed for source in self._rows.sources):
            lines.append(
                "warning: each row labels its whole sequence; to use its start and stop, "
                "add --match frame-ranges or --match time-ranges"
            )
        if count := self._values.missing:
            lines.append(
                f'  {plural(count, "blank cell")} kept as "{MISSING}"; '
                "to read that, give the field missing: true in the job file"
            )
        count, example = self._unused()
        if count:
            lines.append(f"warning: no file for {plural(count, 'row')}, such as {example}")
        return lines
