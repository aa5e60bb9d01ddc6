"""Windows over consecutive frames."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import ClassVar

from pipemode.errors import StreamError
from pipemode.fields.base import Spec
from pipemode.listings.window_shape import Placed, WindowShape
from pipemode.stream.position import Meter, Pass
from pipemode.stream.sample import Sample, Window
from pipemode.stream.sequences import scattered, sequence_id
from pipemode.stream.step import Specs, Step, require_fields


@dataclass(frozen=True)
class Windowing(Step):
    """The windows that `tf.data` would make of each unbroken run of one sequence's frames."""

    name = "window"
    saved: ClassVar[tuple[str, ...]] = ("length", "shift", "stride", "sequence", "offset_and_pad")

    length: int
    shift: int
    stride: int
    sequence: str | None
    last: frozenset[str]
    """The fields that keep only the labelled frame's value."""
    offset: int = 0
    pad: bool = False
    of_videos: bool = False
    """Whether each stored sample is a whole run of frames, so that a sequence may come again."""
    run: int = 1
    """Where recordings are read side by side, how many windows of one come together."""

    @property
    def shape(self) -> WindowShape:
        return WindowShape(self.length, self.shift, self.stride, self.offset, self.pad)

    @property
    def frames(self) -> int:
        """How many an element has along its first axis."""
        return self.length

    @property
    def offset_and_pad(self) -> list[int] | None:
        """None for the defaults, which is how a state that lacks the key reads."""
        return [self.offset, self.pad] if self.offset or self.pad else None

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Window]:
        windows = self._windows(elements, this)
        if self.pad:  # The piece whose own frame it is makes that window.
            windows = (window for window in windows if window.labelled.segment >= 0)
        return _in_runs(windows, self.run, this) if this.lanes > 1 else windows

    def _windows(self, elements: Iterator[Sample], this: Pass) -> Iterator[Window]:
        shape = self.shape
        whole = replace(shape, pad=False).place(0, shape.span)
        lanes: dict[int, _Unbroken] = {}
        for name, frames in groupby(elements, self.namer(this)):
            unbroken = lanes.get(lane := name[1] % this.lanes)
            if unbroken is None or unbroken.name != name:
                yield from unbroken.last_windows() if unbroken else ()
                unbroken = lanes[lane] = _Unbroken(name, shape, whole, self.last, this.meter)
            yield from unbroken.windows(frames)
        for unbroken in lanes.values():
            yield from unbroken.last_windows()

    def namer(self, this: Pass) -> Callable[[Sample], tuple[Hashable, int]]:
        """A function whose result changes wherever no window may cross."""
        begun: set[Hashable] = set()
        current: Hashable = None

        def name(frame: Sample) -> tuple[Hashable, int]:
            nonlocal current
            if not begun and (absent := self.last - {*frame.names()}):
                cause = f"window names {sorted(absent)}, not fields here."
                raise StreamError(cause, place=frame.place())
            identity = sequence_id(frame.get(self.sequence)) if self.sequence else None
            if identity != current or not begun:
                if identity in begun and not (this.in_segments or self.of_videos):
                    raise scattered(frame.place(), identity)
                begun.add(identity)
                current = identity
            return identity, abs(frame.segment)

        return name

    def specs(self, given: Specs) -> Specs:
        require_fields(sorted(self.last), given, "window:")
        return {
            name: spec if name in self.last else Spec((self.length, *spec.shape), spec.dtype)
            for name, spec in given.items()
        }

    def count(self, given: int) -> int | None:
        return None if self.sequence else self.shape.count(given)


class _Unbroken:
    """The windows of one run of frames, which may arrive in several turns."""

    def __init__(
        self, name: Hashable, shape: WindowShape, whole: Placed, last: frozenset[str], meter: Meter
    ) -> None:
        self.name, self._shape, self._last, self._meter = name, shape, last, meter
        self._whole = whole
        """Away from a sequence's edges, every window lies in this part of the recent frames."""
        self._recent: deque[Sample] = deque(maxlen=shape.span)
        self._seen = self._made = 0

    def windows(self, frames: Iterator[Sample]) -> Iterator[Window]:
        shape, recent, last, whole = self._shape, self._recent, self._last, self._whole
        part, span = slice(whole.frames[0], whole.frames[-1] + 1, shape.stride), shape.span
        seen, made, needed = self._seen, self._made, shape.needs(self._made)
        for seen, frame in enumerate(frames, self._seen + 1):
            recent.append(frame)
            if seen == needed:
                if seen >= span:
                    yield Window(tuple(recent)[part], last, recent[whole.labelled])
                else:
                    yield self._window(made, seen)
                made, needed = made + 1, needed + shape.shift
        self._seen, self._made = seen, made

    def last_windows(self) -> Iterator[Window]:
        """Padded windows that reach past the run's end are known only once it has ended."""
        numbers = range(self._made, self._shape.count(self._seen))
        return (self._window(number, self._seen) for number in numbers)

    def _window(self, number: int, seen: int) -> Window:
        placed, recent = self._shape.place(number, seen), self._recent
        labelled = recent[placed.labelled - seen]
        self._meter.windows_padded += placed.padded and labelled.segment >= 0
        return Window(tuple([recent[at - seen] for at in placed.frames]), self._last, labelled)


def _in_runs(windows: Iterator[Window], run: int, this: Pass) -> Iterator[Window]:
    """Later steps count off runs from the start, and a run's windows are to share their frames."""
    waiting: defaultdict[int, list[Window]] = defaultdict(list)
    for window in windows:
        waiting[lane := this.lane_of(window)].append(window)
        if len(waiting[lane]) == run:
            yield from waiting.pop(lane)
    for rest in waiting.values():
        yield from rest
