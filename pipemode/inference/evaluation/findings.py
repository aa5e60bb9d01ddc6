"""All that is kept about one target while the windows go by: scores, timelines, the worst cases."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pipemode.inference.evaluation.events import HEADLINE, Events
from pipemode.inference.evaluation.mistakes import Mistakes
from pipemode.inference.evaluation.ranking import Ranking
from pipemode.inference.evaluation.reading import Reading
from pipemode.inference.evaluation.resampling import GROUPS, Array, Measure, Metrics
from pipemode.inference.evaluation.scores import Miss, Traces
from pipemode.inference.evaluation.thinned import Thinned
from pipemode.inference.frames import NumberedFrame
from pipemode.inference.pipeline import Scored
from pipemode.job.segments.segmenter import background_of
from pipemode.job.targets import TargetSpec, Verdict, verdict

_WORST = 12
_TIMELINE_POINTS = 1000
_ALL_POINTS = 100_000
_VALUES_AT_ONCE = 1 << 16
"""The most values of outputs that are scored together."""


class Point(NamedTuple):
    frame: int
    traces: Traces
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


class _Unscored(NamedTuple):
    sequence: str
    frame: NumberedFrame
    truth: Array
    output: Array

    @property
    def kind(self) -> tuple[Any, ...]:
        """Windows that are alike in this can be scored together."""
        return self.truth.shape, self.truth.dtype, self.output.shape


class Findings:
    """Windows that overlap look alike, so the worst are kept `apart` by so many frames."""

    def __init__(self, reading: Reading, apart: int, at_once: int) -> None:
        """Up to `at_once` windows wait to be scored together, and hold their pictures."""
        self._at_once = at_once
        self.reading, self.constant = reading, reading.target.constant()
        self.model, self.baseline = reading.scores(), reading.scores()
        self.events: Events | None = None
        """For a class along time."""
        self.mistakes = Mistakes()
        self.folds: dict[str, Metrics] = {}
        """Each one's own scores, if several models are scored together."""
        self.sequences: defaultdict[str, Sequence] = defaultdict(Sequence)
        self.sample: Thinned[tuple[float, float]] = Thinned()
        """True and predicted values, from all over the data."""
        self.worst: list[Case] = []
        self._points, self._apart, self._known = _TIMELINE_POINTS, apart, 0
        self._groups: dict[str, int] = {}
        self._unscored: list[_Unscored] = []
        self._rankings = [
            Ranking(reading.names, background_of(reading.target))
            for _ in range(2 * reading.one_label)
        ]
        """The model's and the constant's, where there is one label to rank by."""

    def use(self, target: TargetSpec) -> None:
        """What follows is from another model of the same job, with its constant and smoothing."""
        self.reading, self.constant = Reading(target), target.constant()

    def add(self, window: Scored) -> None:
        """It may wait for its neighbours, until `finish` at the latest."""
        frame = window.last if self.reading.target.per_frame else window.labelled
        new, waiting = _Unscored(window.sequence, frame, *self.reading.pair(window)), self._unscored
        if waiting and waiting[0].kind != new.kind:
            self._score()
        self._group(window.sequence)
        waiting.append(new)
        if len(waiting) == self._at_once or len(waiting) * new.output.size >= _VALUES_AT_ONCE:
            self._score()

    def _score(self) -> None:
        windows, constant = self._unscored, self.constant
        groups = np.array([self._groups[window.sequence] for window in windows])
        truth, output = np.array([w.truth for w in windows]), np.array([w.output for w in windows])
        misses = self.model.add(truth, output, groups)
        if any(miss.known for miss in misses):
            for ranking, chances in zip(self._rankings, (output, constant[None]), strict=False):
                ranking.add(truth, chances, groups)
            fixed = self.baseline.add(truth, np.broadcast_to(constant, output.shape), groups)
            for each in zip(windows, misses, fixed, self.model.traces(truth, output), strict=True):
                if each[1].known:
                    self._keep(*each)
        windows.clear()

    def _keep(self, window: _Unscored, miss: Miss, fixed: Miss, traces: Traces) -> None:
        """`fixed` is how the constant did."""
        name, frame, truth, output = window
        sequence, self._known = self.sequences[name], self._known + miss.known
        sequence.windows, sequence.known = sequence.windows + 1, sequence.known + miss.known
        sequence.model += miss.headline
        sequence.baseline += fixed.headline
        sequence.timeline.add(Point(frame.number, traces, miss.loss), self._room())
        if not self.reading.has_classes:
            at = self._known // miss.known * 7919 % truth.size  # A prime, to visit them all.
            self.sample.add((float(truth.flat[at]), float(output.flat[at])), 3000)
        loss = math.inf if math.isnan(miss.loss) else miss.loss
        if len(self.worst) < _WORST or loss > self.worst[-1].loss:
            self._consider(Case(loss, frame, self.reading.in_words(truth, output)))

    def add_frame(self, row: Scored | None) -> None:
        """The next of the frames that `predict` has a row for, or None if it has no answer."""
        if row is None:
            self._cut()
        elif self.reading.one_label:
            (truth, chances), frame = self.reading.pair(row), row.labelled
            self.events = self.events or Events(self.reading.names)
            self.events.add(frame, truth, chances, self.reading.target, self._group(row.sequence))
            if not np.count_nonzero(truth >= 0):
                self.mistakes.cut()
            else:
                self.mistakes.add(frame, *self.reading.as_labels(truth, chances))

    def finish(self) -> None:
        """One model's data has ended."""
        if self._unscored:
            self._score()
        self._cut()
        if self.events:
            self.events.finish()

    @property
    def recordings(self) -> int:
        """How many have labels."""
        return len(self.sequences)

    @property
    def headline(self) -> str:
        """The metric by which the model is judged. Events hide among frames that have none."""
        return HEADLINE if self.events and self.events.changing else self.model.headline

    @property
    def scores(self) -> tuple[float, float]:
        model, baseline = self.sides()
        return model[self.headline], baseline[self.headline]

    @property
    def standing(self) -> Verdict:
        return self.verdict(*self.scores)

    def scores_of(self, sequence: str) -> tuple[float, float]:
        if not self.events or self.headline != HEADLINE:
            return self.sequences[sequence].scores
        timeline = self.events.timelines.get(sequence)  # It has none if its frames have no order.
        return (timeline.f1, timeline.constant_f1) if timeline else (math.nan, math.nan)

    def verdict(self, model: float, baseline: float) -> Verdict:
        """For a score in the headline metric, beside the baseline's."""
        return verdict(1 - model, 1 - baseline) if self.model.rises else verdict(model, baseline)

    def beats(self, model: float, baseline: float) -> bool:
        return self.verdict(model, baseline) != "no better"

    def sides(self) -> tuple[Metrics, Metrics]:
        """All of the model's scores and the constant's, once the data has ended."""
        return self._sides

    def intervals(self) -> dict[str, tuple[float, float]]:
        """Of the model's scores, likewise."""
        return self._intervals

    @cached_property
    def parts(self) -> dict[str, Metrics]:
        parts: defaultdict[str, Metrics] = defaultdict(dict)
        for measure in self._measures[0]:
            for name, scores in measure.parts().items():
                parts[name] |= scores
        return dict(parts)

    def spread(self) -> dict[str, Metrics]:
        """Of each score between the folds that have it."""
        found = {}
        for name in self.sides()[0]:
            values = np.array([fold.get(name, np.nan) for fold in self.folds.values()])
            if len(values := values[np.isfinite(values)]) > 1:
                figures = values.mean(), values.std(ddof=1), values.min(), values.max()
                found[name] = dict(
                    zip(("mean", "sd", "min", "max"), map(float, figures), strict=True)
                )
        return found

    def metrics(self) -> dict[str, Any]:
        """This target's part of metrics.json."""
        model, baseline = self.sides()
        found: dict[str, Any] = {
            "model": model,
            "baseline": baseline,
            "intervals": {name: list(ends) for name, ends in self.intervals().items()},
            "judged_by": self.headline,
            "better_than_baseline": self.beats(*self.scores),
            "count": self.model.known,
        }
        if self.folds:
            found |= {"folds": self.folds, "spread": self.spread()}
        if confusion := self.model.confusion():
            found["classes"] = self.parts
            found["confusion"] = {"labels": list(confusion[0]), "counts": confusion[1].tolist()}
        elif parts := self.parts:
            found["columns"] = parts
        found["sequences"] = {name: self._of_sequence(name) for name in self.sequences}
        return found

    def _of_sequence(self, name: str) -> dict[str, Any]:
        sequence = self.sequences[name]
        scores = {self.model.headline: sequence.scores, self.headline: self.scores_of(name)}
        model, baseline = ({key: pair[at] for key, pair in scores.items()} for at in (0, 1))
        return {"windows": sequence.windows, "model": model, "baseline": baseline}

    @cached_property
    def _measures(self) -> tuple[list[Measure], list[Measure]]:
        events, rankings = self.events, self._rankings
        segments = [events.model, events.baseline] if events and events.timelines else []
        measures = [*segments, *rankings, self.model, self.baseline]
        return measures[::2], measures[1::2]

    @cached_property
    def _sides(self) -> tuple[Metrics, Metrics]:
        model, baseline = (
            {name: value for measure in side for name, value in measure.metrics().items()}
            for side in self._measures
        )
        return model, baseline

    @cached_property
    def _intervals(self) -> dict[str, tuple[float, float]]:
        groups = {self._groups[name] for name in self.sequences}
        if self.events:
            groups |= {self._groups[name] for name in self.events.timelines}
        each = (measure.intervals(groups) for measure in self._measures[0])
        return {name: ends for intervals in each for name, ends in intervals.items()}

    def _group(self, sequence: str) -> int:
        return self._groups.setdefault(sequence, len(self._groups) % GROUPS)

    def _cut(self) -> None:
        self.mistakes.cut()
        if self.events:
            self.events.cut()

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
