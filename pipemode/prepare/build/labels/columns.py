"""What each column is for: finding the frames, holding a label, or neither."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from pipemode.errors import ConfigError
from pipemode.listings.suffixes import IMAGES, suffix
from pipemode.prepare.build.labels.cells import (
    folded,
    frame_number,
    is_file,
    is_numeric,
    is_timecode,
    moment,
)
from pipemode.prepare.build.labels.lookup import FrameLookup, VideoLookup, as_path
from pipemode.prepare.build.labels.options import LabelOptions, Match
from pipemode.prepare.build.labels.timing import SINCE_1970
from pipemode.wording import suggest

_FILE = (
    "imageref", "sourceref", "videoref", "path", "filepath", "imagepath", "file", "filename",
    "image", "imagename", "imageid", "img", "frame", "framename", "frameno", "framenumber",
    "frameindex", "frameid",
)  # fmt: skip
_SEQUENCE = ("clip", "sequence", "seq", "folder", "video", "clipid", "sequenceid", "videoid")
_VIDEO = ("video", "videoid", "videoname", "videopath", "videofile")
_VAGUE = ("name", "id")
_LABEL = ("label", "labels", "target", "class")
_INDEX = re.compile(r"|unnamed[0-9]+|indexlevel[0-9]+")
_COUNTER = re.compile(r"index|idx|frame(idx|num|nr)")
_TIME = re.compile(r"(t|time|timestamp|seconds?)(s|sec|ms|us|ns)?")
_START, _STOP = "start|begin|onset|from|first", "stop|end|offset|to|last"
_LENGTH = "duration|dur"
_SECONDS, _MILLISECONDS = "s|secs?|seconds?", "ms|msecs?|millis|milliseconds?"
_UNIT = (
    "(frame(?:s|no|number|idx|index|id)?|timecode|tc|"
    f"(?:t|time|timestamp)?(?:{_SECONDS}|{_MILLISECONDS}|hhmmssms|ssmsec)?)"
)
_SCALES = {f"(?<!ss)({_MILLISECONDS})$|^ms": 1e-3, "us$": 1e-6, "ns$": 1e-9, f"({_SECONDS})$": 1}
_EPISODE = ("episodeindex", "episodeid", "episode")
_MARKS = {"START", "STOP", "POINT"}


class Keys(NamedTuple):
    """How a table's rows find their frames, and the columns that say so."""

    match: Match
    sequence: int | None = None
    frame: int | None = None
    """A file's name or a frame's number."""
    span: tuple[int, int] | None = None
    """A start, and a stop or a duration. A row at one moment has the same column twice."""
    guessed: bool = False
    """Whether nothing said that the span is in frames."""
    trimmed: bool = False
    """Whether a start and a stop were taken to say where each clip was cut from."""
    mark: int | None = None
    """Says whether a row is an event's START, its STOP or a POINT."""
    episode: int | None = None
    tool: str = ""
    """The labelling tool, whose reader has settled all this."""

    @property
    def columns(self) -> list[int]:
        found = self.sequence, self.frame, *(self.span or ()), self.mark, self.episode
        return [at for at in dict.fromkeys(found) if at is not None]


def is_duration(name: str) -> bool:
    return bool(re.fullmatch(f"{_UNIT}(?:{_LENGTH}){_UNIT}", folded(name)))


def seconds_in(name: str) -> float | None:
    """How many seconds make a column's unit, if its name says."""
    name = folded(name)
    scales = (scale for unit, scale in _SCALES.items() if re.search(unit, name))
    return None if "frame" in name else next(scales, None)


def is_key(name: str, given: Sequence[str] = ()) -> bool:
    return folded(name) in (map(folded, given) if given else (*_FILE, *_SEQUENCE, *_VAGUE))


