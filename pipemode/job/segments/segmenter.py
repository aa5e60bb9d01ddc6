"""From a target's probabilities, a frame at a time, to its smoothed segments."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipemode.job.segments.runs import Segment, segments_of
from pipemode.job.segments.smoothing import Smoothing, evidence, likeliest
from pipemode.job.targets import TargetSpec, sizes

_SETTLED, _AHEAD = 2048, 512
"""So many frames are settled at once, with so many later ones in view."""


def has_segments(target: TargetSpec) -> bool:
    """Whether it gives a frame one class or one row of flags, rather than numbers or a mask."""
    if target.kind == "class":
        return bool(target.class_count) and not sizes(target.shape)
    return target.kind != "numbers" and (target.shape or (1,)) == (target.score_count,)


def background_of(target: TargetSpec) -> int | None:
    return target.names.index(target.background) if target.background in target.names else None


class Segmenter:
    """For one sequence at a time. It keeps the segments, but only the latest frames."""

    def __init__(self, target: TargetSpec, smoothing: Smoothing | None = None) -> None:
        smoothing = smoothing or target.smoothing
        self._charge, self._background = smoothing.charge, background_of(target)
        self._thresholds = (smoothing.thresholds or 0.5) if target.kind == "flags" else None
        self._frames: list[tuple[NDArray[Any], float, float]] = []
        self._before: NDArray[Any] | None = None
        self._open: dict[int, tuple[Segment, int]] = {}
        """By label, each segment that reaches the last settled frame, and its count of frames."""
        self._closed: list[Segment] = []

    def add(self, chances: ArrayLike, start: float, end: float) -> None:
        """The next frame, which lasts from `start` to `end` in any unit. NaN is as a `cut`."""
        row = np.array(chances, np.float32).reshape(-1)
        if not np.isfinite(row).all():
            self.cut()
            return
        self._frames.append((row, start, end))
        if len(self._frames) == _SETTLED + _AHEAD:
            self._settle(_SETTLED)

    def cut(self) -> None:
        """No segment goes on across this place, as where a frame has no answer."""
        if self._frames:
            self._settle(len(self._frames))
        self._closed += [segment for segment, _ in self._open.values()]
        self._open, self._before = {}, None

    def finish(self) -> list[Segment]:
        """The sequence's segments by their start, without the background. Another may follow."""
        self.cut()
        segments, self._closed = sorted(self._closed), []
        return segments

    def _settle(self, count: int) -> None:
        rows, starts, ends = zip(*self._frames, strict=True)
        chances = np.stack(rows)
        path = likeliest(evidence(chances, self._thresholds), self._charge, self._before)[:count]
        earlier, self._open = self._open, {}
        for run in segments_of(path[:, 0] if self._thresholds is None else path, self._background):
            first, stop, label = int(run.start), int(run.end), run.label
            start, frames, total = starts[first], stop - first, chances[first:stop, label].sum()
            if first == 0 and label in earlier:
                begun, more = earlier.pop(label)
                start, frames, total = begun.start, frames + more, total + begun.confidence * more
            segment = Segment(start, ends[stop - 1], label, float(total / frames))
            if stop == count:
                self._open[label] = segment, frames
            else:
                self._closed.append(segment)
        self._closed += [segment for segment, _ in earlier.values()]
        self._before, self._frames = path[-1], self._frames[count:]
