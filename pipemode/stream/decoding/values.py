"""Decoding stored samples by their fields. A replay puts the work off until a value is needed."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

from pipemode.errors import MissingExtraError, PipeModeError, SampleError
from pipemode.fields.base import OpenVideo, Origin, Raw, Rows
from pipemode.listings.tracks import Track, holds_track
from pipemode.stream.decoding.videos import LineFrames
from pipemode.stream.position import Pass
from pipemode.stream.sample import Deferred, own_copy
from pipemode.stream.source import Encoded, Source, named_rows, stored_track

Task = list[Encoded]
"""Consecutive samples that are decoded together."""


class VideoLine(NamedTuple):
    frames: LineFrames
    others: dict[str, Any]
    """The values that are neither videos nor tracks."""


Values = dict[str, Any] | VideoLine
Decoded = tuple[Encoded, Values | SampleError]

_NEEDS_VIDEO = SampleError(
    "this is a track, which has a value for each frame of its line's video",
    "read the video too, with a video field that has no frames key, or Video(None)",
)


@dataclass
class SampleDecoder:
    """Threads share it."""

    source: Source
    this: Pass

    def __post_init__(self) -> None:
        self._fields = {**self.source.fields, **self.source.stand_ins}
        self.expanding = [name for name, field in self.source.fields.items() if field.expands]

    def defers(self, encoded: Encoded) -> bool:
        # How many samples an expanding field holds is known only by decoding it.
        return encoded.mark.number <= self.this.replayed and not self.expanding

    def decode(self, task: Task) -> Iterator[Decoded]:
        names, columns = list(self.source.fields), self._together(task)
        rows: list[Values | SampleError] = list(named_rows(names, columns))
        unfinished = {at for column in columns for at, value in enumerate(column) if value is None}
        skipped = set(self.this.history.skipped) if self.defers(task[0]) else ()
        for at in sorted(unfinished):
            encoded, number = task[at], task[at].mark.number
            done = (column[at] for column in columns)
            decode = partial(self._value, encoded, Origin(self.this.epoch, number))
            try:
                if encoded.error is not None:
                    raise self._located(encoded.error, encoded)
                if self.defers(encoded) and number not in skipped:
                    rows[at] = {name: Deferred(partial(decode, name)) for name in names}
                else:
                    values = self._completed(encoded, zip(names, done, strict=True), decode)
                    rows[at] = self._with_videos(encoded, values, alone=len(task) == 1)
            except SampleError as error:
                rows[at] = error
        return zip(task, rows, strict=True)

    def _with_videos(self, encoded: Encoded, values: dict[str, Any], *, alone: bool) -> Values:
        """Only a line that is `alone` in its task is decoded ahead, which bounds the memory."""
        line = self._line_frames(encoded, values) if self.expanding else None
        if line is None:
            return values
        new = encoded.mark.number > self.this.replayed and not self.this.peeking
        line.decode_short(now=new and alone and self.this.threads)
        return VideoLine(line, values)

    def _line_frames(self, encoded: Encoded, values: dict[str, Any]) -> LineFrames | None:
        """Takes out the videos and their tracks."""
        videos = {n: values.pop(n) for n in self.expanding if isinstance(values.get(n), OpenVideo)}
        tracks = {n: values.pop(n) for n in list(values) if isinstance(values[n], Track)}
        for name in () if videos else tracks:
            if name not in self.source.expendable:
                raise self._located(_NEEDS_VIDEO, encoded, name)
        if not videos:
            return None
        try:
            # A track that no field reads still says which frames are read.
            unread = (name for name in encoded.values if name not in self.source.fields)
            others = {name: stored_track(encoded.values[name]) for name in unread}
            return LineFrames(videos, tracks | {n: track for n, track in others.items() if track})
        except SampleError as error:
            raise self._located(error, encoded) from None

    def frames(
        self, encoded: Encoded, line: LineFrames, values: dict[str, Any]
    ) -> Generator[dict[str, Any] | SampleError, None, None]:
        """Each frame's values. A bad value in a track spoils only its own frames."""
        this, number = self.this, encoded.mark.number
        # A fault in a video shows only when it is decoded, and must show again in the same place.
        sound = number not in this.history.skipped
        columns = self.columns(values)
        with ExitStack() as stack:
            for name in line.videos:
                pixels = line.pixels(name, this, lambda: sound and number <= this.replayed)
                columns[name] = Rows(_named(name, stack.enter_context(closing(pixels))))
            labels = [name for name in line.tracks if name in self.source.fields]
            for name in labels:
                decode = partial(self._decoded, encoded, Origin(this.epoch, number), name)
                columns[name] = Rows(_named(name, line.labels(name, decode)))
            for row in self.rows(encoded, columns, values):
                for name in labels:
                    if isinstance(row[name], SampleError):
                        fault = row.pop(name)
                        if name not in self.source.expendable:
                            yield fault
                            break
                else:
                    yield row

    def columns(self, values: dict[str, Any]) -> dict[str, Rows]:
        """Takes out the values that hold samples. A field that expands may give a plain one too."""
        return {n: values.pop(n) for n in self.expanding if isinstance(values.get(n), Rows)}

    def rows(
        self, encoded: Encoded, columns: Mapping[str, Rows], values: Mapping[str, Any]
    ) -> Iterator[dict[str, Any]]:
        """The columns' rows side by side, each with the sample's other values."""
        for parts in zip_longest(*(self._column(encoded, *column) for column in columns.items())):
            row: dict[str, Any] = {}
            for part in parts:
                if part is None:
                    uneven = SampleError(f"{list(columns)} hold different numbers of samples.")
                    raise self._located(uneven, encoded)
                row.update(part)
            for name, value in values.items():
                row[name] = own_copy(value)
            yield row

    def _together(self, task: Task) -> list[Sequence[Any]]:
        """For each field, a value or None for each sample."""
        fields = self._fields
        if self.defers(task[0]) or any(encoded.error for encoded in task):
            return [[None] * len(task)] * len(fields)
        return [
            [None] * len(task)
            if name in self.source.optional or self._has_tracks(task, name)
            else field.decode_together([encoded.values[name] for encoded in task])
            for name, field in fields.items()
        ]

    def _has_tracks(self, task: Task, name: str) -> bool:
        return bool(self.expanding) and any(holds_track(one.values[name]) for one in task)

    def _completed(
        self, encoded: Encoded, done: Iterable[tuple[str, Any]], decode: Callable[[str], Any]
    ) -> dict[str, Any]:
        values = {}
        for name, value in done:
            try:
                if name in encoded.values or name not in self.source.optional:
                    values[name] = decode(name) if value is None else value
            except SampleError:
                if name not in self.source.expendable:
                    raise
        return values

    def _value(self, encoded: Encoded, origin: Origin, name: str) -> Any:
        field, raw = self._fields[name], encoded.values[name]
        try:
            if field.expands:
                return field.open_video(raw) or field.expand(name, raw, origin)
            track = stored_track(raw) if self.expanding else None
        except (SampleError, MissingExtraError) as error:
            raise self._located(error, encoded, name) from error.__cause__
        return track or self._decoded(encoded, origin, name, raw)

    def _decoded(self, encoded: Encoded, origin: Origin, name: str, raw: Raw) -> Any:
        try:
            return self._fields[name].decode(raw, origin)
        except (SampleError, MissingExtraError) as error:
            fault = _NEEDS_VIDEO if holds_track(raw) else error
            raise self._located(fault, encoded, name) from error.__cause__

    def _column(self, encoded: Encoded, name: str, rows: Rows) -> Iterator[Mapping[str, Any]]:
        try:
            yield from rows.rows
        except (SampleError, MissingExtraError) as error:
            raise self._located(error, encoded, name) from error.__cause__

    def _located(self, error: PipeModeError, encoded: Encoded, name: str = "") -> PipeModeError:
        if name and isinstance(error, SampleError):
            encoded.bad_field = name
            if mistake := self.source.explain(encoded, name):
                error = mistake.but(details=str(error))
        return error.at(self.source.place(self.this.epoch, encoded, name))


def _named(name: str, values: Iterable[Any]) -> Iterator[dict[str, Any]]:
    return ({name: value} for value in values)
