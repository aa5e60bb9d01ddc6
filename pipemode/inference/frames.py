"""The stream that a model reads, and its samples as numbered frames, with none left out."""

import re
import threading
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from pipemode.errors import SampleError
from pipemode.fields.base import Field, Spec
from pipemode.fields.renumbering import Numberings
from pipemode.inference import listing
from pipemode.inference.attributes import InputAttributes
from pipemode.inference.footage import WholePicture, footage_fields
from pipemode.inference.rate import AtLearntRate, timing
from pipemode.inference.transforms import ModelTransforms, StandIns, noting_stand_ins
from pipemode.job.saved.description import Description
from pipemode.job.saved.footage import Footage
from pipemode.listings.pack import SEGMENT
from pipemode.stream.drops import Dropped, place_of
from pipemode.stream.epochs import Epochs
from pipemode.stream.functions.outputs import conform
from pipemode.stream.plan import Plan
from pipemode.stream.position import START
from pipemode.stream.sample import Place, Sample
from pipemode.stream.sequences import scattered, sequence_id
from pipemode.stream.source import ALONE, HostShare
from pipemode.stream.sources.listed import DataListing, ListedSource, provenance_of
from pipemode.stream.step import Step

FILTERED = "a filter left it out"


class NumberedFrame(Sample):
    """One row's frame. A `skipped` one has no values."""

    __slots__ = ("between", "features", "number", "provenance", "repeat", "sequence", "skipped")

    def __init__(self, values: dict[str, Any], place: Place, skipped: str = "") -> None:
        super().__init__(values, START, 0, place)
        self.provenance, self.skipped = provenance_of(place), skipped
        self.sequence, self.number = "", 0
        self.between = False
        """Whether it falls between those that the model's rate keeps. It then has no values."""
        self.repeat = False
        """Whether it is the last frame again, to fill the model's rate. It then has no row."""
        self.features: Any = None
        """The encoder's output, once it has been asked for."""

    @property
    def time(self) -> float | None:
        """Seconds in its recording."""
        time = timing(place_of(self))[0]
        return None if time is None else round(time, 6)


