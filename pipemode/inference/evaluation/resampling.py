"""How far a score may owe itself to which recordings were scored: a bootstrap over them.

Frames of one recording are alike, so resampling frames would give far too narrow an interval.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Metrics = dict[str, float]

GROUPS = 100
"""Sums are kept for so many groups. Each is one recording, until more are dealt out among them."""
_DRAWS = 1000
_ONCE = np.ones((1, GROUPS))


class Measure(ABC):
    """Scores that can be worked out with some recordings left out and others repeated."""

    @abstractmethod
    def weighted(self, weights: Array) -> dict[str, Array]:
        """Each score, for each row of `weights`, which says how often each group counts."""

    @abstractmethod
    def parts(self) -> dict[str, Metrics]:
        """The scores of each class, or of each column of numbers."""

    def metrics(self) -> Metrics:
        return {name: float(values[0]) for name, values in self.weighted(_ONCE).items()}

    def intervals(self, groups: Collection[int]) -> dict[str, tuple[float, float]]:
        """The middle 95% of the draws, moved so that their median is the score itself.

        A draw often lacks the rare classes, which raises a mean over classes.
        """
        if len(groups) < 2:
            return {}
        shares = np.bincount(list(groups), minlength=GROUPS) / len(groups)
        drawn = self.weighted(np.random.default_rng(0).multinomial(len(groups), shares, _DRAWS))
        found = {}
        for name, score in self.metrics().items():
            if np.isfinite(score):
                low, median, high, most = np.nanpercentile(
                    drawn[name], [2.5, 50, 97.5, 100]
                ).tolist()
                low, high = low + score - median, high + score - median
                found[name] = max(low, 0), min(high, max(most, score))
        return found


class Sums(dict[str, Array]):
    """Running sums by name, with a row for each group."""

    def add(self, groups: ArrayLike, **values: ArrayLike) -> None:
        """Each of the values goes to its group."""
        for name, each in values.items():
            np.add.at(self._own(name), np.asarray(groups), np.asarray(each, float))

    def count(self, name: str, groups: ArrayLike, classes: Array, among: int) -> None:
        """The same, with a column for each class."""
        np.add.at(self._own(name, among).reshape(-1), np.multiply(groups, among) + classes, 1.0)

    def _own(self, name: str, *shape: int) -> Array:
        if name not in self:
            self[name] = np.zeros((GROUPS, *shape))
        return self[name]

    def weighted(self, weights: Array) -> dict[str, Array]:
        with np.errstate(invalid="ignore"):  # An infinite error, in a group that was not drawn.
            return {name: weights @ sums for name, sums in self.items()}


def share(total: ArrayLike, count: ArrayLike) -> Array:
    """NaN where there is nothing to count."""
    return np.asarray(np.divide(total, np.where(count, count, np.nan)))


def mean_where(values: Array, counted: Array) -> Array:
    """Along the last axis."""
    return share(np.where(counted, values, 0).sum(-1), counted.sum(-1))
