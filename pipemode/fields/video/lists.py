"""Taking a video's frames several at a time."""

from collections.abc import Generator, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def in_lists(frames: Iterator[T], count: int) -> Generator[list[T], None, None]:
    """The frames before a fault come out first, as they would one at a time."""
    while True:
        some: list[T] = []
        try:
            some.extend(islice(frames, count))
        except Exception:
            if some:
                yield some
            raise
        if not some:
            return
        yield some
