"""Running scores for one target. They keep only sums, so their memory does not grow with the data.

A truth that is NaN, or a class that is negative, is missing and counts in nothing.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipemode.inference.evaluation.resampling import (
    Array,
    Measure,
    Metrics,
    Sums,
    mean_where,
    share,
)
from pipemode.job.targets import LEAST_PROBABILITY

_MAX_COLUMNS = 64
_MAX_TRACES, _MAX_NAMED_TRACES = 4, 12

Traces = dict[str, tuple[float, float]]
"""A window's truth and answer as pairs of numbers to draw, by title."""


class Miss(NamedTuple):
    """How one window went."""

    known: int
    headline: float
    """The headline metric, summed over the known values."""
    loss: float
    """The mean of the squared error or the log loss. The worst windows have the largest."""


class Scores(Measure):
    headline: ClassVar[str]
    """The metric by which the model is judged."""
    rises: ClassVar[bool]
    """Whether more of it is better."""

    def __init__(self) -> None:
        self.known = 0
        self._sums = Sums()

    @abstractmethod
    def add(self, truth: Array, output: Array, groups: ArrayLike = 0) -> list[Miss]:
        """For windows along the first axis, with a group for each or for all."""

    def traces(self, truth: Array, output: Array) -> list[Traces]:
        """For each of the windows that lie along the first axis. It is empty if it has too many."""
        count = truth[0].size
        titles = [f"column {n}" if count > 1 else "" for n in range(count * (count <= _MAX_TRACES))]
        return _traces(titles, truth, output)

    def confusion(self) -> tuple[Sequence[str], Array] | None:
        """Labels, and counts with a row for each truth and a column for each answer."""
        return None

    def weighted(self, weights: Array) -> dict[str, Array]:
        sums = self._sums.weighted(weights)
        known = sums.pop("known")
        return {name: share(total, known) for name, total in sums.items()}

    def _count(self, groups: ArrayLike, known: Array, loss: str, **values: Array) -> list[Miss]:
        """Add each metric's value at every known place."""
        known = known.reshape(len(known), -1)
        counts = known.sum(1)
        sums = {n: np.where(known, v.reshape(known.shape), 0).sum(1) for n, v in values.items()}
        self.known += int(counts.sum())
        self._sums.add(np.broadcast_to(groups, counts.shape), known=counts, **sums)
        each = zip(counts.tolist(), sums[self.headline].tolist(), sums[loss].tolist(), strict=True)
        return [Miss(count, headline, _share(total, count)) for count, headline, total in each]


class NumberScores(Scores):
    headline, rises = "mse", False

    def __init__(self) -> None:
        super().__init__()
        self._columns: Array | None = None

    def add(self, truth: Array, output: Array, groups: ArrayLike = 0) -> list[Miss]:
        known = ~np.isnan(truth)
        error = np.where(known, output - truth.astype(np.float64), 0)
        if truth.ndim > 1 and 1 < (width := truth.shape[-1]) <= _MAX_COLUMNS:
            sums = np.stack([known, error**2, abs(error)]).reshape(3, -1, width).sum(axis=1)
            if self._columns is None or self._columns.shape == sums.shape:
                self._columns = sums if self._columns is None else self._columns + sums
        whole = {"accuracy": abs(error) < 0.5} if truth.dtype.kind in "iub" else {}
        return self._count(groups, known, "mse", mse=error**2, mae=abs(error), **whole)

    def weighted(self, weights: Array) -> dict[str, Array]:
        means = super().weighted(weights)
        return {"mse": means["mse"], "rmse": means["mse"] ** 0.5} | means

    def parts(self) -> dict[str, Metrics]:
        columns: Any = [] if self._columns is None else self._columns.T
        return {
            str(number): {
                "count": int(known),
                "mse": _share(squares, known),
                "mae": _share(sizes, known),
            }
            for number, (known, squares, sizes) in enumerate(columns)
        }


