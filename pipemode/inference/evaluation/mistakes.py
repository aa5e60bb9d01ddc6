"""Where a class along time goes wrong: stretches of frames that have one wrong answer."""

import heapq
from collections import Counter
from dataclasses import dataclass, field

from pipemode.inference.evaluation.thinned import Thinned
from pipemode.inference.frames import NumberedFrame

_KEPT = 8
_FRAMES = 6


@dataclass
class Stretch:
    truth: str
    answer: str
    last: NumberedFrame
    length: int = 0
    loss: float = 0
    """Summed over its frames."""
    shown: Thinned[NumberedFrame] = field(default_factory=Thinned)

    @property
    def frames(self) -> list[NumberedFrame]:
        """A few, evenly spaced from the first."""
        return self.shown.items


class Mistakes:
    """Of the answers before smoothing, as the confusion matrix is: smoothing settles a frame's
    label only when its pixels are long gone.
    """

    def __init__(self) -> None:
        self.worst: list[Stretch] = []
        self._counts: Counter[tuple[str, str]] = Counter()
        self._longest: dict[tuple[str, str], Stretch] = {}
        """Only for the commonest confusions so far, because a stretch holds pictures."""
        self._open: Stretch | None = None

    def add(self, frame: NumberedFrame, truth: str, answer: str, loss: float) -> None:
        own = self._open
        if own and (own.truth, own.answer, own.last.segment) != (truth, answer, frame.segment):
            self.cut()
        if truth != answer:
            own = self._open = self._open or Stretch(truth, answer, frame)
            own.last, own.length, own.loss = frame, own.length + 1, own.loss + loss
            own.shown.add(frame, _FRAMES)

    def cut(self) -> None:
        if (ended := self._open) is None:
            return
        self._open, pair, longest = None, (ended.truth, ended.answer), self._longest
        self.worst = heapq.nlargest(_KEPT, [*self.worst, ended], key=lambda each: each.loss)
        self._counts[pair] += ended.length
        longest[pair] = max(longest.get(pair, ended), ended, key=lambda each: each.length)
        if len(longest) > _KEPT:
            del longest[min(longest, key=self._counts.__getitem__)]

    def commonest(self) -> list[tuple[int, Stretch]]:
        """For each confusion, its count of frames and a long stretch of it."""
        found = [(self._counts[pair], stretch) for pair, stretch in self._longest.items()]
        return sorted(found, key=lambda each: -each[0])
