"""The recordings in some data, and which of them other data has too.

A sample's mark is a short digest of its stored inputs, so a copy under another name has the same.
Unrelated recordings can hold equal samples, such as black frames or small numbers. Those get none.
Models keep marks, so how they are made is a part of `pipemode.json`'s format.
"""

import hashlib
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, groupby, zip_longest
from typing import NamedTuple

from pipemode.fields.image.stamp import Stamp, read_stamp
from pipemode.listings.tracks import Track
from pipemode.prepare.objects import in_order
from pipemode.prepare.recordings.digests import FileDigests, identity
from pipemode.storage.locations import Location
from pipemode.stream.stages.shuffle import groups_of

Frames = tuple[tuple[int, int], ...]
"""Stretches of a video, as (start, stop)."""
Marks = Mapping[str, Frames]
ALL: Frames = ((0, sys.maxsize),)

_MARK_LENGTH = 12
_MOST_COPIES = 2
"""What a channel has more often is a blank or a title. A doubled frame rate gives two."""
_STRAYS = 0.01
"""Collections of pictures or sentences hold a few doubles, which move no score."""
_LEAST_BYTES, _LEAST_VARIETY = 24, 10
"""Shorter or plainer values could be equal by chance."""
_MOST_CHARACTERS, _MOST_STRETCHES = 50_000, 32
"""Of the marks that a model keeps, which travel in hyperparameters."""
_BATCH, _HEAD_BYTES = 4096, 512


class InlineInput(NamedTuple):
    """What is needed of a value that no file holds. The bytes of many would fill the memory."""

    identity: str
    is_varied: bool
    stamp: Stamp | None

    @classmethod
    def of(cls, value: bytes) -> "InlineInput":
        varied = len(value) >= _LEAST_BYTES and len(set(value[:4096])) >= _LEAST_VARIETY
        return cls(identity(value), varied, read_stamp(value[:_HEAD_BYTES]))


@dataclass(slots=True)
class StoredSample:
    name: str
    """Its file or its line, for messages."""
    sequence: str | None
    inputs: Sequence[Location | InlineInput]
    frames: Frames = ALL
    is_recording: bool = False
    """Whether it is one by itself, as a video or a file of records is."""


@dataclass
class Recording:
    """A video or a stack, a sequence's frames, or all the samples that are in no sequence."""

    names: dict[str, str] = field(default_factory=dict)
    """What to call the sample that has each mark."""
    frames: Frames = ALL


def labelled_frames(tracks: Iterable[Track | None]) -> Frames:
    """Those that a line's tracks have read, and give a label."""
    found, known = [track for track in tracks if track], []
    for track in found:
        start = 0
        for count, value in track.runs:
            known += [(start, start + count)] * (value not in (None, "NaN"))
            start += count
    if not found:
        return ALL
    read = tuple((each.start, each.stop) for each in found[0].timeline.sequences)
    return _common(_joined(known), read)


