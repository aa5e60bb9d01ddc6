"""Runs side by side: the settings that differ, their best epochs, their scores and curves."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from pipemode.errors import ConfigError
from pipemode.inference.evaluation.pages.charts import Chart, chart, number
from pipemode.inference.evaluation.pages.rendering import render, score
from pipemode.inference.evaluation.results import (
    AS_RUN,
    METRICS,
    History,
    read_history,
    read_metrics,
)
from pipemode.job.file.document import Document
from pipemode.job.keys.schema import Job
from pipemode.trainer.history import HISTORY
from pipemode.wording import printable

Table = dict[str, list[str]]
"""By row, a cell for each run."""

_NOTHING = "–"
_COLOURS = 8


class Run(NamedTuple):
    name: str
    settings: dict[str, str]
    history: History
    metrics: dict[str, str]


class Comparison:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.runs = runs = [_run(folder) for folder in folders]
        settings = _table([run.settings for run in runs])
        described = [at for at, run in enumerate(runs) if run.settings]
        tables = {
            "Settings that differ": {
                key: cells
                for key, cells in settings.items()
                if len({cells[at] for at in described}) > 1
            },
            "At the epoch of lowest loss": _table([_best(run.history) for run in runs]),
            "Evaluated": _table([run.metrics for run in runs]),
        }
        self.tables = {title: rows for title, rows in tables.items() if rows}

    def text(self) -> str:
        rows = [["", *(run.name for run in self.runs)]]
        for title, table in self.tables.items():
            rows += [[], [title], *([f"  {key}", *cells] for key, cells in table.items())]
        rows = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(len, cells)) for cells in zip(*(r for r in rows if r[1:]), strict=True)]
        return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def page(self) -> bytes:
        return render("compare.html", runs=self.runs, tables=self.tables, curves=[*self._curves()])

    def _curves(self) -> Iterator[Chart]:
        for name in dict.fromkeys(name for run in self.runs for name in run.history):
            series = [
                (run.name, f"run{at % _COLOURS}", list(run.history[name].items()))
                for at, run in enumerate(self.runs)
                if name in run.history
            ]
            yield chart(name, series, "epoch")


def _run(folder: Path) -> Run:
    run = Run(str(folder), _settings(folder / AS_RUN), read_history(folder), dict(_scores(folder)))
    if not (run.settings or run.history or run.metrics):
        raise ConfigError(
            f"found no {AS_RUN}, {HISTORY} or {METRICS} in {str(folder)!r}",
            "name the --out folder of pipemode run or pipemode evaluate",
        )
    return run


def _settings(path: Path) -> dict[str, str]:
    """With the defaults filled in, so that a key that one job spells out is no difference."""
    if not path.is_file():
        return {}
    try:
        job = Job.model_validate(Document(path, []).data)
    except ValidationError:
        cause = "this is not a job that this release can read"
        raise ConfigError(cause, "upgrade pipemode, or undo any edit", place=str(path)) from None
    return dict(_flat("", job.model_dump(mode="json", by_alias=True)))


def _flat(prefix: str, section: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _flat(f"{prefix}{key}.", value)
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield f"{prefix}{key}", text


def _best(history: History) -> dict[str, str]:
    """By the validation loss, if the run has one."""
    if not (losses := history.get("val_loss") or history.get("loss")):
        return {}
    epoch = min(losses, key=losses.__getitem__)
    return {"epoch": f"{epoch} of {max(losses)}"} | {
        name: number(values[epoch]) for name, values in history.items() if epoch in values
    }


def _scores(folder: Path) -> Iterator[tuple[str, str]]:
    if metrics := read_metrics(folder):
        yield "data", metrics["data"]
        for name, target in metrics["targets"].items():
            for metric, value in target["model"].items():
                values = value, target["baseline"][metric]
                own, its = (_NOTHING if each is None else score(each, metric) for each in values)
                yield f"{name} {metric}", f"{own} (constant {its})"


def _table(columns: Sequence[Mapping[str, str]]) -> Table:
    keys = dict.fromkeys(key for column in columns for key in column)
    return {key: [column.get(key, _NOTHING) for column in columns] for key in keys}
