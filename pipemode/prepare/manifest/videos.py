"""Lines that hold a whole video, with its labels as tracks."""

from collections.abc import Iterator, Sequence
from typing import Any

from pipemode.listings.manifest import Row
from pipemode.listings.references import References, is_reference
from pipemode.listings.tracks import KEY, Track, track_in


def is_track(attribute: str, value: Any) -> bool:
    """Whether a line's value is a track, or the file of a long one."""
    if isinstance(value, dict):
        return KEY in value
    return isinstance(value, str) and value.endswith(".track") and is_reference(attribute)


def track_names(row: Row) -> list[str]:
    """As a job calls them, which is without a long track's -ref."""
    return [name.removesuffix("-ref") for name, value in row.items() if is_track(name, value)]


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
