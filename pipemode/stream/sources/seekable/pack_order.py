"""A pack's frames in the order of the manifest that it was made from."""

import heapq
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from itertools import groupby, islice, pairwise
from operator import itemgetter

from pipemode.errors import StreamError
from pipemode.fields.base import Field, Origin
from pipemode.fields.text import Text
from pipemode.framing.detect import TFRECORD
from pipemode.framing.records import DEFAULT_LIMITS
from pipemode.listings.manifest import as_sent
from pipemode.listings.pack import SEGMENT, read_index
from pipemode.listings.tracks import read_track
from pipemode.storage.locations import Location
from pipemode.stream.records.arrivals import each
from pipemode.stream.records.examples import ExampleReader
from pipemode.stream.records.folder import file_arrivals
from pipemode.stream.sample import Provenance
from pipemode.stream.source import Encoded
from pipemode.stream.sources.seekable.record_files import FilePart, RecordFiles

_PIECE_BYTES = 1 << 20


def in_first_order(pack: Location, fields: Mapping[str, Field]) -> Generator[Encoded, None, None]:
    """Each frame once, though a pack deals a sequence's overlapping segments to several shards."""
    index = read_index(pack)
    held = {name: field for name, field in fields.items() if name in index.features}
    window, overlap = index.window, 0
    if window and index.repeated and not window.pad:
        overlap = max(0, window.span - window.shift)
    sequences: defaultdict[int, list[FilePart]] = defaultdict(list)
    for part in RecordFiles(pack).parts():
        sequences[part.sequence or 0].append(part)
    for _, parts in sorted(sequences.items()):
        read = (_in_part(part, {**held, SEGMENT: Text()}) for part in parts)
        merged = heapq.merge(*read, key=itemgetter(0))
        for (_, number, name), segment in groupby(merged, itemgetter(0)):
            samples, repeated = (sample for _, sample in segment), overlap if number else 0
            if index.frames:
                own = _own_pieces(samples, repeated, follows=number > 0)
            else:
                own = islice(samples, repeated, None)
            for sample in own:
                source = f"{sample.file}, record {sample.record}"
                sample.provenance = Provenance(
                    source,
                    f"{pack}, {source}",
                    name if index.sequence or index.frames else None,
                    starts=sample.frame == 0,
                )
                yield sample


def _own_pieces(pieces: Iterator[Encoded], repeated: int, *, follows: bool) -> Iterator[Encoded]:
    """A segment's pieces of video, without the samples that belong to the segments beside it."""
    for piece in pieces:
        tracks = {name: track for name, raw in piece.values.items() if (track := read_track(raw))}
        timeline = next((track.timeline for track in tracks.values()), None)
        if timeline and (part := timeline.part) and part.picks:
            picks = part.picks[part.context[0] + repeated : len(part.picks) - part.context[1]]
            repeated = max(0, repeated - len(part.picks))
            if not picks:
                continue
            part = part.model_copy(update={"picks": picks, "context": (0, 0), "follows": follows})
            trimmed = {"timeline": timeline.model_copy(update={"part": part})}
            piece.values = {**piece.values} | {
                name: as_sent(track.model_copy(update=trimmed).to_json()).encode()
                for name, track in tracks.items()
            }
        follows = True
        yield piece


def _in_part(
    part: FilePart, fields: Mapping[str, Field]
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
            numbers, _, name = Text().decode(sample.values[SEGMENT], Origin()).partition(":")
            sequence, segment = map(int, numbers.split("."))
            yield (sequence, segment, name), sample
