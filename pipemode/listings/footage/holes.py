"""Holes in footage: finding them in a clock's readings, and naming the pieces between them."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from statistics import median_low

Reading = int | Decimal
"""A frame's number or time, exactly as it was written."""

_FROM = " [from "
_LATE = Decimal("1.75")
"""A frame may come this many usual steps after the last. One lost frame would make it 2."""
_DEVIATIONS = 6
"""About four standard deviations, in median absolute ones."""
_FEW_STEPS = 16
_LEAST_TIME = 10**9


def piece_name(recording: str, start: str) -> str:
    """The name of a piece after the first, which does not change as other pieces come and go."""
    return f"{recording}{_FROM}{start}]"


def recording_of(sequence: str) -> str:
    return sequence.partition(_FROM)[0] if sequence.endswith("]") else sequence


def is_time(reading: Reading) -> bool:
    return isinstance(reading, Decimal) or reading >= _LEAST_TIME


def steady_gap(clock: Sequence[Reading]) -> Reading | None:
    """The longest step that is no hole. None if most steps differ, as those between ids do."""
    steps = sorted([after - before for before, after in pairwise(clock) if after > before])
    if not steps:
        return None
    usual = median_low(steps)
    # A few steps between ids are often alike by chance, so they must be more so than times.
    times = is_time(usual) or is_time(clock[0])
    factor = Decimal("1.5" if times or len(steps) > _FEW_STEPS else "1.1")
    least, most = usual / factor, usual * factor
    regular = bisect_right(steps, most) - bisect_left(steps, least)
    # Of two steps that differ, neither is known to be the usual one.
    if 2 * regular < len(steps) or (regular, len(steps)) == (1, 2):
        return None
    jitter = median_low([step - usual if step > usual else usual - step for step in steps])
    return max(usual * _LATE, usual + _DEVIATIONS * jitter)
