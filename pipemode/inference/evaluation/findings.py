"""All that is kept about one target while the windows go by: scores, timelines, the worst cases."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from pipemode.inference.evaluation.reading import Reading
from pipemode.inference.frames import NumberedFrame
from pipemode.inference.pipeline import Scored
from pipemode.job.targets import Verdict, verdict

T = TypeVar("T")

_WORST = 12
_TIMELINE_POINTS = 1000
_ALL_POINTS = 100_000


class Thinned(Generic[T]):
    """Evenly spaced items, of a series that may be any length: every `step`-th, from the first."""

    def __init__(self) -> None:
        self.items: list[T] = []
        self.step, self._seen = 1, 0

    def add(self, item: T, most: int) -> None:
        if self._seen % self.step == 0:
            self.items.append(item)
            self.limit(most)
        self._seen += 1

    def limit(self, most: int) -> None:
        while len(self.items) > most:
            self.items, self.step = self.items[::2], self.step * 2


class Point(NamedTuple):
    frame: int
    traces: Mapping[str, tuple[float, float]]
    loss: float


@dataclass
class Sequence:
    windows: int = 0
    known: int = 0
    model: float = 0
    """The headline metric summed over the known values, as `baseline` is."""
    baseline: float = 0
    timeline: Thinned[Point] = field(default_factory=Thinned)

    @property
    def scores(self) -> tuple[float, float]:
        return self.model / self.known, self.baseline / self.known


class Case(NamedTuple):
    loss: float
    frame: NumberedFrame
    """The one that the label is about."""
    words: tuple[str, str] | None


class Findings:
    """Windows that overlap look alike, so the worst are kept `apart` by so many frames."""

    def __init__(self, reading: Reading, apart: int) -> None:
        self.reading, self.constant = reading, reading.target.constant()
        self.model, self.baseline = reading.scores(), reading.scores()
        self.sequences: defaultdict[str, Sequence] = defaultdict(Sequence)
        self.sample: Thinned[tuple[float, float]] = Thinned()
        """True and predicted values, from all over the data."""
        self.worst: list[Case] = []
        self._points, self._apart = _TIMELINE_POINTS, apart

    def add(self, window: Scored) -> None:
        truth, output = self.reading.pair(window)
        miss = self.model.add(truth, output)
        if not miss.known:
            return
        fixed = self.baseline.add(truth, np.broadcast_to(self.constant, output.shape))
        frame = window.last if self.reading.target.per_frame else window.labelled
        sequence = self.sequences[window.sequence]
        sequence.windows, sequence.known = sequence.windows + 1, sequence.known + miss.known
        sequence.model += miss.headline
        sequence.baseline += fixed.headline
        point = Point(frame.number, self.model.traces(truth, output), miss.loss)
        sequence.timeline.add(point, self._room())
        if not self.reading.has_classes:
            at = self.model.known // miss.known * 7919 % truth.size  # A prime, to visit them all.
            self.sample.add((float(truth.flat[at]), float(output.flat[at])), 3000)
        loss = math.inf if math.isnan(miss.loss) else miss.loss
        if len(self.worst) < _WORST or loss > self.worst[-1].loss:
            self._consider(Case(loss, frame, self.reading.in_words(truth, output)))

    def verdict(self, model: float, baseline: float) -> Verdict:
        """For a score in the headline metric, beside the baseline's."""
        return verdict(1 - model, 1 - baseline) if self.model.rises else verdict(model, baseline)

    def beats(self, model: float, baseline: float) -> bool:
        return self.verdict(model, baseline) != "no better"

    @property
    def scores(self) -> tuple[float, float]:
        headline = self.model.headline
        return self.model.metrics()[headline], self.baseline.metrics()[headline]

    def metrics(self) -> dict[str, Any]:
        """This target's part of metrics.json."""
        headline = self.model.headline
        found: dict[str, Any] = {
            "model": self.model.metrics(),
            "baseline": self.baseline.metrics(),
            "judged_by": headline,
            "better_than_baseline": self.beats(*self.scores),
            "count": self.model.known,
        }
        if confusion := self.model.confusion():
            found["classes"] = self.model.parts()
            found["confusion"] = {"labels": list(confusion[0]), "counts": confusion[1].tolist()}
        elif parts := self.model.parts():
            found["columns"] = parts
        found["sequences"] = {
            name: {
                "windows": sequence.windows,
                "model": {headline: sequence.scores[0]},
                "baseline": {headline: sequence.scores[1]},
            }
            for name, sequence in self.sequences.items()
        }
        return found

    def _room(self) -> int:
        """How many points a timeline may have, so that all together still make a page."""
        if self._points > 16 and self._points * len(self.sequences) > _ALL_POINTS:
            self._points //= 2
            for sequence in self.sequences.values():
                sequence.timeline.limit(self._points)
        return self._points

    def _consider(self, case: Case) -> None:
        def near(other: Case) -> bool:
            one, another = case.frame, other.frame
            return (
                one.sequence == another.sequence and abs(one.number - another.number) < self._apart
            )

        if all(other.loss < case.loss for other in filter(near, self.worst)):
            kept = [case, *(other for other in self.worst if not near(other))]
            self.worst = sorted(kept, key=lambda each: -each.loss)[:_WORST]
