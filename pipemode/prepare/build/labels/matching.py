"""Which row labels which frame. Rows claim frames, and each frame goes to the surest claim."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import groupby, pairwise
from typing import Any

from pipemode.errors import ConfigError
from pipemode.listings.footage.frames import Frame
from pipemode.prepare.build.labels.cells import folded, frame_number, is_file, moment
from pipemode.prepare.build.labels.columns import is_key
from pipemode.prepare.build.labels.lookup import (
    FOLDER,
    NAME,
    NUMBER,
    Found,
    FrameLookup,
    as_path,
    numbers_in,
)
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.prepare.build.labels.rows import ChosenTable, RowStore
from pipemode.wording import excerpt, plural

NO_SEQUENCE = "\0"
"""The sequence of a table that is named after none, where the others are."""

_OTHER_RATE = "if the table is at another rate, add --step N for N rows to a frame, and --offset"
_INSTANT = 1e-6
_MANY = 8
_ANY_RANK = -1


@dataclass
class _Run:
    """The rows of one sequence, in the table's order."""

    rows: "array[int]" = field(default_factory=lambda: array("q"))
    starts: "array[float]" = field(default_factory=lambda: array("d"))
    """Each row's frame number, or the start of its range."""
    stops: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, row: int, start: float) -> None:
        self.rows.append(row)
        self.starts.append(start)


