"""Data that is listed and not declared: a folder's files, a video, lines without their labels.

Each sample has a `Provenance`, so that whoever reads it can give every frame a row.
"""

import threading
from collections.abc import Callable, Collection, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from pipemode.errors import SampleError
from pipemode.fields.base import Field
from pipemode.fields.image.stamp import read_stamp
from pipemode.framing.gzip import MAGIC, inflated
from pipemode.framing.records import DEFAULT_LIMITS
from pipemode.storage.locations import Location
from pipemode.storage.reader import ObjectReader
from pipemode.stream.position import Meter
from pipemode.stream.sample import Provenance
from pipemode.stream.source import ALONE, Encoded, Groups, HostShare
from pipemode.stream.sources.seekable.fetching import Fetcher
from pipemode.stream.sources.seekable.references import ReferringSource

Lines = Generator[Encoded, None, None]
"""Stored samples in order, whose objects are still to be fetched."""


class DataListing(NamedTuple):
    name: str
    """The sequence of samples that name none."""
    lines: Callable[[threading.Event], Lines]
    """Takes the flag that ends its waits."""
    location: Location | None = None
    """None if there is nothing to fetch."""
    packed: bool = False
    """Whether it is a pack, in the order of the manifest that it was made from."""


@dataclass(eq=False)
class ListedSource(ReferringSource):
    """A share is whole sequences, dealt in turn before anything is fetched."""

    resumable, limits = False, DEFAULT_LIMITS

    data: DataListing
    fields: Mapping[str, Field]
    is_sequence: Callable[[Mapping[str, Any]], bool]
    """Whether stored values are a sequence of their own, as a video's frames are."""
    optional: Collection[str] = ()
    expendable: Collection[str] = ()
    gzip: bool = False
    """Whether those objects that are gzip data are to be inflated."""
    max_bad: int = 0
    share: HostShare = ALONE

    def __post_init__(self) -> None:
        self._required = [name for name in self.fields if name not in self.optional]
        if self.data.location:
            self.location, self.reader = self.data.location, ObjectReader(self.data.location.aws)

    def read(self, epoch: int, stop: threading.Event, meter: Meter) -> Groups:
        with closing(self._own_lines(stop)) as lines:
            if self.data.location is None:
                yield from ([_timed(line)] for line in lines)
                return
            with closing(self._fetched(lines, Fetcher(stop, meter))) as groups:
                yield from ([_timed(fetched.sample) for fetched in group] for group in groups)

    def place(self, epoch: int, sample: Encoded, field: str = "") -> str:
        place = provenance_of(sample).place
        return f"{place}, field {field!r}" if field else place

    def _own_lines(self, stop: threading.Event) -> Lines:
        name, turn, was_apart = None, -1, False
        with closing(self.data.lines(stop)) as lines:
            for line in lines:
                own, apart = provenance_of(line), self.is_sequence(line.values)
                if own.sequence is None and apart:
                    own.sequence, name = own.source or self.data.name, None
                elif own.sequence is None:  # A bad line may have lost its sequence's name.
                    own.sequence = self.data.name if name is None or was_apart else name
                if own.names and self.follows(
                    line
                ):  # It may go on with its chapter's last episode.
                    name = own.sequence
                if own.sequence != name:
                    name, turn, own.number = own.sequence, turn + 1, own.number or 0
                own.turn, own.starts, was_apart = turn, own.starts or apart or was_apart, apart
                if self.share.takes(turn):
                    own.values, line.error = line.values, line.error or self._lack(line.values)
                    yield line

    def _lack(self, values: Mapping[str, Any]) -> SampleError | None:
        if (name := next((name for name in self._required if name not in values), None)) is None:
            return None
        present = ", ".join(f"{key!r:.80}" for key in list(values)[:20])
        return SampleError(
            f"{name!r} is missing" + (f": there is only {present}" if present else ""),
            f"each sample needs {', '.join(map(repr, self._required))}",
        )

    def _inflated(self, data: bytes) -> bytes:
        return inflated(data) if data.startswith(MAGIC) else data


def _timed(sample: Encoded) -> Encoded:
    """A frame that was written from a video says when it was shown."""
    own = provenance_of(sample)
    if not own.rate and (
        stamp := next(filter(None, map(read_stamp, sample.values.values())), None)
    ):
        own.time, own.rate = stamp.time, stamp.fps
    return sample


def provenance_of(holder: Any) -> Provenance:
    """Of a line from a `DataListing`, or of the place of a sample that was made of one."""
    return cast(Provenance, holder.provenance)