class Columns:
    """A table's columns, judged by their names and by the first rows."""

    def __init__(self, names: list[str], rows: list[list[Any]], listed: FrameLookup) -> None:
        if not any(names):
            raise ConfigError("the rows have no named columns", "give each a 'file' and a 'label'")
        self.names, self._rows, self._listed = names, rows, listed
        self._folded = list(map(folded, names))
        self._in_videos = isinstance(listed, VideoLookup)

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

    def go_along(self, options: LabelOptions, *, own: bool) -> bool | None:
        """Whether the rows are of moments inside the listed videos, and not of whole ones.

        None if only their number can tell. An `own` table is named after its video.
        """
        given, free = self._given(options)
        span = None if given or options.match else self._span(free, options)
        ranges = span and self._says_more(self._sequence_of(span, free), span)
        if ranges or self._mark(free) is not None:
            return True
        keys = self.keys(options)
        if keys.match == "position":
            return len(self._rows) > 1 if own else None
        named = {repr([row[at] for at in keys.columns]) for row in self._rows}
        if keys.span or len(named) < len(set(map(repr, self._rows))):  # A video has several rows.
            return True
        if keys.frame is None:
            return False
        name, cells = self._folded[keys.frame], self._cells(keys.frame)
        if any(frame_number(cell) is None for cell in cells):
            return any(map(_is_still, cells))
        if is_key(name):
            return "frame" in name or name.startswith("im")
        inside = keys.sequence is not None and self._fits(keys.sequence, files=True)
        return own or inside or len(self._listed.frames) == 1 or not self._fits(keys.frame)

    def _given(self, options: LabelOptions) -> tuple[list[int], list[int]]:
        """The columns that `--key` names, and those that `--label` does not."""
        wanted = [name for names in options.attributes.values() for name in names]
        labels = {self.find(name) for name in wanted if self.has(name)}
        free = [at for at in range(len(self.names)) if at not in labels]
        return [self.find(name) for name in options.keys], free

    def keys(self, options: LabelOptions) -> Keys:
        given, free = self._given(options)
        episode = self._first(_EPISODE) if self._in_videos else None
        # Each episode numbers its frames and its times anew.
        if options.match == "position" or not (
            episode is None or given or self._span(free, options)
        ):
            if len(given) > 1:
                raise ConfigError("by position, --key names only the column of sequences")
            return Keys("position", given[0] if given else self._sequence(), episode=episode)
        if ranges := self._ranges(options, given, free):
            return ranges
        keys = self._names(given, free)
        keys = (self._in_a_video(keys, given, free) if self._in_videos else keys)._replace(
            episode=episode
        )
        if options.match != "names" and (moments := self._moments(options, keys, given, free)):
            return moments
        if options.background is not None and keys.frame is None and not (given or options.match):
            self._refuse_unread_range(keys, free)
        unnamed = keys.frame is not None and not re.search("frame|^im", self._folded[keys.frame])
        return keys._replace(guessed=self._in_videos and unnamed and not options.unit)

    def _refuse_unread_range(self, keys: Keys, free: list[int]) -> None:
        """A background lies between events, so rows that hold two times do not label everything."""
        others = [at for at in free if at not in keys.columns and self._folded[at] not in _LABEL]
        times = [at for at in others if self._cells(at) and all(map(_is_moment, self._cells(at)))]
        if keys.sequence is not None and len(times) > 1 and keys.match == "names":
            raise ConfigError(
                "--background needs ranges, and no columns are named as a start and a stop",
                "call them start and stop, or start and duration; name a start and a stop with "
                "--key SEQUENCE,START,STOP; or add --match names if a row labels all its footage",
            )

    def _in_a_video(self, keys: Keys, given: list[int], free: list[int]) -> Keys:
        """A column of names that are no pictures' holds the videos, beside one of frames."""
        cells = [] if keys.frame is None else self._cells(keys.frame)
        if len(given) > 1 or any(_is_still(cell) or _is_moment(cell) for cell in cells):
            return keys
        video = keys.sequence if keys.frame is None else keys.frame
        if video is None or given:
            return keys._replace(sequence=video, frame=None)
        frame = self._first([name for name in _FILE if "frame" in name])
        return Keys("names", video, self._frames_beside(video, free) if frame is None else frame)

    def _sequence(self) -> int | None:
        return self._first((*_VIDEO * self._in_videos, *_SEQUENCE))

    def _names(self, given: list[int], free: list[int]) -> Keys:
        sequence = self._sequence()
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
            bound = keys.span and re.fullmatch(f"{_UNIT}({_START}|{_STOP}|{_LENGTH}){_UNIT}", name)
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

    def _fits(self, at: int, *, files: bool = False) -> bool:
        cells, listed = self._cells(at), self._listed
        found = sum(
            bool(listed.file(cell) or (not files and listed.folder(cell))) for cell in cells
        )
        return 2 * found > len(cells) or found == len(self._listed.frames)

    def _mark(self, free: list[int]) -> int | None:
        """The column of STARTs and STOPs, unless nothing else could be the label."""
        others = [
            at
            for at, name in enumerate(self._folded)
            if not (is_key(name) or _TIME.fullmatch(name))
        ]
        for at in free if len(others) > 1 else ():
            words = {cell.upper() for cell in self._cells(at)}
            if "STOP" in words and words <= _MARKS and self._folded[at] not in _LABEL:
                return at
        return None

    def _moments(
        self, options: LabelOptions, keys: Keys, given: list[int], free: list[int]
    ) -> Keys | None:
        """Rows that each have one time: a log's readings, point events, or STARTs and STOPs."""
        frame, sequence = keys.frame, keys.sequence
        named = frame is not None and (
            bool(given) or self._folded[frame] in _FILE or self._lists_files(frame)
        )
        if frame is not None and named and not all(map(_is_moment, self._cells(frame))):
            return None
        told = self.find(options.time) if options.time and self.has(options.time) else None
        clocks = [at for at in free if _TIME.fullmatch(self._folded[at])]
        mark = self._mark(free)
        if told is not None:
            if options.rescaled or (named and frame != told) or not self._on_clock(told, options):
                return None
            time = told
        elif mark is not None and (clocks or named):
            time = frame if frame is not None and (given or not clocks) else clocks[0]
        elif options.unit or (options.background is not None and clocks and not named):
            beside = [at for at in free if sequence is not None and at == sequence + 1]
            found = [at for at in [*[frame] * named, *clocks, frame, *beside] if at is not None]
            if not found or (found[0] == frame and options.unit == "frames"):
                return None
            time = found[0]
        else:
            return None
        events = options.background is not None and len(options.attributes) < 2
        if self._in_frames(time, options):
            return Keys("frame-ranges", sequence, span=(time, time), mark=mark)
        log = told is not None and mark is None and not events
        return Keys("nearest" if log else "time-ranges", sequence, span=(time, time), mark=mark)

    def _on_clock(self, at: int, options: LabelOptions) -> bool:
        """Whether the frames have times, which like the column's are dates or are not."""
        own = 0 if options.fps or options.unit == "frames" else self._listed.frames[0].seconds
        times = [moment(c, decimal_comma="," in c) for c in self._cells(at) if _is_moment(c)]
        return own is not None and all((t >= SINCE_1970) == (own >= SINCE_1970) for t in times[:1])

    def _in_frames(self, at: int, options: LabelOptions) -> bool:
        name = self._folded[at]
        readings = any(":" in cell for cell in self._cells(at)) or seconds_in(name)
        return not readings and ("frame" in name or options.unit == "frames")

    def _ranges(self, options: LabelOptions, given: list[int], free: list[int]) -> Keys | None:
        asked = options.match in ("frame-ranges", "time-ranges")
        paired = len(given) == 2 and (asked or self._span(given, options) == tuple(given))
        if len(given) == 3 or paired:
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
        if self._in_frames(span[0], options):
            return Keys("frame-ranges", sequence, span=span)
        if sequence is not None and not given and self._are_trims(sequence, span, options):
            return Keys("names", sequence, trimmed=True)
        bare = re.fullmatch(f"{_START}|column[0-9]+", self._folded[span[0]])
        if options.unit or options.fps or not (bare and all(map(self._whole, span))):
            return Keys("time-ranges", sequence, span=span)
        return Keys("frame-ranges", sequence, span=span, guessed=not options.rescaled)

    def _are_trims(self, sequence: int, span: tuple[int, int], options: LabelOptions) -> bool:
        """Kinetics has one row for each clip, which says where in a longer video the clip lay."""
        if options.unit or options.background is not None or not self._once_each(sequence):
            return False
        if not self._in_videos:  # With no clock to hold them to, they are all of one length.
            ends = [[frame_number(as_path(row[at])) or 0 for at in span] for row in self._rows]
            lengths = {stop - start for start, stop in ends}
            return not options.fps and len(ends) > len(lengths) == 1 and any(lengths)
        fits = []
        for row in self._rows:
            scope = self._listed.within(as_path(row[sequence]))
            start, stop = (frame_number(as_path(row[at])) for at in span)
            if isinstance(scope, VideoLookup) and start is not None and stop is not None:
                end = scope.videos.clocks[scope.paths[0]].end
                fits.append(stop > 1.1 * end > stop - start > 0.9 * end)
        return 2 * sum(fits) > len(fits)

    def _span(self, free: list[int], options: LabelOptions) -> tuple[int, int] | None:
        """A start and a stop in one unit. Frames are preferred, as they need no rate."""

        def by_unit(words: str) -> Mapping[str, int]:
            found = {
                at: re.fullmatch(f"{_UNIT}(?:{words}){_UNIT}", self._folded[at]) for at in free
            }
            return {"".join(match.groups("")): at for at, match in found.items() if match}

        starts, stops = by_unit(_START), {**by_unit(_LENGTH), **by_unit(_STOP)}
        if len(starts) == 1 and not starts.keys() & stops.keys():  # As in start_time, duration.
            stops = dict.fromkeys(starts, by_unit(_LENGTH)[""]) if "" in by_unit(_LENGTH) else {}
        rated = options.unit in ("s", "ms") or (options.fps and not options.unit)
        timed = options.match == "time-ranges" or bool(rated and not options.match)
        units = sorted((u for u in starts if u in stops), key=lambda u: ("frame" in u) == timed)
        return (starts[units[0]], stops[units[0]]) if units else None

    def _sequence_of(self, span: tuple[int, int], free: list[int]) -> int | None:
        """Of several columns that name folders, such as a person and a take, the finest."""
        if (named := self._sequence()) is not None:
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
        return self._says_more(sequence, span)

    def _says_more(self, sequence: int | None, span: tuple[int, int]) -> bool:
        return any(name and at not in (*span, sequence) for at, name in enumerate(self.names))


def _is_still(cell: str) -> bool:
    return suffix(cell) in IMAGES - {"gif", "apng"}


def _is_moment(cell: str) -> bool:
    try:
        return is_timecode(cell) or moment(cell, decimal_comma="," in cell) is not None
    except ConfigError:
        return False
