"""A field's mean, spread and class counts, summed batch by batch and host by host."""

import math
from collections import Counter
from typing import Any

import numpy as np

_MAX_NUMBERS = 1024
"""A larger value, such as an image, is tallied by its last axis alone, or as one number."""
_PIECE = 1 << 18
"""How many numbers are held in float64 at a time."""


class Tally:
    """`shape` is that of one frame's value. With `numbered`, the values are class numbers."""

    def __init__(self, shape: tuple[int | None, ...], missing: bool, numbered: bool) -> None:
        self._missing, self._numbered = missing, numbered
        fixed = [tuple(filter(None, s)) for s in (shape, shape[-1:], ()) if None not in s]
        self.shape = () if numbered else next(s for s in fixed if math.prod(s) <= _MAX_NUMBERS)
        self.clear()

    def clear(self) -> None:
        self.count, self.mean, self._squares = (np.zeros(self.shape) for _ in range(3))
        self._classes: Counter[int] = Counter()

    def of(self, values: Any) -> dict[str, Any]:
        """The state of a tally of `values` alone."""
        values, tally = values.reshape(-1, *self.shape), Tally(self.shape, False, False)
        for piece in np.array_split(values, 1 + values.size // _PIECE):
            tally.add(self._of_piece(piece))
        return tally.state()

    def _of_piece(self, values: Any) -> dict[str, Any]:
        values = np.moveaxis(values, 0, -1).copy()  # NumPy sums a last axis many times faster.
        if values.dtype.kind == "f":
            known = np.isfinite(values)
        else:
            known = values >= 0 if self._missing else np.ones(values.shape, bool)
        count = np.count_nonzero(known, -1)
        mean = values.sum(-1, np.float64, where=known) / np.maximum(count, 1)
        squares = np.square(values - mean[..., None]).sum(-1, where=known)
        numbers = values[known & (values >= 0)].astype(int) if self._numbered else []
        classes = np.stack(np.unique(numbers, return_counts=True), -1)
        return _state(count, mean, squares, classes)

    def add(self, state: dict[str, Any]) -> None:
        """Squares are kept about the mean, so that a large mean costs no precision."""
        count, gap = np.array(state["count"]), np.array(state["mean"]) - self.mean
        share = count / np.maximum(self.count + count, 1)
        self._squares = self._squares + state["squares"] + gap**2 * self.count * share
        self.count, self.mean = self.count + count, self.mean + gap * share
        self._classes.update(dict(state["classes"]))

    def state(self) -> dict[str, Any]:
        return _state(self.count, self.mean, self._squares, sorted(self._classes.items()))

    @property
    def spread(self) -> Any:
        """The standard deviation, or 1 where float32 can see none."""
        spread = np.sqrt(self._squares / np.maximum(self.count, 1))
        return np.where(spread > np.maximum(1e-7 * abs(self.mean), 1e-18), spread, 1.0)

    def counts(self, classes: int) -> Any:
        """How often each of the first `classes` class numbers was seen."""
        counts = np.zeros(classes, int)
        for number, count in self._classes.items():
            if number < classes:
                counts[number] = count
        return counts


def _state(count: Any, mean: Any, squares: Any, classes: Any) -> dict[str, Any]:
    parts = {"count": count, "mean": mean, "squares": squares, "classes": classes}
    return {name: np.asarray(part).tolist() for name, part in parts.items()}
