"""What training prints: a bar on a terminal, and plain lines elsewhere."""

import logging
import os
import sys
import time
from collections.abc import Mapping

log = logging.getLogger("pipemode")

_BAR_CELLS = 24
_REDRAW_SECONDS = 0.1
_LINE_SECONDS = 30.0


def terminal_columns() -> int | None:
    """The emulator passes its own terminal's width on, as a job's output goes through a pipe."""
    if sys.stdout.isatty():
        return os.get_terminal_size(sys.stdout.fileno()).columns or 80
    columns = os.environ.get("LOCAL_PIPE_TERMINAL", "")
    return int(columns) if columns.isdigit() else None


def metric_text(logs: Mapping[str, float]) -> str:
    """In the form that the job's metric definitions match."""
    return " ".join(f"{name}={value:.6g};" for name, value in logs.items())


class Display:
    """One pass over a channel. `expected` is how many steps the pass before it took."""

    def __init__(self, title: str, expected: int | None, shown: bool) -> None:
        self._title, self._expected, self._shown = title, expected, shown
        self._columns = terminal_columns()
        self._updated = time.monotonic()
        self._drawn = 0

    def update(self, steps: int, logs: Mapping[str, float]) -> None:
        now = time.monotonic()
        wait = _REDRAW_SECONDS if self._columns else _LINE_SECONDS
        if not self._shown or now - self._updated < wait:
            return
        self._updated = now
        known = self._expected is not None and steps <= self._expected
        # Without "=", so that SageMaker does not take a running mean for the epoch's metric.
        values = ", ".join(f"{name} {value:.4g}" for name, value in logs.items())
        text = f"step {steps}{f'/{self._expected}' if known else ''}, {values}"
        if not self._columns:
            log.info("%s: %s", self._title, text)
            return
        if known and self._expected:
            bar = "#" * (_BAR_CELLS * steps // self._expected)
        else:  # A pipe does not tell its length.
            bar = "." * (steps % (_BAR_CELLS - 2)) + "###"
        self._draw(f"{self._title} [{bar:.<{_BAR_CELLS}}] {text}"[: self._columns - 1])

    def close(self) -> None:
        if self._drawn:
            self._draw("")

    def _draw(self, line: str) -> None:
        print(line.ljust(self._drawn), end="\r", flush=True)
        self._drawn = len(line)