class FrameReader:
    """Reads data as the model's job did, with its code in `folder`. Threads may share it."""

    def __init__(
        self, description: Description, folder: Path, *, labelled: bool, keep_labels: bool = False
    ) -> None:
        job = self._job = description.job
        fields = {name: config.build() for name, config in job.fields.items()}
        wanted = InputAttributes(job, fields, labelled=labelled, keep_labels=keep_labels)
        self.attributes, self.windowed = wanted, bool(job.window)
        self._footage = footage_fields(wanted.fields, description, gzip=wanted.gzip)
        pictures = (self._footage[name] for name in wanted.pictures if name not in job.target_names)
        first = next(pictures, self._footage[wanted.pictures[0]] if wanted.pictures else None)
        self._labelled, self._fps = labelled, getattr(first and first.field, "fps", None)
        self.learnt = Footage()
        """The rates to which frames are brought. A model that sees one frame at a time has none."""
        if first and job.window:
            self.learnt = Footage(rates=[self._fps]) if self._fps else first.learnt
        self.fields = {**wanted.fields, **self._footage}
        self._optional = wanted.fields.keys() - set(wanted.required)
        self.before, self.after = (
            ModelTransforms(job, folder, after_window=side, labelled=labelled)
            for side in (False, True)
        )
        self._examples = description.examples
        names = [*job.input_names, *(job.target_names if labelled else ())]
        self._specs = {name: description.specs[name] for name in names}
        self._frame_specs = {
            name: Spec(shape[1:] if job.window and name not in job.last_names else shape, dtype)
            for name, (shape, dtype) in self._specs.items()
        }

    def frames(
        self,
        data: DataListing,
        max_bad: int = 0,
        share: HostShare = ALONE,
        stop: threading.Event | None = None,
        classes: Numberings | None = None,
        of_labels: Numberings | None = None,
    ) -> Generator[NumberedFrame, None, None]:
        """Every frame in order, with those that are filtered out or, up to `max_bad`, bad.

        The work is done on other threads if there is a `stop` to end them, and otherwise on this.
        `classes` are what the data's class numbers stand for, and `of_labels` is the same for the
        labels that are only to be shown. Without it those are not read.
        """
        needed = {n: names for n, names in (classes or {}).items() if n not in self._optional}
        fields = self._job.matching(self.fields, {**needed, **(of_labels or {})})
        if of_labels is None:
            fields = {n: field for n, field in fields.items() if n not in self.attributes.labels}
        # A pack holds only the frames that its job's `fps` keeps.
        if every_frame := not (self._labelled or data.packed):
            fields = fields | {n: replace(f, every_frame=True) for n, f in self._footage.items()}
        # More repeats than fill a window change no row, and a clock may leap by years.
        most = self._job.window.shape.span + 1 if self._job.window and not self._labelled else None
        rate = AtLearntRate(self.learnt, self._fps if every_frame else None, most)
        first = [rate] if self.learnt.rates else []
        with closing(self._read(data, fields, max_bad, share, stop, first)) as frames:
            yield from self._numbered(_noted(frames, rate) if first else frames, data)

    def one(self, values: Mapping[str, Any], number: int) -> list[NumberedFrame]:
        """What the transforms leave of one frame, which is `number` in its sequence."""
        data, fields = listing.of_values([values], "0", number), self._fields_for(values)
        found: list[NumberedFrame] = []
        with closing(self._read(data, fields, 0, ALONE, None)) as frames:
            for frame in frames:
                found.append(frame)
                if place_of(frame).part:
                    break
        if not found or place_of(found[-1]).part:
            raise SampleError("expected one frame", "give the frames one at a time")
        return [frame for frame in found if not frame.skipped]

    def checked(self, sample: Sample, *, of_frame: bool) -> dict[str, Any]:
        """Its values, if the model can take them: those of one frame, or of a sample or window."""
        values = sample.values()
        for name, spec in (self._frame_specs if of_frame else self._specs).items():
            try:
                values[name] = conform(values[name], spec, cast=False)
            except (KeyError, ValueError) as error:
                raise SampleError(
                    f"{name!r} {'is missing' if isinstance(error, KeyError) else error}",
                    "prediction leaves out the transforms that are only for the train channel, so "
                    "the others must make the model's input" * bool(self._job.transforms),
                    place=sample.place(),
                ) from None
        return values

    def label(self, frame: NumberedFrame, name: str) -> Any:
        """That which training would have had for a target, or None if the frame does not tell."""
        # A transform may have made it from a stand-in.
        stand_ins = place_of(frame).absent - {self._job.window and self._job.window.sequence}
        known = name in frame.names() and not stand_ins and self.after.only_filter
        return frame.get(name) if known else None

    def whole_pictures(self, stored: Mapping[str, Any]) -> Generator[WholePicture, None, None]:
        """The frames of a stored sample's first picture."""
        if (name := self.attributes.pictures[0]) not in stored:
            raise SampleError(f"{name!r} is missing")
        yield from self._footage[name].whole_pictures(stored[name])

    def _read(
        self,
        data: DataListing,
        fields: Mapping[str, Field],
        max_bad: int,
        share: HostShare,
        stop: threading.Event | None,
        first: Sequence[Step] = (),
    ) -> Generator[NumberedFrame, None, None]:
        wanted, optional = self.attributes, self._optional
        expendable = optional.difference(wanted.files)
        source = ListedSource(
            data, fields, self._is_sequence, optional, expendable, wanted.gzip, max_bad, share
        )
        stand_ins = StandIns(wanted.specs, self._examples, self.before)
        steps = (stand_ins, *self.before.steps) if self.before.steps or self.after.steps else ()
        skipped: deque[NumberedFrame] = deque()
        epochs = Epochs(source, threads=bool(stop), dropped=lambda d: skipped.append(_skipped(d)))
        plan = Plan(epochs, (*first, *steps))
        try:
            with (
                noting_stand_ins(stand_ins.given),
                closing(plan.read(self._frame, 0, stop)) as kept,
            ):
                for frame in kept:
                    while skipped:
                        yield skipped.popleft()
                    yield frame
        except SampleError as error:
            raise _for_a_trained_model(error) from error.__cause__
        yield from skipped

    def _frame(self, sample: Sample) -> NumberedFrame:
        values = self.checked(sample, of_frame=True) if self.after.only_filter else sample.values()
        frame = NumberedFrame(values, place_of(sample))
        frame.segment = sample.segment
        return frame

    def _is_sequence(self, values: Mapping[str, Any]) -> bool:
        return any(f.is_sequence(values[n]) for n, f in self._footage.items() if n in values)

    def _fields_for(self, values: Mapping[str, Any]) -> Mapping[str, Field]:
        """In place of an HDF5 file, its datasets may be given by their own names."""
        fields: dict[str, Field] = {}
        for name, field in self.fields.items():
            datasets = {} if name in values else self.attributes.datasets.get(name, {})
            fields |= {key: datasets[key] for key in datasets if key in values} or {name: field}
        return fields

    def _numbered(
        self, frames: Iterable[NumberedFrame], data: DataListing
    ) -> Iterator[NumberedFrame]:
        counts: Counter[str] = Counter()
        current, last, segment, unbroken = None, None, 0, None
        for frame in frames:
            place, stored_name = place_of(frame), frame.provenance.sequence or ""
            starts = frame.provenance.starts and not place.part
            absent = bool(frame.skipped or frame.between)
            if frame.skipped and (place is last or frame.repeat):
                continue  # It was unbatched or repeated, and has a row already.
            # The stream knows of bad samples, and of where a video's frames run on from another's.
            if place is not last and not frame.repeat:
                segment += starts and place.source_frame is None
            if not absent:
                segment, unbroken = segment + (abs(frame.segment) != unbroken), abs(frame.segment)
            name = self._own_name(frame) or _tracked_name(place) or stored_name
            if absent and current and last and provenance_of(last).sequence == stored_name:
                name = _tracked_name(place) or current
            if name != current:
                named = self._job.window and self._job.window.sequence
                if name in counts and named and not (starts or place.apart):
                    raise scattered(place(), name)
                current, segment = name, segment + 1
            counts[name], last = counts[name] + (not frame.repeat), place
            frame.sequence, frame.number = name, max(0, counts[name] - 1)
            if place.source_frame is not None and self._labelled and not data.packed:
                # Counting will not do where `fps` has dropped frames, or pieces come in any order.
                counted = not self._fps and SEGMENT not in (frame.provenance.values or ())
                frame.number = frame.number if counted else place.source_frame
            frame.segment = -segment if frame.segment < 0 else segment
            yield frame

    def _own_name(self, frame: NumberedFrame) -> str | None:
        """The sequence's name, where a transform or an HDF5 file may have given it."""
        name = self._job.window and self._job.window.sequence
        if not name or name in place_of(frame).absent or name not in frame.names():
            return None
        return str(sequence_id(frame.get(name)))


def _tracked_name(place: Place) -> str | None:
    names = provenance_of(place).names
    return names(place.source_frame) if names and place.source_frame is not None else None


def _noted(frames: Iterable[NumberedFrame], rate: AtLearntRate) -> Iterator[NumberedFrame]:
    for place, same in groupby(frames, place_of):
        for frame in same:
            frame.between, frame.repeat = place in rate.between, place in rate.repeats
            if frame.between:
                frame.skipped = ""
            yield frame
        rate.between.discard(place)
        rate.repeats.discard(place)


def _skipped(dropped: Dropped) -> NumberedFrame:
    place, error = dropped.place, dropped.error
    if error is None:
        return NumberedFrame({}, place, FILTERED)
    within = error.place.removeprefix(provenance_of(place).place).removeprefix(", ")
    return NumberedFrame({}, place, error.but(place=within, remedy="").summary)


def _for_a_trained_model(error: SampleError) -> SampleError:
    """A field's advice is for the author of a job, and a model's fields cannot be changed."""
    if ", field '" in error.place and re.search(r"\b(field|crop)\b", error.remedy):
        return error.but(
            remedy="give data like that of training, or change the job and train again"
        )
    return error
