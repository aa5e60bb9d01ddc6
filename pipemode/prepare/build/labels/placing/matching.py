"""Which row labels which frame, by name or by position. `ranges` does the same by time."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

from pipemode.prepare.build.labels.cells import folded, frame_number, is_file
from pipemode.prepare.build.labels.columns.headings import is_key
from pipemode.prepare.build.labels.lookup import (
    FOLDER,
    NAME,
    NUMBER,
    Found,
    FrameLookup,
    VideoLookup,
    as_path,
)
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.prepare.build.labels.placing.claims import OTHER_RATE, Claims, SequenceRows
from pipemode.prepare.build.labels.placing.ranges import Ranges
from pipemode.prepare.build.labels.rows import ChosenTable, RowStore
from pipemode.wording import excerpt, plural

T = TypeVar("T")

NO_SEQUENCE = "\0"
"""The sequence of a table that is named after none, where the others are."""


class Matching:
    """Between the frames and the tables that hold the same attributes."""

    def __init__(self, names: FrameLookup, rows: RowStore, options: LabelOptions) -> None:
        self._names, self._rows, self._options, self._used = names, rows, options, rows.used
        self.claims = Claims(len(names.frames), keeps_all=options.overlap == "all")
        self.ranges = Ranges(names, rows, options, self.claims)
        self._doubtful: list[tuple[int, Found]] = []
        self._runs: dict[tuple[str, str | None], SequenceRows] = defaultdict(SequenceRows)
        self.sparse = False
        """Whether numbered rows stop so early that they may be at a lower rate."""

    def add(self, source: ChosenTable, numbered: Sequence[tuple[int, list[Any]]]) -> None:
        """Takes each row's line and cells."""
        lines, rows = [line for line, _ in numbered], [cells for _, cells in numbered]
        keys, rescaled = source.keys, self._options.rescaled
        sequences = _column(rows, keys.sequence, partial(self.ranges.name_of, source))
        names = _column(rows, keys.frame, as_path)
        paths = [
            name if name and "/" in name else "/".join(filter(None, [sequence, name]))
            for sequence, name in zip(sequences, names, strict=True)
        ]
        numbers = self._rows.add(source, lines, paths, rows)
        for row, (line, cells), sequence, name, key in zip(
            numbers, numbered, sequences, names, paths, strict=True
        ):
            if keys.sequence is None or (keys.tool and sequence is None):
                sequence = source.sequence
            elif sequence is None and keys.match != "names":
                continue
            number = frame_number(name) if name else None
            if keys.span:
                self.ranges.add(source, row, line, sequence, cells)
            elif keys.match == "position":
                run = self._runs[keys.match, sequence]
                run.add(row, len(run.rows))
            elif rescaled:
                if number is None:
                    cause = f"--step and --offset count frames, and {excerpt(key)} is no number"
                    remedy = "choose a column of frame numbers with --key, or add --match position"
                    raise self._rows[row].fault(cause, remedy)
                self._runs[keys.match, sequence].add(row, float(number))
            elif number is not None and isinstance(self._names, VideoLookup):
                self.ranges.add_frame(row, sequence, float(number))
            else:
                if number is not None:
                    self._runs[keys.match, sequence].add(row, float(number))
                if (found := self._lookup(key, sequence, name)) and found.rivals:
                    self._doubtful.append((row, found))
                elif found:
                    self.claims.claim(row, found.frames, found.rank)

    def _lookup(self, key: str, sequence: str | None, name: str | None) -> Found | None:
        names, trusted = self._names, self._options.match == "names"
        if name is None:
            return names.folder(key, loose=is_file(key))
        own_table = sequence is not None and key == name and self._rows.sources[-1].sequence
        found = None if own_table else names.file(key)
        if not found and sequence is not None:
            if scope := names.within(sequence):
                found = scope.file(name) or scope.moved(name, trusted=trusted)
            if own_table and not found:
                found = names.file(key) if is_file(name) else None
                if not found:
                    return None
        if found and not found.rivals:
            return found
        return found or names.folder(key) or names.moved(key, trusted=trusted)

    def settle(self) -> Iterator[tuple[int, int, int]]:
        """Once all rows are added. Yields each frame that two rows claim alike, and both rows."""
        for row, found in self._doubtful:
            free = [frame for frame in found.frames if self.claims.ranks[frame] <= found.rank]
            if len(free) > 1 or not found.frames:
                one, other = map(self._names.path, free[:2]) if free else found.rivals
                cause = f"{excerpt(self._rows[row].key)} could be {one!r} or {other!r}"
                remedy = (
                    "write its folder and suffix too, add a 'clip' column, or give --labels "
                    "a table for each sequence, named after it"
                )
                raise self._rows[row].fault(cause, remedy)
            self.claims.claim(row, free, found.rank)
        self._drop_strangers()
        self.ranges.place()
        for (match, sequence), run in self._runs.items():
            if (scope := self._names.within(sequence)) is None:
                continue
            if match == "position" or self._options.rescaled:
                if isinstance(scope, VideoLookup):
                    named = (name for _, name in self._runs)
                    chapters = scope.chapters(self._names.videos_among(named))
                    scope = scope.playing([video for videos in chapters for video in videos])
                self._by_steps(run, scope)
            elif self._options.match != "names":
                self._require_same_count(run, scope)
        for row in self.claims.winners():
            self._used[row] = True
        for frame, earlier, row in self.claims.ties():
            self._used[row] = True
            yield frame, earlier, row

    def _drop_strangers(self) -> None:
        """Where rows name a sequence's files rightly, other paths are of other files."""
        frames, claims, ranks = self._names.frames, self.claims, self.claims.ranks
        if not any(0 < rank < FOLDER for rank in set(ranks)):
            return
        named = {frames[at].sequence for at, rank in enumerate(ranks) if rank >= FOLDER}
        for at, rank in enumerate(ranks):
            if 0 < rank < FOLDER and frames[at].sequence in named:
                claims.row_of[at], ranks[at] = -1, 0
            elif 0 < rank < FOLDER and not claims.moved:
                claims.moved = frames[at], claims.rows_for(claims.row_of[at])[0]

    def _require_same_count(self, run: SequenceRows, scope: FrameLookup) -> None:
        """Frames numbered 1, 2, 3 may have been renumbered when they were taken from a video."""
        source = self._rows[run.rows[0]].source
        column = source.table.columns[source.keys.frame or 0]
        if is_key(column) and "frame" not in folded(column):
            return  # An id is a name, whatever it looks like.
        numbers, count = scope.numbers(), len(scope.among)
        if not numbers or numbers[0] > 1 or numbers[-1] > count:
            return
        if any(FOLDER <= self.claims.ranks[at] < NUMBER for at in scope.among):
            return
        low, high = min(run.starts), max(run.starts)
        cause = f"the rows are numbered {low:,.0f} to {high:,.0f}"
        as_is = "if the numbers are the frames' own, add --match names"
        if high - numbers[-1] > 1 and high - low + 1 >= 1.5 * count:
            raise run.mismatch(self._rows, scope, cause, f"{OTHER_RATE}; {as_is}")
        if len(run.rows) == high - low + 1 == count and low != numbers[0]:
            remedy = f"to give the first frame row {low:.0f}, add --offset {low:.0f}; {as_is}"
            raise run.mismatch(self._rows, scope, f"{cause}, the frames from {numbers[0]}", remedy)
        self.sparse |= len(run.rows) == high - low + 1 <= count / 1.5 and low <= 1

    def _by_steps(self, run: SequenceRows, scope: FrameLookup) -> None:
        """Frame k, counted from 0, takes the row numbered offset + k * step, rounded down."""
        options, count = self._options, len(scope.among)
        if not options.rescaled and len(run.rows) != count:
            cause = f"the table names no frames, it has {plural(len(run.rows), 'row')}"
            timed = "if the rows have times, name their column with --time"
            if options.time:
                timed = "to match by time, count it from the first frame, and give a folder --fps"
            remedy = f"choose a column with --key; {timed}; add --header or --no-header"
            remedy += f"; or, {OTHER_RATE}"
            raise run.mismatch(self._rows, scope, cause, remedy)
        counted = scope.counted() if options.rescaled else range(count)
        step, low, high = options.step or Fraction(1), min(run.starts), max(run.starts)
        first = low if options.offset is None else options.offset
        covered = math.ceil((high - low + 1) / step)
        if options.offset is None and abs(covered - counted[-1] - 1) > max(1, count / 10):
            cause = f"at --step {step}, the rows cover {plural(covered, 'frame')}"
            raise run.mismatch(self._rows, scope, cause, "correct it, or confirm it with --offset")
        wanted = [first + k * step.numerator // step.denominator for k in counted]
        for row, number in zip(run.rows, run.starts, strict=True):
            frames = scope.among[bisect_left(wanted, number) : bisect_right(wanted, number)]
            self.claims.claim(row, frames, NAME)
            self._used[row] = number < wanted[-1] + step  # Rows between steps are not left over.


def _column(rows: list[list[Any]], at: int | None, read: Callable[[Any], T]) -> list[T | None]:
    return [None if at is None or row[at] is None else read(row[at]) for row in rows]
