"""Which row labels which frame. Rows claim frames, and each frame goes to the surest claim."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from pipemode.errors import ConfigError
from pipemode.fields.video.clock import Clock
from pipemode.listings.footage.frames import Frame
from pipemode.listings.footage.videos import recordings
from pipemode.prepare.build.labels import timing
from pipemode.prepare.build.labels.annotations import Annotation, paired
from pipemode.prepare.build.labels.cells import (
    folded,
    frame_number,
    is_file,
    is_timecode,
    moment,
    timecode_frame,
)
from pipemode.prepare.build.labels.columns import is_duration, is_key, seconds_in
from pipemode.prepare.build.labels.lookup import (
    FOLDER,
    NAME,
    NUMBER,
    Found,
    FrameLookup,
    VideoLookup,
    as_path,
    numbers_in,
)
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.prepare.build.labels.rows import ChosenTable, RowStore
from pipemode.prepare.build.labels.timing import SINCE_1970, Recording
from pipemode.wording import excerpt, plural

NO_SEQUENCE = "\0"
"""The sequence of a table that is named after none, where the others are."""

_OTHER_RATE = "if the table is at another rate, add --step N for N rows to a frame, and --offset"
_WHICH_UNIT = "say what they are in, with --unit frames, --unit s or --unit ms"
_WRONG_VIDEO = "check that the rows are of this footage, and correct them"
_NO_RATE = "say how many frames make a second with --fps N"
_MANY = 8
_ANY_RANK = -1


@dataclass
class _Run:
    """The rows of one sequence, in the table's order."""

    rows: "array[int]" = field(default_factory=lambda: array("q"))
    starts: "array[float]" = field(default_factory=lambda: array("d"))
    """Each row's frame number, or the start of its range."""
    stops: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, row: int, start: float, stop: float | None = None) -> None:
        self.rows.append(row)
        self.starts.append(start)
        if stop is not None:
            self.stops.append(stop)


