"""Videos whose frames have labels: reading their clocks, and their lines as tracks or as frames."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from pipemode.errors import SampleError
from pipemode.fields.video.clock import Clock
from pipemode.fields.video.field import Video
from pipemode.listings.footage.frames import Labelled
from pipemode.listings.footage.videos import VideoFrames, frame_path
from pipemode.listings.manifest import Row
from pipemode.listings.tracks import Part, Timeline, Track
from pipemode.prepare.objects import in_order
from pipemode.progress import progress
from pipemode.storage.locations import Location, S3Location
from pipemode.storage.scratch import scratch_folder

Line = tuple[str, Row, str | Track]
"""A file's path, its attributes and its sequence."""


@dataclass
class Run:
    """Frames of one video, one after another, whose lines would hold the same."""

    video: str
    start: int
    stop: int
    attributes: Row
    sequence: str


@contextmanager
def on_disk(stored: Location) -> Iterator[Path]:
    """A video as a local file, since it may be larger than memory."""
    if not isinstance(stored, S3Location):
        yield Path(stored.text)
        return
    with scratch_folder() as scratch:
        stored.download(scratch / "video")
        yield scratch / "video"


def read_clocks(source: Location, paths: list[str], fps: float | None) -> VideoFrames:
    """From the packets alone. `fps` is the rate of a stream that holds no times."""

    def read(path: str) -> Clock:
        stored = source / path
        try:
            with on_disk(stored) as file:
                clock = Video(None).reader(file).clock
        except SampleError as error:
            raise error.at(repr(stored)) from None
        return Clock.steady(len(clock), fps) if fps and not clock.timed else clock

    clocks = {}
    with progress("reading clocks", "videos") as advance:
        for path, clock in zip(paths, in_order(read, paths, remote=False), strict=True):
            clocks[path] = clock
            advance(1)
    return VideoFrames(clocks)


def runs_of(pieces: Iterable[tuple[Labelled, str]]) -> list[Run]:
    runs: list[Run] = []
    for item, sequence in pieces:
        frame, attributes = item.frame, item.attributes
        video, at, last = frame.video or frame.path, frame.position, runs[-1] if runs else None
        here = video, at, sequence, attributes
        if last and (last.video, last.stop, last.sequence, last.attributes) == here:
            last.stop += 1
        else:
            runs.append(Run(video, at, at + 1, attributes or {}, sequence))
    return runs


def frame_lines(runs: list[Run], videos: VideoFrames, fps: float | None) -> Iterator[Line]:
    """A line for each frame that `--frames` writes and lists."""
    for video, found in groupby(runs, lambda run: run.video):
        own = list(found)
        starts = [run.start for run in own]
        for place, number in enumerate(videos.clocks[video].kept(fps).tolist()):
            run = own[bisect_right(starts, number) - 1]
            if run.start <= number < run.stop:
                yield frame_path(video, place), run.attributes, run.sequence


def track_lines(
    runs: list[Run], chapters: list[str], videos: VideoFrames, fps: float | None
) -> Iterator[Line]:
    """A line for each video of one recording."""
    sequence = None
    for video, found in groupby(runs, lambda run: run.video):
        own, frames = list(found), len(videos.clocks[video])
        pieces = [list(piece) for _, piece in groupby(own, lambda run: run.sequence)]
        stretches = tuple((piece[0].start, piece[-1].stop) for piece in pieces)
        before = [videos.clocks[earlier] for earlier in chapters[: chapters.index(video)]]
        part = Part(
            recording=chapters[0],
            first=sum(map(len, before)),
            time=sum(clock.end for clock in before),
            follows=own[0].sequence == sequence,
        )
        timeline = Timeline(
            frames=frames,
            fps=fps,
            stretches=None if stretches == ((0, frames),) else stretches,
            part=part if len(chapters) > 1 else None,
        )
        tracks = {
            name: _track(own, [run.attributes[name] for run in own], timeline)
            for name in own[0].attributes
        }
        sequence = own[-1].sequence
        # The timeline travels in tracks, so a line needs at least one.
        plain = len(pieces) == 1 and tracks
        yield video, tracks, sequence if plain else _track(own, [r.sequence for r in own], timeline)


def _track(runs: list[Run], values: list[Any], timeline: Timeline) -> Track:
    counted: list[tuple[int, Any]] = []
    done = 0
    for run, value in zip(runs, values, strict=True):
        counted += [(run.start - done, None), (run.stop - run.start, value)]
        done = run.stop
    counted.append((timeline.frames - done, None))
    alike = (list(same) for _, same in groupby((c for c in counted if c[0]), lambda c: c[1]))
    return Track(timeline=timeline, runs=[(sum(n for n, _ in same), same[0][1]) for same in alike])
