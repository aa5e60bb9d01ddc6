"""A segment is a run of frames that have one class."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Segment(NamedTuple):
    start: float
    end: float
    """Where the frame after its last one starts."""
    label: int
    """The number of its class or flag."""
    confidence: float = 1.0
    """The mean of its frames' probabilities for that label."""


def segments_of(labels: NDArray[Any], background: int | None = None) -> list[Segment]:
    """In frames, by their start. `labels` has a class's number for each frame, or a row of flags.

    A label that is unknown, that is negative or NaN, is in no segment.
    """
    if labels.ndim == 1:
        found = _runs(np.where(labels >= 0, labels, -1).astype(int))
    else:
        columns = (np.where(column > 0.5, flag, -1) for flag, column in enumerate(labels.T))
        found = sorted(segment for column in columns for segment in _runs(column))
    return [segment for segment in found if segment.label != background]


def _runs(labels: NDArray[Any]) -> list[Segment]:
    edges = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
    runs = zip(edges[:-1].tolist(), edges[1:].tolist(), labels[edges[:-1]].tolist(), strict=True)
    return [Segment(start, end, label) for start, end, label in runs if label >= 0]
