"""The mean, spread, range and class counts of labels, summed batch by batch and host by host."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

_MAX_NUMBERS = 1024
"""A larger value, such as an image, is tallied by its last axis alone, or as one number."""
_PIECE = 1 << 18
"""How many numbers are held in float64 at a time."""


class Tally:
    """Each figure is an array, with an entry for each component of a label of this `shape`.

    NaN and infinity count for nothing and, with `missing`, nor does a negative whole number. With
    `numbered`, the values are class numbers.
    """

    def __init__(
        self, shape: tuple[int | None, ...], missing: bool = False, numbered: bool = False
    ) -> None:
        self._missing, self._numbered = missing, numbered
        fixed = [tuple(filter(None, s)) for s in (shape, shape[-1:], ()) if None not in s]
        self.shape = () if numbered else next(s for s in fixed if math.prod(s) <= _MAX_NUMBERS)
        self.clear()

    def clear(self) -> None:
        self.count, self.mean, self._squares = (np.zeros(self.shape) for _ in range(3))
        self.low, self.high = np.full(self.shape, np.inf), np.full(self.shape, -np.inf)
        """Of the values that `add` was given. A state does not hold them."""
        self._classes: Counter[int] = Counter()

    def add(self, labels: Any) -> None:
        """One label, or an array of them."""
        values = np.reshape(labels, (-1, *self.shape))
        for piece in np.array_split(values, 1 + values.size // _PIECE):
            self._add_piece(np.moveaxis(piece, 0, -1).copy())  # NumPy sums a last axis far faster.

    def _add_piece(self, values: Any) -> None:
        if values.dtype.kind == "f":
            known = np.isfinite(values)
        else:
            known = values >= 0 if self._missing else np.ones(values.shape, bool)
        numbers = values[known & (values >= 0)].astype(int) if self._numbered else []
        values, count = values.astype(np.float64), np.count_nonzero(known, -1)
        mean = values.sum(-1, where=known) / np.maximum(count, 1)
        squares = np.square(values - mean[..., None]).sum(-1, where=known)
        classes = np.stack(np.unique(numbers, return_counts=True), -1)
        self.merge(_state(count, mean, squares, classes))
        self.low = np.minimum(self.low, values.min(-1, initial=np.inf, where=known))
        self.high = np.maximum(self.high, values.max(-1, initial=-np.inf, where=known))

    def state(self) -> dict[str, Any]:
        """In plain lists, for a checkpoint or another host."""
        return _state(self.count, self.mean, self._squares, sorted(self._classes.items()))

    def state_of(self, labels: Any) -> dict[str, Any]:
        """The state of a tally like this one, of `labels` alone."""
        tally = Tally(self.shape, self._missing, self._numbered)
        tally.add(labels)
        return tally.state()

    def merge(self, state: Mapping[str, Any]) -> None:
        """Squares are kept about the mean, so that a large mean costs no precision."""
        count, gap = np.array(state["count"]), np.array(state["mean"]) - self.mean
        share = count / np.maximum(self.count + count, 1)
        self._squares = self._squares + state["squares"] + gap**2 * self.count * share
        self.count, self.mean = self.count + count, self.mean + gap * share
        self._classes.update(dict(state["classes"]))

    @property
    def deviation(self) -> Any:
        """The standard deviation."""
        return np.sqrt(self._squares / np.maximum(self.count, 1))

    @property
    def spread(self) -> Any:
        """What to divide by: the standard deviation, or 1 where float32 can see none."""
        deviation = self.deviation
        return np.where(deviation > np.maximum(1e-7 * abs(self.mean), 1e-18), deviation, 1.0)

    def counts(self, classes: int) -> Any:
        """How often each of the first `classes` class numbers was seen."""
        return np.array([self._classes[number] for number in range(classes)], int)


def _state(count: Any, mean: Any, squares: Any, classes: Any) -> dict[str, Any]:
    parts = {"count": count, "mean": mean, "squares": squares, "classes": classes}
    return {name: np.asarray(part).tolist() for name, part in parts.items()}
