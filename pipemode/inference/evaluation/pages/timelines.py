"""A recording's true segments above its predicted ones. The template `events.html` draws them.

Every segment has a band, however brief. A long recording is also set out in lines, as music is.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from pipemode.inference.evaluation.events import SegmentTimeline
from pipemode.inference.output.bands import lanes
from pipemode.job.segments.runs import Segment
from pipemode.job.segments.scores import overlaps

_ROUND = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600)
_LONGEST_LINE = {True: 60, False: 1000}
"""In seconds and in frames. In a line so long, three frames take about two pixels of a laptop's."""
_EVENTS_IN_A_LINE, _MOST_LINES, _MOST_TICKS = 15, 240, 6


class Band(NamedTuple):
    segment: Segment
    left: float
    width: float
    """Percentages of the line."""
    lane: int
    known: bool


class Strip(NamedTuple):
    """A span of a recording."""

    truth: list[Band]
    predicted: list[Band]
    lanes: int
    ticks: list[tuple[float, str]]
    """Each after its place as a percentage."""
    width: float
    """The percentage of it that the recording fills."""


def when(start: float, end: float, timed: bool) -> str:
    """`end` is where the next frame starts. A long time is also given as a player shows it."""
    if not timed:
        return (
            f"frames {start:,.0f} to {end - 1:,.0f}" if end - start > 1 else f"frame {start:,.0f}"
        )
    seconds = f"{start:,.2f} to {end:,.2f} s" if end > start else f"{start:,.2f} s"
    if start < 60:
        return seconds
    minutes, rest = divmod(int(start), 60)
    clock = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{seconds} ({clock}:{rest:02})"


def whole(timeline: SegmentTimeline) -> Strip:
    length = timeline.end - timeline.start or 1
    return next(_strips(timeline, timeline.start, length), Strip([], [], 1, [], 100))


def in_lines(timeline: SegmentTimeline) -> list[Strip]:
    """None if the whole shows as much. Lines with no band are left out."""
    if not (segments := [*timeline.truth, *timeline.predicted]):
        return []
    duration, usual = timeline.end - timeline.start, median(s.end - s.start for s in segments)
    wanted = min(usual * _EVENTS_IN_A_LINE, _LONGEST_LINE[timeline.timed])
    length = _rounded_up(max(wanted, duration / _MOST_LINES), timeline.timed)
    if duration < 1.5 * length:
        return []
    return list(_strips(timeline, timeline.start // length * length, length))


def missed(timeline: SegmentTimeline) -> list[Segment]:
    """The true events that no predicted segment of their class is matched with, rarest first."""
    counts = Counter(segment.label for segment in timeline.truth)
    fits = zip(timeline.truth, overlaps(timeline.truth, timeline.predicted), strict=True)
    return sorted((segment for segment, fit in fits if not fit), key=lambda s: counts[s.label])


def _strips(timeline: SegmentTimeline, origin: float, length: float) -> Iterator[Strip]:
    of_flags = [segment for segment in timeline.unknown if segment.label >= 0]
    lane_of = lanes([*timeline.truth, *of_flags], timeline.predicted)
    truth, predicted, unknown = (
        _bands(segments, origin, length, lane_of, known=segments is not timeline.unknown)
        for segments in (timeline.truth, timeline.predicted, timeline.unknown)
    )
    for line in sorted({0, *truth, *predicted}):
        start = origin + line * length
        yield Strip(
            unknown[line] + truth[line],
            predicted[line],
            max(lane_of.values(), default=0) + 1,
            _ticks(start, min(start + length, timeline.end), length, timeline.timed),
            round(min(100, 100 * (timeline.end - start) / length), 2),
        )


def _bands(
    segments: Sequence[Segment], origin: float, length: float, lane_of: dict[int, int], known: bool
) -> defaultdict[int, list[Band]]:
    """By line. The rarest and briefest come last, so that they are drawn over their neighbours."""
    lines: defaultdict[int, list[Band]] = defaultdict(list)
    counts = Counter(segment.label for segment in segments)
    for segment in sorted(segments, key=lambda s: (-counts[s.label], s.start - s.end)):
        start, end = (round((at - origin) / length, 9) for at in (segment.start, segment.end))
        for line in range(int(start), max(math.ceil(end), int(start) + 1)):
            left, right = (round(100 * min(max(at - line, 0), 1), 2) for at in (start, end))
            lane = lane_of.get(segment.label, 0)
            lines[line].append(Band(segment, left, round(right - left, 2), lane, known))
    return lines


def _ticks(start: float, end: float, length: float, timed: bool) -> list[tuple[float, str]]:
    """The last stops short of the edge, to leave room for its text."""
    step = _rounded_up(length / _MOST_TICKS, timed)
    numbers = range(math.ceil(start / step), math.ceil(min(end, start + 0.88 * length) / step))
    return [
        (round(100 * (at - start) / length, 2), f"{at:,.10g}" + " s" * timed)
        for at in (number * step for number in numbers)
    ]


def _rounded_up(least: float, timed: bool) -> float:
    """Seconds go by minutes, where they can."""
    if timed and 1 <= least <= _ROUND[-1]:
        return next(size for size in _ROUND if size >= least)
    unit = 10.0 ** math.floor(math.log10(max(least, 0.01 if timed else 1)))
    return next(size * unit for size in (1, 2, 5, 10) if size * unit >= least)