class Recordings:
    def __init__(
        self, samples: Iterable[StoredSample], digests: FileDigests, *, windows: bool
    ) -> None:
        self._files: dict[tuple[str, ...], list[StoredSample]] = defaultdict(list)
        """The samples that name files, by their marks and the paths."""
        self._count = self._sum = 0
        self._found: list[Recording] = []
        copies: Counter[str] = Counter()
        loose = Recording()
        ends: list[tuple[StoredSample, StoredSample]] = []
        marked = self._marked(samples, digests)
        for sequence, run in groupby(marked, lambda each: each[0].sequence):
            own = loose if sequence is None else Recording()
            first = None
            for sample, mark, is_new in run:
                first = first or sample
                if sample.is_recording:
                    self._found.append(Recording({mark: sample.name}, sample.frames))
                else:
                    own.names.setdefault(mark, sequence or sample.name)
                    copies[mark] += is_new
            if first and own is not loose and own.names:
                ends += [(first, sample)] * (len(ends) < _BATCH)
                if windows and len(marks := list(own.names)) > 2:
                    # A fade, or a frame that is held across a cut, is no sign of a copy.
                    del own.names[marks[0]], own.names[marks[-1]]
                self._found.append(own)
        self._found.append(loose)
        for each in self._found:
            each.names = {m: name for m, name in each.names.items() if copies[m] <= _MOST_COPIES}
        self._videos = list(_videos_behind(ends))

    def add_packed(self, marks: Marks) -> None:
        """Those of the videos that a pack's pieces were cut from."""
        self._found += [Recording({m: "a packed video"}, frames) for m, frames in marks.items()]

    @property
    def marks(self) -> Marks:
        """The first is of all the data, and the rest take turns, from all over each recording."""
        found: dict[str, Frames] = {self._mark_of_all: ALL} if self._count else {}
        spread = [[(m, each.frames) for m in sorted(each.names)] for each in self._all]
        while spread := [marks for marks in spread if marks]:
            for marks in spread:
                mark, frames = marks.pop()
                other = found.get(mark, frames)
                found[mark] = frames if other == frames else _joined([*other, *frames])
        return found

    def known_to(self, marks: Marks) -> list[str] | None:
        """The recordings that `marks` know in any form. No names stand for all, None for none."""
        return self._matching(self._all, marks, 0)

    def copied_from(self, marks: Marks) -> list[str] | None:
        """As `known_to`, for those with the very same samples, and more than a stray few."""
        return self._matching(self._found, marks, _STRAYS)

    def _matching(self, among: list[Recording], marks: Marks, share: float) -> list[str] | None:
        names: dict[str, None] = {}
        for each in among:
            known = [m for m in each.names if m in marks and _common(marks[m], each.frames)]
            if len(known) >= share * len(each.names):
                names |= dict.fromkeys(each.names[mark] for mark in known)
        return list(names) if names or (self._count and self._mark_of_all in marks) else None

    def same_files(self, other: "Recordings") -> list[str]:
        return [
            sample.sequence if sample.sequence and not sample.is_recording else sample.name
            for paths, samples in self._files.items()
            for sample in samples
            if any(_common(sample.frames, its.frames) for its in other._files.get(paths, ()))
        ]

    @property
    def _all(self) -> list[Recording]:
        return self._videos + self._found

    @property
    def _mark_of_all(self) -> str:
        """It knows a whole copy, in any order, even of samples that have no marks."""
        return _short(str(self._sum))

    def _marked(
        self, samples: Iterable[StoredSample], digests: FileDigests
    ) -> Iterator[tuple[StoredSample, str, bool]]:
        """Those that get a mark, each with whether it is more than a repeat of an earlier line."""
        for batch in groups_of(samples, _BATCH + 1):  # Files are best asked about many at a time.
            files = [v for sample in batch for v in sample.inputs if not isinstance(v, InlineInput)]
            known = zip(digests.identities(files), digests.versions(files), strict=True)
            for sample in batch:
                parts, paths, is_telling = [], [], False
                for value in sample.inputs:
                    if isinstance(value, InlineInput):
                        parts.append(value.identity)
                        is_telling = is_telling or value.is_varied
                    else:
                        digest, version = next(known)
                        parts.append(digest or "")
                        paths.append(value.absolute)
                        is_telling = is_telling or bool(version and version.size >= _LEAST_BYTES)
                if not (parts and all(parts)):
                    continue
                mark, is_new = _short(" ".join(parts)), True
                self._count += 1
                self._sum += int(_short(mark + _spelt(sample.frames)), 16)
                if paths:
                    (same := self._files[(mark, *paths)]).append(sample)
                    is_new = len(same) == 1
                if is_telling:
                    yield sample, mark, is_new


def written(*sets: Marks) -> str:
    """As many as there is room for, between spaces, as in `9f2c41d07a3b 1be04c77d2a9:0-750`."""
    words, room = [], _MOST_CHARACTERS
    turns = chain.from_iterable(zip_longest(*sets))
    for mark in filter(None, dict.fromkeys(turns)):
        frames = _joined(stretch for marks in sets for stretch in marks.get(mark, ()))
        longest = sorted(frames, key=lambda pair: pair[0] - pair[1])[:_MOST_STRETCHES]
        stretches = "".join(f":{start}-{stop}" for start, stop in sorted(longest))
        word = mark if frames == ALL else mark + stretches
        if (room := room - len(word) - 1) < 0:
            break
        words += [word] * bool(frames)
    return " ".join(words)


def read_marks(text: str) -> Marks:
    found = {}
    for mark, *stretches in (word.split(":") for word in text.split()):
        edges = (stretch.partition("-") for stretch in stretches)
        found[mark] = tuple((int(start), int(stop)) for start, _, stop in edges) or ALL
    return found


def _videos_behind(ends: Sequence[tuple[StoredSample, StoredSample]]) -> Iterator[Recording]:
    """The videos that sequences were written from, by the stamps of their first and last frames."""

    def stamp(sample: StoredSample) -> tuple[str, int] | None:
        value = sample.inputs[0]
        found = (
            value.stamp
            if isinstance(value, InlineInput)
            else read_stamp(value.piece(0, _HEAD_BYTES))
        )
        return (found.video, found.frame or 0) if found and found.video else None

    if not (ends and stamp(ends[0][0])):
        return
    stamps = in_order(lambda pair: [*filter(None, map(stamp, pair))], ends, remote=True)
    for (first, _), found in zip(ends, stamps, strict=True):
        for video in dict(found):
            numbers = [number for each, number in found if each == video]
            yield Recording(
                {_short(video): first.sequence or ""}, ((min(numbers), max(numbers) + 1),)
            )


def _short(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()[:_MARK_LENGTH]


_spelt = lru_cache(1)(str)
"""Nearly every sample has all of its frames."""


def _joined(stretches: Iterable[tuple[int, int]]) -> Frames:
    found: list[tuple[int, int]] = []
    for start, stop in sorted(stretches):
        if found and start <= found[-1][1]:
            start, stop = found[-1][0], max(found.pop()[1], stop)
        found.append((start, stop))
    return tuple(found)


def _common(these: Frames, those: Frames) -> Frames:
    """Both are in order, and may be long."""
    found, at = [], 0
    for start, stop in these:
        while at < len(those) and those[at][0] < stop:
            found.append((max(start, those[at][0]), min(stop, those[at][1])))
            if those[at][1] > stop:
                break
            at += 1
    return tuple((start, stop) for start, stop in found if start < stop)
