"""A label's values in a few figures: how often each comes, and the range and spread of numbers."""

import json
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipemode.job.tally import Tally
from pipemode.listings.manifest import as_sent
from pipemode.prepare.check.values import is_missing, parsed
from pipemode.storage.order import natural

MAX_LABELS = 1000
"""With more distinct values than this, they are measurements and no longer counted."""
_MAX_COMPONENTS = 8
"""A longer label's numbers are summarised together."""
_HELD_NUMBERS = 1 << 13
"""Numbers are tallied about so many at a time, as each call has a fixed cost."""


class LabelCounts:
    """With `several`, a label is a list of classes, and each of those is counted."""

    def __init__(self, *, several: bool = False, numeric: bool = True) -> None:
        self._several, self._numeric = several, numeric and not several
        self._counts: Counter[Hashable] | None = Counter()
        self._tally: Tally | None = None
        self._held: list[NDArray[np.float64]] = []
        self.missing = 0
        """How many labels are missing, in whole or in part."""

    def add(self, values: list[Any]) -> None:
        if self._several:
            lists = [parsed(value) for value in values if not is_missing(value)]
            self.missing += len(values) - len(lists)
            values = list(chain.from_iterable(v if isinstance(v, list) else [v] for v in lists))
        if not values:
            return
        if self._counts is None:
            self._measure(values, np.ones(len(values), int))
            return
        try:
            plain = set(map(type, values)) == {list}
            found: Counter[Hashable] = Counter(map(tuple, values) if plain else values)
        except TypeError:
            found = Counter(map(as_sent, values))
        self._measure(list(found), np.fromiter(found.values(), int))
        self._counts.update(found)
        if len(self._counts) > MAX_LABELS:
            self._counts = None

    def counts(self) -> dict[str, int] | None:
        """By label, in natural order. `3` and `"3"` are one label, as they are in training."""
        if self._counts is None:
            return None
        merged: Counter[str] = Counter()
        for label, count in self._counts.items():
            label = parsed(label)
            merged[label if isinstance(label, str) else json.dumps(label)] += count
        return {label: merged[label] for label in sorted(merged, key=natural)}

    def spread(self) -> list[dict[str, float] | None] | None:
        """Each component's range, mean and standard deviation. None if there are no numbers."""
        if not (tally := self._tally):
            return None
        self._flush(tally)
        figures = [
            dict(zip(("min", "max", "mean", "std"), map(float, row), strict=True))
            if np.isfinite(row).all()
            else None
            for row in np.stack([tally.low, tally.high, tally.mean, tally.deviation], axis=1)
        ]
        return figures if any(figures) else None

    def _measure(self, values: list[Any], repeats: NDArray[np.int_]) -> None:
        if self._numeric and (rows := _numbers(values)) is not None:
            self._add_rows(rows, repeats)
            return
        absent = np.fromiter(map(is_missing, values), bool)
        self.missing += int(repeats[absent].sum())
        if self._numeric and not absent.all():
            self._measure_odd(list(map(parsed, compress(values, ~absent))), repeats[~absent])

    def _measure_odd(self, values: list[Any], repeats: NDArray[np.int_]) -> None:
        """Values that were quoted lists, or among which are words or other shapes."""
        if (rows := _numbers(values)) is not None:
            self._add_rows(rows, repeats)
            return
        sizes: dict[int, list[tuple[NDArray[np.float64], int]]] = {}
        for value, repeat in zip(values, repeats, strict=True):
            if (row := _numbers([value])) is not None:
                sizes.setdefault(row.size, []).append((row[0], repeat))
        if sizes and 2 * len(usual := max(sizes.values(), key=len)) >= len(values):
            self._add_rows(*map(np.array, zip(*usual, strict=True)))
        elif not self._tally:
            self._numeric = False

    def _add_rows(self, rows: NDArray[np.float64], repeats: NDArray[np.int_]) -> None:
        absent = np.isnan(rows)
        self.missing += int(repeats[absent.any(1)].sum())
        if absent.all():
            return
        rows = rows.repeat(repeats, 0)
        if rows.shape[1] > _MAX_COMPONENTS:
            rows = rows.reshape(-1, 1)
        self._tally = self._tally or Tally(rows.shape[1:])
        if rows.shape[1:] == self._tally.shape:  # Other labels are reported as a problem.
            self._held.append(rows)
        if sum(held.size for held in self._held) > _HELD_NUMBERS:
            self._flush(self._tally)

    def _flush(self, tally: Tally) -> None:
        if self._held:
            with np.errstate(over="ignore", invalid="ignore"):
                tally.add(np.concatenate(self._held))
            self._held.clear()


def _numbers(values: list[Any]) -> NDArray[np.float64] | None:
    """A row for each value, if all are numbers of one shape."""
    with suppress(ValueError, TypeError, OverflowError):
        return np.array(values, float).reshape(len(values), -1)
    return None
