"""What each column is for: finding the frames, holding a label, or neither."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from pipemode.errors import ConfigError
from pipemode.prepare.build.labels.cells import folded, frame_number, is_file, is_numeric
from pipemode.prepare.build.labels.lookup import FrameLookup, as_path
from pipemode.prepare.build.labels.options import LabelOptions, Match
from pipemode.wording import suggest

_FILE = (
    "imageref", "sourceref", "videoref", "path", "filepath", "imagepath", "file", "filename",
    "image", "imagename", "imageid", "img", "frame", "framename", "frameno", "framenumber",
    "frameindex", "frameid",
)  # fmt: skip
_SEQUENCE = ("clip", "sequence", "seq", "folder", "video", "clipid", "sequenceid", "videoid")
_VAGUE = ("name", "id")
_LABEL = ("label", "labels", "target", "class")
_INDEX = re.compile(r"|unnamed[0-9]+|indexlevel[0-9]+")
_COUNTER = re.compile(r"index|idx|frame(idx|num|nr)")
_TIME = re.compile(r"(t|time|timestamp|seconds?)(s|sec|ms|us|ns)?")
_START, _STOP = "start|begin|onset|from|first", "stop|end|offset|to|last"
_UNIT = r"(frame(?:s|no|number|idx|index|id)?|t|time(?:stamp)?(?:s|sec|ms)?|s|secs?|seconds?|ms)?"


class Keys(NamedTuple):
    """How a table's rows find their frames, and the columns that say so."""

    match: Match
    sequence: int | None = None
    frame: int | None = None
    """A file's name or a frame's number."""
    span: tuple[int, int] | None = None
    guessed: bool = False
    """Whether nothing said that the span is in frames."""
    trimmed: bool = False
    """Whether a start and a stop were taken to say where each clip was cut from."""

    @property
    def columns(self) -> list[int]:
        return [at for at in (self.sequence, self.frame, *(self.span or ())) if at is not None]


def is_key(name: str, given: Sequence[str] = ()) -> bool:
    return folded(name) in (map(folded, given) if given else (*_FILE, *_SEQUENCE, *_VAGUE))


