"""Which frames a name stands for: the ones whose paths share the longest ending with it."""

import math
import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, groupby, islice, pairwise
from typing import Any
from urllib.parse import unquote

from pipemode.listings.footage.frames import Frame
from pipemode.listings.footage.videos import VideoFrames, frame_path, recordings
from pipemode.listings.manifest import as_sent
from pipemode.listings.suffixes import stem, suffix
from pipemode.prepare.build.labels.cells import frame_number, is_file, unguarded
from pipemode.storage.locations import S3

_LAST_NUMBER = re.compile(r"(?<![0-9])(?:([0-9]{1,40})\.)?([0-9]{1,99})[^0-9]*$")
_BOUNDARY = re.compile(r"[-_ .]")
_FEW = 8

# How sure a match is. Within each kind, a longer ending is surer.
LOOSE, FOLDER, NUMBER, NAME = (kind << 24 for kind in range(1, 5))


@dataclass(slots=True)
class Found:
    frames: Sequence[int]
    rank: int
    rivals: Sequence[str] = ()
    """Two of the paths that the name fits, if it fits several."""


def fold(text: str) -> str:
    """macOS stores an accented letter as two characters, and spreadsheets as one."""
    return (text if text.isascii() else unicodedata.normalize("NFKC", text)).casefold()


def as_path(cell: Any) -> str:
    """A key's cell with forward slashes, and without a scheme."""
    text = unguarded(as_sent(cell)).replace("\\", "/").removeprefix("./").strip("/")
    return text.partition("://")[2] or text


def numbers_in(name: str) -> list[Any]:
    """The last number in a file's name. `a.1.25.png` may be 1.25 or 25."""
    if not (found := _LAST_NUMBER.search(stem(name))):
        return []
    whole = int(found[2])
    return [frame_number(f"{found[1]}.{found[2]}"), whole] if found[1] else [whole]


@lru_cache(4096)
def _plain(part: str) -> str:
    """Without what varies between two spellings of one name: case, suffix, leading zeros."""
    part = fold(part.rpartition(".")[0] if is_file(part) else part)
    return part if (number := frame_number(part)) is None else str(number)


@lru_cache(4096)
def _upwards(folder: str) -> tuple[str, ...]:
    return tuple(_plain(part) for part in reversed(folder.split("/")) if part not in ("", "."))


class _Endings:
    """Paths by their last part and the folders above it. Each ending is indexed when asked for."""

    def __init__(
        self,
        folders: Iterable[tuple[str, Sequence[int]]],
        lasts: Callable[[Sequence[int]], Iterable[tuple[Any, int]]],
    ) -> None:
        """Takes the items in each folder. `lasts` gives each last part that some go by."""
        self._lasts = lasts
        self._under: dict[tuple[str, ...], list[Sequence[int]]] = defaultdict(list)
        self._indexes: dict[tuple[str, ...], dict[Any, int | list[int]]] = {}
        """Nearly all endings have one item, and a list for each would take a third more memory."""
        for folder, items in folders:
            above = _upwards(folder)
            for depth in range(len(above) + 1):
                self._under[above[:depth]].append(items)

    def ending_in(self, last: Any, folders: tuple[str, ...]) -> list[int]:
        if (index := self._indexes.get(folders)) is None:
            if folders not in self._under:
                return []
            index = self._indexes[folders] = {}
            for own, item in chain.from_iterable(map(self._lasts, self._under[folders])):
                if isinstance(held := index.setdefault(own, item), list):
                    held.append(item)
                elif held != item:
                    index[own] = [held, item]
        return [found] if isinstance(found := index.get(last, []), int) else found

    def find(self, last: Any, folders: tuple[str, ...]) -> tuple[list[int], int]:
        """The paths with the longest ending, and how many of `folders` it holds."""
        for depth in range(len(folders), -1, -1):
            if items := self.ending_in(last, folders[:depth]):
                return items, depth
        return [], len(folders)


