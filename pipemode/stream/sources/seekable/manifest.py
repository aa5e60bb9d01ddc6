"""`Manifest`: an augmented manifest and its objects as a `Stream`, with no pipe between."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any
from weakref import WeakValueDictionary

from pipemode.errors import ConfigError, SampleError, StreamError
from pipemode.fields.base import Field, Raw
from pipemode.fields.renumbering import by_name, named_fields
from pipemode.framing.crc import crc32c
from pipemode.framing.records import Limits
from pipemode.listings.classes import numberings_for
from pipemode.listings.clips import clip_attribute
from pipemode.listings.manifest import Row, as_sent, read_batches
from pipemode.listings.references import BadReference, References, is_reference
from pipemode.listings.text import TextFile
from pipemode.listings.tracks import attribute_of
from pipemode.storage.locations import Location, Missing
from pipemode.storage.sizes import Version, version_of, versions
from pipemode.stream.decoding.shares import goes_on, own_share
from pipemode.stream.position import Pass
from pipemode.stream.records.arrivals import missing
from pipemode.stream.sequences import scattered
from pipemode.stream.source import Encoded, Groups, SourceRequest, Unread, checksum
from pipemode.stream.sources.seekable.base import Extent, LocatedSource, located, read_extents
from pipemode.stream.sources.seekable.fetching import Fetcher
from pipemode.stream.sources.seekable.references import ObjectName, ReferringSource, name_of
from pipemode.stream.stages.shuffle import groups_of, shuffled
from pipemode.stream.stream import Stream

_TEXT_BYTES = 1 << 18
_GROUP = 64


@dataclass(eq=False)
class ManifestSource(ReferringSource, LocatedSource):
    """The outline is a count of lines, and a checksum of them and of their objects' versions."""

    gzip: bool = False
    objects: Location | None = None
    """The folder that relative references start from, if that is not the manifest's."""
    name: str = ""
    """What messages call it, if not by its location."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._following: dict[tuple[Raw, ...], bool] = {}
        self._held = {name: name for name in self.fields}
        self._references = References(self.objects / "." if self.objects else self.location)

    def read_share(self, request: SourceRequest, this: Pass, stop: threading.Event) -> Groups:
        fetcher = Fetcher(stop, this.meter)
        with closing(self._lines(fetcher)) as groups:
            own = own_share(self, groups, replace(request, any_order=False), this)
            lines: Iterator[Encoded] = chain.from_iterable(own)
            if self.shuffle:
                sequences = self._sequences(lines, request, this.epoch)
                lines = chain.from_iterable(shuffled(sequences, self.seed, this.epoch))
            count = stamp = 0
            if this.history.outline and this.replayed >= 0 and self.can_pass_over:
                noted, saved = map(int, this.history.outline.split())
                seen = list(islice(lines, noted))
                stamps = fetcher.call(self._stamps, seen)
                if this.replayed < len(seen) and stamps[-1] == saved:
                    this.unchanged, count = True, this.replayed + 1
                    stamp = stamps[this.replayed]
                    yield from self._passed_over(seen[:count], this)
                lines = chain(seen[count:], lines)
                del seen, stamps
            fetched = self._fetched(lines, fetcher)
            with closing(fetched):
                for group in fetched:
                    for line, _, found in group:
                        count, stamp = count + 1, _stamped(stamp, line, found)
                    this.history.outline = f"{count} {stamp}"
                    yield [sample for _, sample, _ in group]

    def place(self, epoch: int, sample: Encoded, field: str = "") -> str:
        place = f"{self.name or self.location}, epoch {epoch}, line {sample.record}"
        return f"{place}, field {field!r}" if field else place

    def follows(self, sample: Encoded) -> bool:
        """Lines are dealt and shuffled before anything is fetched, even a long track."""
        files = {n: raw for n, raw in sample.values.items() if type(raw) is ObjectName}
        if not (tracks := {name: raw for name, raw in files.items() if not is_reference(name)}):
            return super().follows(sample)
        if (key := tuple(tracks.values())) not in self._following:
            fetched = self._fetch(Encoded(dict(islice(tracks.items(), 1)), sample.record))
            self._following[key] = super().follows(fetched.sample)
        return self._following[key]

    def _lines(self, fetcher: Fetcher) -> Groups:
        version = fetcher.call(version_of, self.location)
        extent = Extent(self.location, version, 0, version.size)
        with closing(read_extents(self.reader, [extent], _TEXT_BYTES, fetcher)) as chunks:
            for numbers, rows in read_batches(TextFile(self.location), chunks=chunks):
                yield from groups_of(map(self._line, numbers, rows), _GROUP)

    def _line(self, number: int, row: Row) -> Encoded:
        line = line_of(number, row, self._held, self._references)
        line.clip = row.get(clip_attribute(row) or "")
        if not line.error and len(line.values) < len(self.fields):
            line.error = missing(self.fields, "line", "attribute", list(row))
        return line

    def _sequences(
        self, lines: Iterable[Encoded], request: SourceRequest, epoch: int
    ) -> Iterable[list[Encoded]]:
        """The runs of lines that shuffling must keep whole."""
        if self.holds_recordings:
            return self._recordings(lines, request)
        if request.sequence is None:
            if request.clips_only and request.window and request.window.span > 1:
                raise ConfigError(
                    "shuffling the lines would scatter the frames of each window",
                    "give the window a sequence that is one of the fields, or turn shuffle off",
                    place=self.name or self.location.text,
                )
            return ([line] for line in lines)
        runs: dict[Any, list[Encoded]] = {}
        current: Any = None
        for line in lines:
            identity: Any = line.values.get(request.sequence, current)
            if identity != current and identity in runs:
                raise scattered(self.place(epoch, line), identity)
            runs.setdefault(current := identity, []).append(line)
        return runs.values()

    def _recordings(self, lines: Iterable[Encoded], request: SourceRequest) -> list[list[Encoded]]:
        runs: list[list[Encoded]] = []
        for line in lines:
            name = line.values.get(request.sequence or "")
            same = (
                runs
                and name is not None
                and name == runs[-1][-1].values.get(request.sequence or "")
            )
            if not (runs and (same or goes_on(self, line, request))):
                runs.append([])
            runs[-1].append(line)
        return runs

    def _line_place(self, line: Encoded) -> str:
        return f"{self.name or self.location}, line {line.record}"

    def _stamps(self, lines: list[Encoded]) -> list[int]:
        """The outline's checksum after each line, from listings and without reading an object."""
        objects = [self._objects(line).values() for line in lines]
        try:
            found = iter(versions(list(chain.from_iterable(objects))))
        except Missing:
            return [-1]
        stamps = [0]
        for line, own in zip(lines, objects, strict=True):
            stamps.append(_stamped(stamps[-1], line, list(islice(found, len(own)))))
        return stamps[1:]

    def _passed_over(self, lines: list[Encoded], this: Pass) -> Groups:
        """When one of these is asked for, those still alive are the ones that the steps hold."""
        fetcher = Fetcher(this.stop, this.meter)
        alive: WeakValueDictionary[int, Unread] = WeakValueDictionary()
        skipped, lock = set(this.history.skipped), threading.Lock()
        started: dict[int, Future[None]] = {}

        def fill(number: int) -> None:
            if (unread := alive.get(number)) is not None:
                sample = (fetched := self._fetch(lines[number])).sample
                if sample.error:
                    place = self.place(this.epoch, sample)
                    raise StreamError(sample.error.cause, sample.error.remedy, place=place)
                unread.known = sample.values
                with lock:
                    this.meter.bytes_read += fetched.size

        def fetch(number: int, _: Unread) -> None:
            with lock:
                if number not in started:
                    started.update({n: fetcher.start(fill, n) for n in alive if n not in started})
            fetcher.wait(started[number])

        def passed(number: int, line: Encoded) -> Encoded:
            if number in skipped:
                return Encoded({}, line.record, None, SampleError("it was skipped before"))
            known = {n: v for n, v in line.values.items() if type(v) is not ObjectName}
            with lock:
                alive[number] = unread = Unread(self.fields, known, partial(fetch, number))
            return Encoded(unread, line.record, clip=line.clip)

        for group in groups_of(enumerate(lines), _GROUP):
            yield [passed(*numbered) for numbered in group]


