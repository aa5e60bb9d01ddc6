"""Lines that hold a whole video, with its labels as tracks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from pipemode.errors import ConfigError, SampleError
from pipemode.fields.base import Field, OpenVideo
from pipemode.fields.video.clock import Clock, Numbers
from pipemode.fields.video.field import Video
from pipemode.framing.gzip import inflated
from pipemode.listings.manifest import Row
from pipemode.listings.references import References, is_reference
from pipemode.listings.tracks import KEY, Track, track_in
from pipemode.storage.locations import Location
from pipemode.storage.scratch import needing_scratch_space, scratch_folder
from pipemode.stream.decoding.videos import LineFrames

_EXAMPLES = 1000


def is_track(attribute: str, value: Any) -> bool:
    """Whether a line's value is a track, or the file of a long one."""
    if isinstance(value, dict):
        return KEY in value
    return isinstance(value, str) and value.endswith(".track") and is_reference(attribute)


def track_names(row: Row) -> list[str]:
    """As a job calls them, which is without a long track's -ref."""
    return [name.removesuffix("-ref") for name, value in row.items() if is_track(name, value)]


def by_field(row: Row) -> Row:
    """`row` with each long track's reference under the track's own name."""
    return {(n.removesuffix("-ref") if is_track(n, v) else n): v for n, v in row.items()}


def tracks_of(row: Row, references: References) -> dict[str, Track]:
    return {name: track for name in track_names(row) if (track := track_in(row, name, references))}


def runs_within(track: Track, stretches: Sequence[range]) -> Iterator[tuple[int, int, Any]]:
    """The track's runs, cut to stretches that are in order: the stretch's number, frames, value."""
    start = at = 0
    for count, value in track.runs:
        while at < len(stretches) and stretches[at].start < start + count:
            stretch = stretches[at]
            yield at, min(stretch.stop, start + count) - max(stretch.start, start), value
            if stretch.stop > start + count:
                break
            at += 1
        start += count


def video_fields(fields: Mapping[str, Field | None]) -> dict[str, Video]:
    """Without a job, each object is taken for a video."""
    stood_in = {
        n: field or Video(None, dtype="uint8") for n, field in fields.items() if is_reference(n)
    }
    videos = {n: f for n, f in stood_in.items() if isinstance(f, Video) and f.holds_sequence}
    if not videos:
        cause = "the lines have tracks, with a value for each frame of their video"
        raise ConfigError(cause, "read the video too, which a job does with frames: null")
    return videos


def examples(rows: Sequence[Row], references: References) -> list[Row]:
    """Some lines as these videos' frames would have them. A faulty track gives no value."""
    found: list[Row] = []
    for row in rows:
        if len(found) >= _EXAMPLES:
            break
        columns: dict[str, list[Any]] = {name: [None] for name in track_names(row)}
        with suppress(ConfigError, SampleError):
            for name, track in tracks_of(row, references).items():
                columns[name] = [value for _, value in track.runs[:_EXAMPLES]]
        for at in range(max(map(len, columns.values()), default=1)):
            found.append(by_field(row) | {n: own[at % len(own)] for n, own in columns.items()})
    return found


@contextmanager
def on_disk(video: Location, *, gzip: bool = False) -> Iterator[Path]:
    """The file itself, or for the block a copy of it, since it may be larger than memory."""
    if not (video.remote or gzip):
        video.size()  # A missing file is reported as one.
        yield Path(video.text)
        return
    with needing_scratch_space(), scratch_folder() as folder:
        with (folder / "video").open("wb") as copy:
            copy.writelines([inflated(video.read())] if gzip else video.chunks(1 << 20))
        yield folder / "video"


def samples_of(
    clocks: Mapping[str, tuple[Clock, float | None]], tracks: Mapping[str, Track]
) -> LineFrames:
    """What the stream will make of a line, from each video's clock and its field's `fps`."""
    videos = {name: OpenVideo(clock, iter, fps) for name, (clock, fps) in clocks.items()}
    return LineFrames(videos, tracks)


def sequences_in(line: LineFrames) -> list[Numbers]:
    """For each of a line's sequences, the frames of its file that become samples."""
    moments: Numbers = np.fromiter(((m.frame, m.starts) for m in line.moments()), (np.intp, 2))
    numbers = moments[:, 0] - (line.timeline.part.first if line.timeline.part else 0)
    return [own for own in np.split(numbers, np.flatnonzero(moments[:, 1])) if len(own)]


def goes_on(line: LineFrames, earlier: LineFrames | None) -> bool:
    """Whether its first sequence is the rest of the last one of the line before."""
    at_start = any(stretch.start == 0 for stretch in line.timeline.sequences)
    return bool(
        earlier and earlier.ends_open and at_start and line.timeline.follows(earlier.timeline)
    )
