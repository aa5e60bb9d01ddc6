"""Score a model on labelled data, and leave the predictions, the metrics and the report."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from pipemode.errors import ConfigError
from pipemode.inference.evaluation.caveats import Caveats, recordings_trained_on
from pipemode.inference.evaluation.findings import Findings
from pipemode.inference.evaluation.pages.report import report, verdict
from pipemode.inference.evaluation.reading import Reading
from pipemode.inference.evaluation.results import (
    METRICS,
    PREDICTIONS,
    REPORT,
    VERSION,
    replace_together,
)
from pipemode.inference.output.table import for_json, write_rows
from pipemode.inference.pipeline import Named, Pipeline, Scored
from pipemode.inference.targets import MOST_VALUES, Row, TargetColumns
from pipemode.job.file.load import load_job
from pipemode.job.targets import TargetSpec
from pipemode.progress import progress
from pipemode.storage.locations import Location, locate
from pipemode.storage.scratch import needing_scratch_space, scratch_folder
from pipemode.stream.stream import Stream
from pipemode.wording import plural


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
    caveats = Caveats(
        trained_on if isinstance(data, Stream) else recordings_trained_on(pipeline, data)
    )
    specs: list[TargetSpec] = list(pipeline.targets.values())
    if not any(spec.baseline for spec in specs):
        specs = _with_baselines(pipeline, job)
    unit, apart = "windows" if pipeline.job.window else "samples", pipeline.shape.span
    found = [Findings(Reading(spec), apart) for spec in specs if spec.baseline]
    count = 0

    def rows(windows: Iterator[Scored]) -> Iterator[Row]:
        nonlocal count
        with progress("scoring", unit) as advance:
            for window in windows:
                count += 1
                for findings in found:
                    findings.add(window)
                advance(1)
                yield _row(pipeline, window)
        if not count:
            needed = f"give labelled data with a sequence of {plural(apart, 'frame')} or more"
            cause, why = f"there are no {unit} to score", " ".join(caveats.sentences())
            raise ConfigError(cause, needed, place=title, details=why)
        if not any(findings.model.known for findings in found):
            raise ConfigError("every label is missing", "use pipemode predict", place=title)

    with needing_scratch_space(), scratch_folder() as scratch:
        with closing(pipeline.scored(data, max_bad, caveats.count)) as windows:
            table = locate(scratch / PREDICTIONS)
            arrays = write_rows(rows(windows), table, pipeline.ragged)
        scored = [findings for findings in found if findings.model.known]
        unscored = [
            name for name in pipeline.targets if all(f.reading.name != name for f in scored)
        ]
        targets = {findings.reading.name: findings.metrics() for findings in scored}
        metrics = {
            "version": VERSION,
            **caveats.metrics(),
            "data": title,
            unit: count,
            "targets": targets,
        }
        files: dict[str, Iterable[bytes]] = {
            Path(file.text).name: file.chunks() for file in (table, *arrays)
        }
        files[METRICS] = [json.dumps(for_json(metrics), indent=1).encode(), b"\n"]
        files[REPORT] = [report(pipeline, title, count, caveats.sentences(), scored, unscored)]
        replace_together(out, files)
    verdicts = [f"{findings.reading.name}: {verdict(findings)}" for findings in scored]
    verdicts += [f"{name}: not scored, for lack of labels." for name in unscored]
    return caveats.sentences() + verdicts


def _row(pipeline: Pipeline, window: Scored) -> Row:
    """A row as `predict` gives it, with each label that fits in a row beside its prediction."""
    row = pipeline.naming(window.labelled)
    for name, target in pipeline.targets.items():
        at = (-1, ...) if target.per_frame else (...,)
        row |= target.cells(window.outputs[name][at])
        if (truth := np.asarray(window.truth[name])[at]).size <= MOST_VALUES:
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
