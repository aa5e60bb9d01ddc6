"""A model with the preparation that its job gave it: from data to rows, or to scored windows."""

import os
from collections import deque
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import chain, groupby, tee
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pipemode.errors import ConfigError, SampleError
from pipemode.fields.renumbering import Numberings
from pipemode.fields.video.lists import in_lists
from pipemode.inference import listing
from pipemode.inference.frames import FrameReader, NumberedFrame
from pipemode.inference.model import Arrays, Model
from pipemode.inference.runner import ModelRunner, Prediction
from pipemode.inference.targets import SKIPPED, HeldRow, Row, targets_of, time_column
from pipemode.job.classes import class_fields
from pipemode.listings.classes import numberings_for, pack_numberings
from pipemode.listings.manifest import as_sent
from pipemode.listings.pack import INDEX
from pipemode.listings.text import TextFile
from pipemode.listings.window_shape import WindowShape
from pipemode.stream.cache.lasting import LastingCache
from pipemode.stream.drops import place_of
from pipemode.stream.source import ALONE, HostShare
from pipemode.stream.sources.listed import DataListing
from pipemode.stream.sources.seekable.base import located
from pipemode.stream.stream import Stream, plan_of
from pipemode.stream.threads import Ahead, Stop

T = TypeVar("T")

Named = str | os.PathLike[str]
_Answered = tuple[NumberedFrame, list[tuple[Prediction, Prediction | None]]]
"""A frame has no answer if it was left out, and several if a transform made more windows."""


class Scored(NamedTuple):
    """One of the windows that training would make, or a sample of a job that has none."""

    sequence: str
    frame: int
    """The labelled frame's number in its sequence."""
    source: str | None
    truth: Arrays
    outputs: Arrays
    """As the model gave them. `Pipeline.targets` says what they mean."""
    last: NumberedFrame
    """Its last frame, whose `get(name)` gives an input's pixels."""
    labelled: NumberedFrame


