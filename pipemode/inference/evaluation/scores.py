"""Running scores for one target. They keep only sums, so their memory does not grow with the data.

A truth that is NaN, or a class that is negative, is missing and counts in nothing.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipemode.job.targets import LEAST_PROBABILITY

Array = NDArray[Any]
Metrics = dict[str, float]

_MAX_COLUMNS = 64
_MAX_TRACES, _MAX_NAMED_TRACES = 4, 12


class Miss(NamedTuple):
    """How one window went."""

    known: int
    headline: float
    """The headline metric, summed over the known values."""
    loss: float
    """The mean of the squared error or the log loss. The worst windows have the largest."""


class Scores(ABC):
    headline: ClassVar[str]
    """The metric by which the model is judged."""
    rises: ClassVar[bool]
    """Whether more of it is better."""

    def __init__(self) -> None:
        self.known = 0
        self._sums: defaultdict[str, float] = defaultdict(float)

    @abstractmethod
    def add(self, truth: Array, output: Array) -> Miss: ...

    @abstractmethod
    def parts(self) -> dict[str, Metrics]:
        """The scores of each class, or of each column of numbers."""

    def traces(self, truth: Array, output: Array) -> dict[str, tuple[float, float]]:
        """The truth and the answer as pairs of numbers to draw, by title; none if too many."""
        if truth.size > _MAX_TRACES:
            return {}
        return {
            f"column {number}" if truth.size > 1 else "": (float(true), float(answer))
            for number, (true, answer) in enumerate(zip(truth.flat, output.flat, strict=True))
        }

    def confusion(self) -> tuple[Sequence[str], Array] | None:
        """Labels, and counts with a row for each truth and a column for each answer."""
        return None

    def metrics(self) -> Metrics:
        return {name: _share(total, self.known) for name, total in self._sums.items()}

    def _count(self, loss: str, **values: Array) -> Miss:
        """Add each metric's value at every known place."""
        sums = {name: float(each.sum()) for name, each in values.items()}
        for name, total in sums.items():
            self._sums[name] += total
        self.known += (known := values[loss].size)
        return Miss(known, sums[self.headline], _share(sums[loss], known))


class NumberScores(Scores):
    headline, rises = "mse", False

    def __init__(self) -> None:
        super().__init__()
        self._columns: Array | None = None

    def add(self, truth: Array, output: Array) -> Miss:
        known = ~np.isnan(truth)
        error = np.where(known, output - truth.astype(np.float64), 0)
        if truth.ndim and 1 < (width := truth.shape[-1]) <= _MAX_COLUMNS:
            sums = np.stack([known, error**2, abs(error)]).reshape(3, -1, width).sum(axis=1)
            if self._columns is None or self._columns.shape == sums.shape:
                self._columns = sums if self._columns is None else self._columns + sums
        error = error[known]
        whole = {"accuracy": abs(error) < 0.5} if truth.dtype.kind in "iub" else {}
        return self._count("mse", mse=error**2, mae=abs(error), **whole)

    def metrics(self) -> Metrics:
        means = super().metrics()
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
        self._names = names

    @abstractmethod
    def _outcomes(self) -> tuple[Array, Array, Array]:
        """For each class: how often it was true, was answered, and was both."""

    def metrics(self) -> Metrics:
        seen = [part for part in self.parts().values() if part["count"] or part["predicted"]]
        return super().metrics() | {
            name: _share(sum(part[name] for part in seen), len(seen))
            for name in ("precision", "recall", "f1")
        }

    def parts(self) -> dict[str, Metrics]:
        return {
            name: {
                "count": int(true),
                "predicted": int(answered),
                "precision": float(both / max(answered, 1)),
                "recall": float(both / max(true, 1)),
                "f1": float(2 * both / max(true + answered, 1)),
            }
            for name, true, answered, both in zip(self._names, *self._outcomes(), strict=True)
        }


class ClassScores(_Decisions):
    """The truth is class numbers. The output has a further axis, of each class's probability."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self._counts = np.zeros((len(names), len(names)), np.int64)

    def add(self, truth: Array, output: Array) -> Miss:
        known = truth.reshape(-1) >= 0
        classes = truth.reshape(-1)[known].astype(np.int64)
        chances = output.reshape(-1, len(self._names))[known].astype(np.float64)
        answers = chances.argmax(axis=1)
        np.add.at(self._counts, (classes, answers), 1)
        given = chances[np.arange(len(classes)), classes]
        return self._count("log_loss", accuracy=answers == classes, log_loss=_log_loss(given))

    def metrics(self) -> Metrics:
        recalls = [part["recall"] for part in self.parts().values() if part["count"]]
        return super().metrics() | {"balanced_accuracy": _share(sum(recalls), len(recalls))}

    def confusion(self) -> tuple[Sequence[str], Array]:
        return self._names, self._counts

    def traces(self, truth: Array, output: Array) -> dict[str, tuple[float, float]]:
        return super().traces(np.where(truth >= 0, truth, np.nan), output.argmax(axis=-1))

    def _outcomes(self) -> tuple[Array, Array, Array]:
        return self._counts.sum(axis=1), self._counts.sum(axis=0), self._counts.diagonal()


class FlagScores(_Decisions):
    """Every value is a yes or a no, and the output is the probability of yes."""

    def __init__(self, names: Sequence[str], *, named: bool = False) -> None:
        super().__init__(names)
        self._counts, self._named = np.zeros((len(names), 2, 2), np.int64), named

    def add(self, truth: Array, output: Array) -> Miss:
        truth = truth.reshape(-1, len(self._names))
        known = truth >= 0
        chances = output.reshape(truth.shape)[known].astype(np.float64)
        true, answers = truth[known] > 0.5, chances > 0.5
        np.add.at(self._counts, (known.nonzero()[1], true.astype(int), answers.astype(int)), 1)
        given = np.where(true, chances, 1 - chances)
        return self._count("log_loss", accuracy=answers == true, log_loss=_log_loss(given))

    def confusion(self) -> tuple[Sequence[str], Array]:
        return ("no", "yes"), self._counts.sum(axis=0)

    def traces(self, truth: Array, output: Array) -> dict[str, tuple[float, float]]:
        truth = np.where(truth >= 0, truth, np.nan)
        if not self._named or truth.size != len(self._names) or truth.size > _MAX_NAMED_TRACES:
            return super().traces(truth, output)
        pairs = zip(map(float, truth.flat), map(float, output.flat), strict=True)
        return dict(zip(self._names, pairs, strict=True))

    def _outcomes(self) -> tuple[Array, Array, Array]:
        counts = self._counts
        return counts[:, 1].sum(axis=1), counts[:, :, 1].sum(axis=1), counts[:, 1, 1]


def _log_loss(given: Array) -> Array:
    return np.asarray(-np.log(np.clip(given, LEAST_PROBABILITY, 1)))


def _share(total: float, count: float) -> float:
    return float(total / count) if count else float("nan")