class _Decisions(Scores):
    """Scores that follow from each class's hits, false alarms and misses."""

    headline, rises = "accuracy", True

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self._names, self._outcomes = names, Sums()

    def weighted(self, weights: Array) -> dict[str, Array]:
        outcomes = self._outcomes.weighted(weights)
        seen = outcomes["true"] + outcomes["answered"] > 0
        means = {name: mean_where(each, seen) for name, each in _of_classes(**outcomes).items()}
        return super().weighted(weights) | means

    def parts(self) -> dict[str, Metrics]:
        outcomes = {name: sums.sum(axis=0) for name, sums in self._outcomes.items()}
        scores = _of_classes(**outcomes)
        return {
            name: {"count": int(outcomes["true"][at]), "predicted": int(outcomes["answered"][at])}
            | {metric: float(each[at]) for metric, each in scores.items()}
            for at, name in enumerate(self._names)
        }

    def _note(self, groups: ArrayLike, known: Array, **outcomes: tuple[Array, Any]) -> None:
        """Of the `known` values: the classes, and which were `true`, `answered` and `both`."""
        each = np.repeat(np.broadcast_to(groups, len(known)), known.reshape(len(known), -1).sum(1))
        for name, (classes, which) in outcomes.items():
            self._outcomes.count(name, each[which], classes[which], len(self._names))


class ClassScores(_Decisions):
    """The truth is class numbers. The output has a further axis, of each class's probability."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self._counts = np.zeros((len(names), len(names)), np.int64)

    def add(self, truth: Array, output: Array, groups: ArrayLike = 0) -> list[Miss]:
        known = truth >= 0
        classes = np.where(known, truth, 0).astype(np.int64).ravel()
        chances = output.reshape(-1, len(self._names))
        answers, given = chances.argmax(axis=1), chances[np.arange(len(classes)), classes]
        right, losses = answers == classes, log_loss(given.astype(np.float64))
        classes, answers = classes[known.ravel()], answers[known.ravel()]
        np.add.at(self._counts, (classes, answers), 1)
        both = classes, answers == classes
        self._note(groups, known, true=(classes, ...), answered=(answers, ...), both=both)
        return self._count(groups, known, "log_loss", accuracy=right, log_loss=losses)

    def weighted(self, weights: Array) -> dict[str, Array]:
        outcomes = self._outcomes.weighted(weights)
        balanced = mean_where(_of_classes(**outcomes)["recall"], outcomes["true"] > 0)
        return super().weighted(weights) | {"balanced_accuracy": balanced}

    def confusion(self) -> tuple[Sequence[str], Array]:
        return self._names, self._counts

    def traces(self, truth: Array, output: Array) -> list[Traces]:
        return super().traces(np.where(truth >= 0, truth, np.nan), output.argmax(axis=-1))


class FlagScores(_Decisions):
    """Every value is a yes or a no, and the output is the probability of yes."""

    def __init__(self, names: Sequence[str], *, named: bool = False) -> None:
        super().__init__(names)
        self._counts, self._named = np.zeros((2, 2), np.int64), named

    def add(self, truth: Array, output: Array, groups: ArrayLike = 0) -> list[Miss]:
        truth = truth.reshape(len(truth), -1, len(self._names))
        known, chances = truth >= 0, output.reshape(truth.shape).astype(np.float64)
        true, answers = truth > 0.5, chances > 0.5
        right, losses = answers == true, log_loss(np.where(true, chances, 1 - chances))
        true, answers, flags = true[known], answers[known], known.nonzero()[2]
        np.add.at(self._counts, (true.astype(int), answers.astype(int)), 1)
        both = flags, true & answers
        self._note(groups, known, true=(flags, true), answered=(flags, answers), both=both)
        return self._count(groups, known, "log_loss", accuracy=right, log_loss=losses)

    def confusion(self) -> tuple[Sequence[str], Array]:
        return ("no", "yes"), self._counts

    def traces(self, truth: Array, output: Array) -> list[Traces]:
        truth, count = np.where(truth >= 0, truth, np.nan), truth[0].size
        if not self._named or count != len(self._names) or count > _MAX_NAMED_TRACES:
            return super().traces(truth, output)
        return _traces(self._names, truth, output)


def _traces(titles: Sequence[str], *sides: Array) -> list[Traces]:
    true, answers = (a.reshape(len(a), -1)[:, : len(titles)].astype(float).tolist() for a in sides)
    return [
        dict(zip(titles, zip(*pair, strict=True), strict=True))
        for pair in zip(true, answers, strict=True)
    ]


def _of_classes(true: Array, answered: Array, both: Array) -> dict[str, Array]:
    return {
        "precision": both / np.maximum(answered, 1),
        "recall": both / np.maximum(true, 1),
        "f1": 2 * both / np.maximum(true + answered, 1),
    }


def log_loss(given: Array) -> Array:
    return np.asarray(-np.log(np.minimum(np.maximum(given, LEAST_PROBABILITY), 1)))


def _share(total: float, count: float) -> float:
    return float(total / count) if count else float("nan")
