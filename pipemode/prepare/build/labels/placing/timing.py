"""Which frames of a recording a range, a point event or a log's row falls on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipemode.fields.video.clock import Clock, usual_rate
from pipemode.prepare.build.labels.cells import SINCE_1970

Floats = NDArray[np.float64]

_LOST_ROW = 2.5
"""Rows this many usual steps apart still cover the frames between them."""


def clock_of(times: Sequence[float] | Floats, rate: float | None = None) -> Clock:
    times = np.asarray(times, float)
    rate = rate or usual_rate(times, None)
    return Clock(times, float(times[-1]) + 1 / rate, rate, np.zeros(1, np.intp))


def one_after_another(clocks: Sequence[Clock]) -> Clock:
    starts = np.cumsum([0, *(clock.end for clock in clocks)])
    times = np.concatenate([s + clock.times for s, clock in zip(starts, clocks, strict=False)])
    return Clock(times, float(starts[-1]), clocks[0].rate, clocks[0].keys)


def in_seconds(times: Floats) -> Floats:
    """Dates are counted in seconds, or in thousandths, millionths or billionths of them."""
    while times[0] > 100 * SINCE_1970:
        times = times / 1000
    return times


def slack(clock: Clock) -> float:
    """How many seconds a table may run over, since sound often outlasts the picture."""
    return max(2 / clock.rate, min(1.0, (clock.end - float(clock.times[0])) / 10))


def by_time(clock: Clock, starts: Floats, stops: Floats) -> list[tuple[int, int]]:
    """Each range's first frame, and the one past its last. A point has the frame on screen."""
    firsts, ends = clock.frames_before(starts), clock.frames_before(stops)
    # Only rounding can put a point just before the frame that was on screen.
    next_shown = np.minimum(firsts, len(clock) - 1)
    early = clock.times[next_shown] - starts > clock.rounding
    shown, points = np.maximum(next_shown - early, 0), starts == stops
    firsts, ends = np.where(points, shown, firsts), np.where(points, shown + 1, ends)
    outside = points & (np.maximum(clock.times[0] - starts, starts - clock.end) > slack(clock))
    return list(zip(firsts.tolist(), np.where(outside, firsts, ends).tolist(), strict=True))


def by_number(
    numbers: Sequence[float], starts: Floats, stops: Floats, *, inclusive: bool
) -> list[tuple[int, int]]:
    """As `by_time`. An `inclusive` stop is in its range, unless another range starts there."""
    marks = np.asarray(numbers, float)
    held = (starts == stops) | (inclusive & ~np.isin(stops, starts[starts != stops]))
    ends = np.where(held, marks.searchsorted(stops, "right"), marks.searchsorted(stops))
    return list(zip(marks.searchsorted(starts).tolist(), ends.tolist(), strict=True))


def usual_step(times: Floats) -> float:
    steps = np.diff(np.unique(times))
    return float(np.quantile(steps, 0.5, method="lower")) if len(steps) else 0.0


def nearest(clock: Clock, times: Floats) -> list[tuple[int, int]]:
    """As `by_time`, for the frames to which each of a log's rows is the nearest, and near."""
    moments, places = np.unique(times, return_inverse=True)
    step, gaps = usual_step(moments), np.diff(moments)
    near = max(step, 1 / clock.rate) / 2
    reach = np.where(gaps <= _LOST_ROW * step, gaps / 2, np.minimum(gaps / 2, near))
    # A frame midway takes the later row, and the last row lasts until the next was due.
    firsts = clock.times.searchsorted(moments - np.append(near, reach) - 1e-6)
    ends = clock.times.searchsorted(moments + np.append(reach, max(step, near)) - 1e-6)
    ends[:-1] = np.where(reach == gaps / 2, firsts[1:], ends[:-1])
    return list(zip(firsts[places].tolist(), ends[places].tolist(), strict=True))
