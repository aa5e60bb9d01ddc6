"""A few items that stand for a series."""

from typing import Generic, TypeVar

T = TypeVar("T")


class Thinned(Generic[T]):
    """Evenly spaced items, of a series that may be any length: every `step`-th, from the first."""

    def __init__(self) -> None:
        self.items: list[T] = []
        self.step, self._seen = 1, 0

    def add(self, item: T, most: int) -> None:
        if self._seen % self.step == 0:
            self.items.append(item)
            self.limit(most)
        self._seen += 1

    def limit(self, most: int) -> None:
        while len(self.items) > most:
            self.items, self.step = self.items[::2], self.step * 2
