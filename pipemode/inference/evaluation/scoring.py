"""Score a model on labelled data, and leave the predictions, the metrics and the report."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipemode.errors import ConfigError
from pipemode.inference.evaluation.caveats import Caveats, recordings_trained_on
from pipemode.inference.evaluation.findings import Findings
from pipemode.inference.evaluation.pages.report import report
from pipemode.inference.evaluation.reading import Reading
from pipemode.inference.evaluation.results import (
    METRICS,
    PREDICTIONS,
    REPORT,
    VERSION,
    replace_together,
)
from pipemode.inference.evaluation.verdict import verdict
from pipemode.inference.output.table import for_json, write_rows
from pipemode.inference.pipeline import Named, Pipeline, Scored
from pipemode.inference.targets import MOST_VALUES, Row, TargetColumns
from pipemode.job.file.load import load_job
from pipemode.job.targets import TargetSpec
from pipemode.notices import seldom_collected
from pipemode.progress import progress
from pipemode.storage.locations import Location, locate
from pipemode.storage.scratch import needing_scratch_space, scratch_folder
from pipemode.stream.stages.shuffle import groups_of
from pipemode.stream.stream import Stream
from pipemode.wording import plural

_MANY_CLASSES, _LIKELIEST = 100, 10
"""Of more classes a row has only the likeliest, or the rows would take longer than the scores."""


class Fold(NamedTuple):
    """A model, and labelled data that it has not seen."""

    name: str
    pipeline: Pipeline
    data: Named | Stream


def score_model(
    pipeline: Pipeline,
    data: Named | Stream,
    title: str,
    out: Location,
    *,
    job: Path | None = None,
    max_bad: int | None = None,
    trained_on: list[str] | None = None,
) -> list[str]:
    """Returns any caveats, and a verdict on each target.

    `job` names the labels of a model with no baseline. A stream can be read only once, so
    `trained_on` says which of its recordings the model has learnt from.
    """
    return _Evaluation(title, job, max_bad, trained_on).of([Fold("", pipeline, data)], out)


def score_folds(
    folds: Iterable[Fold], title: str, out: Location, *, max_bad: int | None = None
) -> list[str]:
    """The same for several models of one job, pooled as if one had predicted all of the data."""
    return _Evaluation(title, None, max_bad, None).of(folds, out)


class _Evaluation:
    _pipeline: Pipeline
    """The latest model."""

    def __init__(
        self, title: str, job: Path | None, max_bad: int | None, trained_on: list[str] | None
    ) -> None:
        self._title, self._job, self._max_bad = title, job, max_bad
        self._caveats, self._count = Caveats(trained_on), 0
        self._found: dict[str, Findings] = {}
        self._recordings: dict[str, str] = {}
        """The first fold to have each name."""

    @seldom_collected()
    def of(self, folds: Iterable[Fold], out: Location) -> list[str]:
        rows = (row for fold in folds for row in self._rows(fold))
        with needing_scratch_space(), scratch_folder() as scratch, closing(rows):
            table, first = locate(scratch / PREDICTIONS), next(rows)
            arrays = write_rows(chain([first], rows), table, self._pipeline.ragged)
            scored = {name: each for name, each in self._found.items() if each.model.known}
            if not scored:
                cause = "every label is missing"
                raise ConfigError(cause, "use pipemode predict", place=self._title)
            unscored = [name for name in self._pipeline.targets if name not in scored]
            metrics = {
                "version": VERSION,
                **self._caveats.metrics(),
                "data": self._title,
                self._unit: self._count,
                "targets": {name: findings.metrics() for name, findings in scored.items()},
            }
            caveats = self._caveats.sentences()
            files: dict[str, Iterable[bytes]] = {
                Path(file.text).name: file.chunks() for file in (table, *arrays)
            }
            files[METRICS] = [json.dumps(for_json(metrics), indent=1).encode(), b"\n"]
            page = self._pipeline, self._title, self._count, caveats, [*scored.values()], unscored
            files[REPORT] = [report(*page)]
            replace_together(out, files)
        verdicts = [f"{name}: {verdict(findings)}" for name, findings in scored.items()]
        verdicts += [f"{name}: not scored, for lack of labels." for name in unscored]
        return caveats + verdicts

    @property
    def _unit(self) -> str:
        return "windows" if self._pipeline.job.window else "samples"

    def _rows(self, fold: Fold) -> Iterator[Row]:
        pipeline = self._pipeline = fold.pipeline
        caveats, apart, before = self._caveats, pipeline.shape.span, self._count
        if not isinstance(fold.data, Stream):
            caveats.add_trained_on(recordings_trained_on(pipeline, fold.data))
        specs = [spec for spec in _with_baselines(pipeline, self._job) if spec.baseline]
        at_once = pipeline.runner.at_once
        for spec in specs:
            self._found.setdefault(spec.name, Findings(Reading(spec), apart, at_once)).use(spec)
        own = [Findings(Reading(spec), apart, at_once) for spec in specs if fold.name]
        found = [*(self._found[spec.name] for spec in specs), *own]

        def each_row(row: Scored | None) -> None:
            # Without a window or a clock, nothing says that one sample follows another.
            follows = row and (pipeline.job.window or row.labelled.time is not None)
            for findings in found:
                findings.add_frame(self._named_apart(row, fold) if row and follows else None)

        named = {"fold": fold.name} if fold.name else {}
        told = each_row if any(findings.reading.one_label for findings in found) else None
        with (
            closing(pipeline.scored(fold.data, self._max_bad, caveats.count, told)) as windows,
            progress(f"scoring {fold.name}".strip(), self._unit) as advance,
        ):
            # One kind of work at a time keeps its code in the processor's caches.
            for batch in groups_of((self._named_apart(each, fold) for each in windows), at_once):
                for findings, window in product(found, batch):
                    findings.add(window)
                self._count += len(batch)
                advance(len(batch))
                yield from [named | _row(pipeline, window) for window in batch]
        if self._count == before:
            needed = f"give labelled data with a sequence of {plural(apart, 'frame')} or more"
            cause, why = f"there are no {self._unit} to score", " ".join(caveats.sentences())
            raise ConfigError(cause, needed, place=fold.name or self._title, details=why)
        for findings in found:
            findings.finish()
        for findings in own:
            if findings.model.known:
                self._found[findings.reading.name].folds[fold.name] = findings.sides()[0]

    def _named_apart(self, window: Scored, fold: Fold) -> Scored:
        """Recordings that have no names are numbered, from 0 in every fold."""
        if self._recordings.setdefault(window.sequence, fold.name) == fold.name:
            return window
        name = window.last.sequence = window.labelled.sequence = f"{fold.name}: {window.sequence}"
        return window._replace(sequence=name)


def _row(pipeline: Pipeline, window: Scored) -> Row:
    """A row as `predict` gives it, with each label that fits in a row beside its prediction."""
    row = pipeline.naming(window.labelled)
    for name, target in pipeline.targets.items():
        at = (-1, ...) if target.per_frame else (...,)
        truth, many = np.asarray(window.truth[name])[at], len(target.classes) > _MANY_CLASSES
        row |= target.cells(window.outputs[name][at], _LIKELIEST if many else None)
        if truth.size <= MOST_VALUES:
            row[f"{target.column}_truth"] = _label(truth, target)
        if target.per_frame and window.last is not window.labelled:
            row[f"{target.column}_frame"] = window.last.number
    return row


def _label(truth: Any, target: TargetColumns) -> Any:
    if target.kind == "class" and truth.size == 1:
        return target.classes[int(truth.item())] if truth.item() >= 0 else None
    if target.kind == "flags" and target.names and truth.ndim == 1:
        return target.chosen(truth) if (truth >= 0).all() else None
    return truth.tolist()


def _with_baselines(pipeline: Pipeline, job: Path | None) -> list[TargetSpec]:
    if any(target.baseline for target in pipeline.targets.values()):
        return list(pipeline.targets.values())
    if job is None:
        raise ConfigError(
            "this model does not record its training labels' mean, which is the baseline",
            "name the job file that trained it, with --job JOB",
        )
    channel = load_job(job).channels["train"]
    data = locate(job.absolute().parent).resolve(channel.location)
    targets = pipeline.targets
    tallies = {name: target.new_tally(target.shape) for name, target in targets.items()}
    with (
        closing(pipeline.scored(data.text, channel.max_bad)) as windows,
        progress("reading the training labels, for the baseline", "windows") as advance,
    ):
        for window in windows:
            advance(1)
            for name, tally in tallies.items():
                tally.add(window.truth[name])
    return [targets[name].with_baseline(tally) for name, tally in tallies.items()]
