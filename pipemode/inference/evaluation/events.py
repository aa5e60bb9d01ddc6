"""A class along time: each recording's true and predicted segments, and their scores."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pipemode.inference.evaluation.resampling import Array, Measure, Metrics, Sums, share
from pipemode.inference.frames import NumberedFrame
from pipemode.inference.playhead import Playhead
from pipemode.job.segments.runs import Segment
from pipemode.job.segments.scores import OVERLAPS, edit_score, f1, outside, overlaps
from pipemode.job.segments.segmenter import Segmenter, background_of
from pipemode.job.targets import TargetSpec
from pipemode.listings.pack import SEGMENT

HEADLINE = "f1@50"


class SegmentTimeline(NamedTuple):
    """A recording's segments, in seconds if it is `timed` and otherwise in frames."""

    start: float
    end: float
    timed: bool
    truth: list[Segment]
    predicted: list[Segment]
    unknown: list[Segment]
    """Where the label is missing: for that flag or, if the segment's label is negative, for all."""
    f1: float
    constant_f1: float


class SegmentScores(Measure):
    """F1 is of the counts over all recordings and classes, and `edit` a mean over recordings."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._sums = names, Sums()

    def add(self, truth: Sequence[Segment], predicted: Sequence[Segment], group: int) -> float:
        """Returns this recording's headline score, which is 1 if it rightly has no segments."""
        true, given = (np.array([s.label for s in each], int) for each in (truth, predicted))
        fits = overlaps(truth, predicted)
        found = {name: true[fits >= least] for name, least in OVERLAPS.items()}
        for name, labels in (found | {"events": true, "segments": given}).items():
            self._sums.count(name, group, labels, len(self._names))
        self._sums.add(group, edit=edit_score(truth, predicted), recordings=1)
        return float(f1(len(found[HEADLINE]), len(true), len(given))) if truth or predicted else 1

    def weighted(self, weights: Array) -> dict[str, Array]:
        sums = self._sums.weighted(weights)
        true, given = sums["events"].sum(1), sums["segments"].sum(1)
        scores = {name: f1(sums[name].sum(1), true, given) for name in OVERLAPS}
        return scores | {"edit": share(sums["edit"], sums["recordings"])}

    def parts(self) -> dict[str, Metrics]:
        counts = (self._sums[name].sum(0).astype(int) for name in ("events", HEADLINE, "segments"))
        return {
            name: {
                "events": int(true),
                "found": int(found),
                "segments": int(given),
                HEADLINE: float(f1(found, true, given)),
            }
            for name, true, found, given in zip(self._names, *counts, strict=True)
        }


@dataclass
class _Recording:
    """Its segments in frames, whose overlaps are exact as those of seconds are not."""

    group: int
    in_pieces: bool
    playhead: Playhead | None = None
    truth: list[Segment] = field(default_factory=list)
    predicted: list[Segment] = field(default_factory=list)
    constant: list[Segment] = field(default_factory=list)
    unknown: list[Segment] = field(default_factory=list)
    starts: dict[float, float] = field(default_factory=dict)
    """The time of each frame at which a segment or a run of frames starts, or NaN."""
    ends: dict[float, float] = field(default_factory=dict)
    """And where they end. At a hole, that is sooner than the next frame starts."""


class Events:
    """Takes the frames that `predict` smooths, so that it scores the segments that `predict` gives.

    What is predicted where the label is missing is neither right nor wrong.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.model, self.baseline = SegmentScores(names), SegmentScores(names)
        self.timelines: dict[str, SegmentTimeline] = {}
        self.changing = False
        """Whether some recording has more to find than one label for all of it."""
        self._recordings: dict[str, _Recording] = {}
        self._run: _Run | None = None
        self._constant: tuple[TargetSpec, list[Segment]] | None = None
        """The latest model's target, and what its constant answers."""
        self._place: tuple[str, int] | None = None
        """The latest frame's recording, and its piece of it."""

    def add(
        self, frame: NumberedFrame, truth: Array, chances: Array, target: TargetSpec, group: int
    ) -> None:
        if (own := self._recordings.get(frame.sequence)) is None:
            in_pieces = SEGMENT in (frame.provenance.values or ())
            own = self._recordings[frame.sequence] = _Recording(group, in_pieces)
        place = frame.sequence, own.in_pieces and abs(frame.segment)
        moved, self._place = place != self._place, place
        time, source = frame.time, frame.provenance.source
        if time is None or own.playhead is None or (moved and own.in_pieces):
            own.playhead = None if time is None else Playhead(time, source)
        elif not own.playhead.move(time, source):
            moved = True
        if moved:
            self.cut()
        if self._constant is None or self._constant[0] is not target:
            self._constant = target, _always_answered(target)
        self._run = self._run or _Run(own, *self._constant)
        self._run.add(frame.number, own.playhead.time if own.playhead else np.nan, truth, chances)

    def cut(self) -> None:
        """No segment goes on from here, as where a frame has no answer."""
        if self._run:
            self._run.finish()
        self._run = None

    def finish(self) -> None:
        """Score the recordings so far."""
        self.cut()
        for name, own in self._recordings.items():
            order = _joined if own.in_pieces else sorted
            truth, predicted, constant, unknown = (
                list(order(each)) for each in (own.truth, own.predicted, own.constant, own.unknown)
            )
            start, end = min(own.starts), max(own.ends)
            if not outside([Segment(start, end, -1)], unknown):
                continue
            self.changing |= any((each.start, each.end) != (start, end) for each in truth)
            scores = (
                self.model.add(truth, outside(predicted, unknown), own.group),
                self.baseline.add(truth, outside(constant, unknown), own.group),
            )
            times = [time for _, time in sorted(own.starts.items())]
            if timed := bool((np.diff([*times, own.ends[end]]) >= 0).all()):
                start, end = own.starts[start], own.ends[end]
                truth, predicted, unknown = (
                    [s._replace(start=own.starts[s.start], end=own.ends[s.end]) for s in each]
                    for each in (truth, predicted, unknown)
                )
            self.timelines[name] = SegmentTimeline(
                start, end, timed, truth, predicted, unknown, *scores
            )
        self._recordings.clear()


