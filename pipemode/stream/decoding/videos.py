"""A line's videos as a sample for each frame, with that frame's value from each track."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from threading import Lock, Semaphore
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from pipemode.errors import PipeModeError, SampleError
from pipemode.fields.base import OpenVideo
from pipemode.fields.video.clock import Numbers
from pipemode.fields.video.lists import in_lists
from pipemode.listings.manifest import as_sent
from pipemode.listings.tracks import BUILD_AGAIN, Part, Timeline, Track
from pipemode.stream.position import Pass
from pipemode.stream.sample import Deferred, own_copy
from pipemode.stream.threads import Ahead, Stop, worker_count

_HANDED_OVER = 16
"""How many frames a decoding thread hands over at once."""
_SEEK_BEYOND = 256
"""Across a longer gap it is quicker to start again from a key frame."""


class FramePlace(NamedTuple):
    """Where a frame lies in its recording."""

    frame: int
    time: float | None
    rate: float
    """How many of these samples there are in a second."""
    starts: bool
    """Whether it begins one of the line's stretches, other than at the file's first frame."""
    context: bool
    """Whether it belongs to another piece of a pack."""


class LineFrames:
    """Which of the videos' frames are read. Making it decodes nothing."""

    def __init__(self, videos: Mapping[str, OpenVideo], tracks: Mapping[str, Track]) -> None:
        self.videos, self.tracks = videos, tracks
        first = next(iter(videos.values()))
        self.timeline = timeline = _timeline(videos, tracks) or Timeline(frames=len(first.clock))
        self._part = timeline.part or Part(recording="")
        self._clock = first.clock.or_rate(timeline.fps)
        self._rate = _fps(first, timeline) or self._clock.rate
        kept = {name: _kept(video, timeline) for name, video in videos.items()}
        if len(set(map(len, kept.values()))) > 1:
            raise SampleError(f"{list(videos)} hold different numbers of samples.")
        numbers, stretches = next(iter(kept.values())), timeline.sequences
        if self._part.picks is not None and not first.every_frame:
            stretches = [range(timeline.frames)]
        spans = [np.arange(*np.searchsorted(numbers, (s.start, s.stop))) for s in stretches]
        read = np.concatenate([np.arange(0), *spans])
        self._numbers = {name: every[read] for name, every in kept.items()}
        self._source = numbers[read]
        self._starts = set(np.searchsorted(self._source, [s.start for s in stretches if s.start]))
        self.ends_open = any(stretch.stop == timeline.frames for stretch in stretches)
        """Whether it is read to its last frame, so that another part may follow on."""
        self._decoded: dict[str, list[Any]] = {}

    def moments(self) -> Iterator[FramePlace]:
        part, clock = self._part, self._clock
        own = range(part.context[0], len(self._source) - part.context[1])
        for at, number in enumerate(map(int, self._source)):
            time = part.time + clock.times.item(number) if clock.timed else None
            yield FramePlace(
                part.first + number, time, self._rate, at in self._starts, at not in own
            )

    def labels(self, name: str, decode: Callable[[bytes], Any]) -> Iterator[Any]:
        """A track's value for each frame, or its `SampleError`. A run is decoded once."""
        runs = self.tracks[name].runs
        ends = np.searchsorted(self._source, np.cumsum([count for count, _ in runs]))
        for (_, stored), count in zip(runs, np.diff(ends, prepend=0), strict=True):
            if count:
                try:
                    value = decode(as_sent(stored).encode(errors="replace"))
                except SampleError as error:
                    value = error
                yield from (own_copy(value) for _ in range(count))

    def decode_short(self, *, now: bool) -> None:
        """Decoding a short video whole costs less than a thread of its own.

        If that is not for `now`, it is closed, since a stream may hold thousands of them.
        """
        for name, video in self.videos.items():
            if not video.short:
                continue
            video.use_one_thread()
            numbers = self._numbers[name]
            # Repeated frames may be any number, and a lane takes all its chapters at once.
            if now and len(numbers) <= len(video.clock) and not self._part.follows:
                with suppress(PipeModeError):  # The fault shows again in its turn.
                    self._decoded[name] = list(video.frames(numbers))
            video.close()

    def pixels(
        self, name: str, this: Pass, replays: Callable[[], bool]
    ) -> Generator[Any, None, None]:
        """A video's frames: put off while `replays`, and from then on decoded ahead."""
        if name in self._decoded:
            yield from self._decoded.pop(name)
            return
        video, numbers, done = self.videos[name], self._numbers[name], 0
        ahead = this.threads and not video.tiny
        # Settled before any replay, since the threads change the frame at which damage shows.
        if ahead and this.busy_lanes * len(self.videos) >= worker_count():
            video.use_one_thread()
        passed = _PassedFrames(video, numbers)
        while done < len(numbers) and replays():
            yield passed.next()
            done += 1
        frames = video.frames(numbers[done:])
        if not ahead:
            yield from frames
            return
        lists = Ahead(_taking_turns(frames, this.cores), 2, Stop(this.stop), "pipemode-video")
        with closing(lists):
            for some in lists:
                yield from some


