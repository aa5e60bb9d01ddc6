"""What DATA stands for: a manifest's lines, a folder's files, a video, or records."""

import os
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Any

from pipemode.catalogs.files import NamedFiles
from pipemode.catalogs.manifest import Row, as_sent, read_batches
from pipemode.catalogs.pack import INDEX, SHARDS, read_index
from pipemode.catalogs.references import BadReference, References, is_reference
from pipemode.catalogs.text import TextFile
from pipemode.errors import ConfigError, SampleError, needs_extra
from pipemode.fields.base import image_format
from pipemode.fields.video.field import MAX_PIXELS
from pipemode.framing.detect import TEXT, binary_kind, detect_inflated
from pipemode.inference.data.attributes import Attributes
from pipemode.inference.data.decoding import holds_sequence
from pipemode.inference.data.records import pack_samples, record_samples
from pipemode.inference.data.stored import Data, Footage, Stored
from pipemode.prepare.build.files import Files
from pipemode.prepare.build.labels.frames import Labelled
from pipemode.prepare.build.sequences import Cutter
from pipemode.prepare.build.tally import Tally
from pipemode.prepare.manifest.attributes import usual_sequence
from pipemode.prepare.objects import IMAGES, VIDEOS, suffix
from pipemode.storage.locations import Location
from pipemode.stream.source import Share
from pipemode.stream.sources.stored.base import located

_RECORDS = frozenset({"tfrecord", "tfrecords", "rec", "recordio", "csv", "tsv"})
_MANIFESTS = frozenset({"manifest", "jsonl", "json", "ndjson"})
_PICTURES = ("image-ref", "video-ref")
"""What `manifest build` calls frames and videos. A model takes either for its own attribute."""
_HDF5 = frozenset({"h5", "hdf5", "hdf", "he5", "nc", "nc4", "mat"})


def open_data(data: str | os.PathLike[str], wanted: Attributes, stop: threading.Event) -> Data:
    """Nothing is read yet."""
    location = located(data, None)
    name = PurePosixPath(os.path.normpath(location.text)).name
    if not location.text.endswith("/") and location.exists():
        samples = _file(location, wanted, stop)
    elif (location / INDEX).exists() and (location / SHARDS).is_folder():
        samples = pack_samples(location, wanted)
    elif location.is_folder():
        samples = _folder(location, name, wanted, stop)
    else:
        remedy = "name a manifest, a pack, a folder of frames or videos, or a video"
        raise ConfigError(f"there is no file or folder {os.fspath(data)!r}", remedy)
    return Data(name, samples, location.remote)


def expected_rows(data: str, wanted: Attributes) -> int | None:
    """For a progress bar, where local listings and headers tell it. A header may be wrong."""
    location, count = located(data, None), 0
    if location.remote or wanted.has_datasets:
        return None
    if (location / INDEX).exists():
        stacked = any(field.holds_sequence for field in wanted.fields.values())
        return None if stacked else read_index(location).samples
    with closing(open_data(data, wanted, threading.Event()).samples) as samples:
        for stored in samples:
            files = [value for name, value in stored.values.items() if name in wanted.files]
            if any(isinstance(value, bytes) for value in files):
                return None  # Counting records would mean reading them twice.
            frames = 1 if wanted.takes_clips or not files else _frames_in(files[0])
            if not frames:
                return None
            count += frames
    return count


def _frames_in(value: Any) -> int:
    if not isinstance(value, Footage):
        return 1
    if not isinstance(value.file, Location) or value.file.remote:
        return 0
    with needs_extra("video", "reading a video"):
        from pipemode.fields.video.file import open_video
    with open_video(Path(value.file.text), MAX_PIXELS) as stream:
        return int(stream.frames)


def own_share(data: Data, share: Share, wanted: Attributes) -> Data:
    """Whole sequences are dealt in turn. A video that names none is one."""

    def is_unnamed_clip(stored: Stored) -> bool:
        held = (holds_sequence(wanted.fields.get(n), value) for n, value in stored.values.items())
        return stored.sequence is None and any(held)

    def dealt() -> Generator[Stored, None, None]:
        turn, current = -1, None
        with closing(data.samples):
            for stored in data.samples:
                if turn < 0 or stored.sequence != current or is_unnamed_clip(stored):
                    turn, current = turn + 1, stored.sequence
                if share.takes(turn):
                    stored.turn = turn
                    yield stored

    return data._replace(samples=dealt())