class Matching:
    """Between the frames and the tables that hold the same attributes."""

    def __init__(self, names: FrameLookup, rows: RowStore, options: LabelOptions) -> None:
        self._names, self._rows, self._options, self._used = names, rows, options, rows.used
        self.row_of = array("q", [-1]) * len(names.frames)
        self._ranks = array("q", [0]) * len(names.frames)
        self._ties = array("q")
        """Four numbers for each: a frame, two rows that claim it alike, and their rank."""
        self._long_claims: dict[tuple[int, int, int], int] = {}
        self._doubtful: list[tuple[int, Found]] = []
        self._runs: dict[tuple[str, str | None], _Run] = defaultdict(_Run)
        self.moved: tuple[Frame, int] | None = None
        """A frame and its row, where their paths agree only at the end."""
        self.sparse = False
        """Whether numbered rows stop so early that they may be at a lower rate."""

    def add(self, line: int, cells: list[Any]) -> None:
        """A row of the last source."""
        source = self._rows.sources[-1]
        keys = source.keys
        sequence, name = (
            None if at is None or cells[at] is None else as_path(cells[at])
            for at in (keys.sequence, keys.frame)
        )
        key = name if name and "/" in name else "/".join(filter(None, [sequence, name]))
        row = self._rows.add(line, key, cells)
        if keys.sequence is None:
            sequence = source.sequence
        elif sequence is None and keys.match != "names":
            return
        if keys.span:
            start, stop = (self._bound(source, line, cells, at) for at in keys.span)
            if stop < start:
                raise self._rows[row].fault("the range stops before it starts", "correct it")
            run = self._runs[keys.match, sequence]
            run.add(row, start)
            run.stops.append(stop)
        elif keys.match == "position":
            run = self._runs[keys.match, sequence]
            run.add(row, len(run.rows))
        else:
            if (number := frame_number(name or "")) is not None:
                self._runs[keys.match, sequence].add(row, float(number))
            if not self._options.rescaled:
                self._claim_named(row, self._lookup(key, sequence, name))
            elif number is None:
                cause = f"--step and --offset count frames, and {excerpt(key)} is no number"
                remedy = "choose a column of frame numbers with --key, or add --match position"
                raise self._rows[row].fault(cause, remedy)

    def _bound(self, source: ChosenTable, line: int, cells: list[Any], at: int) -> float:
        try:
            value = moment(cells[at], decimal_comma=source.decimal_comma)
        except ConfigError as error:
            raise error.at(source.table.file.place(line)) from None
        return value / 1000 if folded(source.table.columns[at]).endswith("ms") else value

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

    def _claim_named(self, row: int, found: Found | None) -> None:
        if found and found.rivals:
            self._doubtful.append((row, found))
        elif found:
            self._claim(row, found.frames, found.rank)

    def _claim(self, row: int, frames: Sequence[int], rank: int) -> None:
        if len(frames) > _MANY:  # A row that repeats another must not cost a pass over its frames.
            earlier = self._long_claims.setdefault((frames[0], frames[-1], rank), row)
            if earlier != row:
                self._ties.extend((frames[0], earlier, row, _ANY_RANK))
                return
        rival = -1
        for frame in frames:
            if rank > self._ranks[frame]:
                self.row_of[frame], self._ranks[frame] = row, rank
            elif rank == self._ranks[frame] and rival != (rival := self.row_of[frame]):
                self._ties.extend((frame, rival, row, rank))

    def settle(self) -> Iterator[tuple[int, int, int]]:
        """Once all rows are added. Yields each frame that two rows claim alike, and both rows."""
        for row, found in self._doubtful:
            free = [frame for frame in found.frames if self._ranks[frame] <= found.rank]
            if len(free) > 1 or not found.frames:
                one, other = map(self._names.path, free[:2]) if free else found.rivals
                cause = f"{excerpt(self._rows[row].key)} could be {one!r} or {other!r}"
                remedy = (
                    "write its folder and suffix too, add a 'clip' column, or give --labels "
                    "a table for each sequence, named after it"
                )
                raise self._rows[row].fault(cause, remedy)
            self._claim(row, free, found.rank)
        self._drop_strangers()
        for (match, sequence), run in self._runs.items():
            scope = self._names if sequence is None else self._names.within(sequence)
            if scope is None:
                continue
            if run.stops:
                for camera in self._cameras(run, scope, named=sequence is not None):
                    self._by_ranges(run, camera, match)
            elif match == "position" or self._options.rescaled:
                self._by_steps(run, scope)
            elif self._options.match != "names":
                self._require_same_count(run, scope)
        for row in self.row_of:
            if row >= 0:
                self._used[row] = True
        ties = iter(self._ties)
        for frame, earlier, row, rank in zip(*[ties] * 4, strict=True):
            if rank in (self._ranks[frame], _ANY_RANK):
                self._used[row] = True
                yield frame, earlier, row

    def _drop_strangers(self) -> None:
        """Where rows name a sequence's files rightly, other paths are of other files."""
        frames, ranks = self._names.frames, self._ranks
        named = {
            frame.sequence for frame, rank in zip(frames, ranks, strict=True) if rank >= FOLDER
        }
        for at, rank in enumerate(ranks):
            if 0 < rank < FOLDER and frames[at].sequence in named:
                self.row_of[at], ranks[at] = -1, 0
            elif 0 < rank < FOLDER and not self.moved:
                self.moved = frames[at], self.row_of[at]

    def _numbers(self, scope: FrameLookup) -> list[Any]:
        """The frames' numbers, or none unless each name has one and they rise."""
        names = (scope.frames[at].path.rpartition("/")[2] for at in scope.among)
        numbers = [found[-1] for found in map(numbers_in, names) if found]
        rising = all(a < b for a, b in pairwise(numbers))
        return numbers if rising and len(numbers) == len(scope.among) else []

    def _counted(self, scope: FrameLookup) -> Sequence[int]:
        """The frames counted from 0, with any that are absent from regular numbers."""
        numbers = self._numbers(scope)
        gaps = {b - a for a, b in pairwise(numbers)}
        if gaps and math.gcd(*gaps) == (gap := min(gaps)):
            return [(number - numbers[0]) // gap for number in numbers]
        return range(len(scope.among))

    def _mismatch(self, run: _Run, scope: FrameLookup, cause: str, remedy: str) -> ConfigError:
        sequences = {scope.frames[at].sequence for at in scope.among}
        where = f"in {excerpt(min(sequences))}" if len(sequences) == 1 else "in all"
        cause = f"{cause}, and there are {plural(len(scope.among), 'frame')} {where}"
        return self._rows[run.rows[0]].file.fault(None, cause, remedy)

    def _require_same_count(self, run: _Run, scope: FrameLookup) -> None:
        """Frames numbered 1, 2, 3 may have been renumbered when they were taken from a video."""
        source = self._rows[run.rows[0]].source
        column = source.table.columns[source.keys.frame or 0]
        if is_key(column) and "frame" not in folded(column):
            return  # An id is a name, whatever it looks like.
        numbers, count = self._numbers(scope), len(scope.among)
        if not numbers or numbers[0] > 1 or numbers[-1] > count:
            return
        if any(FOLDER <= self._ranks[at] < NUMBER for at in scope.among):
            return
        low, high = min(run.starts), max(run.starts)
        cause = f"the rows are numbered {low:,.0f} to {high:,.0f}"
        as_is = "if the numbers are the frames' own, add --match names"
        if high - numbers[-1] > 1 and high - low + 1 >= 1.5 * count:
            raise self._mismatch(run, scope, cause, f"{_OTHER_RATE}; {as_is}")
        if len(run.rows) == high - low + 1 == count and low != numbers[0]:
            remedy = f"to give the first frame row {low:.0f}, add --offset {low:.0f}; {as_is}"
            raise self._mismatch(run, scope, f"{cause}, the frames from {numbers[0]}", remedy)
        self.sparse |= len(run.rows) == high - low + 1 <= count / 1.5 and low <= 1

    def _by_steps(self, run: _Run, scope: FrameLookup) -> None:
        """Frame k, counted from 0, takes the row numbered offset + k * step, rounded down."""
        options, count = self._options, len(scope.among)
        if not options.rescaled and len(run.rows) != count:
            cause = f"the table names no frames, it has {plural(len(run.rows), 'row')}"
            remedy = f"choose a column with --key; add --header or --no-header; or, {_OTHER_RATE}"
            raise self._mismatch(run, scope, cause, remedy)
        counted = self._counted(scope) if options.rescaled else range(count)
        step, low, high = options.step or Fraction(1), min(run.starts), max(run.starts)
        first = low if options.offset is None else options.offset
        covered = math.ceil((high - low + 1) / step)
        if options.offset is None and abs(covered - counted[-1] - 1) > max(1, count / 10):
            cause = f"at --step {step}, the rows cover {plural(covered, 'frame')}"
            raise self._mismatch(run, scope, cause, "correct it, or confirm it with --offset")
        wanted = [first + k * step.numerator // step.denominator for k in counted]
        for row, number in zip(run.rows, run.starts, strict=True):
            frames = scope.among[bisect_left(wanted, number) : bisect_right(wanted, number)]
            self._claim(row, frames, NAME)
            self._used[row] = number < wanted[-1] + step  # Rows between steps are not left over.

    def _cameras(self, run: _Run, scope: FrameLookup, *, named: bool) -> Iterator[FrameLookup]:
        """A recording's ranges hold for each of its sequences."""
        if not named and len({frame.path.rpartition("/")[0] for frame in scope.frames}) > 1:
            remedy = "name their column with --key SEQUENCE,START,STOP, or give each its own table"
            raise self._mismatch(
                run, scope, "the ranges do not say which folder they are of", remedy
            )
        for _, frames in groupby(scope.among, lambda at: scope.frames[at].sequence):
            yield scope.only(list(frames))

    def _by_ranges(self, run: _Run, scope: FrameLookup, match: str) -> None:
        timed = match == "time-ranges"
        marks = self._seconds(run, scope) if timed else self._frame_numbers(scope)
        last = max(run.stops)
        if self._rows[run.rows[0]].source.keys.guessed and abs(last - marks[-1]) > 1:
            cause = f"the ranges, which end at {last:,.0f}, may be in frames or in seconds"
            raise self._mismatch(run, scope, cause, "add --match frame-ranges, or time-ranges")
        if not timed and not self._options.match and last > 1.5 * marks[-1] + 1:
            remedy = f"{_OTHER_RATE}; if frames are absent, add --match frame-ranges"
            raise self._mismatch(run, scope, f"the ranges end at frame {last:,.0f}", remedy)
        starts, overlap = set(run.starts), self._options.overlap
        first, told = min(starts), self._options.match or self._options.rescaled
        if not (timed or told) and first - marks[0] == last - marks[-1] in (-1, 1):
            cause = f"the ranges count from {first:.0f}, the frames from {marks[0]}"
            remedy = f"add --offset {first:.0f}, or --match frame-ranges if they count alike"
            raise self._mismatch(run, scope, cause, remedy)
        order = sorted(
            range(len(run.rows)), key=run.starts.__getitem__, reverse=overlap == "earlier"
        )
        for place, at in enumerate(order):
            start, stop = run.starts[at], run.stops[at]
            # A stop frame is in its range, unless another range starts there. A stop time is not.
            inclusive = start == stop or not (timed or stop in starts)
            end = bisect_left(marks, stop + (_INSTANT if inclusive else -_INSTANT))
            frames = scope.among[bisect_left(marks, start - _INSTANT) : end]
            self._claim(run.rows[at], frames, NAME + place * bool(overlap))
            self._used[run.rows[at]] |= start <= marks[-1] and stop >= marks[0]

    def _frame_numbers(self, scope: FrameLookup) -> Sequence[float]:
        options = self._options
        if not options.rescaled:
            return self._numbers(scope) or range(len(scope.among))
        return [(options.offset or 0) + int(k * (options.step or 1)) for k in self._counted(scope)]

    def _seconds(self, run: _Run, scope: FrameLookup) -> Sequence[float]:
        if fps := self._options.fps:
            return [((self._options.offset or 0) + k) / float(fps) for k in self._counted(scope)]
        seconds = [s for at in scope.among if (s := scope.frames[at].seconds) is not None]
        if len(seconds) < len(scope.among):
            remedy = "say how many frames make a second with --fps N"
            raise self._mismatch(run, scope, "the ranges are in seconds", remedy)
        return [second - seconds[0] for second in seconds]