def _each(
    lasts: Callable[[str], Iterable[Any]], names: Iterable[str], items: Iterable[int]
) -> Iterator[tuple[Any, int]]:
    pairs = zip(names, items, strict=True)
    return ((last, item) for name, item in pairs for last in set(lasts(name)))


class FrameLookup:
    """Some of the frames, by every name that a row could use. Each index is built when needed.

    Letter case, a suffix and leading zeros matter only where paths differ in nothing else.
    """

    def __init__(
        self, frames: list[Frame] | VideoFrames, root: str, among: Sequence[int] | None = None
    ) -> None:
        self.frames, self._root = frames, root.removeprefix(S3).rstrip("/")
        self.among = range(len(frames)) if among is None else among
        self._scopes: dict[str, FrameLookup | None] = {}

    def path(self, frame: int) -> str:
        return f"{self._root}/{self.frames[frame].path}"

    @cached_property
    def _runs(self) -> "list[tuple[str, str, array[int]]]":
        """Each sequence's folder, name and frames."""
        frames, runs = self.frames, []
        for sequence, run in groupby(self.among, lambda at: frames[at].sequence):
            held = array("q", run)
            runs.append((frames[held[0]].path.rpartition("/")[0], sequence, held))
        return runs

    def _names(self, frames: Iterable[int]) -> list[str]:
        return [self.frames[at].path.rpartition("/")[2] for at in frames]

    def _endings(self, lasts: Callable[[Sequence[int]], Iterable[tuple[Any, int]]]) -> _Endings:
        return _Endings(((f"{self._root}/{folder}", run) for folder, _, run in self._runs), lasts)

    @cached_property
    def _files(self) -> _Endings:
        return self._endings(lambda run: zip(map(_plain, self._names(run)), run, strict=True))

    @cached_property
    def _unprefixed(self) -> _Endings:
        def lasts(name: str) -> Iterable[str]:
            return map(_plain, _BOUNDARY.split(stem(name), maxsplit=1)[1:])

        return self._endings(lambda run: _each(lasts, self._names(run), run))

    @cached_property
    def _numbers(self) -> _Endings:
        return self._endings(lambda run: _each(numbers_in, self._names(run), run))

    @cached_property
    def _groups(self) -> list[tuple[str, Sequence[int]]]:
        """Each folder or video with its frames, and each prefix in a folder that has several."""
        frames, runs = self.frames, self._runs
        sequences = Counter(folder for folder, _ in {run[:2] for run in runs})
        groups: dict[str, array[int]] = defaultdict(lambda: array("q"))
        for folder, sequence, run in runs:
            for at in run if sequences[folder] > 1 or frames[run[0]].path == sequence else ():
                if (path := frames[at].path) == sequence:
                    groups[path].append(at)
                else:
                    name = path.rpartition("/")[2]
                    prefix = _LAST_NUMBER.sub("", stem(name)).rstrip("-_ .")
                    groups[f"{folder}/{prefix or name}".lstrip("/")].append(at)
            groups[folder] += run
            while folder := folder.rpartition("/")[0]:
                groups[folder] += run
        return [(f"{self._root}/{name}".rstrip("/"), found) for name, found in groups.items()]

    @cached_property
    def _folders(self) -> _Endings:
        paths = [path.rpartition("/") for path, _ in self._groups]

        def lasts(run: Sequence[int]) -> Iterable[tuple[str, int]]:
            return _each(lambda n: [_plain(n), _plain(stem(n))], [paths[at][2] for at in run], run)

        runs = groupby(range(len(paths)), lambda at: paths[at][0])
        return _Endings(((folder, [*run]) for folder, run in runs), lasts)

    def folder(self, key: str, *, loose: bool = False) -> Found | None:
        """All the frames of a folder or a video."""
        above, _, last = key.rpartition("/")
        items, depth = self._folders.find(_plain(last), folders := _upwards(above))
        if not items or (depth < len(folders) and not (loose and len(items) == 1)):
            return None
        paths = [self._groups[item][0] for item in items[:_FEW]]
        exact = [item for item, p in zip(items, paths, strict=False) if p.endswith(f"/{key}")]
        # A whole path from the source, as a prediction gives it, is not also the end of another.
        exact = [item for item in items if self._groups[item][0] == f"{self._root}/{key}"] or exact
        if len(exact) != 1 and len(items) > 1:
            return Found((), FOLDER, paths[:2])
        path, frames = self._groups[(exact or items)[0]]
        if depth < len(folders):
            return Found(frames, LOOSE + depth)
        return Found(frames, FOLDER + (path.count("/") << 12) + 2 * depth + bool(exact))

    def only(self, frames: Sequence[int]) -> "FrameLookup":
        return FrameLookup(self.frames, self._root, frames)

    def within(self, key: str | None) -> "FrameLookup | None":
        """The frames of the one folder or video that `key` names, or all of them with no key."""
        if key is None:
            return self
        if key not in self._scopes:
            found = self.folder(key, loose=True)
            frames = found.frames if found else ()
            self._scopes[key] = self.only(frames) if frames else None
        return self._scopes[key]

    def videos_among(self, names: Iterable[str | None]) -> set[str]:
        """The videos that these names stand for, leaving out those of folders."""
        scopes = (self.within(name) for name in names if name)
        return {s.paths[0] for s in scopes if isinstance(s, VideoLookup) and len(s.paths) == 1}

    def numbers(self) -> Sequence[Any]:
        """The frames' numbers, or none unless each name has one and they rise."""
        numbers = [found[-1] for found in map(numbers_in, self._names(self.among)) if found]
        rising = all(a < b for a, b in pairwise(numbers))
        return numbers if rising and len(numbers) == len(self.among) else []

    def counted(self) -> Sequence[int]:
        """The frames counted from 0, with any that are absent from regular numbers."""
        numbers = self.numbers()
        gaps = {b - a for a, b in pairwise(numbers)}
        if gaps and math.gcd(*gaps) == (gap := min(gaps)):
            return [(number - numbers[0]) // gap for number in numbers]
        return range(len(self.among))

    def named_by(self, table: str) -> str | None:
        """The sequence that a table is for: in its name, as in video01-phase.txt, or its folder."""
        above, _, name = stem(table).rpartition("/")
        cuts = [-1, *(found.start() for found in _BOUNDARY.finditer(name)), len(name)]
        pieces = (name[start + 1 : stop] for start in cuts for stop in cuts if stop > start + 1)
        keys = [f"{above}/{piece}" for piece in sorted(pieces, key=len, reverse=True)]
        keys += [above, above.rpartition("/")[0]]
        return next(filter(self.within, keys), None)

    def file(self, key: str) -> Found | None:
        """By an ending of the path, with or without its suffix, or of the folder and a number."""
        above, _, last = key.rpartition("/")
        folders = _upwards(above)
        items, rank, depth = self._files.ending_in(_plain(last), folders), NAME, len(folders)
        if not items and (number := frame_number(last)) is not None:
            items, rank = self._numbers.ending_in(number, folders), NUMBER
        if not items:
            return None
        if len(items) > _FEW:
            return Found(items, rank + 4 * depth, [self.path(item) for item in items[:2]])
        best, score = items, self._likeness(items[0], key)
        if len(items) > 1:
            score = max(self._likeness(item, key) for item in items)
            best = [item for item in items if self._likeness(item, key) == score]
        if score < 2 and is_file(last):  # The frames were converted to another format.
            return Found(best, LOOSE + depth) if len(best) == 1 else None
        rivals = [self.path(item) for item in best[:2]] if len(best) > 1 else ()
        return Found(best, rank + 4 * depth + score, rivals)

    def _likeness(self, frame: int, key: str) -> int:
        path = self.path(frame)
        if path.endswith(f"/{key}"):
            return 3
        return 2 if suffix(key) == suffix(path) else int(stem(path).endswith(f"/{key}"))

    def moved(self, key: str, *, trusted: bool = False) -> Found | None:
        """The one file that a path from another machine, or with a prefix on its name, ends in.

        Unless `trusted`, run2/0.png is not taken for run1/0.png.
        """
        for penalty, path in enumerate(_readings(key)):
            above, _, last = path.rpartition("/")
            items, depth = self._files.find(_plain(last), folders := _upwards(above))
            if not items and path == key:  # The prefix may be on the file's side.
                items, depth = self._unprefixed.find(_plain(last), folders)
            if len(items) == 1:
                ours = _upwards(self.path(items[0]).rpartition("/")[0])
                pair = {re.sub("[0-9]+", "0", f) for f in folders[depth:][:1] + ours[depth:][:1]}
                sibling = depth < min(len(folders), len(ours)) and len(pair) == 1
                if trusted or not sibling:
                    return Found(items, LOOSE + (0 if penalty else 1 << 12) + depth)
            if items:
                break
        return None


class VideoLookup(FrameLookup):
    """The frames inside videos, which are found by their video and number with no index of them."""

    def __init__(self, videos: VideoFrames, files: FrameLookup, paths: list[str]) -> None:
        spans = [videos.spans[path] for path in paths]
        among: Sequence[int] = range(spans[0].start, spans[-1].stop)
        if any(span.stop != after.start for span, after in pairwise(spans)):
            among = array("q", chain.from_iterable(spans))
        super().__init__(videos, files._root, among)
        self.videos, self._whole, self.paths = videos, files, paths

    def playing(self, paths: list[str]) -> "VideoLookup":
        return VideoLookup(self.videos, self._whole, paths)

    def chapters(self, named: set[str]) -> Iterator[list[str]]:
        """Each recording's videos. Its rows run on into the next, unless that is `named` too."""
        for videos in recordings(self.paths, self.videos.next):
            own = (at for at, video in enumerate(videos) if at and video in named)
            yield videos[: next(own, None)]

    def numbers(self) -> Sequence[Any]:
        return range(len(self.among))

    def _inside(self, found: Found | None) -> Found | None:
        if not (found and found.frames) or found.rivals:
            return found and Found((), found.rank, found.rivals)
        first, last = (self.videos.spans[self.videos.paths[found.frames[at]]] for at in (0, -1))
        return Found(range(first.start, last.stop), min(found.rank, NUMBER - 1))

    def folder(self, key: str, *, loose: bool = False) -> Found | None:
        found = self._whole.folder(key, loose=loose)
        return self._inside(found or (self._whole.moved(key) if loose else None))

    def only(self, frames: Sequence[int]) -> FrameLookup:
        return self.playing(self.videos.holding(range(frames[0], frames[-1] + 1)))

    def file(self, key: str) -> Found | None:
        above, _, last = key.rpartition("/")
        if not isinstance(number := frame_number(last.removesuffix(".png")), int):
            return None
        scope = self.within(above) if above else self
        paths = scope.paths if isinstance(scope, VideoLookup) else []
        spans = self.videos.spans
        fitting = list(islice((path for path in paths if 0 <= number < len(spans[path])), 2))
        rivals = [frame_path(path, number) for path in fitting] if fitting[1:] else ()
        return Found([spans[path][number] for path in fitting], NAME, rivals) if fitting else None

    def moved(self, key: str, *, trusted: bool = False) -> Found | None:
        return self._inside(self._whole.moved(key, trusted=trusted))


def _readings(key: str) -> Iterator[str]:
    """The path; then without a URL's escapes, and with ever more of its name taken as a prefix."""
    if is_file(key):
        yield key
    if is_file(key := unquote(re.sub(r"\?[^/]*$", "", key) if not is_file(key) else key)):
        yield key
        above, _, name = key.rpartition("/")
        for cut in _BOUNDARY.finditer(stem(name)[:255]):
            yield f"{above}/{name[: cut.start()]}/{name[cut.end() :]}"
