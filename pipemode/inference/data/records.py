"""Samples that are stored in records: a pack in its first order, record files, or a channel."""

import heapq
import threading
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from itertools import groupby, islice, pairwise
from operator import itemgetter

from pipemode.catalogs.pack import SEGMENT, read_index
from pipemode.errors import StreamError
from pipemode.fields.base import Field, Origin
from pipemode.fields.text import Text
from pipemode.framing.detect import TFRECORD
from pipemode.framing.records import DEFAULT_LIMITS
from pipemode.inference.data.attributes import Attributes
from pipemode.inference.data.stored import Stored
from pipemode.prepare.manifest.attributes import usual_sequence
from pipemode.storage.locations import Location
from pipemode.stream.position import Meter
from pipemode.stream.records.arrivals import each
from pipemode.stream.records.examples import ExampleReader
from pipemode.stream.records.folder import file_arrivals
from pipemode.stream.source import Encoded, Source
from pipemode.stream.sources.stored.record_files import Part, RecordFiles
from pipemode.stream.sources.stored.records import RecordSource

_PIECE_BYTES = 1 << 20


def pack_samples(pack: Location, wanted: Attributes) -> Generator[Stored, None, None]:
    """Each frame once, though a pack deals a sequence's overlapping segments to several shards."""
    index = read_index(pack)
    fields = {name: field for name, field in wanted.fields.items() if name in index.features}
    window, overlap = index.window, 0
    if window and index.records > index.samples:
        overlap = max(0, window.span - window.shift)
    sequences: defaultdict[int, list[Part]] = defaultdict(list)
    for part in RecordFiles(pack).parts():
        sequences[part.sequence or 0].append(part)
    for _, parts in sorted(sequences.items()):
        read = (_in_part(part, {**fields, SEGMENT: Text()}) for part in parts)
        for (_, number, name), segment in groupby(
            heapq.merge(*read, key=itemgetter(0)), itemgetter(0)
        ):
            for _, sample in islice(segment, overlap if number else 0, None):
                source = f"{sample.file}, record {sample.record}"
                stored = Stored(sample.values, f"{pack}, {source}", source, error=sample.error)
                stored.sequence, stored.starts = name if index.sequence else None, sample.frame == 0
                yield stored


def _in_part(
    part: Part, fields: Mapping[str, Field]
) -> Iterator[tuple[tuple[int, int, str], Encoded]]:
    """Each sample, after its sequence's number, its segment's number and its sequence's name."""
    file, _, start, stop = part.extent
    # One segment of many is being read at a time, so the first piece of each is small.
    edges = [start, *range(start + (_PIECE_BYTES >> 4), stop, _PIECE_BYTES), stop]
    pieces = (file.piece(at, end - at) for at, end in pairwise(edges))
    reader = ExampleReader(fields)
    for arrival in file_arrivals(part.name, pieces, TFRECORD, DEFAULT_LIMITS, part.record):
        for sample in each(reader.read, arrival):
            if sample.error:  # Without its segment's name, its place in the order is lost.
                raise StreamError(sample.error.cause, "pack again", place=f"{file}")
            numbers, _, name = _text(sample, SEGMENT).partition(":")
            sequence, segment = map(int, numbers.split("."))
            yield (sequence, segment, name), sample


def record_samples(
    files: Location, wanted: Attributes, stop: threading.Event
) -> Generator[Stored, None, None]:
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
    yield from source_samples(source, wanted, stop)


def source_samples(
    source: Source, wanted: Attributes, stop: threading.Event
) -> Generator[Stored, None, None]:
    """The first epoch of a stream's source, in which a pack's segments come in any order."""
    segment, naming = None, wanted.naming(source.fields)
    naming = naming or usual_sequence(source.fields if wanted.any_name else ())
    with closing(source.read(0, stop, Meter())) as groups:
        for group in groups:
            for sample in group:
                origin = ", ".join(filter(None, [sample.file, f"record {sample.record}"]))
                stored = Stored(sample.values, source.place(0, sample), origin, error=sample.error)
                stored.starts = sample.starts_segment or sample.frame == 0
                if naming and naming in sample.values:
                    stored.sequence = _text(sample, naming)
                if SEGMENT in sample.values:
                    before, segment = segment, _text(sample, SEGMENT)
                    stored.starts |= segment != before
                    stored.sequence = stored.sequence or segment.partition(":")[2] or None
                yield stored


def _text(sample: Encoded, name: str) -> str:
    raw = sample.values[name]
    return raw.decode(errors="replace") if isinstance(raw, bytes) else Text().decode(raw, Origin())
