"""Which of a video's frames make a clip."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Sampling = Literal["random", "uniform", "clip"]


@dataclass(frozen=True)
class Draw:
    """One choice of `frames` frames. A video that has no more than that gives all of them."""

    frames: int
    sampling: Sampling
    seed: tuple[int, ...]

    def numbers(self, count: int) -> list[int]:
        """The chosen frame numbers, ascending, in a video of `count` frames."""
        if self.sampling == "uniform" or count <= self.frames:
            return spread(min(self.frames, count), count)
        random = np.random.default_rng(self.seed).random
        if self.sampling == "random":
            return sorted(np.argsort(random(count))[: self.frames].tolist())
        start = int(random(count - self.frames + 1).argmin())
        return list(range(start, start + self.frames))


def spread(frames: int, count: int) -> list[int]:
    """`frames` evenly spaced numbers from 0 to `count` - 1."""
    return [round(number) for number in np.linspace(0, count - 1, frames)]
