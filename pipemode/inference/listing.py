"""What DATA stands for: a manifest's lines, a folder's files, a video, a pack or records."""

import os
import threading
from bisect import bisect
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Any

from pipemode.errors import ConfigError, SampleError, StreamError
from pipemode.fields.base import Origin, image_format
from pipemode.fields.text import Text
from pipemode.framing.detect import TEXT, binary_kind, detect_inflated
from pipemode.inference.attributes import InputAttributes
from pipemode.inference.footage import frames_in, stays_on_disk
from pipemode.listings.files import NamedFiles
from pipemode.listings.footage.files import FootageFiles
from pipemode.listings.manifest import Row, as_sent, read_batches
from pipemode.listings.pack import INDEX, SEGMENT, SHARDS, read_index
from pipemode.listings.references import References, is_reference
from pipemode.listings.suffixes import HDF5, IMAGES, VIDEOS, suffix
from pipemode.listings.text import TextFile
from pipemode.listings.tracks import KEY as TRACK_KEY
from pipemode.listings.tracks import attribute_of, read_track
from pipemode.storage.locations import Location
from pipemode.stream.position import Meter
from pipemode.stream.sample import Provenance
from pipemode.stream.source import Encoded, Source
from pipemode.stream.sources.listed import DataListing, Lines
from pipemode.stream.sources.seekable.base import located
from pipemode.stream.sources.seekable.manifest import line_of
from pipemode.stream.sources.seekable.pack_order import in_first_order
from pipemode.stream.sources.seekable.records import RecordSource
from pipemode.stream.sources.seekable.references import ObjectName, name_of

_RECORDS = frozenset({"tfrecord", "tfrecords", "rec", "recordio", "csv", "tsv"})
_MANIFESTS = frozenset({"manifest", "jsonl", "json", "ndjson"})
_PICTURES = ("image-ref", "video-ref")
"""What `manifest build` calls frames and videos. A model takes either for its own attribute."""


def of_path(data: str | os.PathLike[str], wanted: InputAttributes) -> DataListing:
    """Nothing is read yet."""
    location = located(data, None)
    name = PurePosixPath(os.path.normpath(location.text)).name
    if not location.text.endswith("/") and location.exists():
        return DataListing(name, partial(_file, location, wanted), location)
    if (location / INDEX).exists() and (location / SHARDS).is_folder():
        return DataListing(
            name, lambda _: in_first_order(location, wanted.packed), location, packed=True
        )
    if location.is_folder():
        return DataListing(name, partial(_folder, location, name, wanted), location)
    remedy = "name a manifest, a pack, a folder of frames or videos, or a video"
    raise ConfigError(f"there is no file or folder {os.fspath(data)!r}", remedy)


def of_source(source: Source, wanted: InputAttributes) -> DataListing:
    """The first epoch of a stream's source, in which a pack's segments come in any order."""
    return DataListing("0", partial(_stored, source, wanted))


def of_values(
    samples: Iterable[Mapping[str, Any]], name: str, first: int = 0, fps: float | None = None
) -> DataListing:
    """One sequence that a program holds, from its frame number `first` on."""

    def lines(_: threading.Event) -> Lines:
        for number, values in enumerate(samples, first):
            own = Provenance(None, f"frame {number}", name)
            own.number = first if number == first else None
            if fps:
                own.time, own.rate = number / fps, fps
            yield Encoded(values, number, provenance=own)

    return DataListing(name, lines)


def of_video(video: Path, wanted: InputAttributes) -> DataListing:
    values: dict[str, Any] = {wanted.of_files(): video}
    line = Encoded(values, 0, provenance=Provenance(None, "the video", "0"))
    return DataListing("0", lambda _: (only for only in [line]))


def expected_rows(data: str, wanted: InputAttributes) -> int | None:
    """For a progress bar, where local listings and headers tell it. A header may be wrong."""
    location, count = located(data, None), 0
    if location.remote or wanted.datasets:
        return None
    if (location / INDEX).exists():
        stacked = any(field.holds_sequence for field in wanted.fields.values())
        return None if stacked else read_index(location).samples
    with closing(of_path(data, wanted).lines(threading.Event())) as lines:
        for line in lines:
            files = [value for name, value in line.values.items() if name in wanted.files]
            if any(type(value) is bytes for value in files):
                return None  # Counting records would mean reading them twice.
            if not (frames := 1 if wanted.takes_clips or not files else frames_in(files[0])):
                return None
            count += frames
    return count


def is_manifest(file: Location) -> bool:
    return suffix(file.text) in _MANIFESTS or _head(file).lstrip().startswith((b"{", b"["))


def _head(file: Location) -> bytes:
    return file.piece(0, min(size, 4096)) if (size := file.size()) else b""


def _file(file: Location, wanted: InputAttributes, stop: threading.Event) -> Lines:
    head, kind, name = _head(file), suffix(file.text), PurePosixPath(file.text).name
    if kind in VIDEOS | IMAGES | HDF5:
        yield _whole(file, name, name, wanted)
    elif is_manifest(file):
        yield from _manifest(file, wanted)
    elif kind in _RECORDS or (detect_inflated(head) != TEXT and not binary_kind(head)):
        yield from _records(file, wanted, stop)
    else:
        yield _whole(file, name, name, wanted, video=not image_format(head))


