"""A channel's samples as they are stored, with only what says which sample each one is."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from pipemode.errors import ConfigError, PipeModeError, SampleError
from pipemode.job.keys.schema import Job
from pipemode.listings.manifest import NumberedRows, Row, as_sent, read_batches
from pipemode.listings.pack import SEGMENT, read_index
from pipemode.listings.references import References, is_reference
from pipemode.listings.suffixes import HDF5, IMAGES, VIDEOS, suffix
from pipemode.listings.text import TextFile
from pipemode.listings.tracks import attribute_of, holds_track, read_track, track_in
from pipemode.prepare.channel_files import ChannelFiles
from pipemode.prepare.manifest.attributes import usual_sequence
from pipemode.prepare.recordings.digests import FileDigests
from pipemode.prepare.recordings.marks import (
    ALL,
    Frames,
    InlineInput,
    Marks,
    Recordings,
    StoredSample,
    labelled_frames,
    read_marks,
    written,
)
from pipemode.storage.aws import AwsError
from pipemode.storage.locations import Denied, Location, locate
from pipemode.stream.position import Meter
from pipemode.stream.source import Encoded
from pipemode.stream.sources.seekable.records import RecordSource
from pipemode.stream.sources.seekable.references import ObjectName

_OPENED = {False: (256, 256 << 20), True: (8, 16 << 20)}
"""How many files of records are looked into, and for how many bytes in all: here, and in S3."""
_RECORD_COST = 1024
"""A record takes as long to read as this many bytes."""


class SampleLister:
    """Faulty samples are passed over. It is for whoever decodes them to say what is wrong."""

    def __init__(self, job: Job) -> None:
        self._job, inputs = job, {*job.input_names}
        self._sequence = job.window.sequence if job.window else None
        # A transform may use any field to choose its part of a file.
        if job.transforms or not inputs <= job.fields.keys():
            inputs |= job.fields.keys() - {*job.label_names, self._sequence}
        self._inputs = sorted(inputs & job.fields.keys() or job.fields)
        self._whole = any(job.fields[name].type in ("video", "hdf5") for name in self._inputs)

    def of_channel(self, name: str, folder: Location) -> Iterator[StoredSample]:
        config = self._job.channels[name]
        if config.manifest:
            manifest = folder.resolve(config.manifest)
            references = References(manifest, look=False)
            for batch in read_batches(TextFile(manifest), lambda *problem: None):
                yield from self.of_rows(batch, references, {})
            return
        files = data_files(self._job, name, folder)
        for file in files:
            whole = not config.files or self._is_recording([file])
            yield StoredSample(_name(file), None, [file], is_recording=whole)
        if files and not config.files:
            most, budget = _OPENED[files[0].remote]
            opened = files[:: -(-len(files) // most)]
            for file in opened:
                yield from self.of_lines(self._records(name, file), file, budget // len(opened))

    def of_rows(
        self, batch: NumberedRows, references: References, files: Mapping[str, Location]
    ) -> Iterator[StoredSample]:
        """Of a manifest's lines. `files` has any of their references that are located already."""
        naming = self._sequence or usual_sequence(batch.rows[0])
        for line, row in zip(*batch, strict=True):
            try:
                inputs: list[Location | bytes] = []
                for name in self._inputs:
                    value = row[held := attribute_of(name, row)]
                    if is_reference(held):
                        known = isinstance(value, str) and files.get(value)
                        inputs.append(known or references.locate(value))
                    else:
                        inputs.append(as_sent(value).encode())
                frames, whole = ALL, self._is_recording(inputs)
                if whole:
                    labels = self._job.target_names
                    frames = labelled_frames(track_in(row, n, references) for n in labels)
            except (ConfigError, SampleError, KeyError, UnicodeError):
                continue
            sequence = as_sent(row[naming]) if naming in row else None
            name = sequence if sequence and not whole else _called(inputs, line)
            yield StoredSample(name, sequence, _kept(inputs), frames, whole)

    def of_lines(
        self, lines: Iterable[Encoded], data: Location, budget: int
    ) -> Iterator[StoredSample]:
        """Of records, as many as fit in `budget` bytes. Lines that name files cost nothing."""
        for line in lines:
            values = line.values
            if line.error or not (present := [name for name in self._inputs if name in values]):
                continue
            inputs = [_stored(values[name], data) for name in present]
            whole, own = self._is_recording(inputs), line.provenance
            frames = self._frames(values, data) if whole else ALL
            sequence = own.sequence if own else self._sequence_in(values)
            name = own.source if own and own.source else f"{_name(data)}, record {line.record}"
            yield StoredSample(name, sequence, _kept(inputs), frames, whole)
            if not any(isinstance(value, Location) for value in inputs):
                budget -= _RECORD_COST + sum(len(v) for v in inputs if isinstance(v, bytes))
            if budget < 0:
                return

    def _records(self, channel: str, file: Location) -> Iterator[Encoded]:
        with suppress(PipeModeError):
            source = RecordSource(file, self._job.stored_fields(channel))
            with closing(source.read(0, threading.Event(), Meter())) as groups:
                for group in groups:
                    yield from group

    def _sequence_in(self, values: Mapping[str, Any]) -> str | None:
        if isinstance(segment := values.get(SEGMENT), bytes):
            return segment.partition(b":")[2].decode(errors="replace") or None
        found = values.get(self._sequence or "")
        return None if found is None else _plain(found).decode(errors="replace")

    def _frames(self, values: Mapping[str, Any], data: Location) -> Frames:
        labels = [_stored(values[name], data) for name in self._job.target_names if name in values]
        with suppress(ConfigError, SampleError):
            held = (value.read() if isinstance(value, Location) else value for value in labels)
            return labelled_frames(map(read_track, held))
        return ALL

    def _is_recording(self, inputs: Iterable[Location | bytes]) -> bool:
        """A model of videos may be given frames, and one of frames a video."""
        kinds = {suffix(value.text) for value in inputs if not isinstance(value, bytes)}
        if kinds and kinds <= IMAGES:
            return False
        return self._whole or not (kinds.isdisjoint(VIDEOS) and kinds.isdisjoint(HDF5))


