"""The frames inside videos, known from their clocks, and the videos that are one recording."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise

from pipemode.fields.video.clock import Clock
from pipemode.listings.footage.frames import Frame

_CHAPTER = re.compile(r"(.*/)?G(?:OPR|([HPSX])([0-9]{2}))([0-9]{4}\.\w+)", re.IGNORECASE)
"""GoPro writes GX010042 and then GX020042, and used to write GOPR0042 and then GP010042."""


def frame_path(video: str, number: int) -> str:
    return f"{video}/{number:06d}.png"


class VideoFrames:
    """Every video's frames in a row. Each is made when it is asked for."""

    def __init__(self, clocks: Mapping[str, Clock]) -> None:
        self.clocks, self.paths = clocks, list(clocks)
        self._starts = [0, *accumulate(map(len, clocks.values()))]
        self.spans = {
            path: range(*ends) for path, ends in zip(clocks, pairwise(self._starts), strict=True)
        }
        self.next = next_chapters(clocks)
        """The video in which each one's recording goes on. A table may tell of more."""
        self.cameras: dict[str, str] = {}
        """For a video that shares its labels with other cameras, what they all filmed."""

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, at: int) -> Frame:
        video = self.paths[bisect_right(self._starts, at) - 1]
        number = at - self.spans[video].start
        seconds = float(self.clocks[video].times[number])
        return Frame(frame_path(video, number), video, number, seconds, video)

    def holding(self, frames: range) -> list[str]:
        first, last = (bisect_right(self._starts, at) - 1 for at in (frames[0], frames[-1]))
        return self.paths[first : last + 1]

    def of_recording(self, videos: list[str]) -> Iterator[tuple[int, Frame]]:
        """Each frame's place in the row, and the frame as the whole recording counts it."""
        before, start = 0, 0.0
        for video in videos:
            clock, first = self.clocks[video], self.spans[video].start
            for number, seconds in enumerate((start + clock.times).tolist()):
                path = frame_path(video, before + number)
                yield first + number, Frame(path, videos[0], number, seconds, video)
            before, start = before + len(clock), start + clock.end


def next_chapters(paths: Iterable[str]) -> dict[str, str]:
    """The chapter after each one, where a camera's names for its files tell."""
    chapters = {}
    for path in paths:
        if name := _CHAPTER.fullmatch(path):
            folder, kind, chapter, take = name.groups()
            chapters[folder, (kind or "P").upper(), take.upper(), int(chapter or 0)] = path
    later = {path: chapters.get((*key[:3], key[3] + 1)) for key, path in chapters.items()}
    return {path: after for path, after in later.items() if after}


def recordings(paths: list[str], following: Mapping[str, str]) -> Iterator[list[str]]:
    """Each recording that starts among `paths`, as its videos in the order in which they play."""
    later = {following[path] for path in paths if path in following}
    for path in paths:
        if path not in later:
            videos = [path]
            while videos[-1] in following:
                videos.append(following[videos[-1]])
            yield videos
