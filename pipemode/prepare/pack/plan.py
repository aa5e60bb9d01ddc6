"""Which frames go in which shard. This is arithmetic only."""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

from pipemode.listings.window_shape import WindowShape

_UNEVEN = 1.5
"""A sequence stays whole unless it has this many times a shard's share of the windows."""


class PackSegment(NamedTuple):
    """Frames `start` up to `stop` of a sequence, and the windows that they hold."""

    sequence: int
    start: int
    stop: int
    windows: int
    shard: int = 0


def plan_shards(
    lengths: Sequence[int], window: WindowShape, shards: int, max_frames: int, *, cut: bool = True
) -> list[PackSegment]:
    """Segments in the manifest's order, whose windows together are exactly the sequences'.

    Fewer than `shards` are used only when there are not enough windows, or sequences that may
    not be cut, to go round.
    """
    counts = [window.count(length) for length in lengths]
    share = max(1, math.ceil(sum(counts) / shards))
    # Below a span's worth of new frames, a segment would be mostly overlap.
    most = min(share, max(window.count(max_frames), math.ceil(window.span / window.shift)))
    pieces: list[tuple[int, int, int]] = []  # Minus its windows, its sequence, its first window.
    for number, (length, count) in enumerate(zip(lengths, counts, strict=True)):
        if cut and count and (length > max_frames or count > _UNEVEN * share):
            pieces += [
                (-min(most, count - first), number, first) for first in range(0, count, most)
            ]
        else:
            pieces.append((-count, number, 0))
    heapq.heapify(pieces)
    for _ in range(shards - sum(bool(piece[0]) for piece in pieces)):
        if not cut or -pieces[0][0] < 2:
            break
        minus, number, first = heapq.heappop(pieces)
        half = -minus // 2
        heapq.heappush(pieces, (-half, number, first))
        heapq.heappush(pieces, (minus + half, number, first + half))
    segments = [
        _segment(n, lengths[n], first, -minus, window) for minus, n, first in sorted(pieces)
    ]
    return sorted(_dealt(segments, min(shards, sum(bool(s.windows) for s in segments) or 1)))


def plan_even(lengths: Sequence[int], window: WindowShape, shards: int) -> list[PackSegment]:
    """As `plan_shards`, but cut wherever it takes for shards to differ by one window at most."""
    total = sum(map(window.count, lengths))
    segments, done = [], 0
    for number, length in enumerate(lengths):
        count, first = window.count(length), 0
        while first < count or not first:
            shard = min(done * shards // total, shards - 1)
            windows = min(count - first, -(-(shard + 1) * total // shards) - done)
            segments.append(_segment(number, length, first, windows, window)._replace(shard=shard))
            first, done = first + max(windows, 1), done + windows
    return segments


def _segment(
    sequence: int, length: int, first: int, windows: int, window: WindowShape
) -> PackSegment:
    start = first * window.shift
    if first + windows == window.count(length):
        return PackSegment(sequence, start, length, windows)
    # Frames between two windows stay too, so that every sample is somewhere.
    frames = (windows - 1) * window.shift + max(window.span, window.shift)
    return PackSegment(sequence, start, start + frames, windows)


def _dealt(largest_first: list[PackSegment], shards: int) -> list[PackSegment]:
    """Each segment goes to the shard that has the fewest windows so far."""
    loads = [(0, 0, shard) for shard in range(shards)]
    dealt = []
    for segment in largest_first:
        windows, frames, shard = loads[0]
        load = (windows + segment.windows, frames + segment.stop - segment.start, shard)
        heapq.heapreplace(loads, load)
        dealt.append(segment._replace(shard=shard))
    return dealt
