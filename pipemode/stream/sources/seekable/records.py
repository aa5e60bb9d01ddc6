"""`Records`: record files, or a pack, as a `Stream`, with no pipe between."""

import json
import os
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from pipemode.errors import ConfigError, StreamError
from pipemode.fields.base import Field
from pipemode.fields.renumbering import by_name
from pipemode.framing.crc import crc32c
from pipemode.framing.detect import TFRECORD
from pipemode.framing.gzip import MAX_INFLATION
from pipemode.framing.records import AUTO, Limits
from pipemode.framing.tfrecord import has_header
from pipemode.stream.decoding.shares import own_share
from pipemode.stream.position import Meter, Pass
from pipemode.stream.records.arrivals import Arrival, each, record_place
from pipemode.stream.records.assembler import Assembler
from pipemode.stream.records.examples import ExampleReader
from pipemode.stream.records.folder import file_arrivals, layout_of
from pipemode.stream.records.outline import Outline, RecordRange
from pipemode.stream.source import Encoded, Groups, SourceRequest, Unread
from pipemode.stream.sources.arguments import check_format
from pipemode.stream.sources.seekable.base import LocatedSource, located, read_extents
from pipemode.stream.sources.seekable.fetching import Fetcher
from pipemode.stream.sources.seekable.record_files import FilePart, RecordFiles
from pipemode.stream.stages.shuffle import shuffled
from pipemode.stream.stream import Stream

_TFRECORD_FRAMING = 16