def marks_for_pack(manifest: TextFile, video: str, labels: Sequence[str]) -> str:
    """What the index keeps of a manifest of videos with tracks, whose pieces will not show it."""
    references = References(manifest.location)

    def sample(row: Row) -> StoredSample:
        frames = labelled_frames(track_in(row, name, references) for name in labels)
        return StoredSample("", None, [references.locate(row[video])], frames, is_recording=True)

    samples = (sample(row) for batch in read_batches(manifest) for row in batch.rows)
    return written(Recordings(samples, FileDigests(), windows=False).marks)


def packed_marks(data: Location) -> Marks:
    """Empty unless `data` is a pack that has them."""
    with suppress(ConfigError):
        return read_marks(read_index(data).recordings)
    return {}


def data_files(job: Job, channel: str, folder: Location) -> list[Location]:
    """Those of a channel that is no manifest. It has none if its location is at fault."""
    try:
        files = ChannelFiles(job.channels[channel], folder)
        return [files.folder / path for path in files.data()]
    except (Denied, AwsError):
        raise
    except ConfigError:
        return []


def _stored(raw: Any, data: Location) -> Location | bytes:
    if isinstance(raw, ObjectName | Path):
        return locate(os.fsdecode(raw), data.aws)
    return raw if isinstance(raw, Location) else _plain(raw)


def _plain(raw: Any) -> bytes:
    if isinstance(raw, np.ndarray):
        return as_sent(raw.tolist()).encode()
    return b"".join(raw) if isinstance(raw, list) else bytes(raw)


def _kept(inputs: list[Location | bytes]) -> list[Location | InlineInput]:
    """A video is the same whichever of its frames the line's tracks choose."""
    if len(inputs) > 1:
        inputs = [
            v
            for v in inputs
            if not (holds_track(v) or (isinstance(v, Location) and suffix(v.text) == "track"))
        ]
    return [InlineInput.of(value) if isinstance(value, bytes) else value for value in inputs]


def _called(inputs: Iterable[Location | bytes], line: int) -> str:
    for value in inputs:
        if not isinstance(value, bytes):
            return f"{_name(value)} (line {line})"
    return f"line {line}"


def _name(file: Location) -> str:
    return file.text.rpartition("/")[2]
