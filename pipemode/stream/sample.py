"""What flows between stages: samples, and the windows and runs made of them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipemode.stream.stacking import Buffers, stack

Numbers = NDArray[Any]

WINDOW_MASK = "window_mask"
"""Which of a run's places hold a window."""
WINDOW_ORDER = "window_order"
"""What sorts the places as their labelled frames came. A run gives it, but does not list it."""


class Mark(NamedTuple):
    """A stored sample's number in its epoch, and a checksum of the epoch up to and including it."""

    number: int
    digest: int


@dataclass(slots=True, eq=False)
class Provenance:
    """What a stored sample is called, for a reader that gives each of its frames a row."""

    source: str | None
    """The file, line or record, as a row names it."""
    place: str
    """For messages."""
    sequence: str | None = None
    turn: int = 0
    """The number of its sequence in all the data, by which shares are dealt and merged."""
    number: int | None = None
    """That of its first frame in the sequence, unless it follows on from the sample before."""
    starts: bool = False
    """Whether no window may reach back from it to the sample before."""
    values: Mapping[str, Any] | None = None
    """As they are listed, with no object fetched."""
    time: float | None = None
    """Of a still picture that says when it was taken."""
    rate: float | None = None
    """How many such pictures came in a second."""
    names: Callable[[int], str] | None = None
    """Where a track names its sequences, the name at each of the recording's frames."""


@dataclass(slots=True, eq=False)
class Place:
    """Where a sample is stored. Calling it puts that into words."""

    words: Callable[["Place"], str]
    record: int
    """A manifest's line, or the number of its first record."""
    file: str | None
    frame: int | None
    """Its number in its record, if that holds a clip."""
    serial: int
    """Its number among the epoch's decoded samples, the bad ones included."""
    number: int
    """The same in its sequence, where a `provenance` says when that began."""
    provenance: Provenance | None
    part: int = 0
    """Its number among the samples that one stored value holds, as a video does."""
    apart: bool = False
    """Whether those samples are a sequence of their own."""
    absent: frozenset[str] = frozenset()
    """The values that were not stored, and for which it has stand-ins."""
    source_frame: int | None = None
    """For a video's frame, its number in the recording, whichever frames `fps` keeps."""
    time: float | None = None
    """Its seconds on the recording's clock, if that has one."""
    rate: float | None = None
    """How many samples the video gives for each second."""

    def __call__(self) -> str:
        return self.words(self)

    def next_part(self) -> "Place":
        stored = self.words, self.record, self.file, self.frame
        counts = self.serial + 1, self.number + 1
        return Place(*stored, *counts, self.provenance, self.part + 1, self.apart)


class Deferred:
    """A value that is computed when first asked for, so that a replay can skip the work."""

    __slots__ = ("_compute", "_value")

    def __init__(self, compute: Callable[[], Any]) -> None:
        self._compute: Callable[[], Any] | None = compute
        self._value: Any = None

    def get(self) -> Any:
        if self._compute is not None:
            self._value = self._compute()
            self._compute = None
        return self._value


class Sample:
    """Named values, and where they came from."""

    __slots__ = ("_values", "mark", "place", "segment")

    def __init__(
        self, values: dict[str, Any], mark: Mark, segment: int, place: Callable[[], str]
    ) -> None:
        self._values = values
        self.mark = mark
        """The mark of the newest stored sample that this one depends on."""
        self.segment = segment
        """Neighbours with different segments have a gap between them that no window may cross.

        It is negated for a frame that a pack's piece holds only as its neighbour's context.
        """
        self.place = place

    def names(self) -> Iterator[str]:
        return iter(self._values)

    def get(self, name: str) -> Any:
        value = self._values[name]
        return value.get() if type(value) is Deferred else value

    def writable(self, name: str) -> Any:
        """For a user's code. `get` may give a view of the stored bytes, which is read-only."""
        value = self.get(name)
        return value.copy() if type(value) is np.ndarray and not value.flags.writeable else value

    def values(self) -> dict[str, Any]:
        return {name: self.writable(name) for name in self.names()}

    @classmethod
    def gather(cls, samples: Sequence["Sample"], name: str) -> list[Any]:
        """Each one's value. Samples that work theirs out on demand may do so in parallel."""
        return [sample.get(name) for sample in samples]

    def replace(self, values: dict[str, Any]) -> "Sample":
        """A sample in the same place with other values."""
        return Sample(values, self.mark, self.segment, self.place)

    def with_frames(self, made: Callable[["Sample"], "Sample"]) -> "Sample":
        """The same with what is `made` of each frame. A sample is its own only frame."""
        return made(self)