def is_manifest(file: Location) -> bool:
    return suffix(file.text) in _MANIFESTS or _head(file).lstrip().startswith((b"{", b"["))


def _head(file: Location) -> bytes:
    return file.piece(0, min(size, 4096)) if (size := file.size()) else b""


def _file(
    file: Location, wanted: Attributes, stop: threading.Event
) -> Generator[Stored, None, None]:
    head, kind, name = _head(file), suffix(file.text), PurePosixPath(file.text).name
    if kind in VIDEOS | IMAGES | _HDF5:
        yield _whole(file, name, name, wanted)
    elif is_manifest(file):
        yield from _manifest(file, wanted)
    elif kind in _RECORDS or (detect_inflated(head) != TEXT and not binary_kind(head)):
        yield from record_samples(file, wanted, stop)
    else:
        yield _whole(file, name, name, wanted, video=not image_format(head))


def _whole(
    file: Location, source: str, sequence: str | None, wanted: Attributes, *, video: bool = False
) -> Stored:
    """A file that is all there is of a sample."""
    value = Footage(file) if video or suffix(source) in VIDEOS else file
    return Stored({wanted.of_files(): value}, f"file {source!r}", source, sequence)


def _folder(
    folder: Location, name: str, wanted: Attributes, stop: threading.Event
) -> Generator[Stored, None, None]:
    kinds = (suffix(path.removesuffix(".gz")) for path in folder.walk())
    if wanted.takes_pictures and any(kind in IMAGES | VIDEOS for kind in kinds):
        files, cutter = Files(folder, videos=wanted.takes_clips), Cutter()
        frames = (Labelled(frame, {}) for frame in files.frames(cutter, name))
        for (frame, *_), sequence in cutter.pieces(frames, Tally()):
            yield _whole(folder / frame.path, frame.path, sequence, wanted, video=files.videos)
        return
    paths = list(NamedFiles(folder, is_folder=True).data())
    if wanted.job_reads_files or any(suffix(path) in _HDF5 for path in paths):
        data = set(filter(lambda path: suffix(path) in _HDF5, paths)) or set(paths)
        for path in filter(data.__contains__, folder.walk()):
            yield _whole(folder / path, path, None, wanted)
    elif manifests := [path for path in paths if suffix(path) == "manifest"]:
        raise ConfigError(f"{folder!r} holds manifests", f"name one, such as {manifests[0]}")
    else:
        yield from record_samples(folder, wanted, stop)


def _manifest(file: Location, wanted: Attributes) -> Generator[Stored, None, None]:
    references, naming = References(file), None
    for numbers, rows in read_batches(TextFile(file)):
        for number, row in zip(numbers, rows, strict=True):
            naming = naming or wanted.naming(row) or usual_sequence(row if wanted.any_name else ())
            named = (*wanted.fields, *_PICTURES, *row)
            source = next((row[name] for name in named if _refers(name, row)), None)
            stored = Stored({}, f"{file}, line {number}", source or f"line {number}")
            stored.sequence = as_sent(row[naming]) if naming in row else None
            try:
                stored.values = dict(_values(row, references, wanted))
            except (BadReference, UnicodeError) as error:
                stored.error = SampleError(error)
            yield stored


def _refers(name: str, row: Row) -> bool:
    return is_reference(name) and isinstance(row.get(name), str)


def _values(row: Row, references: References, wanted: Attributes) -> Iterator[tuple[str, Any]]:
    held = {name: name for name in wanted.fields if name in row}
    others = [name for name in row if name in _PICTURES and name not in wanted.specs]
    if wanted.takes_pictures and len(wanted.files) == 1 == len(others):
        held.setdefault(wanted.files[0], others[0])
    for name, attribute in held.items():
        if is_reference(attribute):
            file = references.locate(row[attribute])
            yield name, Footage(file) if suffix(file.text) in VIDEOS else file
        else:
            yield name, as_sent(row[attribute]).encode()
