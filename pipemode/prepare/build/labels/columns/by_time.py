"""The columns that give a row's range or its moment."""

import re
from collections.abc import Mapping

from pipemode.errors import ConfigError
from pipemode.prepare.build.labels.cells import (
    SINCE_1970,
    frame_number,
    is_file,
    is_moment,
    is_numeric,
    moment,
)
from pipemode.prepare.build.labels.columns import headings
from pipemode.prepare.build.labels.columns.keys import Keys
from pipemode.prepare.build.labels.columns.sample import TableSample
from pipemode.prepare.build.labels.lookup import VideoLookup, as_path

_MARKS = {"START", "STOP", "POINT"}


def range_keys(sample: TableSample) -> Keys | None:
    options, given = sample.options, sample.given
    asked = options.match in ("frame-ranges", "time-ranges")
    paired = len(given) == 2 and (asked or span_among(sample, given) == tuple(given))
    if len(given) == 3 or paired:
        sequence, span = given[0] if len(given) == 3 else None, (given[-2], given[-1])
    elif asked or not (given or options.match):
        found = span_among(sample, sample.free)
        if found is None and asked:
            remedy = "name them with --key START,STOP or --key SEQUENCE,START,STOP"
            raise ConfigError("found no columns for a range's start and stop", remedy)
        if found is None:
            return None
        span, sequence = found, given[0] if given else sequence_of(sample, found)
        if not asked and not _are_ranges(sample, sequence, span):
            return None
    else:
        return None
    if options.match and asked:
        return Keys(options.match, sequence, span=span)
    if _in_frames(sample, span[0]):
        return Keys("frame-ranges", sequence, span=span)
    if sequence is not None and not given and _are_trims(sample, sequence, span):
        return Keys("names", sequence, trimmed=True)
    bare = re.fullmatch(f"{headings.START}|column[0-9]+", sample.folded[span[0]])
    if options.unit or options.fps or not (bare and all(map(sample.whole, span))):
        return Keys("time-ranges", sequence, span=span)
    return Keys("frame-ranges", sequence, span=span, guessed=not options.rescaled)


def span_among(sample: TableSample, among: list[int]) -> tuple[int, int] | None:
    """A start and a stop in one unit. Frames are preferred, as they need no rate."""
    options = sample.options

    def by_unit(words: str) -> Mapping[str, int]:
        found = {at: headings.unit_in(sample.folded[at], words) for at in among}
        return {unit: at for at, unit in found.items() if unit is not None}

    starts, lengths = by_unit(headings.START), by_unit(headings.LENGTH)
    stops = {**lengths, **by_unit(headings.STOP)}
    if len(starts) == 1 and not starts.keys() & stops.keys():  # As in start_time, duration.
        stops = dict.fromkeys(starts, lengths[""]) if "" in lengths else {}
    rated = options.unit in ("s", "ms") or (options.fps and not options.unit)
    timed = options.match == "time-ranges" or bool(rated and not options.match)
    units = sorted((u for u in starts if u in stops), key=lambda u: ("frame" in u) == timed)
    return (starts[units[0]], stops[units[0]]) if units else None


def sequence_of(sample: TableSample, span: tuple[int, int]) -> int | None:
    """Of several columns that name folders, such as a person and a take, the finest."""
    if (named := sample.sequence()) is not None:
        return named
    sizes = {}
    for at in sample.free:
        cells = [] if at in span or sample.is_label(at) else sample.cells(at)
        found = list(filter(None, (sample.listed.folder(cell, loose=True) for cell in cells)))
        if found and (at < span[0] or not any(map(is_numeric, cells))):
            sizes[at] = -len(found), len(found[0].frames)
    return min(sizes, key=sizes.__getitem__, default=sample.first((*headings.FILE, "videoname")))


def says_more(sample: TableSample, sequence: int | None, span: tuple[int, int]) -> bool:
    return any(name and at not in (*span, sequence) for at, name in enumerate(sample.names))


