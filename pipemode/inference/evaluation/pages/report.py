"""`report.html`: what `evaluate` found."""

import base64
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipemode.inference.evaluation.events import SegmentTimeline
from pipemode.inference.evaluation.findings import Findings, Point
from pipemode.inference.evaluation.mistakes import Stretch
from pipemode.inference.evaluation.pages.charts import Chart, Range, chart, span
from pipemode.inference.evaluation.pages.rendering import render, score
from pipemode.inference.evaluation.pages.timelines import in_lines, missed, when, whole
from pipemode.inference.evaluation.results import History, read_history
from pipemode.inference.evaluation.verdict import verdict
from pipemode.inference.frames import NumberedFrame
from pipemode.inference.pipeline import Pipeline
from pipemode.job.keys.schema import Job
from pipemode.prepare.preview.pictures import as_frames, thumbnail, visible

_MOST_SEQUENCES = 5000
_MOST_SEGMENTS = 40_000
_MOST_IN_MATRIX = 20
_MOST_TICKS = 8
_PICTURE_SIZE = 240
_PICTURES_OF_A_CLIP = 4


class Matrix(NamedTuple):
    labels: list[str]
    rows: list[list[tuple[int, float]]]
    """Each count, with its share of the row."""
    left_out: int


def report(
    pipeline: Pipeline,
    data: str,
    count: int,
    caveats: Sequence[str],
    scored: Sequence[Findings],
    unscored: Sequence[str],
) -> bytes:
    job = pipeline.job
    # Each fold has curves of its own, and `pipeline` is only the last.
    history = {} if any(f.folds for f in scored) else read_history(pipeline.model.folder)
    return render(
        "report.html",
        job=job,
        data=data,
        count=count,
        caveats=caveats,
        unit="window" if job.window else "sample",
        targets=[_section(findings, job) for findings in scored],
        unscored=unscored,
        curves=list(_curves(history)),
    )


def _section(findings: Findings, job: Job) -> dict[str, Any]:
    reading, (model, baseline) = findings.reading, findings.sides()
    scores = {name: findings.scores_of(name) for name in findings.sequences}
    ranked = sorted(
        scores,
        key=lambda name: math.inf if math.isnan(scores[name][0]) else scores[name][0],
        reverse=not findings.model.rises,
    )
    shown, mistakes = ranked[:_MOST_SEQUENCES], findings.mistakes
    timelines = findings.events.timelines if findings.events else {}
    banded = _banded({name: timelines[name] for name in shown if name in timelines})
    labels = {s.label for name in banded for s in timelines[name].truth + timelines[name].predicted}
    points = {} if timelines else {name: findings.sequences[name].timeline for name in shown}
    lines = _LineCharts(findings)
    return {
        "name": reading.name,
        "better": findings.standing == "better",
        "verdict": verdict(findings),
        "constant": reading.says(findings.constant),
        "headline": findings.headline,
        "model": model,
        "baseline": baseline,
        "intervals": findings.intervals(),
        "folds": findings.folds,
        "spread": findings.spread(),
        "parts": findings.parts,
        "matrix": _matrix(findings),
        "errors": None if findings.model.rises else _error_plot(findings),
        "has_events": bool(timelines),
        "classes": {label: reading.names[label] for label in sorted(labels)},
        "names": reading.names,
        "sequence_count": len(ranked),
        "wins": sum(findings.beats(*pair) for pair in scores.values()),
        "thinned": any(each.step > 1 for each in points.values()),
        "undrawn": len(timelines.keys() & shown) - len(banded),
        "sequences": [
            {
                "name": name,
                "windows": findings.sequences[name].windows,
                "scores": [score(value, findings.headline) for value in scores[name]],
                "better": findings.beats(*scores[name]),
                "charts": list(lines.of(points[name].items)) if points else [],
                "bands": banded.get(name),
            }
            for name in shown
        ],
        "commonest": [(total, *_filmed(each, job)) for total, each in mistakes.commonest()],
        "stretches": [(None, *_filmed(each, job)) for each in mistakes.worst],
        "worst": [(c, list(_pictures(c.frame, job))) for c in findings.worst if not timelines],
    }