class Pipeline:
    """Threads may share it."""

    def __init__(
        self,
        model: Named,
        job: Named | None = None,
        *,
        trust: bool = False,
        keep_labels: bool = False,
        cache: LastingCache | None = None,
    ) -> None:
        """With `keep_labels`, the frames of `frames_and_rows` hold any labels that they have.

        `scored` asks `cache` for features. Give it only with a run's own model.
        """
        self._cache = cache
        self.model = Model(located(model, None), job, trust=trust)
        self.description, self.job = self.model.description, self.model.job
        self.targets = targets_of(self.description, self.model.outputs)
        self.reader = FrameReader(
            self.description, self.model.code, labelled=False, keep_labels=keep_labels
        )
        self.attributes = self.reader.attributes
        self.runner = ModelRunner(self.model, self.reader)
        self.shape = self.job.window.shape if self.job.window else WindowShape()
        self.ragged = any(None in spec.shape for spec in self.model.outputs.values())
        """Whether two outputs for one target may differ in shape."""

    def rows(self, data: Named, max_bad: int | None = None) -> Generator[Row, None, None]:
        """A row for each frame. `max_bad` is by default the largest of the job's channels."""
        with closing(self.frames_and_rows(data, ALONE, max_bad)) as pairs:
            yield from (row for _, row in pairs)

    def numbered_rows(
        self, data: Named, share: HostShare, max_bad: int | None = None
    ) -> Generator[tuple[int, Row], None, None]:
        """The rows of a share of the sequences, each after the number of its sequence."""
        with closing(self.frames_and_rows(data, share, max_bad)) as pairs:
            yield from ((frame.provenance.turn, row) for frame, row in pairs)

    def frames_and_rows(
        self, data: Named, share: HostShare, max_bad: int | None
    ) -> Generator[tuple[NumberedFrame, Row], None, None]:
        listed = listing.of_path(data, self.attributes)
        # The model has a thread of its own, so that it need not wait while rows are written.
        with (
            self._read(listed, self.reader, max_bad, share, stop := Stop()) as frames,
            self._ahead(self._rows(frames), stop, "pipemode-model") as rows,
        ):
            yield from rows

    def sequence_rows(
        self, samples: Iterable[Mapping[str, Any]], name: str = "0", fps: float | None = None
    ) -> Iterator[Row]:
        """For one sequence in memory. No value is ever taken for a path."""
        return self._rows_here(listing.of_values(map(self.as_stored, samples), name, fps=fps))

    def video_rows(self, video: Path) -> Iterator[Row]:
        """For one video, which may be given to a model of images too."""
        return self._rows_here(listing.of_video(video, self.attributes))

    def scored(
        self,
        data: Named | Stream,
        max_bad: int | None = None,
        skipped: Callable[[NumberedFrame], None] = lambda frame: None,
        each_row: Callable[[Scored | None], None] | None = None,
    ) -> Generator[Scored, None, None]:
        """Of a stream only the source is read, since the model's own transforms are applied.

        `max_bad` is by default a stream's own, or else 0. `skipped` is told of each frame that is
        bad or filtered out. `each_row` is told of the answer that `rows` has for each frame, or of
        None, since training's windows may pass some frames by.
        """
        reader, runner = self._labelled
        if isinstance(data, Stream):
            source = plan_of(data).epochs.source
            listed = listing.of_source(source, reader.attributes)
            max_bad = source.max_bad if max_bad is None else max_bad
        else:
            listed = listing.of_path(data, reader.attributes)
        with self._read(listed, reader, max_bad or 0, ALONE, Stop()) as frames:
            if each_row is None:
                yield from map(self._scored, runner.over(_kept(frames, skipped), self.shape))
                return

            def told() -> Iterator[_Answered]:
                for frame, answers in self._with_answers(frames, runner):
                    if not frame.between:
                        each_row(self._scored(*answers[0]) if answers else None)
                    yield from ((kept, answers) for kept in _kept([frame], skipped))

            if not self.job.window or (self.shape.pad and self.shape.shift == 1):
                windows = (answer for _, answers in told() for answer, _ in answers)
                yield from map(self._scored, windows)
            else:
                yield from map(self._scored, runner.over((f for f, _ in told()), self.shape))

    def cells(self, answer: Prediction | None, of_frames: Prediction | None = None) -> Row:
        """The targets' part of a row. A target for every frame is read at a window's last."""
        row: Row = {}
        for name, target in self.targets.items():
            if answer is None:
                row |= dict.fromkeys(target.columns)
            elif target.per_frame:
                row |= target.cells((of_frames or answer).outputs[name][-1, ...])
            else:
                row |= target.cells(answer.outputs[name])
        return row

    def naming(self, frame: NumberedFrame) -> Row:
        """The part of a row that says which frame it is about."""
        row: Row = {"sequence": frame.sequence, "frame": frame.number}
        if frame.time is not None or place_of(frame).source_frame is not None:
            row[time_column(self.targets)] = frame.time
        return row | {"source": frame.provenance.source}

    def as_stored(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        """Values from a program, as fields take them. The caller's arrays are copied."""
        if not isinstance(sample, Mapping):
            raise SampleError(
                f"expected a frame's inputs by name, found {type(sample).__name__}",
                f"give a dict with {', '.join(map(repr, self.attributes.required))}",
            )
        return {name: _as_stored(name, value) for name, value in sample.items()}

    def _scored(self, answer: Prediction, of_frames: Prediction | None = None) -> Scored:
        frame, ending = answer.frame, of_frames or answer
        own = {n: ending if target.per_frame else answer for n, target in self.targets.items()}
        truth = {name: each.given.get(name) for name, each in own.items()}
        outputs = {name: each.outputs[name] for name, each in own.items()}
        source = frame.provenance.source
        return Scored(frame.sequence, frame.number, source, truth, outputs, answer.last, frame)

    @cached_property
    def _labelled(self) -> tuple[FrameReader, ModelRunner]:
        reader = FrameReader(self.description, self.model.code, labelled=True)
        return reader, ModelRunner(self.model, reader, self._cache)

    def _read(
        self,
        data: DataListing,
        reader: FrameReader,
        max_bad: int | None,
        share: HostShare,
        stop: Stop,
    ) -> AbstractContextManager[Iterator[NumberedFrame]]:
        """Frames are prepared on other threads, a batch ahead of the model."""
        if max_bad is None:
            max_bad = max(channel.max_bad for channel in self.job.channels.values())
        classes = self._classes(data, reader.attributes.required)
        of_labels = self._label_classes(data, reader)
        frames = reader.frames(data, max_bad, share, stop, classes, of_labels)
        return self._ahead(frames, stop, "pipemode-predict")

    @contextmanager
    def _ahead(
        self, items: Generator[T, None, None], stop: Stop, name: str
    ) -> Iterator[Iterator[T]]:
        def batches() -> Generator[list[T], None, None]:
            with closing(items):
                yield from in_lists(items, self.runner.at_once)

        with closing(Ahead(batches(), 1, stop, name)) as ahead:
            yield chain.from_iterable(ahead)

    def _label_classes(self, data: DataListing, reader: FrameReader) -> Numberings | None:
        """Of labels that are only shown. None if they are not the model's, which stops nothing."""
        labels = {name: reader.fields[name] for name in reader.attributes.labels}
        try:
            found = self._classes(data, labels)
            self.job.matching(labels, found)
        except ConfigError:
            return None
        return {name: found[name] for name in labels if name in found}

    def _classes(self, data: DataListing, among: Container[str]) -> Numberings:
        """What the data's class numbers stand for. Only the test channel has no location."""
        if data.location is None:
            return self.job.channels["test"].classes if "test" in self.job.channels else {}
        fields = class_fields(self.job, among)
        if fields and (data.location / INDEX).exists():
            return pack_numberings(data.location)
        if fields and data.location.exists() and listing.is_manifest(data.location):
            return numberings_for(TextFile(data.location), fields)
        return {}

    def _rows_here(self, data: DataListing) -> Iterator[Row]:
        with closing(self.reader.frames(data)) as frames:
            yield from (row for _, row in self._rows(frames))

    def _rows(
        self, frames: Iterable[NumberedFrame]
    ) -> Generator[tuple[NumberedFrame, Row], None, None]:
        answered = (
            (frame, cells)
            for frame, answers in self._with_answers(frames, self.runner)
            for cells in [self.cells(*pair) for pair in answers] or [self.cells(None)]
        )
        latest: Row = {}
        for frame, cells in answered:
            if frame.between:
                latest = deepcopy(latest)
            else:
                latest = cells | {SKIPPED: frame.skipped} if frame.skipped else cells
            if not frame.repeat:
                row = self.naming(frame) | latest
                yield frame, HeldRow(row) if frame.between else row

    def _with_answers(
        self, frames: Iterable[NumberedFrame], runner: ModelRunner
    ) -> Iterator[_Answered]:
        waiting: deque[NumberedFrame] = deque()

        def kept() -> Iterator[NumberedFrame]:
            for frame in frames:
                waiting.append(frame)
                if not (frame.skipped or frame.between):
                    yield frame

        for frame, answers in groupby(self._answers(kept(), runner), lambda pair: pair[0].frame):
            while (earlier := waiting.popleft()) is not frame:
                yield earlier, []
            yield frame, list(answers)
        yield from ((frame, []) for frame in waiting)

    def _answers(
        self, frames: Iterator[NumberedFrame], runner: ModelRunner
    ) -> Iterator[tuple[Prediction, Prediction | None]]:
        """Every frame is the labelled one of a window, and the last of one if a target needs it."""
        shape = replace(self.shape, shift=1, pad=True)
        if not (shape.offset and any(target.per_frame for target in self.targets.values())):
            return ((answer, None) for answer in runner.over(frames, shape))
        these, those = tee(frames)
        ending = runner.over(those, replace(shape, offset=0))
        return zip(runner.over(these, shape), ending, strict=True)


def _kept(
    frames: Iterable[NumberedFrame], skipped: Callable[[NumberedFrame], None]
) -> Iterator[NumberedFrame]:
    for frame in frames:
        if frame.skipped:
            skipped(frame)
        elif not frame.between:
            yield frame


def _as_stored(name: str, value: Any) -> Any:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    arraylike = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    try:
        if arraylike and (array := np.array(value)).dtype.kind in "biuf":
            return array
        return as_sent(value.tolist() if isinstance(value, np.ndarray) else value).encode()
    except (TypeError, ValueError, RecursionError):
        raise SampleError(
            f"expected bytes, text, numbers or an array, found {type(value).__name__}",
            place=f"field {name!r:.80}",
        ) from None
