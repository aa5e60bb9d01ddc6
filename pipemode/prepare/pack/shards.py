"""A manifest into TFRecord shards of whole sequences, which the service may shuffle and shard."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from pipemode.errors import ConfigError, StreamError
from pipemode.fields.base import Field
from pipemode.framing import example, tfrecord
from pipemode.framing.gzip import inflated
from pipemode.job.keys.schema import Job
from pipemode.listings.classes import numberings_for
from pipemode.listings.manifest import Row, read_batches, read_rows
from pipemode.listings.pack import SEGMENT, FeatureType, Index, Shard, checksum
from pipemode.listings.references import References, is_reference
from pipemode.listings.text import TextFile
from pipemode.listings.window_shape import WindowShape
from pipemode.prepare.manifest.attributes import usual_attributes, usual_sequence
from pipemode.prepare.objects import in_order
from pipemode.prepare.pack.contents import ManifestOutline, feature, read_contents
from pipemode.prepare.pack.plan import Segment, plan_even, plan_shards
from pipemode.prepare.pack.publish import old_shards, publish, shard_names, staged, staging_folder
from pipemode.prepare.windows import reshapes, windowing
from pipemode.storage.locations import Location, locate

_CHANGED = "the manifest changed while it was being packed", "pack again"

Frame = dict[str, Any]


class PackSchema(NamedTuple):
    """What the shards are for."""

    fields: Mapping[str, Field | None]
    sequence: str | None = None
    window: WindowShape | None = None
    cut: bool = True
    """Whether a sequence may be cut into segments."""
    gzip: bool = False
    """Whether the manifest's objects are to be inflated."""

    @classmethod
    def of_manifest(
        cls,
        source: TextFile,
        wanted: Sequence[str],
        sequence: str | None,
        window: WindowShape | None,
    ) -> "PackSchema":
        first = next(read_batches(source), None)
        present = usual_attributes(first.rows) if first else []
        sequence = sequence or usual_sequence(present)
        names = [*(wanted or present), *([sequence] if sequence else [])]
        if first and not names:
            raise source.fault(None, "the lines have no attribute in common", "check the file")
        return cls(dict.fromkeys(names), sequence, window)

    @classmethod
    def of_job(cls, job: Job, channel: str) -> "PackSchema":
        fields = {name: config.build() for name, config in job.fields.items()}
        if job.channels[channel].packed:
            fields.pop(SEGMENT, None)
        sequence = job.window.sequence if job.window else None
        gzip = job.channels[channel].gzip and not job.channels[channel].packed
        if not job.window or job.has_stored_sequences:
            return cls(fields, gzip=gzip)
        if sequence is not None and sequence not in fields:
            raise ConfigError(
                f"the window's sequence, {sequence!r}, is not an attribute of the manifest, so "
                "sequences cannot be told apart",
                "add it to the manifest and to the job's fields",
            )
        if reshapes(job, channel):  # Where windows fall shows only when the job runs.
            return cls(fields, sequence, cut=False, gzip=gzip)
        return cls(fields, sequence, windowing(job), gzip=gzip)


class ShardOptions(NamedTuple):
    """How the frames are to be divided."""

    hosts: int
    shards: int | None
    shard_bytes: int
    even: bool


def write_pack(
    source: TextFile, out: Location, packing: PackSchema, sharding: ShardOptions, *, overwrite: bool
) -> Index:
    """Write `out`/shards and `out`/index.json."""
    if SEGMENT in packing.fields:
        raise ConfigError(f"shards add a feature named {SEGMENT!r}", "rename that attribute")
    hosts, shards = sharding.hosts, sharding.shards
    if shards and shards % hosts:
        raise ConfigError(f"{shards} shards do not divide among {hosts} hosts", "give a multiple")
    old = old_shards(out, overwrite=overwrite)
    contents = read_contents(source, packing.fields, packing.sequence)
    classes = numberings_for(source, packing.fields)
    segments = _plan(source, contents, packing, sharding)
    with staging_folder(out) as staging:
        frames = _frames(source, contents, packing.gzip)
        names = shard_names(1 + max(segment.shard for segment in segments), old)
        files = [staged(staging, name) for name in names]
        written = _write(frames, segments, list(contents.lengths), files)
        if next(frames, None) is not None:
            raise ConfigError(*_CHANGED)
        index = Index(
            features={**contents.features, SEGMENT: "bytes"},
            sequence=packing.sequence,
            window=packing.window,
            hosts=hosts,
            samples=sum(contents.lengths.values()),
            records=sum(shard.records for shard in written),
            sequences=len(contents.lengths),
            short_sequences=sum(not segment.windows for segment in segments),
            segments=len(segments),
            windows=sum(shard.windows for shard in written),
            shards=written,
            classes=classes,
        )
        publish(staging, out, index, old_shards(out, overwrite=overwrite))
    return index


