"""Which of a video's frames make a clip."""

import heapq
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

T = TypeVar("T")
Sampling = Literal["random", "uniform", "clip"]


@dataclass(frozen=True)
class Draw:
    """One choice of `frames` frames. A video that has no more than that gives all of them.

    A draw takes one pass over any iterable, so it chooses the same frames from a list of frame
    numbers as from a decoder whose number of frames is not known in advance.
    """

    frames: int
    sampling: Sampling
    seed: tuple[int, ...]

    def numbers(self, count: int) -> list[int]:
        """The chosen frame numbers, ascending, in a video of `count` frames."""
        if self.sampling == "uniform":
            return spread(min(self.frames, count), count)
        return self.pick(range(count))

    def pick(self, items: Iterable[T]) -> list[T]:
        """The chosen items, in order. This is not for `uniform`, which needs the count."""
        random = np.random.default_rng(self.seed).random
        if self.sampling == "random":
            keyed = ((random(), number, item) for number, item in enumerate(items))
            chosen = heapq.nsmallest(self.frames, keyed)
            return [item for _, _, item in sorted(chosen, key=lambda entry: entry[1])]
        recent: deque[T] = deque(maxlen=self.frames)
        best, clip = 1.0, None
        for item in items:
            recent.append(item)
            if len(recent) == self.frames and (key := random()) < best:
                best, clip = key, list(recent)
        return clip or list(recent)


def spread(frames: int, count: int) -> list[int]:
    """`frames` evenly spaced numbers from 0 to `count` - 1."""
    return [round(number) for number in np.linspace(0, count - 1, frames)]