class _Run:
    """Frames that follow one another. Each lasts until the next, as the model may skip some."""

    def __init__(self, recording: _Recording, target: TargetSpec, constant: list[Segment]) -> None:
        self._recording, self._target, self._segmenter = recording, target, Segmenter(target)
        self._constant, self._background = constant, {background_of(target)}
        self._numbers, self._times = array("q"), array("d")
        self._step = recording.playhead.step if recording.playhead else 0
        self._labels: list[tuple[int, frozenset[int], frozenset[int]]] = []
        """Each place where the truth changes, with the labels that are then true, and unknown."""

    def add(self, number: int, time: float, truth: Array, chances: Array) -> None:
        if self._numbers and number == self._numbers[-1]:
            return  # It is repeated, to fill the model's rate.
        at, labels = len(self._numbers), self._true_and_unknown(truth)
        if not self._labels or self._labels[-1][1:] != labels:
            self._labels.append((at, *labels))
        self._segmenter.add(chances, at, at + 1)
        self._numbers.append(number)
        self._times.append(time)

    def finish(self) -> None:
        own, numbers, times, count = self._recording, self._numbers, self._times, len(self._numbers)
        pace = (times[-1] - times[0]) / (numbers[-1] - numbers[0]) if count > 1 else self._step
        numbers.append(numbers[-1] + 1)
        times.append(times[-1] + pace)
        for kept, segments in (
            (own.truth, _runs([(at, true) for at, true, _ in self._labels], count)),
            (own.unknown, _runs([(at, unknown) for at, _, unknown in self._labels], count)),
            (own.predicted, self._segmenter.finish()),
            (own.constant, (each._replace(end=count) for each in self._constant)),
        ):
            for segment in segments:
                start, end = int(segment.start), int(segment.end)
                kept.append(segment._replace(start=numbers[start], end=numbers[end]))
                own.starts[numbers[start]], own.ends[numbers[end]] = times[start], times[end]
        own.starts[numbers[0]], own.ends[numbers[count]] = times[0], times[count]

    def _true_and_unknown(self, truth: Array) -> tuple[frozenset[int], frozenset[int]]:
        if self._target.kind == "flags":
            true, unknown = (np.flatnonzero(each).tolist() for each in (truth > 0.5, ~(truth >= 0)))
            unknown = [-1] if len(unknown) == truth.size else unknown
        else:
            true, unknown = ([int(truth.item())], []) if truth.item() >= 0 else ([], [-1])
        return frozenset(true) - self._background, frozenset(unknown)


def _always_answered(target: TargetSpec) -> list[Segment]:
    segmenter = Segmenter(target)
    segmenter.add(target.constant(), 0, 1)
    return segmenter.finish()


def _runs(changes: Sequence[tuple[int, frozenset[int]]], end: int) -> Iterator[Segment]:
    starts: dict[int, int] = {}
    for at, labels in (*changes, (end, frozenset())):
        yield from (Segment(starts.pop(label), at, label) for label in starts.keys() - labels)
        starts = dict.fromkeys(labels, at) | starts


def _joined(segments: Iterable[Segment]) -> list[Segment]:
    """A pack's pieces of a recording come in any order, and an event may lie in several."""
    whole: list[Segment] = []
    for each in sorted(segments, key=lambda segment: (segment.label, segment.start)):
        if whole and (whole[-1].label, whole[-1].end) == (each.label, each.start):
            each = each._replace(start=whole.pop().start)
        whole.append(each)
    return sorted(whole)
