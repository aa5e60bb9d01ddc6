"""The sizes and rates of a job's training footage, which its model is to record.

A pipe shows the trainer one sample at a time, so the launcher looks at recordings from all through
the data. What it cannot read is passed over: it is for the run to say what is wrong.
"""

import io
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar

from pipemode.errors import PipeModeError
from pipemode.fields.image.field import Image
from pipemode.fields.image.size import picture_size
from pipemode.fields.image.stamp import Stamp, read_stamp
from pipemode.fields.video.field import Video
from pipemode.framing.gzip import MAGIC, inflated
from pipemode.inference.evaluation.thinned import Thinned
from pipemode.job.keys.schema import Job
from pipemode.job.saved.footage import Footage, FrameSize
from pipemode.launch.lines import FIRST_FRAMES, MOST_RECORDINGS, JobManifest
from pipemode.listings.references import References, is_reference
from pipemode.listings.tracks import read_track, track_in
from pipemode.prepare.channel_files import ChannelFiles
from pipemode.prepare.objects import in_order
from pipemode.storage.locations import Location
from pipemode.stream.position import Meter
from pipemode.stream.sources.seekable.records import RecordSource

T = TypeVar("T")

_MOST_RECORD_FILES = 16
_MOST_BYTES = 4 << 20
"""A longer video is judged by its header."""
_RECORD_BYTES = 2 << 20
_MOST_SIZES = 8
"""Pictures of more sizes than this come from no fixed cameras, so a size means nothing."""


class _FirstFrames(NamedTuple):
    start: Sequence[Location | bytes]
    """A video, or its first few frames."""
    fps: float | None = None
    """The rate at which its tracks have it read."""


class _Ranges(io.RawIOBase):
    """A file of which only what is read is fetched."""

    def __init__(self, file: Location) -> None:
        self._file, self._size, self._at = file, file.size(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = (0, self._at, self._size)[whence] + offset
        return self._at

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._at)
        data = self._file.piece(self._at, length) if length > 0 else b""
        buffer[: len(data)], self._at = data, self._at + len(data)
        return len(data)


def training_footage(
    job: Job, folder: Location, manifests: Mapping[str, JobManifest]
) -> dict[str, Footage]:
    """For each field of images or videos."""
    found, config = {}, job.channels["train"]
    for name, field in job.stored_fields("train").items():
        if not isinstance(field, Image | Video):
            continue
        with suppress(PipeModeError):
            if config.manifest:
                recordings = list(_in_manifest(job, name, manifests["train"]))
            else:
                files = ChannelFiles(config, folder)
                paths = (files.folder / path for path in files.data())
                if config.files:
                    recordings = [_FirstFrames([file]) for file in _spread(paths, MOST_RECORDINGS)]
                else:
                    shards = _spread(paths, _MOST_RECORD_FILES)
                    recordings = _spread(_in_records(job, name, shards), MOST_RECORDINGS)
            remote = any(getattr(one.start[0], "remote", False) for one in recordings)
            seen = in_order(partial(_measured, field), recordings, remote=remote)
            found[name] = _commonest(list(filter(None, seen)))
    return found


def _in_manifest(job: Job, name: str, manifest: JobManifest) -> Iterator[_FirstFrames]:
    manifest.read()
    references = References(manifest.location)
    for lines in manifest.starts[name].items if is_reference(name) else ():
        with suppress(PipeModeError):
            others = (key for key in job.fields if not is_reference(key))
            track = next(
                filter(None, (track_in(lines[0], key, references) for key in others)), None
            )
            files = [references.locate(line.get(name)) for line in lines]
            yield _FirstFrames(files, track.timeline.fps if track else None)


def _in_records(job: Job, name: str, files: Iterable[Location]) -> Iterator[_FirstFrames]:
    """From the start of each file. A recording gains its frames after it has been yielded."""
    stills = job.fields[name].type == "image"
    for file in files:
        source, size = RecordSource(file, job.stored_fields("train")), 0
        start: list[bytes] = []
        with closing(source.read(0, threading.Event(), Meter())) as groups:
            for sample in chain.from_iterable(groups):
                if sample.error or not isinstance(raw := sample.values[name], bytes):
                    break
                if len(start) >= FIRST_FRAMES or not start:
                    track = next(filter(None, map(read_track, sample.values.values())), None)
                    start = start[-1:] if stills else []  # It takes two frames to tell a rate.
                    yield _FirstFrames(start, track.timeline.fps if track else None)
                start.append(raw)
                if (size := size + len(raw)) > _RECORD_BYTES and (len(start) > 1 or not stills):
                    break


def _spread(items: Iterable[T], most: int) -> list[T]:
    kept: Thinned[T] = Thinned()
    for item in items:
        kept.add(item, most)
    return kept.items


def _measured(
    field: Image | Video, recording: _FirstFrames
) -> tuple[FrameSize, float | None] | None:
    first, *later = recording.start
    with suppress(PipeModeError):
        if isinstance(field, Video):
            size, rate = _of_video(field, first)
            return FrameSize(size=size), field.fps or recording.fps or rate
        if found := picture_size(data := _bytes(first), field.max_pixels):
            if (stamp := read_stamp(data)) is None:
                return FrameSize(size=found), None
            rate = _listed_rate([stamp, *filter(None, (read_stamp(_bytes(f)) for f in later))])
            source = stamp.source if stamp.source != found else None
            return FrameSize(size=found, scaled_from=source), rate
    return None


def _of_video(field: Video, video: Location | bytes) -> tuple[tuple[int, int], float | None]:
    if isinstance(video, bytes) or video.size() <= _MOST_BYTES:
        reader = field.reader(_bytes(video))
        return reader.size, reader.clock.rate if reader.clock.timed else None
    reader = field.reader(io.BufferedReader(_Ranges(video), 1 << 18))
    return reader.size, reader.stated_rate


def _listed_rate(stamps: list[Stamp]) -> float | None:
    """A manifest may list only every second or third of the frames that were written."""
    if not (fps := stamps[0].fps):
        return None
    times = [stamp.time for stamp in stamps if stamp.time is not None]
    return fps / max(1, min((round((b - a) * fps) for a, b in pairwise(times)), default=1))


def _bytes(stored: Location | bytes) -> bytes:
    data = stored if isinstance(stored, bytes) else stored.read()
    return inflated(data) if data.startswith(MAGIC) else data


def _commonest(seen: list[tuple[FrameSize, Any]]) -> Footage:
    sizes = [size for size, _ in Counter(size for size, _ in seen).most_common()]
    rates = Counter(round(rate, 6) for _, rate in seen if rate)
    return Footage(
        sizes=sizes if len({one.size for one in sizes}) <= _MOST_SIZES else [],
        rates=[rate for rate, _ in rates.most_common()],
    )