class Matching:
    """Between the frames and the tables that hold the same attributes."""

    def __init__(self, names: FrameLookup, rows: RowStore, options: LabelOptions) -> None:
        self._names, self._rows, self._options, self._used = names, rows, options, rows.used
        self.row_of = array("q", [-1]) * len(names.frames)
        """Each frame's row, or -1. Lower numbers stand for several, which `rows_for` gives."""
        self._shared: list[tuple[int, ...]] = [()]
        self._joined: dict[tuple[int, int], int] = {}
        self._marks: list[tuple[str, str, Annotation]] = []
        self.placed: set[str] = set()
        """The sequences and videos that ranges or times were laid along."""
        self.points = 0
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

    def rows_for(self, number: int) -> tuple[int, ...]:
        return (number,) if number >= 0 else self._shared[-1 - number]

    def add(self, source: ChosenTable, line: int, cells: list[Any]) -> None:
        keys, names = source.keys, self._names
        sequence = None if keys.sequence is None else self._recording(source, cells[keys.sequence])
        name = (
            None if keys.frame is None or cells[keys.frame] is None else as_path(cells[keys.frame])
        )
        key = name if name and "/" in name else "/".join(filter(None, [sequence, name]))
        row = self._rows.add(source, line, key, cells)
        if keys.sequence is None or (keys.tool and sequence is None):
            sequence = source.sequence
        elif sequence is None and keys.match != "names":
            return
        number = frame_number(name) if name else None
        if keys.span:
            if sequence is None or names.within(sequence):
                try:
                    self._add_timed(source, row, sequence, cells)
                except ConfigError as error:
                    raise error.at(source.table.file.place(line)) from None
        elif keys.match == "position":
            run = self._runs[keys.match, sequence]
            run.add(row, len(run.rows))
        elif self._options.rescaled:
            if number is None:
                cause = f"--step and --offset count frames, and {excerpt(key)} is no number"
                remedy = "choose a column of frame numbers with --key, or add --match position"
                raise self._rows[row].fault(cause, remedy)
            self._runs[keys.match, sequence].add(row, float(number))
        elif number is not None and isinstance(names, VideoLookup):
            self._runs["frame-ranges", sequence].add(row, float(number), float(number))
        else:
            if number is not None:
                self._runs[keys.match, sequence].add(row, float(number))
            self._claim_named(row, self._lookup(key, sequence, name))

    def _recording(self, source: ChosenTable, cell: Any) -> str | None:
        """Its name. Several videos that play one after another go by the first."""
        if not isinstance(cell, tuple):
            name = None if cell is None else as_path(cell)
            # ActivityNet keeps the video that it calls ID in v_ID.mp4.
            renamed = source.keys.tool and name and not self._names.within(name)
            return f"v_{name}" if renamed and self._names.within(f"v_{name}") else name
        scopes = [self._names.within(as_path(name)) for name in cell]
        videos = [scope.paths[0] for scope in scopes if isinstance(scope, VideoLookup)]
        if len(cell) > 1 and any(scopes) and len(set(videos)) < len(cell):
            cause = f"the times run on over {excerpt(list(cell), 400)}, which are not all here"
            raise source.table.file.fault(None, cause, "name a folder that holds those videos")
        if isinstance(self._names, VideoLookup):
            following = self._names.videos.next
            for video, after in pairwise(videos):
                if following.get(video) != after:
                    rest = next(recordings([after], following))
                    if video in following or after in following.values() or video in rest:
                        cause = f"{after!r} follows {video!r} in one recording, and not in another"
                        raise source.table.file.fault(None, cause, "keep one of them")
                    following[video] = after
        return as_path(cell[0])

    def _add_timed(
        self, source: ChosenTable, row: int, sequence: str | None, cells: list[Any]
    ) -> None:
        keys, columns = source.keys, source.table.columns
        first, last = keys.span or (0, 0)
        start = stop = self._time(source, sequence, cells[first], columns[first])
        if last != first and cells[last] not in (None, "NA", "n/a"):
            lasts = is_duration(columns[last])
            bare = lasts and seconds_in(columns[last], "ms") != seconds_in(columns[last], None)
            stop = self._time(source, sequence, cells[last], columns[first if bare else last])
            stop += start * lasts
        if stop < start:
            raise ConfigError("the range stops before it starts", "correct it")
        self.points += last != first and start == stop and not keys.tool
        if keys.mark is not None:
            event = ", ".join(
                str(cells[at]) for found in source.attributes.values() for at in found
            )
            marked = Annotation(sequence, start, None, {"row": row}, self._rows[row].line)
            self._marks.append((str(cells[keys.mark]).upper(), event, marked))
        elif keys.tool and keys.match == "time-ranges" and cells[last] is None:
            self._runs["nearest", sequence].add(row, start, stop)
        else:
            self._runs[keys.match, sequence].add(row, start, stop)

    def _time(self, source: ChosenTable, sequence: str | None, cell: Any, column: str) -> float:
        """In seconds, or else a frame's number."""
        if is_timecode(cell):
            scope = (sequence and self._names.within(sequence)) or self._names
            if isinstance(scope, VideoLookup) and scope.videos.clocks[scope.paths[0]].timed:
                rate = scope.videos.clocks[scope.paths[0]].rate
            elif not (rate := float(self._options.fps or 0)):
                raise ConfigError(f"{cell} is a timecode", _NO_RATE)
            return timecode_frame(cell, rate) / (1 if source.keys.match == "frame-ranges" else rate)
        value = moment(cell, decimal_comma=source.decimal_comma)
        if source.keys.tool or source.keys.match == "frame-ranges" or ":" in str(cell):
            return value
        return value * seconds_in(column, self._options.unit)

    def end_table(self, source: ChosenTable) -> None:
        """Make events of its STARTs and STOPs."""
        for _, _, mark in self._marks:
            self._used[mark.values["row"]] = mark.recording is None or bool(
                self._names.within(str(mark.recording))
            )
        for event in paired(source.table.file, self._marks):
            run = self._runs[source.keys.match, event.recording and str(event.recording)]
            run.add(event.values["row"], event.start, event.stop)
        self._marks.clear()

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
        keeps_all = self._options.overlap == "all"
        # A row that repeats another must not cost a pass over its frames.
        if len(frames) > _MANY and not keeps_all:
            earlier = self._long_claims.setdefault((frames[0], frames[-1], rank), row)
            if earlier != row:
                self._ties.extend((frames[0], earlier, row, _ANY_RANK))
                return
        rival = -1
        for frame in frames:
            if rank > self._ranks[frame]:
                self.row_of[frame], self._ranks[frame] = row, rank
            elif rank == self._ranks[frame] and keeps_all:
                self.row_of[frame] = self._with(self.row_of[frame], row)
            elif rank == self._ranks[frame] and rival != (rival := self.row_of[frame]):
                self._ties.extend((frame, rival, row, rank))

    def _with(self, earlier: int, row: int) -> int:
        if (earlier, row) not in self._joined:
            self._shared.append((*self.rows_for(earlier), row))
            self._joined[earlier, row] = -len(self._shared)
        return self._joined[earlier, row]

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
        self._drop_strangers_runs()
        for (match, sequence), run in self._runs.items():
            scope = self._names if sequence is None else self._names.within(sequence)
            if scope is None:
                continue
            if run.stops:
                for recording in self._recordings(run, scope, sequence):
                    self._along(run, recording, match)
            elif match == "position" or self._options.rescaled:
                self._by_steps(run, self._with_chapters(scope))
            elif self._options.match != "names":
                self._require_same_count(run, scope)
        for number in set(self.row_of):
            for row in self.rows_for(number):
                self._used[row] = True
        ties = iter(self._ties)
        for frame, earlier, row, rank in zip(*[ties] * 4, strict=True):
            if rank in (self._ranks[frame], _ANY_RANK):
                self._used[row] = True
                yield frame, earlier, row

    def _drop_strangers(self) -> None:
        """Where rows name a sequence's files rightly, other paths are of other files."""
        frames, ranks = self._names.frames, self._ranks
        if not any(0 < rank < FOLDER for rank in set(ranks)):
            return
        named = {frames[at].sequence for at, rank in enumerate(ranks) if rank >= FOLDER}
        for at, rank in enumerate(ranks):
            if 0 < rank < FOLDER and frames[at].sequence in named:
                self.row_of[at], ranks[at] = -1, 0
            elif 0 < rank < FOLDER and not self.moved:
                self.moved = frames[at], self.rows_for(self.row_of[at])[0]

    def _drop_strangers_runs(self) -> None:
        """Where several names end like one recording's, only the best fit is that recording."""
        rivals: dict[tuple[int, int], dict[str, int]] = defaultdict(dict)
        for _, name in self._runs:
            if name and (found := self._names.folder(name, loose=True)) and found.frames:
                rivals[found.frames[0], len(found.frames)][name] = found.rank
        strangers: set[str] = set()
        rows = {name: run.rows[0] for (_, name), run in self._runs.items()}
        for (first, _), ranks in rivals.items():
            best, *others = sorted(ranks, key=ranks.__getitem__, reverse=True)
            strangers.update(name for name in others if ranks[name] < FOLDER)
            row, frame = self._rows[rows[best]], self._names.frames[first]
            if ranks[best] < FOLDER and others and ranks[others[0]] == ranks[best]:
                cause = f"{frame.sequence!r} could be {best!r} or {others[0]!r}"
                raise row.fault(cause, "give the recording the name and folder that its rows have")
            if ranks[best] < FOLDER and row.key:
                self.moved = self.moved or (frame, rows[best])
        self._runs = {key: run for key, run in self._runs.items() if key[1] not in strangers}

    def _numbers(self, scope: FrameLookup) -> list[Any]:
        """The frames' numbers, or none unless each name has one and they rise."""
        if isinstance(scope, VideoLookup):
            return []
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
        first, last = (scope.frames[scope.among[at]].sequence for at in (0, -1))
        where = f"in {excerpt(first)}" if first == last else "in all"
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
            timed = "if the rows have times, name their column with --time"
            if options.time:
                timed = "to match by time, count it from the first frame, and give a folder --fps"
            remedy = f"choose a column with --key; {timed}; add --header or --no-header"
            remedy += f"; or, {_OTHER_RATE}"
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

    def _chapters(self, scope: VideoLookup) -> Iterator[list[str]]:
        """A recording's rows run on into the next video, unless that has rows of its own."""
        for videos in recordings(scope.paths, scope.videos.next):
            own = (at for at, video in enumerate(videos) if at and video in self._named_videos)
            yield videos[: next(own, None)]

    @cached_property
    def _named_videos(self) -> set[str]:
        scopes = (self._names.within(sequence) for _, sequence in self._runs if sequence)
        return {s.paths[0] for s in scopes if isinstance(s, VideoLookup) and len(s.paths) == 1}

    def _with_chapters(self, scope: FrameLookup) -> FrameLookup:
        if not isinstance(scope, VideoLookup):
            return scope
        videos = [video for chapters in self._chapters(scope) for video in chapters]
        return scope.playing(videos)

    def _recordings(self, run: _Run, scope: FrameLookup, name: str | None) -> Iterator[Recording]:
        """The cameras that a table's ranges hold for."""
        if isinstance(scope, VideoLookup):
            chapters = list(self._chapters(scope))
            cameras, places = [scope.playing(videos) for videos in chapters], len(chapters)
            videos = [video for videos in chapters for video in videos]
            self.placed.update(videos)
            scope.videos.cameras.update(dict.fromkeys(videos * (places > 1), name or ""))
        else:
            frames = scope.frames
            sequences = groupby(scope.among, lambda at: frames[at].sequence)
            cameras = [scope.only(list(among)) for _, among in sequences]
            firsts = [frames[camera.among[0]] for camera in cameras]
            places = len({frame.path.rpartition("/")[0] for frame in firsts})
            self.placed.update(frame.sequence for frame in firsts)
        if name is None and places > 1:
            remedy = "name their column with --key SEQUENCE,START,STOP, or give each its own table"
            cause = "the rows do not say which folder or video they are of"
            raise self._mismatch(run, scope, cause, remedy)
        for camera in cameras:
            name = camera.frames[camera.among[0]].sequence
            yield Recording(name, camera.among, self._frame_numbers(camera), self._clock(camera))

    def _frame_numbers(self, scope: FrameLookup) -> Sequence[float]:
        options = self._options
        if not options.rescaled:
            return self._numbers(scope) or range(len(scope.among))
        return [(options.offset or 0) + int(k * (options.step or 1)) for k in self._counted(scope)]

    def _clock(self, scope: FrameLookup) -> Clock | None:
        if isinstance(scope, VideoLookup):
            clocks = [scope.videos.clocks[video] for video in scope.paths]
            return timing.one_after_another(clocks) if all(c.timed for c in clocks) else None
        if fps := self._options.fps:
            counted = np.add(self._counted(scope), self._options.offset or 0)
            return timing.clock_of(counted / float(fps), float(fps))
        seconds = [s for at in scope.among if (s := scope.frames[at].seconds) is not None]
        return timing.clock_of(timing.in_seconds(np.array(seconds))) if seconds else None

    def _along(self, run: _Run, recording: Recording, match: str) -> None:
        starts, stops, clock = np.array(run.starts), np.array(run.stops), recording.clock
        source = self._rows[run.rows[0]].source
        if match == "frame-ranges":
            self._require_numbers_to_fit(run, recording)
            ranges = is_duration(source.table.columns[(source.keys.span or (0, 0))[1]])
            inclusive = not (source.keys.tool or ranges)
            spans = list(timing.by_number(recording.numbers, starts, stops, inclusive=inclusive))
        elif clock is None:
            cause = f"the table is in seconds, and {recording.name!r} holds no times"
            raise source.table.file.fault(None, cause, _NO_RATE)
        else:
            starts, stops = timing.in_seconds(starts), timing.in_seconds(stops)
            if clock.times[0] >= SINCE_1970 > starts[0]:
                clock = replace(
                    clock, times=clock.times - clock.times[0], end=clock.end - clock.times[0]
                )
            log = match == "nearest"
            spans = list(
                timing.nearest(clock, starts) if log else timing.by_time(clock, starts, stops)
            )
            self._require_times_to_fit(run, recording.name, clock, spans, log=log)
        overlap = self._options.overlap
        order = np.argsort(-starts if overlap == "earlier" else starts, kind="stable").tolist()
        for place, at in enumerate(order):
            first, end = spans[at]
            rank = NAME + place * (overlap in ("earlier", "later"))
            self._claim(run.rows[at], recording.frames[first:end], rank)
            # Between two frames, a row is not left over.
            self._used[run.rows[at]] |= match == "nearest" or (
                end > 0 and first < len(recording.frames)
            )

    def _require_numbers_to_fit(self, run: _Run, recording: Recording) -> None:
        options, numbers = self._options, recording.numbers
        row = self._rows[run.rows[run.stops.index(last := max(run.stops))]]
        keys, first = row.source.keys, min(run.starts)
        has = f"{recording.name!r} has {plural(len(numbers), 'frame')}"
        doubtful = abs(last - numbers[-1]) > 1 if keys.span else last < numbers[-1] / 1.5
        if keys.guessed and doubtful and options.match != "names":
            cause = f"the rows, which end at {last:,.0f}, may be in frames or in seconds, and {has}"
            raise row.fault(cause, _WHICH_UNIT)
        if isinstance(self._names, VideoLookup):
            over, absent = max(2, min(30, len(numbers) / 10)) * (options.step or 1), _WRONG_VIDEO
        else:
            over = math.inf if options.match else numbers[-1] / 2
            absent = "if frames are absent, add --match frame-ranges"
        if last > numbers[-1] + 1 + over:
            raise row.fault(
                f"this row reaches frame {last:,.0f}, and {has}", f"{_OTHER_RATE}; {absent}"
            )
        told = options.match or options.rescaled or keys.tool
        if not told and first - numbers[0] == last - numbers[-1] in (-1, 1):
            cause = f"the rows count from {first:.0f}, and {recording.name!r} from {numbers[0]}"
            remedy = f"add --offset {first:.0f}, or --offset {numbers[0]} if they count alike"
            raise row.file.fault(None, cause, remedy)

    def _require_times_to_fit(
        self, run: _Run, name: str, clock: Clock, spans: list[tuple[int, int]], *, log: bool
    ) -> None:
        row = self._rows[run.rows[run.stops.index(last := max(run.stops))]]
        told, times = self._options.unit, np.array(run.starts)
        lasts = f"{name!r} ends at {clock.end:,.3f} s"
        dated = last >= SINCE_1970 and clock.end >= SINCE_1970
        if log:  # It may well outlast the video, but then it has rows to match the frames.
            over = last > 10 * clock.end and timing.usual_step(times) > 2 / clock.rate and not told
            over = over or not any(first < end for first, end in spans)
        elif isinstance(self._names, VideoLookup):
            over = last > clock.end + timing.slack(clock)
        else:  # A folder may hold only some of a recording's frames.
            over = last > 1.5 * clock.end + 1 and not told
        remedy = (
            _WRONG_VIDEO
            if row.source.keys.tool
            else f"if the times are not seconds, {_WHICH_UNIT}; else {_WRONG_VIDEO}"
        )
        if over and not dated:
            raise row.fault(f"this row reaches {last:,.3f} s, and {lasts}", remedy)
        if (
            not log
            and 2 * sum(first >= end for first, end in spans) > len(spans)
            and last < clock.end / 50
        ):
            cause = f"the ranges end by {last:,.3f} s and most hold no frame, though {lasts}"
            raise row.fault(cause, remedy)
