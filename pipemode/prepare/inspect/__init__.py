"""What a file holds, and the `fields` block that would read it."""

import io
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML

from pipemode.errors import ConfigError, PipeModeError, StreamError
from pipemode.fields.video.field import Video
from pipemode.framing.detect import RECORDIO, TEXT, TFRECORD, binary_kind, detect_inflated
from pipemode.framing.records import RecordReader
from pipemode.listings.classes import CLASS, read_numberings
from pipemode.listings.clips import SEQUENCE_NAMES
from pipemode.listings.manifest import Row, as_sent, read_batches
from pipemode.listings.pack import SHARDS
from pipemode.listings.references import References, is_reference
from pipemode.listings.suffixes import VIDEOS, suffix
from pipemode.listings.text import TextFile
from pipemode.prepare.inspect.labels import MAX_CLASSES, TRACK, class_field, suggest_counted
from pipemode.prepare.inspect.records import SAMPLED, contents
from pipemode.prepare.inspect.values import SuggestedField, is_hdf5, suggest_field
from pipemode.prepare.manifest import attributes
from pipemode.prepare.manifest.videos import by_field, track_names, tracks_of
from pipemode.progress import progress
from pipemode.storage.locations import Location, Missing
from pipemode.wording import plural

_SAMPLED_BYTES = 1 << 26
_FETCHED = 8
_VIDEO = SuggestedField({"type": "video", "size": [224, 224]}, "a video")


class Inspection(NamedTuple):
    format: str
    holds: str
    fields: dict[str, SuggestedField]
    fault: str | None = None
    """Why the file could not be read to its end."""

    def fields_block(self) -> str:
        lines = ["fields:"]
        for name, suggestion in self.fields.items():
            lines.append(f"  {flow([name])[1:-1]}: {flow(suggestion.config)}")
        return "\n".join(lines)


def flow(value: object) -> str:
    """A value as one line of a job file."""
    yaml, text = YAML(), io.StringIO()
    yaml.width, yaml.default_flow_style = 1 << 20, True
    yaml.version = (1, 1)  # Which quotes "yes" and "on", as a job file needs.
    yaml.dump(value, text)
    return text.getvalue().partition("---")[2].strip()


def inspect_file(location: Location) -> Inspection:
    try:
        head = next(location.chunks(), b"")
    except Missing:
        if not location.is_folder():
            raise
        remedy = f"name one of its files, such as a shard in a pack's {SHARDS}/"
        raise ConfigError(f"{location} is a folder", remedy) from None
    if not head:
        raise ConfigError(f"{location} is empty")
    found = detect_inflated(head)
    if found in (TFRECORD, RECORDIO):
        return _records(location)
    kind = "an HDF5 file" if is_hdf5(head) else binary_kind(head)
    if kind and not (kind == "gzip data" and found == TEXT):
        data = head if kind == "a video" else location.read()
        field = suggest_field([data])
        holds = "one sample"
        if field.config.get("sequence"):
            kind, holds = kind.replace(" image", " stack"), "a sequence of frames"
        return Inspection(kind, holds, {field.config["type"]: field})
    if found == TEXT and suffix(location.text.removesuffix(".gz")) in ("csv", "tsv"):
        return _records(location)
    try:
        first = next(read_batches(TextFile(location)), None)
    except ConfigError:
        if head.lstrip().startswith(b"{"):
            raise
        first = None
    if first:
        return _manifest(location, first.rows)
    if found != TEXT:
        cause = f"{location} is not RecordIO, TFRecord, text or a file type that we know"
        raise ConfigError(f"{cause}: it begins {head[:8].hex(' ')}", "a Bytes field reads any file")
    return _records(location)


def _records(location: Location) -> Inspection:
    records = RecordReader(location.chunks(1 << 20))
    sampled: list[bytes] = []
    fault, held, corrupt = None, 0, 0
    try:
        with progress("reading", "records") as advance:
            for group in records:
                advance(len(group))
                corrupt += group.count(None)
                for record in group[: SAMPLED - len(sampled)]:
                    if record is not None and held < _SAMPLED_BYTES:
                        sampled.append(record)
                        held += len(record)
    except StreamError as error:
        fault = str(error)
    if corrupt and not fault:
        fault = f"wrong checksum in {plural(corrupt, 'record')}; write the file again"
    name = records.format + (", compressed with gzip" if records.gzipped else "")
    holds, fields = contents(sampled, records.format) if sampled else ("", {})
    return Inspection(name, plural(records.count, "record") + holds, _for_tracks(fields), fault)