def _banded(timelines: Mapping[str, SegmentTimeline]) -> dict[str, dict[str, Any]]:
    """The first of them, as many as a page has room for."""
    drawn, room = {}, _MOST_SEGMENTS
    for name, timeline in timelines.items():
        if room <= 0:
            break
        room -= len(timeline.truth) + len(timeline.predicted) + len(timeline.unknown)
        drawn[name] = {
            "timed": timeline.timed,
            "whole": whole(timeline),
            "lines": in_lines(timeline),
            "missed": missed(timeline),
        }
    return drawn


def _filmed(stretch: Stretch, job: Job) -> tuple[Stretch, str, list[tuple[NumberedFrame, str]]]:
    """With its time, and its frames as the first camera saw them."""
    first, last = stretch.frames[0], stretch.last
    if first.time is None or last.time is None:
        time = when(first.number, last.number + 1, timed=False)
    else:
        time = when(first.time, last.time, timed=True)
    pictures = ((frame, next(_pictures(frame, job), "")) for frame in stretch.frames)
    return stretch, time, [(frame, picture) for frame, picture in pictures if picture]


class _LineCharts:
    """All of a target's sequences are drawn to one scale."""

    def __init__(self, findings: Findings) -> None:
        points = [p for sequence in findings.sequences.values() for p in sequence.timeline.items]
        self._losses = span([0, *(point.loss for point in points)])
        self._loss_name = "log loss" if findings.model.rises else "squared error"
        self._heights: dict[str, Range] = {
            title: span(value for point in points for value in point.traces.get(title, ()))
            for title in points[0].traces
        }
        self._ticks: dict[float, str] | None = None
        names = findings.reading.names
        if findings.reading.has_classes:
            self._heights = dict.fromkeys(self._heights, (0, len(names) - 1))
            self._ticks = dict(list(enumerate(names))[:: math.ceil(len(names) / _MOST_TICKS)])

    def of(self, points: Sequence[Point]) -> Iterator[Chart]:
        if len(points) < 2:
            return
        if not self._heights:
            losses = [(point.frame, point.loss) for point in points]
            yield chart("", [(self._loss_name, "model", losses)], "frame", self._losses)
        for title, heights in self._heights.items():
            drawn = [point for point in points if title in point.traces]
            series = [
                (label, style, [(point.frame, point.traces[title][side]) for point in drawn])
                for side, (label, style) in enumerate([("truth", "truth"), ("prediction", "model")])
            ]
            yield chart(title, series, "frame", heights, self._ticks)


def _error_plot(findings: Findings) -> Chart:
    pairs = findings.sample.items
    low, high = span(truth for truth, _ in pairs)
    ideal = ("no error", "truth", [(low, low), (high, high)])
    return chart("prediction", [("one value", "model dots", pairs), ideal], "truth")


def _matrix(findings: Findings) -> Matrix | None:
    """Of many classes, those with the most mistakes."""
    if (confusion := findings.model.confusion()) is None:
        return None
    labels, counts = confusion
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_IN_MATRIX])
    rows = [
        [(int(count), count / max(counts[true].sum(), 1)) for count in counts[true, shown]]
        for true in shown
    ]
    return Matrix([labels[at] for at in shown], rows, len(labels) - len(shown))


def _pictures(sample: NumberedFrame, job: Job) -> Iterator[str]:
    """The frame from each camera, as URLs that hold the picture."""
    for name in filter({*sample.names()}.__contains__, job.input_names):
        config = job.fields.get(name)
        image = config is not None and config.type == "image"
        frames = as_frames(sample.get(name), framed=False, image=image)
        if frames is None:
            continue
        frames = frames[:: math.ceil(len(frames) / _PICTURES_OF_A_CLIP)]
        for frame in visible(frames, indices=getattr(config, "indices", False)):
            thumbnail(frame, _PICTURE_SIZE).save(jpeg := io.BytesIO(), "JPEG", quality=85)
            yield "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def _curves(history: History) -> Iterator[Chart]:
    for name in history:
        if name.removeprefix("val_") == name or name.removeprefix("val_") not in history:
            sides = [("training", "truth", name), ("validation", "model", f"val_{name}")]
            series = [(a, b, list(history[key].items())) for a, b, key in sides if key in history]
            yield chart(name, series, "epoch")
