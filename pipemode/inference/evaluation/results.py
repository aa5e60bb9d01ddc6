"""What a run or an evaluation leaves in its folder, and reading it back."""

import csv
import json
import math
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pipemode.errors import ConfigError
from pipemode.storage.locations import Location
from pipemode.storage.text import open_text
from pipemode.trainer.history import EXPORTED, HISTORY

AS_RUN = "job-as-run.yaml"
REPORT, METRICS, PREDICTIONS = "report.html", "metrics.json", "predictions.jsonl"
SCORES = (REPORT, METRICS, PREDICTIONS)
VERSION = 1

History = dict[str, dict[int, float]]
"""Each metric's value by epoch."""


def replace_together(folder: Location, files: Mapping[str, Iterable[bytes]]) -> None:
    """Write all of these files, or leave the folder as it was.

    S3 takes one object at a time. There the old ones go first, so that none is left among the new.
    """
    with ExitStack() as stack:
        for name, chunks in files.items():
            draft = stack.enter_context((folder / name).created())
            draft.writelines(chunks)
            draft.flush()
        for name in files if folder.remote else ():
            (folder / name).remove()


def read_history(folder: Path) -> History:
    return {name: values for name, values in read_columns(folder).items() if name != EXPORTED}


def read_columns(folder: Path) -> History:
    if not (path := folder / HISTORY).is_file():
        return {}
    history: History = {}
    try:
        with path.open("rb") as stored, open_text(stored, newline="") as file:
            for row in csv.DictReader(file):
                epoch = int(row.pop("epoch"))
                for name, cell in row.items():
                    if cell and math.isfinite(float(cell)):
                        history.setdefault(name, {})[epoch] = float(cell)
    except (KeyError, TypeError, ValueError, csv.Error):
        cause = "this is not the table that training wrote, of epochs and numbers between commas"
        raise ConfigError(cause, "take it from model.tar.gz again", place=str(path)) from None
    return history


def read_metrics(folder: Path) -> dict[str, Any] | None:
    """Those of an evaluation's folder, or of a run's test channel."""
    if not (path := folder / METRICS).is_file():
        return None
    try:
        metrics = dict(json.loads(path.read_bytes()))
        version = metrics["version"]
    except (KeyError, TypeError, ValueError):
        raise ConfigError("it is damaged", "run pipemode evaluate again", place=str(path)) from None
    if version != VERSION:
        cause = f"it has format version {version!r:.20}, and this release reads {VERSION}"
        raise ConfigError(cause, "upgrade pipemode", place=str(path))
    return metrics
