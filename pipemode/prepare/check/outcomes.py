"""Reading a source through the stream, as training does, to hear what becomes of each record."""

from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pipemode.errors import SampleError
from pipemode.fields.base import Field, Origin, Spec, image_format
from pipemode.fields.image.field import Image
from pipemode.fields.image.formats import read_pictures
from pipemode.fields.image.picture import MAX_PIXELS
from pipemode.prepare.check.values import nonfinite
from pipemode.stream.drops import Dropped, place_of
from pipemode.stream.epochs import Epochs
from pipemode.stream.plan import Plan
from pipemode.stream.sample import Place, Sample
from pipemode.stream.source import Source

_LABEL_NUMBERS = 1 << 10
"""A value of more numbers, such as a mask, is not tallied."""


class ImageTraits(NamedTuple):
    height: int
    width: int
    dtype: str
    colour: bool

    def __str__(self) -> str:
        bits = "".join(filter(str.isdigit, self.dtype))
        depth = f"{bits}-bit" if self.dtype.startswith("uint") else self.dtype
        return f"{self.height}×{self.width} {depth} {'colour' if self.colour else 'grey'}"


class NotAnImage(SampleError):
    """An object that no field describes may well be something else."""


class AnyImage(Field):
    """Stands in where there is no job. It gives an image's traits, and its number of frames."""

    spec = Spec((), "json")

    def parse(self, data: bytes) -> tuple[ImageTraits, int]:
        pictures = read_pictures(data, MAX_PIXELS)
        try:
            first = next(pictures)
        except SampleError as error:
            if image_format(data):
                raise
            raise NotAnImage(error.cause, error.remedy) from error
        height, width = first.pixels.shape[:2]
        traits = ImageTraits(height, width, first.pixels.dtype.name, first.colour)
        return traits, 1 + sum(1 for _ in pictures)


@dataclass
class RecordOutcome:
    """What the stream made of one record or object, which may hold many samples."""

    place: Place
    apart: bool
    """Whether its samples are a sequence of their own."""
    runs: list[int] = field(default_factory=lambda: [0])
    """How many good samples come in a row. A bad one lies between each run and the next."""
    faults: list[tuple[str | None, SampleError]] = field(default_factory=list)
    """Each with its field, or None if the record itself is at fault."""
    images: list[tuple[str, ImageTraits]] = field(default_factory=list)
    values: dict[str, list[Any]] = field(default_factory=dict)
    segments: list[int] = field(default_factory=list)
    """For a video, the stream's segment at its first frame and at its last."""
    context: int = 0
    """The frames left out of `runs`, because they label the windows of another piece."""

    def add(
        self, sample: Sample, fields: Mapping[str, Field], kept: Collection[str | None]
    ) -> None:
        place = place_of(sample)
        if place.source_frame is not None:
            self.segments = [*(self.segments[:1] or [abs(sample.segment)]), abs(sample.segment)]
        if sample.segment < 0:
            self.context += 1
            return
        self.runs[-1] += 1
        if place.part:  # Unless they are tracks, fields that do not expand only repeat themselves.
            for name in fields.keys() & {*kept} if self.segments else ():
                if not fields[name].expands:
                    self._keep(name, sample.get(name))
            return
        for name, kind in fields.items():
            if kind.expands:
                continue
            value = sample.get(name)
            if fault := nonfinite(value, kind):
                self.faults.append((name, SampleError(fault)))
            elif isinstance(kind, AnyImage):
                traits, self.runs[-1] = value
                self.apart = self.runs[-1] > 1
                self.images.append((name, traits))
            elif isinstance(kind, Image):
                height, width = value.shape[:2]
                traits = ImageTraits(height, width, kind.dtype, kind.shape[2:] == (3,))
                self.images.append((name, traits))
            elif name in kept:
                self._keep(name, value)

    def add_bad(
        self, dropped: Dropped, fields: Mapping[str, Field], kept: Collection[str | None]
    ) -> None:
        self.runs.append(0)
        if not ((stored := dropped.stored) and dropped.error):
            return
        # A copy has no traceback, which would keep the stored bytes alive.
        self.faults.append((stored.bad_field or None, stored.error or dropped.error.but()))
        if dropped.place.part:
            return
        # The stream stops at the first bad field, but the sample still has a label and a sequence.
        for name in fields.keys() & stored.values.keys() & {*kept}:
            with suppress(SampleError):
                if not fields[name].expands:
                    self._keep(name, fields[name].decode(stored.values[name], Origin()))

    def _keep(self, name: str, value: Any) -> None:
        if isinstance(value, str) or getattr(value, "size", _LABEL_NUMBERS) < _LABEL_NUMBERS:
            self.values.setdefault(name, []).append(value)


def read_outcomes(
    source: Source, take: Callable[[RecordOutcome], None], kept: Collection[str | None] = ()
) -> None:
    """One for each record, with no pixels, and the values of the fields that are `kept`."""
    latest: RecordOutcome | None = None
    apart = any(kind.holds_sequence for kind in source.fields.values())

    def outcome_at(place: Place) -> RecordOutcome:
        nonlocal latest
        if latest is None or not (place.frame or place.part):
            if latest:
                take(latest)
            latest = RecordOutcome(place, apart or place.frame is not None)
        return latest

    def note(dropped: Dropped) -> None:
        outcome_at(dropped.place).add_bad(dropped, source.fields, kept)

    with closing(Plan(Epochs(source, dropped=note)).read(lambda sample: sample)) as samples:
        for sample in samples:
            outcome_at(place_of(sample)).add(sample, source.fields, kept)
    if latest:
        take(latest)
