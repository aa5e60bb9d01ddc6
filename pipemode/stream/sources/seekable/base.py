"""What `Manifest` and `Records` share."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from pipemode.errors import ConfigError, StreamError, whole
from pipemode.fields.base import Field
from pipemode.framing.records import DEFAULT_LIMITS, Limits
from pipemode.storage.aws import Clients
from pipemode.storage.large import Spool
from pipemode.storage.locations import Location, is_s3, locate
from pipemode.storage.reader import ObjectReader
from pipemode.storage.sizes import Version
from pipemode.stream.source import Seekable
from pipemode.stream.sources.arguments import checked_fields
from pipemode.stream.sources.seekable.fetching import Fetcher


class Extent(NamedTuple):
    """Bytes `start` up to `stop` of a file."""

    file: Location
    version: Version
    start: int
    stop: int


@dataclass(eq=False)
class LocatedSource(Seekable):
    location: Location
    fields: Mapping[str, Field]
    shuffle: bool = False
    seed: int = 0
    max_bad: int = 0
    limits: Limits = DEFAULT_LIMITS

    def __post_init__(self) -> None:
        self.seed, self.max_bad = whole("seed", self.seed, 0), whole("max_bad", self.max_bad, 0)
        self.fields = checked_fields(self.fields, self.location.text)
        self.reader = ObjectReader(self.location.aws)
        if self.videos:
            self.limits = replace(self.limits, collector=Spool)

    @property
    def can_pass_over(self) -> bool:
        """How many samples an expanding field holds is known only by reading it."""
        return not any(field.expands for field in self.fields.values())


def read_extents(
    reader: ObjectReader, extents: Iterable[Extent], size: int, fetcher: Fetcher
) -> Generator[bytes, None, None]:
    """The extents' bytes in order, at most `size` at a time. An empty chunk ends each."""

    def pieces(extent: Extent) -> Iterator[Extent]:
        for start in range(extent.start, extent.stop, size):
            yield extent._replace(start=start, stop=min(start + size, extent.stop))
        yield extent._replace(start=extent.stop)

    def read(piece: Extent) -> bytes:
        if not (span := range(piece.start, piece.stop)):
            return b""
        data, version = reader.read(piece.file, size, span)
        if version != piece.version:
            raise changed(piece.file)
        return data

    every = chain.from_iterable(map(pieces, extents))
    groups = fetcher.in_order(read, every, len, lambda piece: piece.file.remote)
    with closing(groups):
        yield from chain.from_iterable(groups)


def changed(file: Location) -> StreamError:
    return StreamError(f"{file!r} changed while it was being read", "leave it alone for the epoch")


def located(location: str | os.PathLike[str], session: Any) -> Location:
    """A local path is made absolute, so that the working directory may change."""
    text = os.fspath(location)
    if "://" in text and not is_s3(text):
        raise ConfigError(f"cannot read {text!r}", "give a local path or s3://bucket/key")
    if not is_s3(text):
        text = os.path.join(os.getcwd(), os.path.expanduser(text))  # noqa: PTH109, PTH111, PTH118
    return locate(text, Clients(session))