def line_of(number: int, row: Row, held: Mapping[str, str], references: References) -> Encoded:
    """`held` names each field's attribute. A bad line keeps what it has, and so its sequence."""
    values: dict[str, Raw] = {}
    line = Encoded(values, number)
    for name, attribute in held.items():
        try:
            if attribute not in row and (attribute := attribute_of(attribute, row)) not in row:
                continue
            if is_reference(attribute):
                values[name] = name_of(references.locate(row[attribute]))
            else:
                values[name] = as_sent(row[attribute]).encode()
        except (BadReference, UnicodeError) as error:
            line.error, line.bad_field = SampleError(error, place=f"field {name!r}"), name
    return line


def _stamped(stamp: int, line: Encoded, found: list[Version | None]) -> int:
    return crc32c(repr(found).encode(), checksum(line.values, stamp))


class Manifest(Stream):
    """The samples of an augmented manifest, as its channel would give them. A loop is an epoch.

    Args:
        location: The manifest, as a local path or `s3://bucket/key`.
        fields: The attributes to read. A name that ends in `-ref` gets the object that it names.
        shuffle: Whether to take the lines in a new order each epoch, drawn from `seed`. Under a
            window it is whole sequences that move.
        max_bad: How many bad samples an epoch may skip. A missing object or attribute is one.
        max_record_bytes: The largest object: by default 2 GiB, or any size for a video.
        session: The boto3 session with which to read S3.
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        fields: Mapping[str, Field],
        *,
        shuffle: bool = False,
        seed: int = 0,
        max_bad: int = 0,
        max_record_bytes: int | None = None,
        session: Any = None,
    ) -> None:
        manifest, limits = located(location, session), Limits(max_record_bytes)
        source = ManifestSource(manifest, fields, shuffle, seed, max_bad, limits)
        manifest.size()  # A wrong path is reported here, and not at the first sample.
        source.fields = by_name(fields, numberings_for(TextFile(manifest), named_fields(fields)))
        super().__init__(source)
