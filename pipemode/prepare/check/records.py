"""Checking a channel of record files, packed shards or plain files."""

from collections.abc import Iterator, Mapping
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from pipemode.catalogs.manifest import as_sent
from pipemode.catalogs.pack import SHARDS
from pipemode.errors import StreamError
from pipemode.fields.array import Array
from pipemode.fields.base import Field
from pipemode.framing.detect import GZIP, RECORDIO, TEXT, TFRECORD, detect, detect_inflated
from pipemode.framing.gzip import inflated
from pipemode.framing.records import AUTO, Limits, Records
from pipemode.job.schema import ChannelConfig
from pipemode.prepare.channel_files import ChannelFiles
from pipemode.prepare.check.balance import Balance
from pipemode.prepare.check.findings import Finding, examine
from pipemode.prepare.check.survey import QUICK_SAMPLES, Survey
from pipemode.prepare.manifest.problems import Place
from pipemode.prepare.objects import in_order, suffix
from pipemode.progress import progress
from pipemode.storage.locations import Location
from pipemode.stream.records.arrivals import Arrival, arrivals
from pipemode.stream.records.assembler import Assembler
from pipemode.stream.source import Encoded, by_record
from pipemode.wording import excerpt

Stored = tuple[Place, list[Encoded]]
"""One sample, or the frames of a clip."""


class Examined(NamedTuple):
    place: Place
    samples: list[dict[str, Finding]]
    is_clip: bool


_BATCH = 256
_CHUNK_BYTES = 1 << 20


def channel_objects(config: ChannelConfig, folder: Location) -> Iterator[Location]:
    """The locations of the channel's data, in the order in which the service sends them."""
    files = ChannelFiles(config, folder)
    return (files.folder / name for name in files.data())


def stored_records(
    location: Location, config: ChannelConfig, fields: Mapping[str, Field]
) -> Iterator[list[Encoded]]:
    """The samples of one object, by record. A fault that ends it is a `StreamError`."""
    limits = Limits(config.max_record_bytes)
    chunks = location.chunks(_CHUNK_BYTES)
    if config.files:
        data = b"".join(chunks)
        found = detect_inflated(data)
        lines = found == TEXT and suffix(location.text) in ("jsonl", "ndjson", "csv", "tsv")
        if config.mode != "Pipe" and (lines or found in (RECORDIO, TFRECORD)):
            source = arrivals(Records([data], AUTO, limits))
        else:
            source = iter([Arrival([inflated(data) if config.gzip else data], 0, RECORDIO)])
    else:
        source = arrivals(Records(chunks, AUTO, limits))
    for samples in Assembler(fields, limits).samples(source):
        yield from by_record(samples)


def check_records(config: ChannelConfig, folder: Location, survey: Survey) -> None:
    expected = survey.expected
    fields = {name: field for name, field in expected.fields.items() if field}
    files = ChannelFiles(config, folder)
    records = _records(config, files, fields, survey)
    sequences: dict[str | None, None] = {}

    def work(item: Stored) -> Examined:
        place, samples = item
        found = [{name: examine(s.values[name], f) for name, f in fields.items()} for s in samples]
        return Examined(place, found, samples[0].frame is not None)

    everything = expected.objects == "all"
    examined = in_order(work, records if everything else _first(records), remote=False)
    with progress("checking", "records") as advance:
        while batch := list(islice(examined, _BATCH)):
            _add_values(batch, fields, survey)
            for record in batch:
                _count(record, fields, survey, sequences)
            advance(len(batch))
    survey.counted &= next(records, None) is None
    if everything or not config.files:  # A channel of single files can take long to list.
        _add_sidecars(config, files, survey)
    survey.finish()


def _first(records: Iterator[Stored]) -> Iterator[Stored]:
    left = QUICK_SAMPLES
    while left > 0 and (record := next(records, None)):
        yield record
        left -= len(record[1])


def _add_sidecars(config: ChannelConfig, files: ChannelFiles, survey: Survey) -> None:
    piped = files.folder.remote and config.mode == "Pipe"
    for name in files.sidecars():
        # An empty object adds nothing to a pipe, unless it is wrapped as a record.
        if piped and (config.files or (files.folder / name).size()):
            detail = "this is not data, but SageMaker sends every object under the channel's prefix"
            survey.problems.add("settings", Place(name), f"{detail}; {_way_round(config, files)}")
        else:
            survey.problems.add("sidecar", Place(name), "passed over")


def _way_round(config: ChannelConfig, files: ChannelFiles) -> str:
    move = "move it elsewhere, or use mode: FastFile"
    if prefix := None if config.packed else files.narrower_prefix():
        return f"select the data by its prefix, as in {config.kind}: {prefix}, or {move}"
    return move


def _records(
    config: ChannelConfig, files: ChannelFiles, fields: Mapping[str, Field], survey: Survey
) -> Iterator[Stored]:
    for path in files.data():
        location = files.folder / path
        name = f"{SHARDS}/{path}" if config.packed else path
        if config.gzip and not config.files and detect(next(location.chunks(), b"")) != GZIP:
            detail = "the channel says gzip: true, but this is not gzip data"
            survey.problems.add("settings", Place(name), detail)
        try:
            for samples in stored_records(location, config, fields):
                sample = samples[0]
                place = Place(name, None if config.files and not sample.record else sample.record)
                if sample.error:
                    survey.problems.add("bad-record", place, sample.error)
                else:
                    yield place, samples
        except StreamError as error:
            survey.problems.add("unreadable", Place(name), error)


def _add_values(batch: list[Examined], fields: Mapping[str, Field], survey: Survey) -> None:
    places = [record.place for record in batch for _ in record.samples]
    for name, field in fields.items():
        findings = [found[name] for record in batch for found in record.samples]
        survey.add_findings(name, findings, places)
        if name in (survey.expected.labels or ()):
            several = isinstance(field, Array) and field.multi_hot
            values = [finding.value for finding in findings if finding.value is not None]
            labels = [(np.flatnonzero(v) if several else np.asarray(v)).tolist() for v in values]
            if labels:
                survey.balance.setdefault(name, Balance(several=several)).add(labels)


def _count(
    record: Examined, fields: Mapping[str, Field], survey: Survey, sequences: dict[str | None, None]
) -> None:
    """`sequences` has the names that the clips so far have given theirs, in order."""
    sequence, first = survey.expected.sequence, record.samples[0]
    if sequence and first[sequence].value is None:
        return
    identity = as_sent(np.asarray(first[sequence].value).tolist()) if sequence else None
    if not record.is_clip:
        expanding = next((name for name, field in fields.items() if field.expands), None)
        survey.add_expanded(identity, record.place, first[expanding] if expanding else Finding())
        return
    if identity in sequences and identity != next(reversed(sequences)):
        detail = f"sequence {excerpt(identity)} reappears after another; each record is a sequence"
        survey.problems.add("interleaved", record.place, f"{detail}, so remove window.sequence")
    sequences[identity] = None
    frames = len(record.samples)
    survey.add_expanded(identity, record.place, Finding(frames=frames, apart=True))
    if window := survey.expected.window:  # No window crosses a bad frame.
        bad = (any(finding.kind for finding in found.values()) for found in record.samples)
        left = [len(list(run)) for skipped, run in groupby(bad) if not skipped]
        survey.sequences.windows += sum(map(window.count, left)) - window.count(frames)
        survey.sequences.padded += sum(map(window.count_padded, left)) - window.count_padded(frames)