def _are_ranges(sample: TableSample, sequence: int | None, span: tuple[int, int]) -> bool:
    """Not if the rows name single files, or if the start and the stop are all that they say."""
    first = sample.listed.frames[0]
    numbers = [] if (frame := sample.first(headings.FILE)) is None else sample.cells(frame)
    files = [c for at in range(len(sample.names)) for c in sample.cells(at) if is_file(c)]
    if first.sequence == first.path or any(map(sample.listed.file, numbers + files)):
        return False
    return says_more(sample, sequence, span)


def _are_trims(sample: TableSample, sequence: int, span: tuple[int, int]) -> bool:
    """Kinetics has one row for each clip, which says where in a longer video the clip lay."""
    options = sample.options
    if options.unit or options.background is not None or not sample.once_each(sequence):
        return False
    if not sample.in_videos:  # With no clock to hold them to, they are all of one length.
        ends = [[frame_number(as_path(row[at])) or 0 for at in span] for row in sample.rows]
        lengths = {stop - start for start, stop in ends}
        return not options.fps and len(ends) > len(lengths) == 1 and any(lengths)
    fits = []
    for row in sample.rows:
        scope = sample.listed.within(as_path(row[sequence]))
        start, stop = (frame_number(as_path(row[at])) for at in span)
        if isinstance(scope, VideoLookup) and start is not None and stop is not None:
            end = scope.videos.clocks[scope.paths[0]].end
            fits.append(stop > 1.1 * end > stop - start > 0.9 * end)
    return 2 * sum(fits) > len(fits)


def moment_keys(sample: TableSample, keys: Keys) -> Keys | None:
    """Rows that each have one time: a log's readings, point events, or STARTs and STOPs."""
    options, frame, sequence = sample.options, keys.frame, keys.sequence
    named = frame is not None and (
        bool(sample.given) or sample.folded[frame] in headings.FILE or sample.lists_files(frame)
    )
    if frame is not None and named and not all(map(is_moment, sample.cells(frame))):
        return None
    told = sample.find(options.time) if options.time and sample.has(options.time) else None
    clocks = [at for at in sample.free if headings.TIME.fullmatch(sample.folded[at])]
    mark = mark_column(sample)
    if told is not None:
        if options.rescaled or (named and frame != told) or not _on_clock(sample, told):
            return None
        time = told
    elif mark is not None and (clocks or named):
        time = frame if frame is not None and (sample.given or not clocks) else clocks[0]
    elif options.unit or (options.background is not None and clocks and not named):
        beside = [at for at in sample.free if sequence is not None and at == sequence + 1]
        found = [at for at in [*[frame] * named, *clocks, frame, *beside] if at is not None]
        if not found or (found[0] == frame and options.unit == "frames"):
            return None
        time = found[0]
    else:
        return None
    events = options.background is not None and len(options.attributes) < 2
    if _in_frames(sample, time):
        return Keys("frame-ranges", sequence, span=(time, time), mark=mark)
    log = told is not None and mark is None and not events
    return Keys("nearest" if log else "time-ranges", sequence, span=(time, time), mark=mark)


def mark_column(sample: TableSample) -> int | None:
    """The column of STARTs and STOPs, unless nothing else could be the label."""
    others = [
        name
        for name in sample.folded
        if not (headings.is_key(name) or headings.TIME.fullmatch(name))
    ]
    for at in sample.free if len(others) > 1 else ():
        words = {cell.upper() for cell in sample.cells(at)}
        if words and words <= _MARKS and not sample.is_label(at):
            return at
    return None


def _on_clock(sample: TableSample, at: int) -> bool:
    """Whether the frames have times, which like the column's are dates or are not."""
    counted = sample.options.fps or sample.options.unit == "frames"
    own = 0 if counted else sample.listed.frames[0].seconds
    times = [moment(c, decimal_comma="," in c) for c in sample.cells(at) if is_moment(c)]
    return own is not None and all((t >= SINCE_1970) == (own >= SINCE_1970) for t in times[:1])


def _in_frames(sample: TableSample, at: int) -> bool:
    name = sample.folded[at]
    readings = any(":" in cell for cell in sample.cells(at)) or headings.seconds_in(name)
    return not readings and ("frame" in name or sample.options.unit == "frames")