def _folder(folder: Location, name: str, wanted: InputAttributes, stop: threading.Event) -> Lines:
    kinds = (suffix(path.removesuffix(".gz")) for path in folder.walk())
    if wanted.pictures and any(kind in IMAGES | VIDEOS for kind in kinds):
        files = FootageFiles(folder, videos=wanted.takes_clips)
        for path, sequence in files.in_sequences(name):
            yield _whole(folder / path, path, sequence, wanted, video=files.videos)
        return
    paths = list(NamedFiles(folder, is_folder=True).data())
    hdf5 = {path for path in paths if suffix(path) in HDF5}
    if hdf5 or wanted.job_reads_files:
        data = hdf5 or set(paths)
        for path in filter(data.__contains__, folder.walk()):
            yield _whole(folder / path, path, None, wanted)
    elif manifests := [path for path in paths if suffix(path) == "manifest"]:
        raise ConfigError(f"{folder!r} holds manifests", f"name one, such as {manifests[0]}")
    else:
        yield from _records(folder, wanted, stop)


def _whole(
    file: Location, path: str, sequence: str | None, wanted: InputAttributes, *, video: bool = False
) -> Encoded:
    """A file that is all there is of a sample."""
    name = wanted.of_files()
    value: Any = file if stays_on_disk(wanted.fields[name], path, video=video) else name_of(file)
    return Encoded({name: value}, 0, provenance=Provenance(path, f"file {path!r}", sequence))


def _manifest(file: Location, wanted: InputAttributes) -> Lines:
    references, naming = References(file), None
    for numbers, rows in read_batches(TextFile(file)):
        for number, row in zip(numbers, rows, strict=True):
            line = line_of(number, row, _held(row, wanted), references)
            values = {n: _kept(file, wanted, n, raw) for n, raw in line.values.items()}
            naming = naming or wanted.naming_of(row)
            named = map(row.get, filter(is_reference, (*wanted.fields, *_PICTURES, *row)))
            source = next((value for value in named if isinstance(value, str)), None)
            place = f"line {number}"
            own = line.provenance = Provenance(source or place, f"{file}, {place}")
            if any(isinstance(raw, Location) for raw in values.values()):
                try:
                    values |= _first_track(row, naming, references)
                    _name_by_track(own, values.get(naming or ""))
                except (ConfigError, SampleError) as error:
                    line.error = line.error or SampleError(error.cause, error.remedy)
            if naming in row and not own.names:
                own.sequence = as_sent(row[naming])
            line.values = values
            yield line


def _first_track(row: Row, naming: str | None, references: References) -> dict[str, bytes]:
    """Where no label is read, any track still says which of the video's frames are."""
    for name in filter(None, [naming, *(attribute.removesuffix("-ref") for attribute in row)]):
        value = row.get(attribute := attribute_of(name, row))
        if attribute != name and isinstance(value, str) and suffix(value) == "track":
            return {name: references.locate(value).read()}
        if isinstance(value, dict) and TRACK_KEY in value:
            return {name: as_sent(value).encode()}
    return {}


def _name_by_track(own: Provenance, raw: Any) -> None:
    """The sequence's name may change along a video, as it does with each episode."""
    if track := read_track(raw):
        first = track.timeline.part.first if track.timeline.part else 0
        ends = list(accumulate(count for count, _ in track.runs))
        own.names = lambda frame: as_sent(track.runs[bisect(ends, frame - first)][1])
        own.sequence = own.names(first + next(iter(track.timeline.sequences), range(0)).start)


def _held(row: Row, wanted: InputAttributes) -> dict[str, str]:
    """The attribute that fills each field."""
    held = {name: name for name in wanted.fields if attribute_of(name, row) in row}
    others = [name for name in row if name in _PICTURES and name not in wanted.specs]
    if wanted.pictures and len(wanted.files) == 1 == len(others):
        held.setdefault(wanted.files[0], others[0])
    return held


def _kept(manifest: Location, wanted: InputAttributes, name: str, raw: Any) -> Any:
    """A large file's location in place of its name, so that it is not fetched into memory."""
    if type(raw) is ObjectName and stays_on_disk(wanted.fields[name], path := os.fsdecode(raw)):
        return manifest.sibling(path)
    return raw


def _records(files: Location, wanted: InputAttributes, stop: threading.Event) -> Lines:
    """Records need not name their values, so each choice of fields is tried on the first."""
    for fields in wanted.choices():
        source = RecordSource(files, fields)
        try:
            with closing(source.read(0, stop, Meter())) as groups:
                first = next((group[0] for group in groups if group), None)
        except StreamError:
            continue
        if first is None or first.error is None:
            break
    yield from _stored(source, wanted, stop)


def _stored(source: Source, wanted: InputAttributes, stop: threading.Event) -> Lines:
    segment, naming = None, wanted.naming(source.fields)
    with closing(source.read(0, stop, Meter())) as groups:
        for group in groups:
            for sample in group:
                record = ", ".join(filter(None, [sample.file, f"record {sample.record}"]))
                own = sample.provenance = Provenance(record, source.place(0, sample))
                own.starts = sample.starts_segment or sample.frame == 0
                if naming and naming in sample.values:
                    with suppress(SampleError):  # Decoding will say what is wrong with it.
                        _name_by_track(own, sample.values[naming])
                    own.sequence = own.sequence or _text(sample, naming)
                if SEGMENT in sample.values:
                    before, segment = segment, _text(sample, SEGMENT)
                    own.starts |= segment != before
                    own.sequence = own.sequence or segment.partition(":")[2] or None
                yield sample


def _text(sample: Encoded, name: str) -> str:
    raw = sample.values[name]
    return raw.decode(errors="replace") if isinstance(raw, bytes) else Text().decode(raw, Origin())
