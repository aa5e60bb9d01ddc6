"""Records into undecoded samples, by what the records turn out to hold."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, repeat

from pipemode.errors import StreamError
from pipemode.fields.base import Field, as_bytes
from pipemode.framing import im2rec
from pipemode.framing.detect import TEXT, TFRECORD, describe, detect_inflated
from pipemode.framing.parser import CHUNK_BYTES
from pipemode.framing.records import Limits, RecordReader
from pipemode.storage.large import LargeFile
from pipemode.stream.records.arrivals import Arrival, Samples, arrivals, dtype_of, each
from pipemode.stream.records.examples import ExampleReader
from pipemode.stream.records.image_records import ImageRecordReader, wants_parts
from pipemode.stream.records.lines import line_samples
from pipemode.stream.source import Encoded, named_rows

_MAX_BLANK_RECORDS = 1000
"""How many empty records to look past for one that shows what the channel holds."""


class Assembler:
    """Makes one epoch's samples. An error's place is "record N"."""

    def __init__(self, fields: Mapping[str, Field], limits: Limits) -> None:
        self._fields = fields
        self._names = list(fields)
        self._limits = limits
        self._reader = ExampleReader(fields)
        self.first_by_position: Encoded | None = None
        """The epoch's first sample, if records are matched to fields by their order."""

    def samples(self, source: Iterator[Arrival]) -> Samples:
        seen: list[Arrival] = []
        telling: bytes | LargeFile | None = None
        for arrival in source:
            seen.append(arrival)
            telling = next((r for r in arrival.records if r and r != b"\r"), None)
            if telling or arrival.format == TFRECORD or arrival.first > _MAX_BLANK_RECORDS:
                break
        if seen:
            source = chain(iter(seen), source)
            assemble: Callable[[Iterator[Arrival]], Samples] = self._attributes
            if not isinstance(telling, LargeFile) or _may_hold_samples(next(telling.chunks())):
                assemble = self._choose(seen[0].format, as_bytes(telling or b"", "a record"))
            if self._limits.collector and assemble != self._attributes:
                source = map(_in_memory, source)
            del seen, telling, arrival  # Or the first records would be kept for the whole epoch.
            yield from filter(None, assemble(source))

    def _choose(self, record_format: str, record: bytes) -> Callable[[Iterator[Arrival]], Samples]:
        if record_format == TFRECORD:
            return self._examples
        if record_format == TEXT:
            return partial(line_samples, self._fields, record)
        if detect_inflated(record) == TFRECORD and not self._wants_whole_file(record):
            return lambda source: self._examples(self._unwrapped(source))
        if self._reader.knows(record):
            return self._examples
        if im2rec.is_record(record) and wants_parts(self._fields):
            return partial(map, partial(each, ImageRecordReader(self._fields).read))
        return self._attributes

    def _wants_whole_file(self, record: bytes) -> bool:
        """Whether a lone `Bytes` field means the TFRecord file itself, not a feature in it."""
        if [dtype_of(field) for field in self._fields.values()] != ["bytes"]:
            return False
        try:
            inside = chain.from_iterable(RecordReader([record], TFRECORD, self._limits))
            return not self._reader.knows(next(inside, None))
        except StreamError:
            return False

    def _attributes(self, source: Iterator[Arrival]) -> Samples:
        names, width = self._names, len(self._names)
        held: list[bytes] = []
        number = 0
        for arrival in source:
            held += [record or b"" for record in arrival.records]
            whole = len(held) - len(held) % width
            columns = [held[at:whole:width] for at in range(width)]
            records = range(number, number + whole, width)
            samples = list(map(Encoded, named_rows(names, columns), records, repeat(arrival.file)))
            del held[:whole]
            number += whole
            if samples and self.first_by_position is None:
                self.first_by_position = _without_files(samples[0])
            yield samples
        if held:
            raise StreamError(
                f"this attribute is missing: the stream ends after {len(held)} of the last "
                f"sample's {width} records",
                f"the channel's AttributeNames must be {names}, and every line must have them all",
                place=f"record {number + len(held)}, field {names[len(held)]!r}",
            )

    def _unwrapped(self, source: Iterator[Arrival]) -> Iterator[Arrival]:
        """The records of the TFRecord files that RecordIO records hold."""
        count = 0
        for arrival in source:
            for number, record in enumerate(arrival.records, arrival.first):
                data = memoryview(record or b"")
                if data and detect_inflated(data) != TFRECORD:
                    raise StreamError(
                        f"RecordIO record {number} holds {describe(data)}, but those before it "
                        "hold TFRecord files",
                        "a channel of wrapped TFRecord files must have one attribute and no other "
                        "objects",
                        place=f"record {count}",
                    )
                pieces = (data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))
                inside = RecordReader(pieces, TFRECORD, self._limits, count)
                yield from arrivals(inside, arrival.file)
                count = inside.count

    def _examples(self, source: Iterator[Arrival]) -> Samples:
        return map(partial(each, self._reader.read), source)


def _may_hold_samples(head: bytes) -> bool:
    """Whether a record that starts so may be a TFRecord file or a `tf.train.Example`."""
    return detect_inflated(head) == TFRECORD or head.startswith(b"\n")


def _in_memory(arrival: Arrival) -> Arrival:
    return arrival._replace(records=[r and as_bytes(r, "a record") for r in arrival.records])


def _without_files(sample: Encoded) -> Encoded:
    """For one that is kept, a large file's start, so that the file itself can go."""
    values = sample.values.items()
    starts = {name: next(raw.chunks()) for name, raw in values if isinstance(raw, LargeFile)}
    return replace(sample, values={**sample.values, **starts}) if starts else sample