class Columns:
    """A table's columns, judged by their names and by the first rows."""

    def __init__(self, names: list[str], rows: list[list[Any]], listed: FrameLookup) -> None:
        if not any(names):
            raise ConfigError("the rows have no named columns", "give each a 'file' and a 'label'")
        self.names, self._rows, self._listed = names, rows, listed
        self._folded = list(map(folded, names))

    def find(self, name: str) -> int:
        found = [at for at, column in enumerate(self._folded) if column == folded(name)]
        found = [at for at in found if self.names[at] == name] or found
        found = found or [at for at in range(len(self.names)) if name == f"column {at + 1}"]
        if not found:
            known = filter(None, self.names)
            raise ConfigError(f"there is no column {name!r}", suggest(name, known))
        if len(found) > 1:
            cause = f"{len(found)} columns are called {self.names[found[0]]!r}"
            raise ConfigError(cause, "rename one")
        return found[0]

    def find_all(self, names: Sequence[str]) -> list[int]:
        """A name that is asked for twice is the next column so called, as in x,y,x,y."""
        if list(names) == [name for name in self.names if name in names] and len(names) > 1:
            return [at for at, name in enumerate(self.names) if name in names]
        return list(map(self.find, names))

    def has(self, name: str) -> bool:
        return folded(name) in self._folded

    def keys(self, options: LabelOptions) -> Keys:
        given = [self.find(name) for name in options.keys]
        wanted = [name for names in options.attributes.values() for name in names]
        labels = {self.find(name) for name in wanted if self.has(name)}
        free = [at for at in range(len(self.names)) if at not in labels]
        sequence = self._first(_SEQUENCE)
        if options.match == "position":
            if len(given) > 1:
                raise ConfigError("by position, --key names only the column of sequences")
            return Keys("position", given[0] if given else sequence)
        if ranges := self._ranges(options, given, free):
            return ranges
        if len(given) > 2:
            raise ConfigError("--key takes a file's column, sequence,frame or sequence,start,stop")
        if len(given) == 2:
            return Keys("names", given[0], given[1])
        frame = given[0] if given else self._first(_FILE)
        if sequence is not None and not given:
            frame = self._frames_beside(sequence, free) if frame is None else frame
            return Keys("names", sequence, frame)
        if frame is None:
            frame = next(filter(self._lists_files, free), None)
        if frame is None and (frame := self._unnamed_key(free)) is None:
            return Keys("position")
        if self._folded[frame] in _SEQUENCE or self._lists_folders(frame):
            return Keys("names", frame, None if given else self._frames_beside(frame, free))
        if not self.names[frame] and frame - 1 in free and self._lists_folders(frame - 1):
            return Keys("names", frame - 1, frame)  # A path, spread over columns.
        return Keys("names", None, frame)

    def labels(self, keys: Keys, time: str | None) -> list[str]:
        """The columns of `label`, where the user has named none."""
        if (named := self._first(_LABEL)) is not None and named not in keys.columns:
            return [self.names[named]]
        # A column without a name is a spreadsheet's margin, or the index that pandas writes.
        others = [at for at, name in enumerate(self._folded) if not _INDEX.fullmatch(name)]
        others = [at for at in others if at not in keys.columns and not is_key(self.names[at])]

        def describes_rows(at: int) -> bool:
            name, cells = self._folded[at], self._cells(at)
            clock = name == folded(time or "") or (not keys.columns and _TIME.fullmatch(name))
            counter = _COUNTER.fullmatch(name) and self._counts(at)
            bound = keys.span and re.fullmatch(f"{_UNIT}({_START}|{_STOP}){_UNIT}", name)
            path = keys.frame is not None and at < keys.frame and not self.names[keys.frame]
            return bool(clock or counter or bound or path or (cells and all(map(is_file, cells))))

        if len(self.names) == 1 and any(map(is_file, self._cells(0))):
            remedy = "separate the labels from the files' names by commas, semicolons or tabs"
            raise ConfigError(f"found no columns beside {self.names[0]!r}", remedy)
        if not others:
            raise ConfigError(f"none of the columns {self.names} is left to hold a label")
        return [self.names[at] for at in [a for a in others if not describes_rows(a)] or others]

    def _first(self, names: Sequence[str]) -> int | None:
        return next((self.find(name) for name in names if name in self._folded), None)

    def _cells(self, at: int) -> list[str]:
        return [as_path(row[at]) for row in self._rows if row[at] is not None]

    def _counts(self, at: int) -> bool:
        numbers = list(map(frame_number, self._cells(at)))
        whole = [number for number in numbers if isinstance(number, int)]
        return whole == numbers and all(a < b for a, b in pairwise(whole))

    def _lists_files(self, at: int) -> bool:
        listed, cells = self._listed, filter(is_file, self._cells(at))
        found = (listed.file(c) or listed.moved(c) or listed.folder(c) for c in cells)
        return self._names_files(at) or any(found)

    def _names_files(self, at: int) -> bool:
        """Whether the first column with a name, or one before it, holds files' names."""
        first = next(at for at, name in enumerate(self.names) if name)
        return at <= first < len(self.names) - 1 and any(map(is_file, self._cells(at)))

    def _lists_folders(self, at: int) -> bool:
        cells = self._cells(at)
        named = self._folded[at] in _FILE and not any(map(is_file, cells))
        return bool(cells) and not named and all(map(self._listed.folder, cells))

    def _frames_beside(self, sequence: int, free: list[int]) -> int | None:
        """Where a sequence has many rows that differ, another column may name its frames."""
        rows = set(map(repr, self._rows))
        if len(set(self._cells(sequence))) == len(rows):
            return None
        for at in free:
            keys = {f"{as_path(row[sequence])}/{as_path(row[at])}" for row in self._rows}
            likely = (at == sequence + 1 and at != free[-1]) or _COUNTER.fullmatch(self._folded[at])
            numbers = likely and len(keys) == len(rows) and any(map(self._listed.file, keys))
            if at != sequence and (numbers or self._lists_files(at)):
                return at
        return None

    def _unnamed_key(self, free: list[int]) -> int | None:
        """The column that names the frames, though its name does not say so."""
        if (vague := self._first(_VAGUE)) is not None:
            return vague
        filled = [at for at in range(len(self.names)) if self._cells(at)]
        if len(filled) < 2:
            return None
        indexes = [at for at in filled if _INDEX.fullmatch(self._folded[at])]
        first = [at for at in filled if at not in indexes][:1]
        candidates = [at for at in first + indexes[:1] if at in free and at != filled[-1]]
        distinct = [at for at in candidates if self._distinct(at)]
        fitting = [at for at in distinct if self._fits(at)]
        if len(fitting) == 2 and self._cells(fitting[0]) != self._cells(fitting[1]):
            one, other = (self.names[at] or f"column {at + 1}" for at in fitting)
            raise ConfigError(f"{one!r} or {other!r} may number the frames", "choose with --key")
        worded = [at for at in filled[:-1] if not any(map(is_numeric, self._cells(at)))]
        folders = [at for at in worded if at in free and self._lists_folders(at)]
        words = [at for at in candidates if at in worded]
        counting = [at for at in reversed(distinct) if self._whole(at)]
        return next(iter(fitting + folders + words + counting), None)

    def _once_each(self, at: int) -> bool:
        return len(set(self._cells(at))) == len(self._rows)

    def _whole(self, at: int) -> bool:
        return all(isinstance(frame_number(cell), int) for cell in self._cells(at))

    def _distinct(self, at: int) -> bool:
        """A key comes once, unless whole rows do."""
        count = len(set(self._cells(at)))
        if len(self._rows) == len(self._listed.among):
            return count == len(self._rows)
        return 2 * count >= len(self._rows) and count == len(set(map(repr, self._rows)))

    def _fits(self, at: int) -> bool:
        cells = self._cells(at)
        found = sum(bool(self._listed.file(cell) or self._listed.folder(cell)) for cell in cells)
        return 2 * found > len(cells) or found == len(self._listed.frames)

    def _ranges(self, options: LabelOptions, given: list[int], free: list[int]) -> Keys | None:
        asked = options.match in ("frame-ranges", "time-ranges")
        if len(given) == 3 or (asked and len(given) == 2):
            sequence, span = given[0] if len(given) == 3 else None, (given[-2], given[-1])
        elif asked or not (given or options.match):
            found = self._span(free, options)
            if found is None and asked:
                remedy = "name them with --key START,STOP or --key SEQUENCE,START,STOP"
                raise ConfigError("found no columns for a range's start and stop", remedy)
            if found is None:
                return None
            span, sequence = found, given[0] if given else self._sequence_of(found, free)
            if not asked and not self._are_ranges(sequence, span):
                return None
        else:
            return None
        if options.match and asked:
            return Keys(options.match, sequence, span=span)
        name = self._folded[span[0]]
        if "frame" in name:
            return Keys("frame-ranges", sequence, span=span)
        # Kinetics has one row for each clip, which says where in its video the clip began.
        rated = options.fps or self._listed.frames[0].seconds is not None
        if sequence is not None and not (given or rated) and self._once_each(sequence):
            return Keys("names", sequence, trimmed=True)
        timed = not re.fullmatch(f"{_START}|column[0-9]+", name) or options.fps
        if timed or not all(map(self._whole, span)):
            return Keys("time-ranges", sequence, span=span)
        return Keys("frame-ranges", sequence, span=span, guessed=not options.rescaled)

    def _span(self, free: list[int], options: LabelOptions) -> tuple[int, int] | None:
        """A start and a stop in one unit. Frames are preferred, as they need no rate."""

        def by_unit(words: str) -> Mapping[str, int]:
            found = {
                at: re.fullmatch(f"{_UNIT}(?:{words}){_UNIT}", self._folded[at]) for at in free
            }
            return {"".join(match.groups("")): at for at, match in found.items() if match}

        starts, stops = by_unit(_START), by_unit(_STOP)
        timed = options.match == "time-ranges" or bool(options.fps and not options.match)
        units = sorted((u for u in starts if u in stops), key=lambda u: ("frame" in u) == timed)
        return (starts[units[0]], stops[units[0]]) if units else None

    def _sequence_of(self, span: tuple[int, int], free: list[int]) -> int | None:
        """Of several columns that name folders, such as a person and a take, the finest."""
        if (named := self._first(_SEQUENCE)) is not None:
            return named
        sizes = {}
        for at in free:
            cells = [] if at in span or self._folded[at] in _LABEL else self._cells(at)
            found = list(filter(None, (self._listed.folder(cell, loose=True) for cell in cells)))
            if found and (at < span[0] or not any(map(is_numeric, cells))):
                sizes[at] = -len(found), len(found[0].frames)
        return min(sizes, key=sizes.__getitem__, default=self._first((*_FILE, "videoname")))

    def _are_ranges(self, sequence: int | None, span: tuple[int, int]) -> bool:
        """Not if the rows name single files, or if the start and the stop are all that they say."""
        first = self._listed.frames[0]
        numbers = [] if (frame := self._first(_FILE)) is None else self._cells(frame)
        files = [c for at in range(len(self.names)) for c in self._cells(at) if is_file(c)]
        if first.sequence == first.path or any(map(self._listed.file, numbers + files)):
            return False
        return any(name and at not in (*span, sequence) for at, name in enumerate(self.names))
