"""Ground Truth's video-frame jobs, in which a line names a whole sequence and its labels."""

import json
import os
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pipemode.errors import ConfigError
from pipemode.listings.footage.holes import piece_name, steady_gap
from pipemode.listings.manifest import Row, as_sent
from pipemode.listings.references import References, is_reference
from pipemode.listings.suffixes import stem
from pipemode.listings.text import read_text
from pipemode.prepare.manifest.attributes import METADATA, usual_sequence
from pipemode.storage.locations import Location
from pipemode.wording import excerpt

SOURCE = "source-ref"
UNEXPANDED = "the line names a whole sequence of frames, and a pipe would send its JSON files"


class _SequenceFrame(BaseModel):
    model_config = ConfigDict(extra="allow")
    frame: str
    number: int | None = Field(None, alias="frame-no")


class _SequenceFile(BaseModel):
    prefix: str
    frames: list[_SequenceFrame]


class _LabelFile(BaseModel):
    tracking: list[_SequenceFrame] | None = Field(None, alias="tracking-annotations")
    detection: list[_SequenceFrame] | None = Field(None, alias="detection-annotations")


def video_labels(row: Row) -> list[str]:
    """The attributes in which `row` has a video-frame job's labels, or should have them."""
    if not str(row.get(SOURCE)).endswith(".json"):
        return []
    names = dict.fromkeys(name.removesuffix(METADATA) for name in row)
    return [
        name for name in names if is_reference(name) and name != SOURCE and _is_video(row, name)
    ]


def _is_video(row: Row, name: str) -> bool:
    notes = row.get(name + METADATA)
    kind = str(notes.get("type")) if isinstance(notes, dict) else ""
    return kind.startswith("groundtruth/video-") or str(row.get(name)).endswith("SeqLabel.json")


def frame_rows(row: Row, references: References, *, cut: bool) -> Iterator[Row]:
    """A row for each frame, with `NAME-ref` replaced by the frame's own labels under `NAME`."""
    names = video_labels(row)
    sequence = _read(references.locate(row[SOURCE]), _SequenceFile)
    frames: list[_SequenceFrame] = sequence.frames
    clock = [frame.number for frame in frames if frame.number is not None]
    gap = None
    if len(clock) == len(frames):
        frames, clock = sorted(frames, key=lambda frame: frame.number or 0), sorted(clock)
        gap = steady_gap(clock) if cut else None
    labels = {n: _labels(references.locate(row[n]), frames) for n in names if row.get(n)}
    shared = {_inline(key, names): value for key, value in row.items() if key not in names}
    shared |= {_inline(name, names): None for name in names}  # Where labelling failed, it stays.
    attribute = usual_sequence(row) or "clip"
    clip = recording = as_sent(row.get(attribute, stem(row[SOURCE])))
    prefix = sequence.prefix
    if "://" not in prefix:  # Like any local reference, it starts from the file that holds it.
        prefix = os.path.join(row[SOURCE].rpartition("/")[0], prefix)  # noqa: PTH118
    for at, frame in enumerate(frames):
        if at and gap and clock[at] - clock[at - 1] > gap:
            clip = piece_name(recording, frame.frame)
        # The service lists only the frames on which something was marked.
        own = {
            _inline(n, names): by.get(frame.frame, {"annotations": []}) for n, by in labels.items()
        }
        location = f"{prefix.rstrip('/')}/{frame.frame}" if prefix else frame.frame
        yield shared | {SOURCE: location} | own | {attribute: clip}


def _inline(key: str, names: list[str]) -> str:
    """What an attribute is called once it holds labels, and no longer their file's location."""
    name = key.removesuffix(METADATA)
    return name.removesuffix("-ref") + key[len(name) :] if name in names else key


def _labels(location: Location, frames: list[_SequenceFrame]) -> dict[str, Any]:
    """By the frame's name, since `frame-no` can start at 0 here and at 1 in the sequence file."""
    file = _read(location, _LabelFile)
    entries = file.detection if file.tracking is None else file.tracking
    if entries is None:
        raise ConfigError(f"{location!r} has no tracking-annotations or detection-annotations")
    found = {entry.frame: entry.model_extra for entry in entries}
    if strays := found.keys() - {frame.frame for frame in frames}:
        raise ConfigError(f"{location!r} labels {excerpt(min(strays))}, which the sequence lacks")
    return found


def _read(location: Location, model: type[BaseModel]) -> Any:
    try:
        return model.model_validate(json.loads("".join(read_text(location.chunks(), None, {}))))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (json.JSONDecodeError, RecursionError) as error:
        cause = str(error)
    raise ConfigError(f"{location!r} is not as Ground Truth writes it ({cause})")
