"""Windows over consecutive frames."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

from pipemode.errors import StreamError
from pipemode.fields.base import Spec
from pipemode.listings.window_shape import WindowShape
from pipemode.stream.position import Pass
from pipemode.stream.sample import Sample, Window
from pipemode.stream.sequences import scattered, sequence_id
from pipemode.stream.step import Specs, Step, require_fields


@dataclass(frozen=True)
class Windowing(Step):
    """The windows that `tf.data` would make of each unbroken run of one sequence's frames."""

    name, saved = "window", ("length", "shift", "stride", "sequence", "offset_and_pad")

    length: int
    shift: int
    stride: int
    sequence: str | None
    last: frozenset[str]
    """The fields that keep only the labelled frame's value."""
    offset: int = 0
    pad: bool = False

    @property
    def shape(self) -> WindowShape:
        return WindowShape(self.length, self.shift, self.stride, self.offset, self.pad)

    @property
    def offset_and_pad(self) -> list[int] | None:
        """None for the defaults, which is how a state that lacks the key reads."""
        return [self.offset, self.pad] if self.offset or self.pad else None

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Window]:
        shape, span = self.shape, self.shape.span
        recent: deque[Sample] = deque(maxlen=span)
        whole = replace(shape, pad=False).place(0, span)
        steps = whole.frames[0], whole.frames[-1] + 1, shape.stride

        def newest_window() -> Window:
            """Away from a sequence's edges, every window lies in the same part of `recent`."""
            return Window(tuple(islice(recent, *steps)), self.last, recent[whole.labelled])

        def window(number: int, seen: int) -> Window:
            placed = shape.place(number, seen)
            this.meter.windows_padded += placed.padded
            frames = tuple([recent[at - seen] for at in placed.frames])
            return Window(frames, self.last, recent[placed.labelled - seen])

        for _, run in groupby(elements, self._run_namer(this)):
            made, needed = 0, shape.needs(0)
            for seen, frame in enumerate(run, 1):
                recent.append(frame)
                if seen == needed:
                    yield newest_window() if seen >= span else window(made, seen)
                    made, needed = made + 1, needed + shape.shift
            # Padded windows that reach past the run's end are known only once it has ended.
            yield from (window(number, seen) for number in range(made, shape.count(seen)))

    def _run_namer(self, this: Pass) -> Callable[[Sample], Hashable]:
        """A function whose result changes wherever no window may cross."""
        begun: set[Hashable] = set()
        current: Hashable = None

        def name(frame: Sample) -> Hashable:
            nonlocal current
            if not begun and (absent := self.last - {*frame.names()}):
                cause = f"window names {sorted(absent)}, not fields here."
                raise StreamError(cause, place=frame.place())
            identity = sequence_id(frame.get(self.sequence)) if self.sequence else None
            if identity != current or not begun:
                if identity in begun and not this.in_segments:
                    raise scattered(frame.place(), identity)
                begun.add(identity)
                current = identity
            return identity, frame.segment

        return name

    def specs(self, given: Specs) -> Specs:
        require_fields(sorted(self.last), given, "window:")
        return {
            name: spec if name in self.last else Spec((self.length, *spec.shape), spec.dtype)
            for name, spec in given.items()
        }

    def count(self, given: int) -> int | None:
        return None if self.sequence else self.shape.count(given)