def _taking_turns(frames: Iterator[Any], cores: Semaphore) -> Generator[list[Any], None, None]:
    lists = in_lists(frames, _HANDED_OVER)
    while True:
        with cores:
            some = next(lists, None)
        if some is None:
            return
        yield some


def _fps(video: OpenVideo, timeline: Timeline) -> float | None:
    return None if video.every_frame else video.fps or timeline.fps


def _kept(video: OpenVideo, timeline: Timeline) -> Numbers:
    if not timeline.part or timeline.part.picks is None or video.every_frame:
        return video.clock.or_rate(timeline.fps).kept(_fps(video, timeline))
    if video.fps not in (None, timeline.fps):
        rate = f"{timeline.fps:g} frames a second" if timeline.fps else "every frame"
        raise SampleError(f"the pack was cut for {rate}", "pack again with this job")
    return np.array(timeline.part.picks, np.intp)


def _timeline(videos: Mapping[str, OpenVideo], tracks: Mapping[str, Track]) -> Timeline | None:
    timeline = None
    for name, track in tracks.items():
        timeline = timeline or track.timeline
        for video_name, video in videos.items():
            if (frames := track.timeline.frames) != len(video.clock):
                raise SampleError(
                    f"the track {name!r} is for a video of {frames:,} frames, and {video_name!r} "
                    f"has {len(video.clock):,}",
                    BUILD_AGAIN,
                )
        if track.timeline != timeline:
            cause = f"the tracks {list(tracks)} differ in their fps, stretches or part"
            raise SampleError(cause, BUILD_AGAIN)
    return timeline


class _PassedFrames:
    """Frames that a resume passes over. When one is needed, so are all that the steps hold."""

    def __init__(self, video: OpenVideo, numbers: Numbers) -> None:
        self._video, self._numbers = video, numbers
        self._held: WeakValueDictionary[int, _Frame] = WeakValueDictionary()
        self._count = 0
        self._onward: Iterator[Any] | None = None
        """For a step that looks at each frame as it passes: the frames from `_reached` on."""
        self._reached = 0
        self._lock = Lock()

    def next(self) -> Deferred:
        with self._lock:
            self._held[self._count] = frame = _Frame()
            self._count += 1
        return Deferred(partial(self._pixels, frame))

    def _pixels(self, frame: "_Frame") -> Any:
        with self._lock:
            if frame.pixels is None:
                self._decode(dict(sorted(self._held.items())))
                self._held.clear()
        return frame.pixels

    def _decode(self, wanted: Mapping[int, "_Frame"]) -> None:
        order: list[int] | range = range(self._reached, self._count)
        if self._onward is None or len(order) > _SEEK_BEYOND:
            order = list(wanted)
            numbers = np.concatenate([self._numbers[order], self._numbers[self._count :]])
            self._onward = self._video.frames(numbers)
        for at, pixels in zip(order, islice(self._onward, len(order)), strict=True):
            if at in wanted:
                wanted[at].pixels = pixels
        self._reached = self._count


class _Frame:
    pixels: Any = None
