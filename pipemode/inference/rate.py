"""New footage, brought to the rate that a model learnt from, by the video field's own rule."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from numbers import Real
from typing import cast

from pipemode.fields.video.clock import ticks_before
from pipemode.job.saved.footage import Footage
from pipemode.stream.drops import Dropped, place_of
from pipemode.stream.position import Pass
from pipemode.stream.sample import Place, Sample, own_copy
from pipemode.stream.sources.listed import provenance_of
from pipemode.stream.step import Step


def is_rate(value: object) -> bool:
    return (
        isinstance(value, Real)
        and not isinstance(value, bool)
        and 1e-6 <= cast(float, value) <= 1e9
    )


class Ticks:
    """Counts how often the model is to see each frame of a run that has another rate."""

    def __init__(self, fps: float, rate: float, start: float = 0) -> None:
        self._fps, self._rate, self._start, self._done = fps, rate, start, 0

    def until(self, time: float) -> int:
        """Those since the last call. The first frame has one, however soon the next comes."""
        before = self._done
        self._done = max(before, 1, int(ticks_before(time - self._start, self._fps, self._rate)))
        return self._done - before


@dataclass
class AtLearntRate(Step):
    """Drops and repeats frames, and notes which, so that each stored frame still gets one row."""

    name = "rate"

    learnt: Footage
    fps: float | None
    """The video field's own, if the stream has left that to this step."""
    most_repeats: int | None
    between: set[Place] = field(default_factory=set)
    """The frames that were dropped, until the reader has taken note of them."""
    repeats: set[Place] = field(default_factory=set)

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Sample]:
        ticks = None
        for sample, following in pairwise(chain(elements, [None])):
            assert sample is not None and this.drops
            time, rate = timing(place := place_of(sample))
            of_video = place.source_frame is not None
            fps = (of_video and self.fps) or self.learnt.rate_for(rate)
            if time is None or not rate or not fps:
                ticks = None
                yield sample
                continue
            ticks, end = ticks or Ticks(fps, rate, time), _next_time(sample, following)
            count = ticks.until(time + 1 / rate if end is None else end)
            ticks = None if end is None else ticks
            if not count:
                self.between.add(place)
                this.drops.add(Dropped(place))
            # A function may edit a frame in place, so the last to go is the one that was decoded.
            for number in range(count := min(count, self.most_repeats or count)):
                values, again = sample.values(), replace(place) if number else place
                if number:
                    self.repeats.add(again)
                if number < count - 1:
                    values = {name: own_copy(value) for name, value in values.items()}
                yield Sample(values, sample.mark, sample.segment, again)


def timing(place: Place) -> tuple[float | None, float | None]:
    """A frame's time and its footage's rate, by its video's clock or by what a still says."""
    own = provenance_of(place) if place.source_frame is None else place
    return own.time, own.rate


def _next_time(sample: Sample, following: Sample | None) -> float | None:
    """None where the run of frames ends."""
    if following is None or abs(following.segment) != abs(sample.segment):
        return None
    here, there = place_of(sample), place_of(following)
    if provenance_of(here).turn != provenance_of(there).turn:
        return None
    time, then = timing(here)[0], timing(there)[0]
    return then if time is not None and then is not None and then >= time else None
