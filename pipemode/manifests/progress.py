"""Progress of a long pass, on standard error: a bar on a terminal, rare plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]

_PLAIN_SECONDS = 5


@contextmanager
def progress(title: str, unit: str, total: int | None = None) -> Iterator[Advance]:
    """Yield a function that adds to the count of `unit`s done."""
    with (_bar if sys.stderr.isatty() else _lines)(title, unit, total) as advance:
        yield advance


@contextmanager
def _bar(title: str, unit: str, total: int | None) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    count = "{task.completed:,}" + (f" of {total:,}" if total else "")
    columns = TextColumn(title), BarColumn(), TextColumn(f"{count} {unit}"), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.advance(task, done)


@contextmanager
def _lines(title: str, unit: str, total: int | None) -> Iterator[Advance]:
    count, due = 0, time.monotonic() + _PLAIN_SECONDS

    def advance(done: int) -> None:
        nonlocal count, due
        count += done
        if time.monotonic() >= due:
            due = time.monotonic() + _PLAIN_SECONDS
            whole = f" of {total:,}" if total else ""
            print(f"{title}: {count:,}{whole} {unit}", file=sys.stderr, flush=True)

    yield advance
