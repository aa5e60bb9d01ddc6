"""What a run or an evaluation leaves in its folder, and reading it back."""

import csv
import json
import math
from pathlib import Path
from typing import Any

from pipemode.errors import ConfigError
from pipemode.storage.text import open_text
from pipemode.trainer.history import HISTORY

AS_RUN = "job-as-run.yaml"
REPORT, METRICS, PREDICTIONS = "report.html", "metrics.json", "predictions.jsonl"
VERSION = 1

History = dict[str, dict[int, float]]
"""Each metric's value by epoch."""


def read_history(folder: Path) -> History:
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
