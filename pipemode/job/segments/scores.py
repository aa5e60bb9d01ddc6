"""How well predicted segments fit true ones, as MS-TCN (arXiv 1903.01945) scores them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipemode.job.segments.runs import Segment

OVERLAPS = {"f1@10": 0.1, "f1@25": 0.25, "f1@50": 0.5}
"""By score, the least intersection over union at which a true segment counts as found."""


def overlaps(truth: Sequence[Segment], predicted: Sequence[Segment]) -> NDArray[np.float64]:
    """For each true segment of a sequence, its best intersection over union with a predicted one.

    A predicted segment counts only for the true one of its label that it fits best.
    """
    best, by_label = np.zeros(len(truth)), _ByLabel(truth)
    for segment in predicted:
        if fits := {at: _fit(segment, truth[at]) for at in by_label.touching(segment)}:
            chosen = max(fits, key=fits.__getitem__)
            best[chosen] = max(best[chosen], fits[chosen])
    return best


def f1(found: ArrayLike, true: ArrayLike, predicted: ArrayLike) -> NDArray[Any]:
    """From counts of segments, summed over the sequences. It is 0 where there are none."""
    return np.asarray(np.multiply(2, found) / np.maximum(np.add(true, predicted), 1))


def edit_score(truth: Sequence[Segment], predicted: Sequence[Segment]) -> float:
    """One less the Levenshtein distance between their labels in order, as a share of the longer."""
    fewer, more = sorted((_in_order(truth), _in_order(predicted)), key=len)
    distances = steps = np.arange(len(more) + 1)
    for label in fewer:
        replaced, distances = distances[:-1] + (more != label), distances + 1
        distances[1:] = np.minimum(distances[1:], replaced)
        distances = np.minimum.accumulate(distances - steps) + steps  # Each insertion adds one.
    return float(1 - distances[-1] / max(len(more), 1))


def outside(segments: Sequence[Segment], unknown: Sequence[Segment]) -> list[Segment]:
    """The parts of predicted segments that can be judged, by their start.

    An `unknown` stretch hides the segments of its label or, if that is negative, all of them.
    """
    parts, by_label = [], _ByLabel(unknown)
    for segment in segments:
        hiding = [*by_label.touching(segment), *by_label.touching(segment._replace(label=-1))]
        start = segment.start
        for hole in sorted(unknown[at] for at in hiding):
            parts.append(segment._replace(start=start, end=hole.start))
            start = max(start, hole.end)
        parts.append(segment._replace(start=start))
    return sorted(part for part in parts if part.start < part.end)


class _ByLabel:
    """Segments by their start, of which no two of one label overlap."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = segments
        self._places: defaultdict[int, list[int]] = defaultdict(list)
        for at, segment in enumerate(segments):
            self._places[segment.label].append(at)

    def touching(self, segment: Segment) -> Iterator[int]:
        """The places of those that have its label and share some of its time."""
        places, own = self._places[segment.label], self._segments
        first = bisect_right(places, segment.start, key=lambda at: own[at].end)
        later = map(places.__getitem__, range(first, len(places)))
        return takewhile(lambda at: own[at].start < segment.end, later)


def _fit(one: Segment, other: Segment) -> float:
    shared = min(one.end, other.end) - max(one.start, other.start)
    return shared / (max(one.end, other.end) - min(one.start, other.start))


def _in_order(segments: Sequence[Segment]) -> NDArray[Any]:
    return np.array([label for _, label in sorted((each.start, each.label) for each in segments)])