@dataclass(eq=False)
class RecordSource(LocatedSource):
    record_format: str = AUTO

    def __post_init__(self) -> None:
        super().__post_init__()
        check_format(self.record_format, self.location.text)
        if self.record_format == AUTO and self.location.text.endswith(".manifest"):
            raise ConfigError(f"{self.location!r} is a manifest", "read it with pm.Manifest")
        self._files = files = RecordFiles(self.location)
        if files.index:
            self.fields = by_name(self.fields, files.index.classes)
        self._stored = files.with_segment(self.fields)
        self._layout = layout_of(files.heads(), self.fields, self.record_format)

    @property
    def holds_sequences(self) -> bool:
        return self._files.has_sequences or super().holds_sequences

    def read_share(self, request: SourceRequest, this: Pass, stop: threading.Event) -> Groups:
        files, fetcher = self._files, Fetcher(stop, this.meter)
        files.check(request, self.fields, this.peeking)
        parts = fetcher.call(RecordFiles.parts, files)
        # A pack names its sequences, so those of other shares need not be fetched.
        pieces = bool(files.index and files.index.frames)
        by_name = bool(request.window) and files.has_sequences and not pieces
        if pieces:  # By segment, so that one recording can be shared.
            parts = [part for part in parts if request.share.takes(part.rank)]
        elif by_name:
            parts = [p for p in parts if p.sequence is None or request.share.takes(p.sequence)]
        if self.shuffle:
            parts = shuffled(parts, self.seed, this.epoch)
        if self._layout == TFRECORD:
            groups = self._outlined(parts, request, this, fetcher)
        else:
            groups = self._assembled(parts, fetcher)
        if files.index:
            this.in_segments = True
            groups = files.in_segments(groups, self.fields, request.share if by_name else None)
        elif self.shuffle:
            groups = _kept_apart(groups)
        if not (by_name or pieces):
            groups = own_share(self, groups, replace(request, any_order=False), this)
        try:
            yield from groups
        except StreamError as error:
            if error.place.startswith(self.location.text):
                raise
            raise error.at(f"{self.location}, epoch {this.epoch}") from error.__cause__

    def place(self, epoch: int, sample: Encoded, field: str = "") -> str:
        return record_place(str(self.location), epoch, sample, field)

    def _arrivals(
        self, parts: list[FilePart], fetcher: Fetcher
    ) -> Generator[tuple[FilePart, Iterator[Arrival], list[bytes]], None, None]:
        """Each part with its records and, once they have begun, its first bytes."""
        total = sum(part.extent.stop - part.extent.start for part in parts)
        size = min(max(total >> 12, 1 << 20), 8 << 20)  # Larger pieces keep an outline short.
        extents = (part.extent for part in parts)
        with closing(read_extents(self.reader, extents, size, fetcher)) as chunks:
            for part in parts:
                head: list[bytes] = []
                own = _noting_head(iter(chunks.__next__, b""), head)
                arrivals = file_arrivals(part.name, own, self._layout, self.limits, part.record)
                yield part, arrivals, head

    def _assembled(self, parts: list[FilePart], fetcher: Fetcher) -> Groups:
        """Formats in which a sample may depend on what came before, as on a CSV header."""
        ranks = {part.name: part.rank for part in parts} if self.shuffle else {}
        with closing(self._arrivals(parts, fetcher)) as files:
            arrivals = chain.from_iterable(found for _, found, _ in files)
            for group in Assembler(self.fields, self.limits).samples(arrivals):
                for sample in group:
                    sample.file_rank = ranks.get(sample.file or "")
                yield group

    def _outlined(
        self, parts: list[FilePart], request: SourceRequest, this: Pass, fetcher: Fetcher
    ) -> Groups:
        """TFRecord files. What the saved outline covers is passed over, and the rest is noted."""
        noted = self._files.naming(request.sequence)
        identity = [list(self._stored), noted, request.share, request.clips_only, self.shuffle]
        identity += [(part.name, *part.extent[1:]) for part in parts]
        stamp = crc32c(json.dumps(identity).encode())
        outline = Outline(this.history, stamp, noted, this.replayed >= 0 and self.can_pass_over)
        this.unchanged = bool(outline.saved)
        reader, first, later = ExampleReader(self._stored), 0, Fetcher(this.stop, Meter())
        rest = parts
        for stretch in outline.saved:
            part, first = parts[stretch.part], stretch.part
            again = part.between(stretch.start, stretch.stop, stretch.record)
            samples = outline.samples(stretch, self._stored, partial(self._again, again, later))
            reader.of_clips |= any(sample.frame is not None for sample in samples)
            yield self._placed(samples, part)
        if outline.saved:
            left = part.between(stretch.stop, part.extent.stop, stretch.record + stretch.records)
            rest = [left, *parts[first + 1 :]]
        with closing(self._arrivals(rest, fetcher)) as files:
            for number, (part, arrivals, head) in enumerate(files, first):
                stretch = RecordRange(number, part.extent.start, part.extent.start, part.record)
                exact = True
                for arrival in arrivals:
                    samples = self._placed(each(reader.read, arrival), part)
                    outline.extend(stretch, samples, len(arrival.records))
                    # Nothing shows where a record lies in gzip data, or after a damaged one.
                    exact = exact and has_header(head[0]) and None not in arrival.records
                    if exact:
                        stretch.stop += sum(
                            len(r or b"") + _TFRECORD_FRAMING for r in arrival.records
                        )
                        stretch = outline.close(stretch)
                    yield samples
                if not exact:
                    stretch.stop = part.extent.stop
                    outline.close(stretch)

    def _again(self, part: FilePart, fetcher: Fetcher, of_clips: bool) -> Iterator[Encoded]:
        reader = ExampleReader(self._stored)
        reader.of_clips = of_clips
        for _, arrivals, _ in self._arrivals([part], fetcher):
            for arrival in arrivals:
                yield from each(reader.read, arrival)

    def _placed(self, samples: list[Encoded], part: FilePart) -> list[Encoded]:
        for sample in samples:
            sample.file, sample.file_rank = part.name, part.rank if self.shuffle else None
            if not (sample.error or isinstance(sample.values, Unread)):  # For the same checksum.
                sample.values = {name: sample.values[name] for name in self._stored}
        return samples


def _kept_apart(groups: Groups) -> Groups:
    """Shuffled files are neighbours by chance, so no window may join them."""
    file = None
    with closing(groups):
        for group in groups:
            for sample in group:
                sample.starts_segment, file = sample.file != file, sample.file
            yield group


def _noting_head(chunks: Iterator[bytes], head: list[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        head[:] = head or [chunk[:16]]
        yield chunk


class Records(Stream):
    """The samples of record files or of a pack, as their channel would give them.

    Args:
        location: A pack, a file, a folder, or the start of some files' names: local or `s3://`.
        fields: What each sample holds, as for `Channel`.
        shuffle: Whether to take the files, or a pack's segments, in a new order each epoch,
            drawn from `seed`.
        session: The boto3 session with which to read S3.

    The other arguments are those of `Channel`.
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        fields: Mapping[str, Field],
        *,
        shuffle: bool = False,
        seed: int = 0,
        record_format: str = AUTO,
        max_bad: int = 0,
        max_record_bytes: int | None = None,
        max_inflation: float = MAX_INFLATION,
        session: Any = None,
    ) -> None:
        files, limits = located(location, session), Limits(max_record_bytes, max_inflation)
        super().__init__(RecordSource(files, fields, shuffle, seed, max_bad, limits, record_format))
