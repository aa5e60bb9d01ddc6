"""`report.html`: what `evaluate` found."""

import base64
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipemode.inference.evaluation.findings import Findings, Point
from pipemode.inference.evaluation.pages.charts import Chart, Range, chart, number, span
from pipemode.inference.evaluation.pages.rendering import render, score
from pipemode.inference.evaluation.results import History, read_history
from pipemode.inference.frames import NumberedFrame
from pipemode.inference.pipeline import Pipeline
from pipemode.job.keys.schema import Job
from pipemode.prepare.preview.pictures import as_frames, thumbnail, visible

_MOST_SEQUENCES = 5000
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
    return render(
        "report.html",
        job=job,
        data=data,
        count=count,
        caveats=caveats,
        unit="window" if job.window else "sample",
        targets=[_section(findings, job) for findings in scored],
        unscored=unscored,
        curves=list(_curves(read_history(pipeline.model.folder))),
    )


def verdict(findings: Findings) -> str:
    model, baseline = findings.scores
    standing = findings.verdict(*findings.scores)
    if findings.model.rises:
        scores = findings.model.metrics(), findings.baseline.metrics()
        said = f"It is right {model:.1%} of the time, and the constant {baseline:.1%}."
        if standing != "better" and "balanced_accuracy" in scores[0]:
            own, its = (each["balanced_accuracy"] for each in scores)
            said += f" With every class counting equally, that is {own:.1%} and {its:.1%}."
    elif not math.isfinite(model):
        said = "Some of its predictions are not numbers."
    else:
        share = f" ({model / baseline:.0%} of it)" if baseline else ""
        said = f"Its squared error is {number(model)}, against {number(baseline)}{share}."
    return f"the model is {standing} than a constant. {said}"


def _section(findings: Findings, job: Job) -> dict[str, Any]:
    reading, headline = findings.reading, findings.model.headline
    ranked = sorted(
        findings.sequences.items(),
        key=lambda item: np.nan_to_num(item[1].scores[0], nan=math.inf),
        reverse=not findings.model.rises,
    )
    timelines = _Timelines(findings)
    return {
        "name": reading.name,
        "better": findings.verdict(*findings.scores) == "better",
        "verdict": verdict(findings),
        "constant": reading.says(findings.constant),
        "headline": headline,
        "model": findings.model.metrics(),
        "baseline": findings.baseline.metrics(),
        "parts": findings.model.parts(),
        "matrix": _matrix(findings),
        "errors": None if findings.model.rises else _error_plot(findings),
        "sequence_count": len(ranked),
        "wins": sum(findings.beats(*sequence.scores) for _, sequence in ranked),
        "thinned": any(sequence.timeline.step > 1 for _, sequence in ranked),
        "sequences": [
            {
                "name": name,
                "windows": sequence.windows,
                "scores": [score(value, headline) for value in sequence.scores],
                "better": findings.beats(*sequence.scores),
                "charts": list(timelines.of(sequence.timeline.items)),
            }
            for name, sequence in ranked[:_MOST_SEQUENCES]
        ],
        "worst": [(case, list(_pictures(case.frame, job))) for case in findings.worst],
    }


class _Timelines:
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