def _manifest(location: Location, first: list[Row]) -> Inspection:
    references, rows = References(location), list(map(by_field, first))
    names, tracks = attributes.usual_attributes(rows), track_names(first[0])
    counts = _counted(location, [name for name in names if not is_reference(name)])
    numberings = read_numberings(TextFile(location), counts)
    fields: dict[str, SuggestedField] = {}
    for name in names:
        values = [row[name] for row in rows[:SAMPLED] if row.get(name) is not None]
        numbering = numberings.get(name, {})
        if not values or (
            name == CLASS and any(f.config["type"] == "class" for f in fields.values())
        ):
            continue
        if attributes.is_multi_label(rows, name):
            fields[name] = _multi_label(rows, name)
        elif tracks and is_reference(name) and suffix(str(values[0])) in VIDEOS:
            fields[name] = _video(references, values[0])
        elif is_reference(name):
            mask = any("segmentation" in str(row.get(name + attributes.METADATA)) for row in rows)
            try:
                objects = [_stored(references.locate(value)) for value in values[:_FETCHED]]
                fields[name] = suggest_field(objects, mask=mask)
            except ConfigError as error:
                fields[name] = SuggestedField({"type": "bytes"}, f"not read, as {error}")
        elif len(numbering) > 1:
            gaps = len(counts[name]) > len(numbering)
            fields[name] = class_field(list(numbering.values()), missing=gaps)
        else:
            found = suggest_counted(name, counts[name])
            fields[name] = found._replace(found=TRACK * (name in tracks) + found.found)
    holds = "a video a line, which gives a sample for each frame" if tracks else "one sample a line"
    return Inspection("JSON Lines, as in an augmented manifest", holds, fields)


def _counted(location: Location, names: list[str]) -> dict[str, Counter[bytes]]:
    """Each attribute's values in all the lines, as a class may come late, unless they are many."""
    counts = {name: Counter[bytes]() for name in names}
    references = References(location)
    for batch in read_batches(TextFile(location), lambda *_: None):
        for row in batch.rows:
            tracks = tracks_of(row, references)
            for name in names:
                runs = (
                    tracks[name].runs if name in tracks else [(1, row[name])] if name in row else []
                )
                for frames, value in runs:
                    counts[name][as_sent(value).encode(errors="replace")] += frames
        names = [n for n in names if len(counts[n]) <= 8 * MAX_CLASSES and n not in SEQUENCE_NAMES]
        if not names:
            break
    return counts


def _stored(file: Location) -> bytes:
    """An object's bytes, or the first of a video's."""
    head = next(file.chunks(), b"")
    return head if binary_kind(head) == "a video" else file.read()


def _video(references: References, reference: str) -> SuggestedField:
    """A sample for each frame, at its own size if that is known and small."""
    with suppress(PipeModeError):
        if not (file := references.locate(reference)).remote:
            height, width = Video(None).reader(Path(file.text)).size
            scale = min(1, max(_VIDEO.config["size"]) / max(height, width))
            size = [max(1, round(side * scale)) for side in (height, width)]
            return SuggestedField({"type": "video", "size": size}, f"a video, {height}×{width}")
    return _VIDEO


def _for_tracks(fields: dict[str, SuggestedField]) -> dict[str, SuggestedField]:
    """Beside a track, the video gives a sample for each frame, and no clip."""
    if any(field.found.startswith(TRACK) for field in fields.values()):
        for name in filter(is_reference, fields):
            fields[name] = _VIDEO if "frames" in fields[name].config else fields[name]
    return fields


def _multi_label(rows: list[Row], name: str) -> SuggestedField:
    labels = (row[name] for row in rows if isinstance(row.get(name), list))
    classes = 1 + max((n for label in labels for n in label if isinstance(n, int)), default=0)
    config = {"type": "array", "shape": [classes], "dtype": "float32", "multi_hot": True}
    return SuggestedField(config, f"lists of class numbers, up to {classes - 1} in the first lines")
