"""Fetching the objects that samples refer to, many at once and in order."""

import os
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

from pipemode.errors import PipeModeError, SampleError
from pipemode.fields.base import Raw
from pipemode.fields.video.field import Video
from pipemode.framing.gzip import inflated
from pipemode.framing.parser import MAX_RECORD_BYTES
from pipemode.framing.records import Limits
from pipemode.storage.large import IN_MEMORY_BYTES, LargeFile, spooled
from pipemode.storage.locations import Location, Missing
from pipemode.storage.reader import ObjectReader
from pipemode.storage.sizes import Version, version_of
from pipemode.stream.position import Meter
from pipemode.stream.source import Encoded, Source
from pipemode.stream.sources.seekable.base import Extent, read_extents
from pipemode.stream.sources.seekable.fetching import Fetcher

_PIECE_BYTES = 4 << 20


class ObjectName(bytes):
    """An object's location, which stands for its bytes until they are fetched."""

    __slots__ = ()


def name_of(file: Location) -> ObjectName:
    return ObjectName(os.fsencode(file.text))


class Fetched(NamedTuple):
    line: Encoded
    """Its references hold their objects' locations."""
    sample: Encoded
    versions: list[Version | None]

    @property
    def size(self) -> int:
        return sum(map(_size, self.sample.values.values()))


class ReferringSource(Source):
    """A source whose samples start as lines, in which a value may be an `ObjectName`."""

    location: Location
    reader: ObjectReader
    limits: Limits
    gzip: bool = False
    """Whether the objects are to be inflated."""
    _stop = threading.Event()
    """Ends the latest read's downloads."""

    def _fetched(
        self, lines: Iterator[Encoded], fetcher: Fetcher
    ) -> Generator[list[Fetched], None, None]:
        self._stop = fetcher.stop
        return fetcher.in_order(self._fetch, lines, lambda found: found.size, _is_remote)

    def _fetch(self, line: Encoded) -> Fetched:
        values = dict(line.values)
        sample = Encoded(values, line.record, None, line.error, provenance=line.provenance)
        sample.bad_field, sample.clip = line.bad_field, line.clip
        found: list[Version | None] = []
        for name, file in self._objects(line).items():
            try:
                values[name], version = self._read(name, file)
                found.append(version)
            except Missing as absent:
                sample.error, sample.bad_field = missing_object(absent).at(f"field {name!r}"), name
                sample.error.__cause__ = absent
                found.append(None)
            except PipeModeError as fault:
                raise fault.at(f"{self._line_place(line)}, field {name!r}") from fault.__cause__
        return Fetched(line, sample, found)

    def _read(self, name: str, file: Location) -> tuple[Raw, Version]:
        limit = self.limits.max_record_bytes
        if isinstance(self.fields.get(name), Video) and not self.gzip:
            version = version_of(file)
            if IN_MEMORY_BYTES < version.size <= (limit or sys.maxsize):
                return self._downloaded(file, version) if file.remote else LargeFile(
                    file.text
                ), version
        data, version = self.reader.read(file, limit or MAX_RECORD_BYTES)
        return self._inflated(data) if self.gzip else data, version

    def _downloaded(self, file: Location, version: Version) -> Raw:
        whole, fetcher = Extent(file, version, 0, version.size), Fetcher(self._stop, Meter())
        with closing(read_extents(self.reader, [whole], _PIECE_BYTES, fetcher)) as pieces:
            return spooled(pieces)

    def _objects(self, line: Encoded) -> dict[str, Location]:
        return {
            name: self.location.sibling(os.fsdecode(raw))
            for name, raw in line.values.items()
            if type(raw) is ObjectName and not line.error
        }

    def _inflated(self, data: bytes) -> bytes:
        return inflated(data)

    def _line_place(self, line: Encoded) -> str:
        return self.place(0, line)


def missing_object(absent: Missing) -> SampleError:
    return SampleError(absent.cause, absent.remedy or "restore it, or correct the reference")


def _size(raw: Raw) -> int:
    if isinstance(raw, bytes):
        return len(raw)
    return raw.stat().st_size if isinstance(raw, LargeFile) else 0


def _is_remote(line: Encoded) -> bool:
    return any(type(raw) is ObjectName and raw.startswith(b"s3://") for raw in line.values.values())
