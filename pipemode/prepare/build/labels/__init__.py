"""Labels for the listed frames, from one table or several.

`table` reads the rows, `columns` says what each column is for, `matching` and `ranges` give each
frame its row, and `rows` turns that row's cells into values.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

from pipemode.errors import ConfigError
from pipemode.listings.footage.frames import Frame, Labelled
from pipemode.listings.footage.videos import VideoFrames
from pipemode.listings.manifest import as_sent
from pipemode.listings.text import TextFile
from pipemode.prepare.build.labels.annotations import Export
from pipemode.prepare.build.labels.cells import is_class_list, is_numeric
from pipemode.prepare.build.labels.columns import Columns, Keys, is_key
from pipemode.prepare.build.labels.explaining import Explainer
from pipemode.prepare.build.labels.header import Hints
from pipemode.prepare.build.labels.lookup import FrameLookup, VideoLookup, as_path, fold
from pipemode.prepare.build.labels.matching import NO_SEQUENCE, Matching
from pipemode.prepare.build.labels.options import LabelOptions, Match
from pipemode.prepare.build.labels.rows import (
    EPISODE,
    MISSING,
    TIME,
    CellValues,
    ChosenTable,
    LabelRow,
    RowStore,
)
from pipemode.prepare.build.labels.table import LabelTable, NumberedRows, read_table
from pipemode.progress import progress
from pipemode.storage.order import natural
from pipemode.wording import excerpt, plural

_SAMPLE_ROWS = 60


class Labels:
    """Call `match`, and then `of` for each frame; the other methods tell what it found."""

    def __init__(self, files: Sequence[TextFile], options: LabelOptions) -> None:
        self.files = sorted(files, key=lambda file: natural(str(file)))
        self.attributes = list(options.attributes) or ["label"]
        self._options = options
        self._wanted = dict(options.attributes)
        self._rows = RowStore()
        self._values = CellValues(options, self._rows.worded)
        self._explain = Explainer(self._rows, options, several=len(files) > 1)
        self.videos: VideoFrames | None = None
        """The frames that were matched, if they are inside videos."""
        self._matchings: dict[tuple[str, ...], Matching] = {}
        self._found: set[str] = set()
        self._absent: dict[str, ConfigError] = {}
        self._blank: tuple[LabelRow, str] | None = None
        self._rowless = self._gaps = 0
        self._last: tuple[Any, Labelled, int] | None = None
        """The rows of the last frame, and what they gave. Most frames have the same."""

    def __str__(self) -> str:
        return str(self.files[0]) + f" and {len(self.files) - 1:,} more" * (len(self.files) > 1)

    def close(self) -> None:
        self._rows.close()

    @property
    def class_attribute(self) -> str:
        """The attribute that holds a class's name, with `LabelOptions.classes`."""
        return self._values.class_attribute or "label"

    @property
    def timed(self) -> bool:
        """Whether a time column orders the frames."""
        return any(TIME in held for held in self._matchings)

    @property
    def whole(self) -> bool:
        """Whether each row turned out to label all of a video or a folder."""
        return all(s.keys.match == "names" and s.keys.frame is None for s in self._rows.sources)

    @property
    def lists(self) -> set[str]:
        return {name for source in self._rows.sources for name in source.lists}

    def go_along(self, videos: list[Frame], root: str) -> bool:
        """Whether the tables label frames inside these videos, and not each video as a whole.

        Only their first rows are read, so a wrong column is reported before any video is opened.
        """
        names, options, unplaced = FrameLookup(videos, root), self._options, 0
        along = options.time or options.unit or options.background or options.rescaled
        for file, sequence in zip(self.files, self._sequences(names), strict=True):
            table = read_table(file, self._hints(names))
            if isinstance(table, Export):
                return True
            with closing(table.rows):
                sample = [cells for _, cells in islice(table.rows, _SAMPLE_ROWS)]
                try:
                    columns = Columns(table.columns, sample, names)
                    if len(self.files) == 1 and options.attributes:
                        self._choose(table, columns, [])
                    own = len(self.files) > 1 and bool(sequence)
                    found = along or columns.go_along(options, own=own)
                except ConfigError as error:
                    raise error.at(file.place()) from None
                if found:
                    return True
                if found is None:
                    unplaced += len(sample) + sum(1 for _ in islice(table.rows, len(videos)))
        return unplaced > len(videos)

    def match(self, frames: list[Frame] | VideoFrames, root: str) -> None:
        """Read the tables. It is an error if their rows and the frames clearly do not correspond.

        `root` is the absolute path or URI that the frames' paths start from.
        """
        if isinstance(frames, VideoFrames):
            whole = FrameLookup([Frame(path, path, 0) for path in frames.paths], root)
            self.videos = frames
            self._names: FrameLookup = VideoLookup(frames, whole, frames.paths)
        else:
            self._names = FrameLookup(frames, root)
        names = self._names
        with progress("reading labels", "rows") as advance:
            for file, sequence in zip(self.files, self._sequences(names), strict=True):
                table = read_table(file, self._hints(names))
                if isinstance(table, Export):
                    rows = self._read_export(file, table, sequence)
                else:
                    rows = self._read(table, sequence)
                for _ in rows:
                    advance(1)
        for name in [*self.attributes, *([TIME] if self._options.time else [])]:
            if name not in self._found:
                raise self._absent[name]
        if self._options.classes:
            self._values.class_attribute = self._class_holder()
        for matching in self._matchings.values():
            for frame, *tied in matching.settle():
                self._require_same(names.frames[frame], *(self._rows[row] for row in tied))
        if not any(self._rows.used):
            example = names.frames[0].video or names.frames[0].path
            raise self._explain.mismatch(f"no row of {self} matches a file, such as {example!r}")

    def _sequences(self, names: FrameLookup) -> Sequence[str | None]:
        """The sequence that each table is for, if they are not parts of one table."""
        if len(self.files) == 1 and not isinstance(names, VideoLookup):
            return [None]
        places = (str(f) if f.location.remote else os.path.abspath(str(f)) for f in self.files)  # noqa: PTH100
        found = [names.named_by(as_path(place)) for place in places]
        if len(self.files) == 1:  # The folder that it lies in says nothing.
            scope = found[0] and names.within(found[0])
            return found if isinstance(scope, VideoLookup) and len(scope.paths) == 1 else [None]
        return [key or NO_SEQUENCE for key in found] if any(found) else found

    def _hints(self, names: FrameLookup) -> Hints:
        def is_listed(cell: str) -> bool:
            return bool(names.folder(as_path(cell)) or names.file(as_path(cell)))

        options = self._options
        is_named = partial(is_key, given=options.keys)
        return Hints(is_named, is_listed, options.header, options.decimal_comma)

    def _read(self, table: LabelTable, sequence: str | None) -> Iterator[None]:
        """Yields after each row."""
        options, names = self._options, self._names
        with closing(table.rows):
            sample = list(islice(table.rows, _SAMPLE_ROWS))
            scope = (len(self.files) > 1 and sequence and names.within(sequence)) or names
            try:
                columns = Columns(table.columns, [cells for _, cells in sample], scope)
                keys = columns.keys(options)
                usual = [] if options.attributes else columns.labels(keys, options.time)
                attributes = self._choose(table, columns, usual)
            except ConfigError as error:
                raise error.at(table.file.place()) from None
            if keys.span and (keys.span[0] == keys.span[1] or isinstance(names, VideoLookup)):
                attributes.pop(TIME, None)
            lists = [
                name
                for name, [at, *_] in attributes.items()
                if name != TIME
                and (options.overlap == "all" or any(is_class_list(c[at]) for _, c in sample))
            ]
            attributes |= {} if keys.episode is None else {EPISODE: [keys.episode]}
            comma = options.decimal_comma
            comma = False if comma is None and table.decimal_point else comma
            source = ChosenTable(table, keys, attributes, comma, sequence, lists)
            matching = self._matching(source)
            for line, cells in chain(sample, table.rows):
                matching.add(source, line, cells)
                yield
            matching.ranges.end_table(source)

    def _read_export(self, file: TextFile, export: Export, sequence: str | None) -> Iterator[None]:
        """Each attribute has its own rows, since tiers start and stop apart."""
        columns, options = list(export.columns), self._options
        if not (export.labels or options.attributes):
            remedy = f"choose from {excerpt(columns, 400)} with --label A or --label NAME=A"
            raise file.fault(None, "there are several kinds of label", remedy)
        table = LabelTable(file, [*columns, "", "", ""], _no_rows())
        match: Match = "frame-ranges" if export.unit == "frames" else "time-ranges"
        keys = Keys(
            match, len(columns), span=(len(columns) + 1, len(columns) + 2), tool=export.tool
        )
        try:
            chosen = self._choose(table, Columns(table.columns, [], self._names), [*export.labels])
        except ConfigError as error:
            raise error.at(file.place()) from None
        chosen.pop(TIME, None)
        self._found.add(TIME)
        lists = [*chosen] * (options.overlap == "all")
        sources = []
        for name, found in chosen.items():
            source = ChosenTable(table, keys, {name: found}, False, sequence, lists)
            sources.append((source, self._matching(source), {columns[at] for at in found}))
        for row in export.rows:
            cells = [*map(row.values.get, columns), row.recording, row.start, row.stop]
            for source, matching, wanted in sources:
                if not wanted.isdisjoint(row.values):
                    matching.add(source, row.line or 0, cells)
            yield

    def _matching(self, source: ChosenTable) -> Matching:
        """That of the tables which hold the same attributes as this new one."""
        source.number = len(self._rows.sources)
        self._rows.sources.append(source)
        if (held := tuple(source.attributes)) not in self._matchings:
            self._matchings[held] = Matching(self._names, self._rows, self._options)
        return self._matchings[held]

    def _choose(
        self, table: LabelTable, columns: Columns, usual: list[str]
    ) -> dict[str, list[int]]:
        """The attributes that this table holds, with their columns."""
        time, chosen, absent = self._options.time, {}, []
        if not self._options.attributes:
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
                absent.append(error)
        if not chosen.keys() - {TIME} and (len(self.files) == 1 or not chosen):
            raise absent[0]
        self._found.update(chosen)
        return chosen

    def _class_holder(self) -> str:
        found = ["label"] if "label" in self.attributes else self.attributes
        if len(found) > 1:
            rows = (row.cells.items() for row in self._rows)
            cells = ((name, cell) for row in rows for name, [cell, *_] in row if name in found)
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
        if all(one[name] == other[name] for name in one.keys() & other.keys() - {TIME, EPISODE}):
            return
        where = first.seen_from(second)
        if second.source.keys.span:
            cause = f"the row overlaps the one on {where}, at {str(frame)!r}"
            remedy = "add --overlap all to keep both, or --overlap earlier or --overlap later"
            raise second.fault(cause, f"correct one, or {remedy}")
        cause = f"{excerpt(second.key or str(frame))} has another label on {where}"
        remedy = "keep one, or choose other columns with --key"
        if second.source.keys.frame is None:
            remedy += "; if the rows follow the frames, add --time COLUMN or --match position"
        raise second.fault(cause, f"{remedy}; --overlap all keeps both")

    def of(self, at: int, frame: Frame) -> Labelled:
        """The frame, which had this place among those that were matched, with its attributes."""
        numbers = [matching.claims.row_of[at] for matching in self._matchings.values()]
        rows = frame.video or frame.sequence, numbers
        if self._last is None or self._last[0] != rows:
            self._last = rows, *self._labelled(frame, numbers)
        _, found, rowless = self._last
        self._rowless += rowless
        return found if found.frame is frame else Labelled(frame, *found[1:])

    def _labelled(self, frame: Frame, numbers: list[int]) -> tuple[Labelled, bool]:
        """Also whether the frame is unlabelled for want of a row."""
        values: dict[str, Any] = {}
        rows: list[LabelRow] = []
        for matching, number in zip(self._matchings.values(), numbers, strict=True):
            for row in map(self._rows.__getitem__, matching.claims.rows_for(number)):
                for earlier in rows if self._options.overlap != "all" else ():
                    self._require_same(frame, earlier, row)
                rows.append(row)
                for name, value in self._values.of(row).items():
                    if name not in values:
                        values[name] = value
                    elif name in row.source.lists:
                        values[name] = _both(values[name], value)
                    if value is None and name in self.attributes:
                        self._blank = self._blank or (row, name)
        attributes, rowless = {}, False
        for name in self.attributes:
            attributes[name] = values[name] if name in values else self._between(name, frame)
            rowless = rowless or (name not in values and attributes[name] is None)
        found = None if None in attributes.values() else attributes
        return Labelled(frame, found, values.get(TIME), values.get(EPISODE)), rowless

    def _between(self, name: str, frame: Frame) -> Any:
        """The value for a frame that has no row, if the options give it one."""
        options, place = self._options, frame.video or frame.sequence
        # Where names were matched and some rows are left over, a name may be misspelt.
        placed = any(place in matching.ranges.placed for matching in self._matchings.values())
        if (options.background or options.keep_missing) and not (placed or self._all_used):
            return None
        source = next(source for source in self._rows.sources if name in source.attributes)
        annotated = placed or bool(options.background and place in self._with_rows)
        if (
            options.background
            and annotated
            and (value := self._values.background(name, source)) is not None
        ):
            return value
        if options.keep_missing and not options.drop_unlabelled:
            width = len(source.attributes[name])
            return MISSING if width == 1 or name in source.lists else [MISSING] * width
        self._gaps += placed
        return None

    @cached_property
    def _all_used(self) -> bool:
        return all(self._rows.used)

    @cached_property
    def _with_rows(self) -> set[str]:
        """The sequences and videos in which a frame has a row."""
        rows = chain.from_iterable(enumerate(m.claims.row_of) for m in self._matchings.values())
        return {self._names.frames[at].sequence for at, row in rows if row != -1}

    def as_names(self) -> list[str]:
        """The classes of all the rows, matched or not, in natural order."""
        names = {fold(name): name for name in filter(None, [self._options.background])}
        for row in self._rows:
            held = self.class_attribute in row.cells
            [cell] = self._values.blanked(row, self.class_attribute) if held else [None]
            name = as_sent(cell)
            if cell is not None and names.setdefault(fold(name), name) != name:
                cause = f"{excerpt(name)} and {excerpt(names[fold(name)])} may be one class"
                raise row.fault(cause, "spell them alike")
        return sorted(names.values(), key=natural)

    def unlabelled(self, cause: str) -> ConfigError:
        """The error for frames that were left without a label; `cause` counts and names them."""
        if self._gaps:
            remedy = (
                "name the label between events with --background NAME, "
                "or make those frames unknown with --keep-missing"
            )
            return ConfigError(cause, remedy, details=self._explain.notes())
        if self._rowless and (not all(self._rows.used) or self._explain.key_is_a_guess()):
            return self._explain.mismatch(cause)
        if self._rowless and self._options.background:
            remedy = (
                f"if nothing happens there, add a row with {self._options.background!r}; "
                "if it is not labelled yet, add --drop-unlabelled"
            )
            return ConfigError(cause, remedy, details=self._explain.notes())
        if self._rowless and any(matching.sparse for matching in self._matchings.values()):
            return ConfigError(cause, "label them, or add --step 1/N if a row stands for N frames")
        if self._blank is None:
            return ConfigError(
                cause, "label them, or add --drop-unlabelled", details=self._explain.notes()
            )
        row, name = self._blank
        columns = excerpt(self._wanted[name], 400)
        details = f"On {self._explain.where(row)}, a cell of {columns} has no value."
        remedy = "label them, or add --keep-missing or --drop-unlabelled"
        return ConfigError(cause, remedy, details=details)

    def summary(self) -> list[str]:
        """Lines for the command to print: what was chosen, and any warnings."""
        chosen = {
            (name, self._explain.how(source)): None
            for source in self._rows.sources
            for name in source.attributes
            if name in self.attributes
        }
        lines = [
            f"  {'labels' if name == 'label' else name} from {excerpt(self._wanted[name], 400)}, "
            f"by {how}"
            for name, how in chosen
        ]
        for frame, row in filter(
            None, (matching.claims.moved for matching in self._matchings.values())
        ):
            key = excerpt(self._rows[row].key, 120)
            lines.append(
                f"  paths match by their ends: {key} is taken for {frame.video or frame.path!r}"
            )
        if any(source.keys.trimmed for source in self._rows.sources):
            lines.append("  each row labels its whole clip, which was cut from that start and stop")
        if count := sum(matching.ranges.points for matching in self._matchings.values()):
            lines.append(f"  {plural(count, 'row')} with no length: each labels one frame")
        if count := sum(matching.ranges.too_short for matching in self._matchings.values()):
            lines.append(f"  left out {plural(count, 'range')} too short to hold a frame")
        if count := self._values.missing:
            lines.append(
                f'  {plural(count, "blank cell")} kept as "{MISSING}"; '
                "to read that, give the field missing: true in the job file"
            )
        count, example = self._explain.unused()
        if count:
            lines.append(f"warning: no file for {plural(count, 'row')}, such as {example}")
        return lines


def _no_rows() -> NumberedRows:
    yield from ()


def _both(one: Any, other: Any) -> Any:
    """The classes of two rows together. If either is unknown, so is what the frame holds."""
    if isinstance(one, list) and isinstance(other, list):
        classes = {as_sent(name): name for name in [*one, *other]}
        return [classes[name] for name in sorted(classes, key=natural)]
    return other if isinstance(one, list) else one
