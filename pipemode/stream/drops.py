"""Telling a stream's reader of the samples that it does not get, each in its turn."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from typing import TYPE_CHECKING, NamedTuple, cast

from pipemode.errors import PipeModeError, SampleError
from pipemode.stream.sample import Place, Sample

if TYPE_CHECKING:
    from pipemode.stream.source import Encoded


class Dropped(NamedTuple):
    """A bad sample that `max_bad` let go, or a sample or window that a filter left out."""

    place: Place
    error: SampleError | None = None
    """None for one that was filtered."""
    stored: "Encoded | None" = None
    """A bad one as it is stored."""

    def light(self) -> "Dropped":
        """Without the stored bytes, which an error's traceback holds too, for one that is kept."""
        return Dropped(self.place, self.error and self.error.but())


def place_of(sample: Sample) -> Place:
    """Where a sample is stored, or a window's newest frame. A cache does not keep this."""
    return cast(Place, sample.place)


class Drops:
    """Steps read ahead of one another, so a report waits until the elements have caught up.

    Where there are no steps it is made `at_once`, with the bad sample as it is stored.
    """

    def __init__(self, report: Callable[[Dropped], None], *, at_once: bool) -> None:
        self._report, self._at_once = report, at_once
        self._waiting: list[tuple[int, int, Dropped]] = []
        self._arrivals = count()

    def add(self, dropped: Dropped) -> None:
        if self._at_once:
            self._report(dropped)
        else:
            entry = dropped.place.serial, next(self._arrivals), dropped.light()
            heapq.heappush(self._waiting, entry)

    def among(self, elements: Iterator[Sample]) -> Iterator[Sample]:
        """Yield `elements`, and report before each what was dropped ahead of it."""
        try:
            for element in elements:
                while self._waiting and self._waiting[0][0] < place_of(element).serial:
                    self._report(heapq.heappop(self._waiting)[-1])
                yield element
        except PipeModeError:
            self._flush()
            raise
        self._flush()

    def _flush(self) -> None:
        while self._waiting:
            self._report(heapq.heappop(self._waiting)[-1])
