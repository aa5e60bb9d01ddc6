"""`history.csv`: each epoch's metrics. Checkpoints keep its rows, so a restart loses none."""

import csv
import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipemode.storage.atomic import replacing
from pipemode.trainer.checkpoints import Checkpoints

HISTORY = "history.csv"
EXPORTED = "exported"
"""The last column, which is 1 for the epoch whose weights the model has."""


def marked(rows: Sequence[Mapping[str, Any]], exported: int) -> list[dict[str, Any]]:
    return [{**row, EXPORTED: int(row["epoch"] == exported)} for row in rows]


def write_history(folder: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """An epoch's cell is empty for a metric that it did not have, as without validation."""
    text = io.StringIO()
    columns = dict.fromkeys(["epoch", *(name for row in rows for name in row)])
    writer = csv.DictWriter(text, sorted(columns, key=EXPORTED.__eq__), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    with replacing(folder / HISTORY) as file:
        file.write(text.getvalue().encode())


def history_from_checkpoints(out: Path) -> None:
    """Put the history in the folder of a run on this machine, however the run ended."""
    if newest := Checkpoints(out / "checkpoints").newest_state():
        # The user's callbacks come first, and one of them may have the same name as ours.
        states = [s["own"] for key, s in newest[1]["callbacks"].items() if "Results()" in key]
        with suppress(OSError, LookupError, TypeError):  # An older checkpoint has no rows.
            write_history(out, states[-1]["rows"])
