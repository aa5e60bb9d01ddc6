"""Reading each table, choosing its columns, and handing on its rows to be placed."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any

from pipemode.errors import ConfigError
from pipemode.listings.footage.frames import Frame
from pipemode.listings.text import TextFile
from pipemode.prepare.build.labels.cells import is_class_list
from pipemode.prepare.build.labels.columns.attributes import EPISODE, GROUP, TIME, WantedAttributes
from pipemode.prepare.build.labels.columns.choosing import find_keys, go_along, usual_labels
from pipemode.prepare.build.labels.columns.headings import is_key
from pipemode.prepare.build.labels.columns.keys import Keys
from pipemode.prepare.build.labels.columns.sample import Columns, TableSample
from pipemode.prepare.build.labels.lookup import FrameLookup, VideoLookup, as_path
from pipemode.prepare.build.labels.options import LabelOptions, Match
from pipemode.prepare.build.labels.placing.matching import NO_SEQUENCE, Matching
from pipemode.prepare.build.labels.rows import ChosenTable, RowStore, batches
from pipemode.prepare.build.labels.tables.annotations import Annotation, Export
from pipemode.prepare.build.labels.tables.header import Hints
from pipemode.prepare.build.labels.tables.table import LabelTable, NumberedRows, read_table
from pipemode.progress import progress
from pipemode.storage.order import natural
from pipemode.wording import excerpt

_SAMPLE_ROWS = 60


class TableReader:
    def __init__(self, files: Sequence[TextFile], options: LabelOptions) -> None:
        self.files, self._options = sorted(files, key=lambda file: natural(str(file))), options
        self.wanted = WantedAttributes(self.files, options)
        self.rows = RowStore()
        self.matchings: dict[tuple[str, ...], Matching] = {}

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
                    columns = Columns(table.columns)
                    if len(self.files) == 1 and options.attributes:
                        self.wanted.choose(file, columns, [])
                    own = len(self.files) > 1 and bool(sequence)
                    found = along or go_along(
                        TableSample(table.columns, sample, names, options), own=own
                    )
                except ConfigError as error:
                    raise error.at(file.place()) from None
                if found:
                    return True
                if found is None:
                    unplaced += len(sample) + sum(1 for _ in islice(table.rows, len(videos)))
        return unplaced > len(videos)

    def read(self, names: FrameLookup) -> None:
        with progress("reading labels", "rows") as advance:
            for file, sequence in zip(self.files, self._sequences(names), strict=True):
                table = read_table(file, self._hints(names))
                if isinstance(table, Export):
                    rows = self._read_export(file, table, names, sequence)
                else:
                    rows = self._read(table, names, sequence)
                for count in rows:
                    advance(count)
        self.wanted.require_found()

    def _sequences(self, names: FrameLookup) -> Sequence[str | None]:
        """The sequence that each table is for, if they are not parts of one table."""
        if len(self.files) == 1 and not isinstance(names, VideoLookup):
            return [None]
        found = [names.named_by(as_path(file.location.absolute)) for file in self.files]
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

    def _read(self, table: LabelTable, names: FrameLookup, sequence: str | None) -> Iterator[int]:
        """Yields how many more rows have been read."""
        options = self._options
        with closing(table.rows):
            sample = list(islice(table.rows, _SAMPLE_ROWS))
            scope = (len(self.files) > 1 and sequence and names.within(sequence)) or names
            try:
                columns = TableSample(table.columns, [cells for _, cells in sample], scope, options)
                keys = find_keys(columns)
                usual = [] if options.attributes else usual_labels(columns, keys)
                attributes = self.wanted.choose(table.file, columns, usual)
            except ConfigError as error:
                raise error.at(table.file.place()) from None
            if keys.span and (keys.span[0] == keys.span[1] or isinstance(names, VideoLookup)):
                attributes.pop(TIME, None)
            lists = [
                name
                for name, [at, *_] in attributes.items()
                if name not in (TIME, GROUP)
                and (options.overlap == "all" or any(is_class_list(c[at]) for _, c in sample))
            ]
            attributes |= {} if keys.episode is None else {EPISODE: [keys.episode]}
            comma = options.decimal_comma
            comma = False if comma is None and table.decimal_point else comma
            source = ChosenTable(table, keys, attributes, comma, sequence, lists)
            matching = self._matching(source, names)
            for rows in batches(chain(sample, table.rows), len(table.columns)):
                matching.add(source, rows)
                yield len(rows)
            matching.ranges.end_table(source)

    def _read_export(
        self, file: TextFile, export: Export, names: FrameLookup, sequence: str | None
    ) -> Iterator[int]:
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
            chosen = self.wanted.choose(file, Columns(table.columns), [*export.labels])
        except ConfigError as error:
            raise error.at(file.place()) from None
        chosen.pop(TIME, None)
        self.wanted.found.add(TIME)
        grouping = {GROUP: chosen.pop(GROUP)} if GROUP in chosen else {}
        lists = [*chosen] * (options.overlap == "all")
        sources = []
        for name, found in chosen.items():
            source = ChosenTable(table, keys, {name: found} | grouping, False, sequence, lists)
            sources.append((source, self._matching(source, names), {columns[at] for at in found}))

        def cells(row: Annotation) -> list[Any]:
            return [*map(row.values.get, columns), row.recording, row.start, row.stop]

        for rows in batches(export.rows, len(table.columns)):
            for source, matching, wanted in sources:
                own = [row for row in rows if not wanted.isdisjoint(row.values)]
                matching.add(source, [(row.line or 0, cells(row)) for row in own])
            yield len(rows)

    def _matching(self, source: ChosenTable, names: FrameLookup) -> Matching:
        """That of the tables which hold the same attributes as this new one."""
        source.number = len(self.rows.sources)
        self.rows.sources.append(source)
        if (held := tuple(source.attributes)) not in self.matchings:
            self.matchings[held] = Matching(names, self.rows, self._options)
        return self.matchings[held]


def _no_rows() -> NumberedRows:
    yield from ()