def _plan(
    source: TextFile, contents: ManifestOutline, packing: PackSchema, sharding: ShardOptions
) -> list[Segment]:
    lengths, window = list(contents.lengths.values()), packing.window or WindowShape()
    hosts, shards, shard_bytes, even = sharding
    # The ends of a segment would be padded as if they were a sequence's.
    cut = packing.cut and not window.pad
    if not window.count(max(lengths)):
        share = f"{max(lengths)} of the {window.span} frames that a window spans"
        raise source.fault(None, f"the longest sequence has {share}", "shorten the window")
    max_frames = max(1, shard_bytes // contents.frame_bytes)
    most = sum(map(window.count, lengths)) if cut else len(lengths)
    if most < hosts:
        keeper = "padding keeps" if window.pad else "this job's transforms keep"
        what = "windows" if cut else f"sequences, which {keeper} whole,"
        raise source.fault(None, f"{most} {what} are too few for {hosts} hosts", "use fewer hosts")
    shards = shards or hosts * math.ceil(sum(lengths) / max_frames / hosts)
    shards = min(shards, most - most % hosts)
    if even and cut:
        return plan_even(lengths, window, shards)
    return plan_shards(lengths, window, shards, max_frames, cut=cut)


def _frames(source: TextFile, contents: ManifestOutline, gzip: bool) -> Iterator[Frame]:
    references = References(source.location)

    def value(row: Row, name: str, kind: FeatureType) -> Any:
        if name not in row:
            raise ConfigError(*_CHANGED)
        if not is_reference(name):
            return feature(row[name], kind)
        data = references.locate(row[name]).read()
        if not (data := inflated(data) if gzip else data):
            raise ConfigError(f"{row[name]!r} is empty", "replace it")
        return data

    def load(numbered: tuple[Row, int]) -> Frame:
        row, line = numbered
        try:
            return {name: value(row, name, kind) for name, kind in contents.features.items()}
        except (ConfigError, StreamError) as error:
            raise error.at(source.place(line)) from None

    rows = read_rows(source, "packing", sum(contents.lengths.values()))
    return in_order(load, rows, remote=True) if contents.remote else map(load, rows)


def _write(
    frames: Iterator[Frame], segments: list[Segment], names: list[str], files: list[Path]
) -> list[Shard]:
    shards = [Shard(name=file.stem, records=0, segments=0, windows=0, bytes=0) for file in files]
    for sequence, group in groupby(segments, lambda segment: segment.sequence):
        parts = list(group)
        shared: deque[Frame] = deque()
        for part, (segment, after) in enumerate(zip(parts, [*parts[1:], None], strict=True)):
            # The number makes it unique, whatever the sequences are called.
            identity = feature(f"{sequence}.{part}:{names[sequence]}", "bytes")
            shard = shards[segment.shard]
            before = shard.bytes
            again, shared = shared, deque(maxlen=segment.stop - after.start if after else 0)
            with files[segment.shard].open("ab") as file:
                for _ in range(segment.start, segment.stop):
                    frame = again.popleft() if again else next(frames, None)
                    if frame is None:
                        raise ConfigError(*_CHANGED)
                    shared.append(frame)
                    record = tfrecord.encode(example.build({**frame, SEGMENT: identity}))
                    shard.bytes += file.write(record)
            shard.records += segment.stop - segment.start
            shard.segments += 1
            shard.contents.append((sequence, segment.stop - segment.start, shard.bytes - before))
            shard.windows += segment.windows
    for shard, path in zip(shards, files, strict=True):
        shard.checksum = checksum(locate(path), shard.bytes)
    return shards
