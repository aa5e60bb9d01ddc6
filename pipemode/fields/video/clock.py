"""When each frame of a video is shown, and which frames another rate keeps."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Numbers = NDArray[np.intp]
Seconds = NDArray[np.float64]

_ROUNDING = 0.00101
"""A table and a container may each round a time by half a millisecond."""
_JITTER = 0.15
"""The part of a step by which a camera's frame may be late, and still count as on time."""
_LEAP = 10.0
"""After this many seconds without a frame, FFmpeg takes a broadcast stream's clock as set anew."""


@dataclass(frozen=True, eq=False)
class Clock:
    """A player's clock, in seconds. It is 0 where the file starts, which may be with sound."""

    times: Seconds
    """When each frame appears, in order."""
    end: float
    """When the last one goes."""
    rate: float
    """The usual number of frames in a second, which a dropped frame does not change."""
    keys: Numbers
    """The frames from which decoding can start."""
    timed: bool = True
    """A raw stream holds no times, so its are made up."""

    @classmethod
    def steady(cls, count: int, rate: float) -> "Clock":
        return cls(np.arange(count) / rate, count / rate, rate, np.zeros(1, np.intp))

    def __len__(self) -> int:
        return len(self.times)

    def or_rate(self, rate: float | None) -> "Clock":
        """This clock, or a steady one for a raw stream whose rate the user has told."""
        if self.timed or rate is None:
            return self
        return replace(self.steady(len(self), rate), keys=self.keys)

    @property
    def rounding(self) -> float:
        """By how many seconds a time may miss a frame's, and still mean that frame."""
        return min(_ROUNDING, 0.45 / self.rate)

    def frames_before(self, seconds: ArrayLike) -> Any:
        """The number of the first frame that appears at or after each of these times."""
        return np.searchsorted(self.times, np.subtract(seconds, self.rounding))

    def kept(self, fps: float | None) -> Numbers:
        """The frame that is on screen at each tick of `fps`, from the first frame to the end.

        So frames are dropped or repeated. A raw stream is taken to have that rate already.
        """
        if fps is None or not self.timed:
            return np.arange(len(self))
        ticks = ticks_before(np.append(self.times, self.end) - self.times[0], fps, self.rate)
        ticks[-1] = max(ticks[-1], 1)
        return np.repeat(np.arange(len(self)), np.diff(ticks))


def ticks_before(seconds: ArrayLike, fps: float, rate: float) -> Any:
    """How many ticks of `fps` pass in the seconds since the first frame of a video at `rate`.

    A frame is kept once for each tick between its own time and the next frame's.
    """
    return np.ceil(np.subtract(seconds, _JITTER / max(fps, rate)) * fps).astype(np.intp)


def usual_rate(times: Seconds, stated: float | None) -> float:
    """The header's rate, which is exact, if most steps bear it out."""
    steps = np.sort(np.diff(times))
    if not len(steps := steps[steps > 0]):
        return stated or 25.0
    middle = steps[(len(steps) - 1) // 2]
    found = 1 / float(steps[abs(steps - middle) <= max(0.25 * middle, _ROUNDING)].mean())
    return stated if stated and math.isclose(found, stated, rel_tol=0.02) else found


def joined(parts: list[Seconds], step: float, *, leaps: bool) -> Seconds:
    """The times of a clock that started again for each part. With `leaps` it also jumps ahead."""
    times = np.concatenate(parts)
    steps = np.diff(times, prepend=times[0])
    restarts = leaps & (steps > max(_LEAP, 10 * step))
    restarts[np.cumsum([len(part) for part in parts[:-1]], dtype=np.intp)] = True
    return np.asarray(times + np.cumsum(np.where(restarts, step - steps, 0)))
