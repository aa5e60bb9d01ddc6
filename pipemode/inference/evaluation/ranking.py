"""Average precision: how well each class's probability ranks the frames that have it first."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pipemode.inference.evaluation.resampling import GROUPS, Array, Measure, Metrics, mean_where

_MOST_ENTRIES = 1 << 20
_WIDEST_LOG_ODDS, _FINEST, _COARSEST = 128, 1 << 22, 1 << 4
"""A probability is kept as its log odds, in so many steps to the unit."""
_STEPS_FOR_INTERVALS = 256
_COST_OF_AN_ARRAY = 16
_CLASS, _RANK, _GROUP = 40, 8, 1
"""The bits at which these start in an entry. Its lowest says whether the class was true."""


class Ranking(Measure):
    """It counts equal entries. So that memory stays flat, probabilities are rounded only when
    there are over a million different ones, and no more than brings them under that.
    """

    def __init__(self, names: Sequence[str], background: int | None) -> None:
        self._names, self._background = names, background
        self._entries: Array = np.zeros(0, np.int64)
        self._counts: Array = np.zeros(0)
        self._waiting: list[Array] = []
        self._room = _MOST_ENTRIES // 2
        """For entries to wait. It grows with the others, which each merge copies."""
        self._step = 1

    def add(self, truth: Array, chances: Array, groups: ArrayLike) -> None:
        """For frames along the first axis, which may all share one row of chances and one group.

        Each one's truth is a class's number, or flags.
        """
        truth, chances = (each.reshape(len(each), -1) for each in (truth, chances))
        labels = np.arange(len(self._names))
        true = truth > 0.5 if truth.shape[1] == len(labels) else truth == labels
        chances = np.fmax(chances.astype(float), 0).clip(max=1)
        with np.errstate(divide="ignore"):
            odds = (np.log(chances) - np.log1p(-chances)).clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS)
        ranks = ((_WIDEST_LOG_ODDS - odds) * _FINEST).astype(np.int64)
        new = labels << _CLASS | ranks << _RANK | np.reshape(groups, (-1, 1)) << _GROUP | true
        self._waiting.append(new[np.broadcast_to(truth >= 0, new.shape)])
        self._room -= new.size + _COST_OF_AN_ARRAY
        if self._room <= 0:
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
        edges = np.searchsorted(self._entries, np.arange(len(self._names) + 1) << _CLASS)
        for label in range(len(self._names)):
            entries = self._entries[own := slice(edges[label], edges[label + 1])]
            ranks, groups, true = entries >> _RANK, entries.astype(np.uint8) >> _GROUP, entries & 1
            if not len(cuts := np.unique(ranks[true == 1])):
                continue
            if len(weights) == 1:
                counts, groups, by = self._counts[own] * weights[0, groups], 0 * groups, np.eye(1)
            else:
                counts, by = self._counts[own], weights
                cuts = cuts[:: -(len(cuts) // _STEPS_FOR_INTERVALS + 1)][::-1]
            shape = 2, by.shape[1], len(cuts) + 1
            places = (true * shape[1] + groups) * shape[2] + np.searchsorted(cuts, ranks)
            table = np.bincount(places, counts, math.prod(shape)).reshape(shape)
            wrong, right = by @ table[..., :-1]
            precision = right.cumsum(1) / np.maximum((wrong + right).cumsum(1), 1)
            total = right.sum(1)
            yield label, (precision * right).sum(1) / np.where(total, total, np.nan)

    def _merge(self) -> None:
        if not self._waiting:
            return
        new, self._waiting = self._rounded(np.concatenate(self._waiting)), []
        new, counts = np.unique(new, return_counts=True)
        at = np.searchsorted(self._entries, new)
        held = np.searchsorted(self._entries, new, "right") > at
        self._counts[at[held]] += counts[held]
        self._entries = np.insert(self._entries, at[~held], new[~held])
        self._counts = np.insert(self._counts, at[~held], counts[~held])
        while len(self._entries) > _MOST_ENTRIES and self._step < _FINEST // _COARSEST:
            self._step *= 4
            order = (entries := self._rounded(self._entries)).argsort(kind="stable")
            firsts = np.flatnonzero(np.diff(entries := entries[order], prepend=-1))
            self._entries, self._counts = (
                entries[firsts],
                np.add.reduceat(self._counts[order], firsts),
            )
        self._room = max(_MOST_ENTRIES, len(self._entries)) // 2

    def _rounded(self, entries: Array) -> Array:
        return entries & ~(self._step - 1 << _RANK)
