"""Stored samples into numbered frames, decoded and transformed as they were in training."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pipemode.errors import PipeModeError, SampleError
from pipemode.fields.base import Spec
from pipemode.inference.code import ModelCode
from pipemode.inference.data.attributes import Attributes
from pipemode.inference.data.decoding import Decoder, Values
from pipemode.inference.data.stored import Data, Stored
from pipemode.inference.data.transforms import Transforms, stand_in
from pipemode.job.description import Description
from pipemode.prepare.objects import in_order
from pipemode.stream.functions.outputs import conform
from pipemode.stream.position import START
from pipemode.stream.sample import Sample
from pipemode.stream.sequences import scattered, sequence_id

FILTERED = "a filter left it out"


class Frame(Sample):
    """One row's frame. A `skipped` one has no values."""

    __slots__ = ("absent", "features", "number", "part", "sequence", "skipped", "stored")

    def __init__(self, values: Values, stored: Stored, part: int, absent: frozenset[str]) -> None:
        super().__init__(values, START, 0, partial(_place, stored, part))
        self.stored, self.part = stored, part
        """What holds it, and its number among the frames there."""
        self.absent = absent
        """The values that the data did not give."""
        self.sequence, self.number, self.skipped = "", 0, ""
        self.features: Any = None
        """The encoder's output, once it has been asked for."""


@dataclass(slots=True)
class _Decoded:
    """One stored frame, on its way."""

    stored: Stored
    part: int
    name: str
    number: int
    """In the sequence of that name, before any transform."""
    starts: bool
    values: Values | SampleError
    frames: list[Frame] = field(default_factory=list)


class Preparation:
    """How a model's job makes frames. Threads may share it."""

    def __init__(self, description: Description, code: ModelCode, *, labelled: bool) -> None:
        job = self._job = description.job
        fields = {name: code.field(config) for name, config in job.fields.items()}
        self.attributes = Attributes(job, fields, labelled=labelled)
        self._decoder = Decoder(self.attributes)
        self.before, self.after = (
            Transforms(job, code, after_window=side, labelled=labelled) for side in (False, True)
        )
        self._specs, self._examples = description.specs, description.examples
        self._names = [*job.input_names, *(job.target_names if labelled else ())]

    def frames(self, data: Data, max_bad: int, *, threads: bool) -> Generator[Frame, None, None]:
        """Every frame in order, with those that are filtered out or, up to `max_bad`, bad."""

        def each(work: Callable[[Any], Any], items: Iterable[Any], parallel: bool) -> Any:
            if threads and parallel:
                return in_order(work, items, remote=data.remote and work == self._decode)
            return (work(item) for item in items)

        with (
            closing(data.samples),
            closing(each(self._decode, data.samples, bool(self.attributes.files))) as decoded,
            closing(self._expanded(decoded, data.name)) as single,
            closing(each(self._transform, single, self.before.workers > 1)) as transformed,
        ):
            yield from self._numbered(transformed, max_bad)

    def one(self, stored: Stored, number: int) -> list[Frame]:
        """The frames of a sample that must hold just one, which is `number` in its sequence."""
        rows, _ = self._decoder.decode(stored)
        found = iter(rows)
        if (values := next(found, None)) is None or next(found, None) is not None:
            raise SampleError("expected one frame", "give the frames one at a time")
        return self._frames(stored, 0, values, number)

    def checked(self, values: Values, *, of_frame: bool) -> Values:
        """`values`, if the model can take them: those of one frame, or of a sample or window."""
        for name in self._names:
            shape, dtype = self._specs[name]
            if of_frame and name not in self._job.last_names:
                shape = shape[1:]
            try:
                values[name] = conform(values[name], Spec(shape, dtype), cast=False)
            except (KeyError, ValueError) as error:
                raise SampleError(
                    f"{name!r} {'is missing' if isinstance(error, KeyError) else error}",
                    "prediction leaves out the transforms that are only for the train channel, so "
                    "the others must make the model's input" * bool(self._job.transforms),
                ) from None
        return values

    def _decode(self, stored: Stored) -> tuple[Stored, Iterable[Values | SampleError], bool]:
        try:
            return stored, *self._decoder.decode(stored)
        except SampleError as error:
            return stored, [error], False

    def _expanded(
        self, decoded: Iterable[tuple[Stored, Iterable[Values | SampleError], bool]], default: str
    ) -> Generator[_Decoded, None, None]:
        name, number, was_apart = None, 0, False
        for stored, rows, apart in decoded:
            own = stored.sequence
            if own is None and apart:
                own, name = stored.source or default, None
            elif own is None:  # A bad line may have lost its sequence's name.
                own = default if name is None or was_apart else name
            if own != name:
                name, number = own, 0
            starts, was_apart = stored.starts or apart or was_apart, apart
            for part, values in enumerate(_until_bad(rows)):
                yield _Decoded(stored, part, own, number, starts, values)
                number, starts = number + 1, False

    def _transform(self, item: _Decoded) -> _Decoded:
        try:
            if not isinstance(item.values, SampleError):
                item.frames = self._frames(item.stored, item.part, item.values, item.number)
        except PipeModeError as error:
            raise error.at(_place(item.stored, item.part)) from error.__cause__
        return item

    def _frames(self, stored: Stored, part: int, values: Values, number: int) -> list[Frame]:
        results, specs = [values], self.attributes.specs
        absent = frozenset(specs.keys() - values.keys())
        if self.before or self.after:
            values = values | {n: stand_in(specs[n], self._examples.get(n)) for n in absent}
            results = self.before.apply(values, absent, number) if self.before else [values]
        if self.after.only_filter:
            results = [self.checked(r, of_frame=self._job.window is not None) for r in results]
        return [Frame(result, stored, part, absent) for result in results]

    def _numbered(self, items: Iterable[_Decoded], max_bad: int) -> Iterator[Frame]:
        counts: Counter[str] = Counter()
        current = stored_name = None
        segment = bad = 0
        for item in items:
            failure = item.values if isinstance(item.values, SampleError) else None
            if failure and (bad := bad + 1) > max_bad:
                place = _place(item.stored, item.part)
                raise _too_many(failure.at(place), max_bad) from failure.__cause__
            segment += item.starts or bool(failure)
            for frame in item.frames or [Frame({}, item.stored, item.part, frozenset())]:
                name = self._own_name(frame) or item.name
                if not item.frames:
                    frame.skipped = failure.but(remedy="").summary if failure else FILTERED
                    name = current if current and item.name == stored_name else name
                if name != current:
                    if name in counts and self._job.window and not item.starts:
                        raise scattered(frame.place(), name)
                    current, segment = name, segment + 1
                frame.sequence, frame.number, frame.segment = name, counts[name], segment
                counts[name] += 1
                yield frame
            stored_name = item.name

    def _own_name(self, frame: Frame) -> str | None:
        """The sequence's name, where a transform or an HDF5 file may have given it."""
        name = self._job.window and self._job.window.sequence
        if not name or name in frame.absent or name not in frame.names():
            return None
        return str(sequence_id(frame.get(name)))


def _place(stored: Stored, part: int) -> str:
    return f"{stored.place}, frame {part}" if part else stored.place


def _until_bad(rows: Iterable[Values | SampleError]) -> Iterator[Values | SampleError]:
    try:
        yield from rows
    except SampleError as error:
        yield error


def _too_many(error: SampleError, limit: int) -> SampleError:
    excess = f" (this is bad sample {limit + 1}, and max_bad is {limit})" if limit else ""
    return error.but(cause=error.cause + excess)
