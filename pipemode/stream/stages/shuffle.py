"""Shuffling through a buffer."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from pipemode.stream.position import Pass
from pipemode.stream.sample import Sample
from pipemode.stream.step import Step

T = TypeVar("T")


def groups_of(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of `size` consecutive items; the last may be shorter."""
    items = iter(items)
    while group := list(islice(items, size)):
        yield group


def shuffled(items: Iterable[T], seed: int, epoch: int) -> list[T]:
    """The order in which a source takes its files or sequences in one epoch."""
    # Unlike shuffle(), random() stays the same across versions, as a saved position needs.
    draw = random.Random(f"files/{seed}/{epoch}").random
    return sorted(items, key=lambda _: draw())


@dataclass(frozen=True)
class Shuffling(Step):
    """Runs of `run` consecutive elements, each drawn from a buffer of about `size`."""

    name, saved, passes_on = "shuffle", ("size", "seed", "run"), True
    one_for_one = True

    size: int
    seed: int
    run: int

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Sample]:
        # Of all generators only this one's random() is promised to stay the same across versions,
        # which a checkpoint's position relies on.
        draw = random.Random(f"{self.seed}/{this.epoch}").random
        capacity = max(1, self.size // self.run)
        buffer: list[list[Sample]] = []

        def take() -> list[Sample]:
            chosen = int(draw() * len(buffer))
            buffer[chosen], buffer[-1] = buffer[-1], buffer[chosen]
            return buffer.pop()

        for group in groups_of(elements, self.run):
            buffer.append(group)
            if len(buffer) == capacity:
                yield from take()
        while buffer:
            yield from take()
