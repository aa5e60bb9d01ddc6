"""What a `Stream` reads from: something that yields undecoded samples, an epoch at a time."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from pipemode.errors import SampleError
from pipemode.fields.base import Field, Raw, Spec
from pipemode.fields.video.field import Video
from pipemode.framing.crc import crc32c
from pipemode.listings.tracks import Track, read_track
from pipemode.listings.window_shape import WindowShape
from pipemode.storage.large import LargeFile
from pipemode.stream.position import START, Meter, Pass
from pipemode.stream.sample import Mark, Provenance
from pipemode.stream.sequences import sequence_id


@dataclass(slots=True)
class Encoded:
    """One sample as it is stored."""

    values: Mapping[str, Raw]
    record: int
    """The number of its first record in the epoch."""
    file: str | None = None
    error: SampleError | None = None
    """Set when reading already showed the sample to be bad. The message leaves out the place."""
    frame: int | None = None
    """Its number in its record, if that holds a clip: a sequence that no window enters or leaves.

    A record's frames always come in one group.
    """
    starts_segment: bool = False
    """Whether no window may reach back from it to the sample before."""
    file_rank: int | None = None
    """Where files are shuffled, its file's number before that. Shares go by it, and so stay put."""
    provenance: Provenance | None = None
    bad_field: str = ""
    """The field that made it a bad sample, once one has."""
    clip: Hashable = None
    """The clip that its line names, whether or not a field reads that."""
    mark: Mark = START
    """Is set when a pass reaches it."""


class Unread(Mapping[str, Raw]):
    """The values of a sample that a resume passed over. Asking for one not `known` fetches them."""

    def __init__(
        self, names: Collection[str], known: Mapping[str, Raw], fetch: Callable[["Unread"], None]
    ) -> None:
        self.known = known
        self.names, self._fetch = names, fetch

    def __getitem__(self, name: str) -> Raw:
        if name not in self.known:
            self._fetch(self)
        return self.known[name]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class HostShare(NamedTuple):
    """Host number `host` of `hosts`."""

    host: int = 0
    hosts: int = 1

    def takes(self, turn: int) -> bool:
        return turn % self.hosts == self.host

    def part(self, inner: "HostShare") -> "HostShare":
        return HostShare(self.host + self.hosts * inner.host, self.hosts * inner.hosts)


ALONE = HostShare()


@dataclass(frozen=True)
class SourceRequest:
    """What a stream's steps ask of its source."""

    share: HostShare = ALONE
    any_order: bool = False
    """Whether the readers of the other shares may see the data in another order."""
    window: WindowShape | None = None
    sequence: str | None = None
    """The stored field that names the window's sequences."""
    reshaped: bool = False
    """Whether samples are dropped or added on their way to the window."""
    clips_only: bool = False
    """Whether there is a window, and nothing stored but a clip could show where sequences end."""
    at_clips: bool = False
    """Whether the window names no sequence, and so is to stop where the stored clip changes."""
    mixes: bool = False
    """Whether videos' frames are to be shuffled, so that several may be read side by side."""


Groups = Generator[list[Encoded], None, None]
"""One epoch's samples in order, in whatever groups they arrive."""


def named_rows(names: Iterable[str], columns: Iterable[Iterable[Any]]) -> Iterator[dict[str, Any]]:
    """Each sample's values, from a column for each name, with no loop in Python."""
    return map(dict, map(zip, repeat(names), zip(*columns, strict=True)))


def by_record(group: Iterable[Encoded]) -> list[list[Encoded]]:
    """Each clip's frames together, and every other sample alone."""
    records: list[list[Encoded]] = []
    for sample in group:
        if sample.frame:
            records[-1].append(sample)
        else:
            records.append([sample])
    return records


def cut_at_clips(groups: Groups, field: str | None) -> Groups:
    """A new segment starts with each clip. A bad sample that has lost its clip starts none."""
    current = None
    with closing(groups):
        for group in groups:
            for sample in group:
                if (clip := sample.clip) is None and field and field in sample.values:
                    clip = sequence_id(sample.values[field])
                if clip is not None and clip != current:
                    sample.starts_segment, current = True, clip
            yield group


