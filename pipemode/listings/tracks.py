"""A track: an attribute's values along a video, which the stream deals out to its frames.

    {"pipemode-track": 1, "frames": 75, "runs": [[7, "none"], [13, "lay"], [55, null]]}

Frames are always those of the line's own file, counted from 0, before `fps` drops or repeats any.
A pipe brings only the attributes that a job names, so each of a line's tracks holds its `Timeline`.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from pipemode.errors import SampleError
from pipemode.fields.text import unquote
from pipemode.listings.manifest import Row, as_sent
from pipemode.listings.references import References, is_reference
from pipemode.storage.locations import Location

KEY = "pipemode-track"
VERSION: Literal[1] = 1
INLINE_CHARACTERS = 16_000
"""A longer track goes in a file of its own."""
BUILD_AGAIN = "build the manifest again, from these videos"

_MARK = KEY.encode()
_STRICT = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Part(BaseModel):
    """Where a file lies in a longer recording: a camera's chapter, or a piece that `pack` cut."""

    model_config = _STRICT

    recording: str
    first: NonNegativeInt = 0
    """The recording's number for the file's first frame."""
    time: float = 0.0
    """The recording's time, in seconds, when the file's own clock shows 0."""
    follows: bool = False
    """Whether windows run on into it from the part that ends where it starts."""
    picks: tuple[NonNegativeInt, ...] | None = None
    """A piece's samples, by frame: those that `fps` keeps on the whole recording's clock."""
    context: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    """How many of its first and last samples belong to the pieces on either side."""


class Timeline(BaseModel):
    """What all the tracks of one line say of its video."""

    model_config = _STRICT

    frames: PositiveInt
    fps: PositiveFloat | None = None
    """The rate at which it is read, unless its field has one; and its clock, if it has none."""
    stretches: tuple[tuple[NonNegativeInt, PositiveInt], ...] | None = None
    """The frames that are read, as (start, stop) in order, each a sequence. By default, all."""
    part: Part | None = None

    @model_validator(mode="after")
    def _in_order(self) -> "Timeline":
        edges = [edge for stretch in self.stretches or () for edge in stretch]
        picks = [pick + 1 for pick in (self.part and self.part.picks) or ()]
        for name, numbers in (("stretches", edges), ("picks", picks)):
            if any(a > b for a, b in pairwise([*numbers, self.frames])):
                raise ValueError(f"the {name} must be in order, within the {self.frames:,} frames")
        return self

    @property
    def sequences(self) -> list[range]:
        if self.stretches is None:
            return [range(self.frames)]
        return [range(start, stop) for start, stop in self.stretches if start < stop]

    def follows(self, earlier: "Timeline | None") -> bool:
        """Whether its first frame comes straight after the last of `earlier`, in one sequence."""
        this, that = self.part, earlier and earlier.part
        if not (earlier and this and that and this.follows):
            return False
        if this.picks is not None:  # Pieces start at key frames, so they overlap.
            return this.recording == that.recording
        return (this.recording, this.first) == (that.recording, that.first + earlier.frames)


class Track(BaseModel):
    model_config = _STRICT

    timeline: Timeline
    runs: list[tuple[PositiveInt, Any]]
    """So many frames, and the value that a line for each would hold. None is unknown."""

    @model_validator(mode="after")
    def _covers(self) -> "Track":
        if (held := sum(count for count, _ in self.runs)) != self.timeline.frames:
            raise ValueError(f"its runs hold {held:,} frames, not {self.timeline.frames:,}")
        return self

    @classmethod
    def of(cls, values: Iterable[Any], timeline: Timeline) -> "Track":
        """From a value for each frame."""
        runs = (list(same) for _, same in groupby(values, repr))  # Python takes 1 for True.
        return cls(timeline=timeline, runs=[(len(run), run[0]) for run in runs])

    def values(self) -> Iterator[Any]:
        """A value for each frame."""
        return (value for count, value in self.runs for _ in range(count))

    def to_json(self) -> dict[str, Any]:
        timeline = self.timeline.model_dump(mode="json", exclude_defaults=True)
        return {KEY: VERSION, **timeline, "runs": [list(run) for run in self.runs]}


def as_track(value: Any) -> Track | None:
    """The track in a JSON value, or None if that is a plain value."""
    if not (isinstance(value, dict) and KEY in value):
        return None
    timeline = dict(value)
    if (version := timeline.pop(KEY)) != VERSION:
        cause = f"the track has format version {version!r:.20}, and this pipemode reads {VERSION}"
        raise SampleError(cause, f"upgrade pipemode, or {BUILD_AGAIN}")
    try:
        return Track.model_validate({"runs": timeline.pop("runs", None), "timeline": timeline})
    except ValidationError as error:
        first = error.errors()[0]
        keys = [f"{key}: " for key in first["loc"] if isinstance(key, str) and key != "timeline"]
        detail = "".join(keys) + first["msg"].removeprefix("Value error, ")
        raise SampleError(f"the track is damaged ({detail})", BUILD_AGAIN) from None


def holds_track(stored: object) -> bool:
    """Whether these are the bytes of a track, from its line or from its file."""
    if not isinstance(stored, bytes):
        return False
    return stored[:64].lstrip(b'\xef\xbb\xbf \t\r\n"').startswith(b"{") and _MARK in stored


def read_track(stored: object) -> Track | None:
    """The track in an attribute as it arrives, or None if that is a plain value."""
    if not (isinstance(stored, bytes) and holds_track(stored)):
        return None
    try:
        return as_track(json.loads(unquote(stored)))
    except (ValueError, RecursionError) as error:
        raise SampleError(f"the track is damaged ({error})", BUILD_AGAIN) from None


def attribute_of(name: str, row: Row) -> str:
    """The attribute that a field of this name reads: its own, or a long track's reference."""
    behind = f"{name}-ref"
    return behind if name not in row and behind in row and not is_reference(name) else name


def track_in(row: Row, name: str, references: References) -> Track | None:
    """The track that a line holds for the field `name`, inline or in a file."""
    if (attribute := attribute_of(name, row)) == name:
        return as_track(row.get(name))
    return read_track(references.locate(row[attribute]).read())


def with_tracks_stored(row: Row, manifest: Location) -> Row:
    """`row` as JSON values. Each long `Track` is written beside the manifest, behind a -ref."""
    stored: Row = {}
    for name, value in row.items():
        if not isinstance(value, Track):
            stored[name] = value
        elif len(text := as_sent(value.to_json())) <= INLINE_CHARACTERS:
            stored[name] = value.to_json()
        else:
            # Named by content, so that no manifest which names an earlier one is spoilt.
            path = f"tracks/{hashlib.sha256(data := text.encode()).hexdigest()[:20]}.track"
            file = manifest.sibling(manifest.text[: manifest.text.rfind("/") + 1] + path)
            with file.created() as written:
                written.write(data)
            stored[f"{name}-ref"] = file.text if file.remote else path
    return stored
