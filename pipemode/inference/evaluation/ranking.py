"""Average precision: how well each class's probability ranks the frames that have it first."""

from collections.abc import Iterator, Sequence

import numpy as np

from pipemode.inference.evaluation.resampling import GROUPS, Array, Measure, Metrics, mean_where

_MOST_ENTRIES = 1 << 20
_WIDEST_LOG_ODDS, _FINEST, _COARSEST = 128, 1 << 22, 1 << 4
"""A probability is kept as its log odds, in so many steps to the unit."""
_STEPS_FOR_INTERVALS = 256


class Ranking(Measure):
    """It counts equal entries. So that memory stays flat, probabilities are rounded only when
    there are over a million different ones, and no more than brings them under that.
    """

    def __init__(self, names: Sequence[str], background: int | None) -> None:
        self._names, self._background = names, background
        self._entries: Array = np.zeros(0, np.int64)
        self._counts: Array = np.zeros(0)
        self._waiting: list[tuple[Array, Array, int]] = []
        self._step = 1
        self._sizes = len(names), 2 * _WIDEST_LOG_ODDS * _FINEST + 1, GROUPS, 2
        """Of an entry's class, rank, group and truth, which are packed into one number."""

    def add(self, truth: Array, chances: Array, group: int) -> None:
        """For one frame, whose truth is a class's number or a row of flags."""
        self._waiting.append((truth.ravel().copy(), chances.ravel().copy(), group))
        if len(self._waiting) >= min(_MOST_ENTRIES // 4 // chances.size, 16384):
            self._merge()

    def weighted(self, weights: Array) -> dict[str, Array]:
        each = np.full((len(weights), len(self._names)), np.nan)
        for label, precisions in self._average_precisions(weights):
            if label != self._background:
                each[:, label] = precisions
        return {"map": mean_where(each, ~np.isnan(each))}

    def parts(self) -> dict[str, Metrics]:
        found = dict(self._average_precisions(np.ones((1, GROUPS))))
        return {
            name: {"ap": float(found.get(label, [np.nan])[0])}
            for label, name in enumerate(self._names)
        }

    def _average_precisions(self, weights: Array) -> Iterator[tuple[int, Array]]:
        """Of each class that is ever true: the mean precision at the ranks of its true frames."""
        self._merge()
        edges = np.searchsorted(
            self._entries, np.arange(len(self._names) + 1) * np.prod(self._sizes[1:])
        )
        for label in range(len(self._names)):
            own = slice(edges[label], edges[label + 1])
            _, ranks, groups, true = np.unravel_index(self._entries[own], self._sizes)
            if not len(cuts := np.unique(ranks[true == 1])):
                continue
            if len(weights) == 1:
                counts, groups, by = self._counts[own] * weights[0, groups], 0 * groups, np.eye(1)
            else:
                counts, by = self._counts[own], weights
                cuts = cuts[:: -(len(cuts) // _STEPS_FOR_INTERVALS + 1)][::-1]
            table = np.zeros((2, by.shape[1], len(cuts) + 1))
            np.add.at(table, (true, groups, np.searchsorted(cuts, ranks)), counts)
            wrong, right = by @ table[..., :-1]
            precision = right.cumsum(1) / np.maximum((wrong + right).cumsum(1), 1)
            total = right.sum(1)
            yield label, (precision * right).sum(1) / np.where(total, total, np.nan)

    def _merge(self) -> None:
        if not self._waiting:
            return
        truth, chances, groups = map(np.array, zip(*self._waiting, strict=True))
        if truth.shape != chances.shape:
            truth = np.where(truth >= 0, truth == np.arange(len(self._names)), -1)
        frames, labels = np.nonzero(truth >= 0)
        known = np.nan_to_num(chances[frames, labels].astype(float)).clip(0, 1)
        with np.errstate(divide="ignore"):
            odds = (np.log(known) - np.log1p(-known)).clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS)
        ranks = ((_WIDEST_LOG_ODDS - odds) * _FINEST).astype(np.int64)
        true = (truth[frames, labels] > 0.5).astype(int)
        new = np.ravel_multi_index((labels, ranks, groups[frames], true), self._sizes)
        self._entries = np.append(self._entries, new)
        self._counts, self._waiting = np.append(self._counts, np.ones(len(new))), []
        self._join_equal()
        while len(self._entries) > _MOST_ENTRIES and self._step < _FINEST // _COARSEST:
            self._step *= 4
            self._join_equal()

    def _join_equal(self) -> None:
        labels, ranks, groups, true = np.unravel_index(self._entries, self._sizes)
        rounded = np.ravel_multi_index(
            (labels, ranks - ranks % self._step, groups, true), self._sizes
        )
        self._entries, places = np.unique(rounded, return_inverse=True)
        self._counts = np.bincount(places, self._counts)