def checksum(values: Mapping[str, Raw], digest: int = 0) -> int:
    for raw in values.values():
        if isinstance(raw, bytes):
            digest = crc32c(raw, digest)
        elif isinstance(raw, list):
            digest = crc32c(b"".join(raw), digest)
        elif isinstance(raw, LargeFile):
            for chunk in raw.chunks():
                digest = crc32c(chunk, digest)
        else:  # A file counts by name alone, so that its folder can move.
            data = bytes(Path(raw.name)) if isinstance(raw, Path) else raw.tobytes()
            digest = crc32c(data, digest)
    return digest


def scratch_bytes(sample: Encoded) -> int:
    """How much temporary disk its values take."""
    values = () if isinstance(sample.values, Unread) else sample.values.values()
    return sum(raw.scratch_bytes for raw in values if isinstance(raw, LargeFile))


def stored_track(raw: Raw) -> Track | None:
    if isinstance(raw, LargeFile) and next(raw.chunks(), b"").lstrip().startswith(b"{"):
        raw = raw.read_bytes()
    return read_track(raw)


class Source(ABC):
    """Undecoded samples, and the fields that decode them."""

    fields: Mapping[str, Field]
    stand_ins: Mapping[str, Field] = {}
    """These decode in the place of the `fields` of the same names, with the same results."""
    max_bad: int = 0
    rereadable = False
    """Whether an epoch can be opened again at no cost, as files can and pipes cannot."""
    resumable = True
    """If not, no checksum is kept, and its values may be anything that its fields take."""
    optional: Collection[str] = ()
    """The fields that a sample may lack."""
    expendable: Collection[str] = ()
    """Those of them that are left out of a sample, and do not spoil it, if they are bad."""

    @property
    def specs(self) -> dict[str, Spec]:
        return {k: v for name, field in self.fields.items() for k, v in field.specs(name).items()}

    @property
    def holds_sequences(self) -> bool:
        """Whether what is stored shows where sequences end, with no field to name them."""
        return any(field.holds_sequence for field in self.fields.values())

    @property
    def videos(self) -> dict[str, Video]:
        """The fields that read a file in parts, so that it may be larger than memory."""
        return {name: field for name, field in self.fields.items() if isinstance(field, Video)}

    @property
    def holds_recordings(self) -> bool:
        """Whether a stored sample is a video, of which each frame becomes a sample."""
        return any(field.holds_sequence for field in self.videos.values())

    def follows(self, sample: Encoded) -> bool:
        """Whether its tracks say that it goes on from the sample before, as a chapter does."""
        with suppress(SampleError):  # Decoding it will say what is wrong.
            for name in sample.values.keys() - self.videos.keys():
                if track := stored_track(sample.values[name]):
                    return bool(track.timeline.part and track.timeline.part.follows)
        return False

    @abstractmethod
    def read(self, epoch: int, stop: threading.Event, meter: Meter) -> Groups:
        """Yield one epoch.

        This runs on a reader thread. Every wait raises `Stopped` soon after `stop` is set, and
        closing the generator releases what it holds. `epoch` is the training epoch, which need
        not be the FIFO's number.
        """

    @abstractmethod
    def place(self, epoch: int, sample: Encoded, field: str = "") -> str:
        """Where a sample is, for messages: "channel 'train', epoch 0, record 6, field 'x'"."""

    def explain(self, sample: Encoded, field: str) -> SampleError | None:
        """The likely cause when `field` does not decode, if the whole sample reveals one."""
        return None

    def length(self) -> int | None:
        """The number of decoded samples in an epoch, where that is known without reading it."""
        return None

    def state(self) -> dict[str, Any]:
        """What a saved position must hold of the source, which `restore` gets back."""
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:
        return


class Seekable(Source):
    """A source that can leave unread what belongs to other shares, or was consumed before."""

    rereadable = True

    @abstractmethod
    def read_share(self, request: SourceRequest, this: Pass, stop: threading.Event) -> Groups:
        """As `read`, for one share. It keeps `this.history.outline` at or past what it has yielded.

        If the outline that it finds there still fits the data, it sets `this.unchanged`, and may
        yield `Unread` values.
        """

    def read(self, epoch: int, stop: threading.Event, meter: Meter) -> Groups:
        return self.read_share(SourceRequest(), Pass(epoch, stop, meter, peeking=True), stop)
