"""Checking lines with tracks: that each fits its video, and which samples it gives."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipemode.errors import ConfigError, SampleError
from pipemode.fields.video.clock import Clock, Numbers
from pipemode.fields.video.field import Video
from pipemode.listings.footage.holes import piece_name
from pipemode.listings.manifest import Row, as_sent
from pipemode.listings.references import BadReference, References
from pipemode.listings.tracks import Track
from pipemode.prepare.check.objects import described
from pipemode.prepare.check.outcomes import ImageTraits
from pipemode.prepare.check.survey import QUICK_VIDEOS, Survey, VideoSequence
from pipemode.prepare.check.values import Fault
from pipemode.prepare.manifest.videos import (
    goes_on,
    on_disk,
    samples_of,
    sequences_in,
    tracks_of,
    video_fields,
)
from pipemode.prepare.objects import in_order
from pipemode.storage.locations import Location
from pipemode.stream.decoding.videos import LineFrames

Opened = tuple[Clock, ImageTraits]
CheckValues = Callable[[str, list[Any], Sequence[int]], Iterator[Fault]]


class _VideoLine(NamedTuple):
    row: Row
    number: int
    files: dict[str, Location]
    opened: dict[str, Opened | ConfigError | SampleError]


class VideoChecker:
    """`check` finds the faults in an attribute's values, given a number for each."""

    def __init__(self, references: References, survey: Survey, check: CheckValues) -> None:
        self._references, self._survey, self._check = references, survey, check
        self.fields = video_fields(survey.scope.fields)
        self._earlier: LineFrames | None = None
        self._sequence, self._seen = VideoSequence(""), 0

    def add(self, rows: Sequence[Row], lines: Sequence[int]) -> None:
        objects, count = self._survey.scope.objects, len(rows)
        opening = {"all": count, "some": QUICK_VIDEOS - self._seen, "none": 0}[objects]
        tasks = zip(rows, lines, (at < opening for at in range(count)), strict=True)
        self._seen += count
        for line in in_order(lambda task: self._open(*task), tasks, remote=False):
            earlier, self._earlier = self._earlier, None
            try:
                self._add(line, earlier)
            except (ConfigError, SampleError) as error:
                self._survey.problems.add("bad-track", line.number, error)

    def _open(self, row: Row, number: int, opening: bool) -> _VideoLine:
        line, scope = _VideoLine(row, number, {}, {}), self._survey.scope
        for name, field in self.fields.items():
            try:
                line.files[name] = file = self._references.locate(row.get(name))
                if opening:
                    thorough = scope.objects == "all" and scope.fields[name] is not None
                    with on_disk(file, gzip=scope.gzip) as path:
                        line.opened[name] = _opened(field, path, thorough)
                elif scope.objects != "none" and not file.remote:
                    file.size()
            except BadReference:
                pass  # It is reported with the other references.
            except (ConfigError, SampleError) as error:
                line.opened[name] = error
        return line

    def _add(self, line: _VideoLine, earlier: LineFrames | None) -> None:
        survey, clocks = self._survey, {}
        found = tracks_of(line.row, self._references)
        tracks = {name: track for name, track in found.items() if name in survey.scope.fields}
        for name, file in line.files.items():
            opened, fps = line.opened.get(name), self.fields[name].fps
            if isinstance(opened, Exception):
                kind, detail = described(opened, file)
                survey.problems.add(kind, line.number, detail, name)
            elif opened:
                clocks[name] = opened[0], fps
                survey.add_images(name, [(opened[1], line.number, repr(file))])
            elif timeline := next((track.timeline for track in tracks.values()), None):
                survey.counted &= not (rate := fps or timeline.fps)
                clocks[name] = Clock.steady(timeline.frames, rate or 1), fps
            else:
                survey.counted = False
        if len(clocks) < len(self.fields):
            return
        frames = samples_of(clocks, tracks)
        sequences = sequences_in(frames)
        picks = np.concatenate([np.arange(0), *sequences])
        bad = self._add_values(line, tracks, picks)
        name, joined = self._name(line), goes_on(frames, earlier)
        starts = np.cumsum([0, *map(len, sequences)])
        for own, start in zip(sequences, starts, strict=False):
            if not joined:
                self._sequence = VideoSequence(
                    piece_name(name, f"frame {own[0]}") if own[0] else name
                )
            edges = [-1, *np.flatnonzero(bad[start : start + len(own)]), len(own)]
            survey.add_runs(self._sequence, line.number, (np.diff(edges) - 1).tolist(), apart=False)
            joined = False
        self._earlier = frames

    def _add_values(self, line: _VideoLine, tracks: Mapping[str, Track], picks: Numbers) -> Any:
        """Which of the samples are bad."""
        survey, bad, faults = self._survey, np.zeros(len(picks), bool), 0
        for name in survey.labels.keys() & line.row.keys() - tracks.keys():
            survey.labels[name].add([line.row[name]] * len(picks))
        for name, track in tracks.items():
            run_of = np.searchsorted(np.cumsum([count for count, _ in track.runs]), picks, "right")
            used, firsts = np.unique(run_of, return_index=True)
            values = [track.runs[run][1] for run in used]
            for kind, at, detail in self._check(name, values, range(len(used))) if values else ():
                survey.problems.add(kind, line.number, f"frame {picks[firsts[at]]}: {detail}", name)
                bad[slice(*np.append(firsts, len(picks))[at : at + 2])] = True
                faults += 1
            if name in survey.labels and values:
                survey.labels[name].add([track.runs[run][1] for run in run_of.tolist()])
        survey.further_bad += int(bad.sum()) - faults
        return bad

    def _name(self, line: _VideoLine) -> str:
        named = line.row.get(self._survey.scope.sequence or "clip")
        return named if isinstance(named, str) else as_sent(line.row[next(iter(self.fields))])


def _opened(field: Video, file: Path, thorough: bool) -> Opened:
    reader = field.reader(file)
    frames = reader.frames(reader.clock.kept(field.fps) if thorough else [0])
    height, width, channels = (last := deque(frames, maxlen=1)[0]).shape
    return reader.clock, ImageTraits(height, width, last.dtype.name, channels == 3)
