"""Laying ranges, events and logs along each recording, if they fit it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from pipemode.errors import ConfigError
from pipemode.fields.video.clock import Clock
from pipemode.listings.footage.videos import recordings
from pipemode.prepare.build.labels.cells import SINCE_1970, is_timecode, moment, timecode_frame
from pipemode.prepare.build.labels.columns.headings import is_duration, seconds_in
from pipemode.prepare.build.labels.lookup import (
    FOLDER,
    NAME,
    FrameLookup,
    VideoLookup,
    as_path,
    fold,
)
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.prepare.build.labels.placing import timing
from pipemode.prepare.build.labels.placing.claims import OTHER_RATE, Claims, SequenceRows
from pipemode.prepare.build.labels.rows import ChosenTable, LabelRow, RowStore
from pipemode.prepare.build.labels.tables.annotations import PIPEMODE, Annotation, paired
from pipemode.wording import excerpt, plural

_WHICH_UNIT = "say what they are in, with --unit frames, --unit s or --unit ms"
_OTHER_FOOTAGE = "check that the rows are of this footage, and correct them"
_NO_RATE = "say how many frames make a second with --fps N"

_Spans = list[tuple[int, int]]


class Ranges:
    """The rows that go by time, or by frames' numbers. Add them all, and then `place` them."""

    def __init__(
        self, names: FrameLookup, rows: RowStore, options: LabelOptions, claims: Claims
    ) -> None:
        self._names, self._rows, self._options, self._claims = names, rows, options, claims
        self._runs: dict[tuple[str, str | None], SequenceRows] = defaultdict(SequenceRows)
        self._marks: list[tuple[str, str, Annotation]] = []
        self.placed: set[str] = set()
        """The sequences and videos that rows were laid along."""
        self.points = self.too_short = 0
        """How many ranges have no length, and how many others fall between two frames."""

    def name_of(self, source: ChosenTable, cell: Any) -> str:
        """A row's recording. Several videos that play one after another go by the first."""
        names = self._names
        if isinstance(cell, tuple):
            try:
                self._join([as_path(name) for name in cell])
            except ConfigError as error:
                raise error.at(source.table.file.place()) from None
            cell = cell[0]
        name = as_path(cell)
        # ActivityNet keeps the video that it calls ID in v_ID.mp4.
        renamed = source.keys.tool and name and not names.within(name) and names.within(f"v_{name}")
        return f"v_{name}" if renamed else name

    def _join(self, files: list[str]) -> None:
        names, scopes = self._names, list(map(self._names.within, files))
        if len(files) < 2 or not any(scopes):
            return
        videos = [scope.paths[0] for scope in scopes if isinstance(scope, VideoLookup)]
        if not isinstance(names, VideoLookup) or len(set(videos)) < len(files):
            cause = f"the times run on over {excerpt(files, 400)}, which are not all here"
            raise ConfigError(cause, "name a folder that holds those videos")
        following = names.videos.next
        for video, after in pairwise(videos):
            if following.get(video) == after:
                continue
            taken = video in following or after in following.values()
            if taken or video in next(recordings([after], following)):
                cause = f"{after!r} follows {video!r} in one recording, and not in another"
                raise ConfigError(cause, "keep one of them")
            following[video] = after

    def add_frame(self, row: int, sequence: str | None, number: float) -> None:
        self._runs["frame-ranges", sequence].add(row, number)

    def add(
        self, source: ChosenTable, row: int, line: int, sequence: str | None, cells: list[Any]
    ) -> None:
        keys = source.keys
        if (scope := self._names.within(sequence)) is None:
            return
        try:
            start, stop = self._bounds(source, scope, cells)
        except ConfigError as error:
            raise error.at(source.table.file.place(line)) from None
        if keys.mark is not None:
            event = ", ".join(str(cells[at]) for held in source.attributes.values() for at in held)
            mark = Annotation(sequence, start, None, {"row": row}, line)
            self._marks.append((str(cells[keys.mark]).upper(), fold(event), mark))
            self._rows.used[row] = True
        else:
            log = keys.tool and keys.match == "time-ranges" and stop is None
            self._runs["nearest" if log else keys.match, sequence].add(row, start, stop)

    def end_table(self, source: ChosenTable) -> None:
        """Make events of its STARTs and STOPs."""
        for event in paired(source.table.file, self._marks):
            run = self._runs[
                source.keys.match, None if event.recording is None else str(event.recording)
            ]
            run.add(event.values["row"], event.start, event.stop)
        self._marks.clear()

    def _bounds(
        self, source: ChosenTable, scope: FrameLookup, cells: list[Any]
    ) -> tuple[float, float | None]:
        """In seconds, or else as frames' numbers."""
        keys, columns = source.keys, source.table.columns
        first, last = keys.span or (0, 0)

        def read(at: int, unit: float) -> float:
            if is_timecode(cell := cells[at]):
                rate = self._rate(scope, cell)
                return timecode_frame(cell, rate) / (1 if keys.match == "frame-ranges" else rate)
            as_is = keys.tool or keys.match == "frame-ranges" or ":" in str(cell)
            return moment(cell, decimal_comma=source.decimal_comma) * (1 if as_is else unit)

        told = seconds_in(columns[first]) or (1e-3 if self._options.unit == "ms" else 1)
        start, stop = read(first, told), None
        if last != first and cells[last] not in (None, "NA", "n/a"):
            stop = read(last, seconds_in(columns[last]) or told)
            if (stop := stop + start * is_duration(columns[last])) < start:
                raise ConfigError("the range stops before it starts", "correct it")
        timed = keys.match == "time-ranges" and last != first and not keys.tool
        self.points += timed and stop in (None, start)
        return start, stop

    def _rate(self, scope: FrameLookup, timecode: str) -> float:
        if isinstance(scope, VideoLookup) and (clock := scope.videos.clocks[scope.paths[0]]).timed:
            return clock.rate
        if not self._options.fps:
            raise ConfigError(f"{timecode} is a timecode", _NO_RATE)
        return float(self._options.fps)

    def place(self) -> None:
        strangers = self._strangers()
        named = self._names.videos_among(name for _, name in self._runs)
        for (match, name), run in self._runs.items():
            scope = self._names.within(name)
            if scope and name not in strangers:
                for camera in self._cameras(run, scope, name, named):
                    by_frame = match == "frame-ranges"
                    spans = (
                        self._by_number(run, camera)
                        if by_frame
                        else self._by_time(run, camera, log=match == "nearest")
                    )
                    fps = self._options.fps
                    if fps and match == "time-ranges" and isinstance(camera, VideoLookup):
                        spans = self._at_rate(run, spans, camera, float(fps))
                    self._claim(run, camera.among, spans, log=match == "nearest")

    def _strangers(self) -> set[str]:
        """Where several names end like one recording's, only the best fit is that recording."""
        rivals: dict[tuple[int, int], dict[str, int]] = defaultdict(dict)
        rows = {name: run.rows[0] for (_, name), run in self._runs.items() if name}
        for name in rows:
            if (found := self._names.folder(name, loose=True)) and found.frames:
                rivals[found.frames[0], len(found.frames)][name] = found.rank
        strangers: set[str] = set()
        for (first, _), ranks in rivals.items():
            best, *others = sorted(ranks, key=ranks.__getitem__, reverse=True)
            strangers.update(name for name in others if ranks[name] < FOLDER)
            row, frame = self._rows[rows[best]], self._names.frames[first]
            if ranks[best] < FOLDER and others and ranks[others[0]] == ranks[best]:
                cause = f"{frame.sequence!r} could be {best!r} or {others[0]!r}"
                raise row.fault(cause, "give the recording the name and folder that its rows have")
            if ranks[best] < FOLDER and row.key:
                self._claims.moved = self._claims.moved or (frame, rows[best])
        return strangers

    def _cameras(
        self, run: SequenceRows, scope: FrameLookup, name: str | None, named: set[str]
    ) -> Sequence[FrameLookup]:
        """A recording's ranges hold for each of its sequences."""
        cameras: Sequence[FrameLookup]
        if isinstance(scope, VideoLookup):
            chapters = list(scope.chapters(named))
            cameras, places = list(map(scope.playing, chapters)), len(chapters)
            self.placed.update(videos := [video for videos in chapters for video in videos])
            scope.videos.cameras.update(dict.fromkeys(videos * (places > 1), name or ""))
        else:
            sequences = groupby(scope.among, lambda at: scope.frames[at].sequence)
            cameras = [scope.only(list(among)) for _, among in sequences]
            firsts = [scope.frames[camera.among[0]] for camera in cameras]
            places = len({frame.path.rpartition("/")[0] for frame in firsts})
            self.placed.update(frame.sequence for frame in firsts)
        if name is None and places > 1:
            remedy = "name their column with --key SEQUENCE,START,STOP, or give each its own table"
            cause = "the rows do not say which folder or video they are of"
            raise run.mismatch(self._rows, scope, cause, remedy)
        return cameras

    def _at_rate(self, run: SequenceRows, spans: _Spans, camera: VideoLookup, fps: float) -> _Spans:
        """Where `fps` drops all of an event's frames, a point moves to the one then on screen."""
        clocks = [camera.videos.clocks[video] for video in camera.paths]
        firsts = np.cumsum([0, *map(len, clocks)])
        kept = np.concatenate([at + c.kept(fps) for at, c in zip(firsts, clocks, strict=False)])
        moved = []
        for (first, end), start, stop in zip(spans, run.starts, run.stops, strict=True):
            shown = int(kept[kept.searchsorted(end) - 1])
            lost = shown < first < end
            self.too_short += lost and start < stop
            moved.append((shown, shown + 1) if lost and start == stop else (first, end))
        return moved

    def _claim(self, run: SequenceRows, frames: Sequence[int], spans: _Spans, *, log: bool) -> None:
        overlap = self._options.overlap
        order = sorted(range(len(spans)), key=run.starts.__getitem__, reverse=overlap == "earlier")
        for place, at in enumerate(order):
            first, end = spans[at]
            rank = NAME + place * (overlap in ("earlier", "later"))
            self._claims.claim(run.rows[at], frames[first:end], rank)
            inside = end > 0 and first < len(frames)
            self._rows.used[run.rows[at]] |= log or inside
            self.too_short += inside and first == end and run.starts[at] < run.stops[at]

    def _last(self, run: SequenceRows) -> tuple[LabelRow, float]:
        """The row that reaches furthest, and how far."""
        last = max(run.stops)
        return self._rows[run.rows[run.stops.index(last)]], last

    def _by_number(self, run: SequenceRows, camera: FrameLookup) -> _Spans:
        options, numbers = self._options, camera.numbers() or range(len(camera.among))
        (row, last), first = self._last(run), min(run.starts)
        if options.match == "position" or row.source.keys.tool == PIPEMODE:
            numbers = range(len(camera.among))
        if options.rescaled:
            numbers = [
                (options.offset or 0) + int(k * (options.step or 1)) for k in camera.counted()
            ]
        keys, name = row.source.keys, camera.frames[camera.among[0]].sequence
        has = f"{name!r} has {plural(len(numbers), 'frame')}"
        doubtful = abs(last - numbers[-1]) > 1 if keys.span else last < numbers[-1] / 1.5
        if keys.guessed and doubtful and options.match != "names":
            cause = f"the rows, which end at {last:,.0f}, may be in frames or in seconds, and {has}"
            raise row.fault(cause, _WHICH_UNIT)
        if isinstance(camera, VideoLookup):  # Programs count a video's frames a little differently.
            over, remedy = max(2, min(30, len(numbers) / 10)) * (options.step or 1), _OTHER_FOOTAGE
        else:
            over = math.inf if options.match else numbers[-1] / 2
            remedy = "if frames are absent, add --match frame-ranges"
        if last > numbers[-1] + 1 + over:
            cause = f"this row reaches frame {last:,.0f}, and {has}"
            raise row.fault(cause, f"{OTHER_RATE}; {remedy}")
        told = options.match or options.rescaled
        if not told and keys.tool and numbers[0] == 1:
            cause = f"frame 1 of {name!r} may be its video's first or its second"
            raise row.file.fault(None, cause, "add --offset 0 for the first, or else --offset 1")
        if not (told or keys.tool) and first - numbers[0] == last - numbers[-1] in (-1, 1):
            cause = f"the rows count from {first:.0f}, and the frames of {name!r} from {numbers[0]}"
            remedy = f"add --offset {first:.0f}, or --offset {numbers[0]} if they count alike"
            raise row.file.fault(None, cause, remedy)
        exact = (
            keys.tool
            or keys.mark is not None
            or (keys.span and is_duration(row.source.table.columns[keys.span[1]]))
        )
        return timing.by_number(
            numbers, np.array(run.starts), np.array(run.stops), inclusive=not exact
        )

    def _by_time(self, run: SequenceRows, camera: FrameLookup, *, log: bool) -> _Spans:
        (row, _), name = self._last(run), camera.frames[camera.among[0]].sequence
        if (clock := self._clock(camera)) is None:
            cause = f"the table is in seconds, and {name!r} holds no times"
            raise row.file.fault(None, cause, _NO_RATE)
        starts, stops = (timing.in_seconds(np.array(times)) for times in (run.starts, run.stops))
        if (zero := clock.times[0]) >= SINCE_1970 > starts[0]:
            clock = replace(clock, times=clock.times - zero, end=clock.end - zero)
        spans = timing.nearest(clock, starts) if log else timing.by_time(clock, starts, stops)
        told, last, lengths = self._options.unit, stops.max(), (stops - starts)[stops > starts]
        if log:  # It may well outlast the footage, but then it has rows to match the frames.
            sparse = last > 10 * clock.end and timing.usual_step(starts) > 2 / clock.rate
            misfit = (sparse and not told) or all(first >= end for first, end in spans)
        elif isinstance(camera, VideoLookup):
            misfit = max(last - clock.end, -stops.min()) > timing.slack(clock)
        else:  # A folder may hold only some of a recording's frames.
            misfit = last > 1.5 * clock.end + 1 and not told
        if len(lengths) and last < clock.end / 50 and np.median(lengths) < 0.5 / clock.rate:
            misfit = True
        if misfit:
            cause = f"the rows run from {starts.min():,.3f} to {last:,.3f} s"
            cause += f", and {name!r} ends at {clock.end:,.3f} s"
            unit = "" if row.source.keys.tool else f"if the times are misread, {_WHICH_UNIT}; or "
            raise row.fault(cause, unit + _OTHER_FOOTAGE)
        return spans

    def _clock(self, camera: FrameLookup) -> Clock | None:
        if isinstance(camera, VideoLookup):
            clocks = [camera.videos.clocks[video] for video in camera.paths]
            return timing.one_after_another(clocks) if all(c.timed for c in clocks) else None
        if fps := self._options.fps:
            counted = np.add(camera.counted(), self._options.offset or 0)
            return timing.clock_of(counted / float(fps), float(fps))
        seconds = [s for at in camera.among if (s := camera.frames[at].seconds) is not None]
        return timing.clock_of(timing.in_seconds(np.array(seconds))) if seconds else None