class Window(Sample):
    """Frames that are stacked only on demand, so that a buffer of windows holds each once."""

    __slots__ = ("frames", "labelled", "last")

    def __init__(self, frames: tuple[Sample, ...], last: Collection[str], labelled: Sample) -> None:
        newest = labelled if labelled.mark > frames[-1].mark else frames[-1]
        self.mark, self.segment, self.place = newest.mark, newest.segment, newest.place
        self.frames, self.last = frames, last
        self.labelled = labelled
        """The frame that gives the fields in `last` their values. It may lie outside the window."""

    def names(self) -> Iterator[str]:
        return self.frames[-1].names()

    def get(self, name: str) -> Any:
        if name in self.last:
            return self.labelled.get(name)
        return stack(self.frames[0].gather(self.frames, name), name, self.place)

    def with_frames(self, made: Callable[[Sample], Sample]) -> "Window":
        return Window(tuple(map(made, self.frames)), self.last, made(self.labelled))


class Frames(Sample):
    """Several frames, whose values come as one array for each field."""

    __slots__ = ("_buffers", "_frames")

    def __init__(self, frames: Sequence[Sample], buffers: Buffers | None = None) -> None:
        super().__init__({}, frames[-1].mark, frames[-1].segment, frames[-1].place)
        self._frames, self._buffers = frames, buffers

    def each(self) -> Sequence[Sample]:
        return self._frames

    def names(self) -> Iterator[str]:
        return self._frames[-1].names()

    def get(self, name: str) -> Any:
        return stack(self._frames[0].gather(self._frames, name), name, self.place, self._buffers)


class RunLayout(NamedTuple):
    """Where each place of a run finds its values among the run's frames.

    An empty place repeats values from the others.
    """

    held: Numbers
    """The window in place `n` is `held[n : n + length]`."""
    labelled: Numbers
    mask: Numbers


class Run(Sample):
    """Consecutive windows of one sequence, which hold each of their frames once."""

    __slots__ = ("frames", "last", "layout", "numbers", "unchanged")

    def __init__(
        self, frames: Sample, numbers: Numbers, layout: RunLayout, last: Collection[str]
    ) -> None:
        super().__init__({}, frames.mark, frames.segment, frames.place)
        self.frames = frames
        """`Frames`, or what was made of them."""
        self.numbers = numbers
        """Each frame's number among those of the epoch."""
        self.layout, self.last = layout, last
        self.unchanged = True
        """Whether a frame here is the same as that of its number in any other run."""

    def names(self) -> Iterator[str]:
        yield from self.frames.names()
        yield WINDOW_MASK

    def get(self, name: str) -> Any:
        if name == WINDOW_MASK:
            return self.layout.mask
        if name == WINDOW_ORDER:
            return self.numbers[self.layout.labelled]
        return self.frames.get(name)[
            self.layout.labelled if name in self.last else self.layout.held
        ]

    def with_frames(self, made: Callable[[Sample], Sample]) -> "Run":
        """`made` gets all the frames at once."""
        run = Run(made(self.frames), self.numbers, self.layout, self.last)
        run.unchanged = False
        return run


def own_copy(value: Any) -> Any:
    """A value for one of several samples, so that editing it in place leaves the others alone."""
    return value.copy() if isinstance(value, np.ndarray) else value
