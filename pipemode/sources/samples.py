"""Records into undecoded samples, by what the records turn out to hold."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import NamedTuple

from pipemode.channels.pipes import CHUNK_BYTES
from pipemode.errors import SampleError, StreamError
from pipemode.fields.base import OBJECT_DTYPES, Field, Raw
from pipemode.framing import example
from pipemode.framing.detect import FILE_KINDS, TEXT, TFRECORD, describe, detect, detect_inflated
from pipemode.framing.parser import Group
from pipemode.framing.records import WRAPPING_ADVICE, Limits, Records
from pipemode.sources.source import Encoded

_MAX_BLANK_RECORDS = 1000
"""How many empty records to look past for one that shows what the channel holds."""


class Arrival(NamedTuple):
    """Records that arrived together."""

    records: Group
    first: int
    format: str
    file: str | None = None


Samples = Iterator[list[Encoded]]


def arrivals(records: Records, file: str | None = None) -> Iterator[Arrival]:
    for group in records:
        if group:
            yield Arrival(group, records.count - len(group), records.format, file)


def dtype_of(field: Field) -> str | None:
    """The dtype of a field that gives one value under its own name."""
    return None if field.expands else next(iter(field.specs("").values())).dtype


class Assembler:
    """Makes one epoch's samples. Error messages start with "record N:"."""

    def __init__(self, fields: Mapping[str, Field], limits: Limits) -> None:
        self._fields = fields
        self._names = list(fields)
        self._limits = limits
        self.first_by_position: Encoded | None = None
        """The epoch's first sample, if records are matched to fields by their order."""

    def samples(self, source: Iterator[Arrival]) -> Samples:
        seen: list[Arrival] = []
        telling = None
        for arrival in source:
            seen.append(arrival)
            telling = next((r for r in arrival.records if r and r != b"\r"), None)
            if telling or arrival.format == TFRECORD or arrival.first > _MAX_BLANK_RECORDS:
                break
        if seen:
            assemble = self._choose(seen[0].format, telling or b"")
            source = chain(_drained(seen), source)
            yield from filter(None, assemble(source))

    def _choose(self, record_format: str, record: bytes) -> Callable[[Iterator[Arrival]], Samples]:
        if record_format == TFRECORD:
            return self._examples
        if record_format == TEXT:
            return self._lines if self._takes_whole_lines(record) else self._json_lines
        if detect_inflated(record) == TFRECORD and not self._wants_whole_file(record):
            return lambda source: self._examples(self._unwrapped(source))
        if self._is_example(record):
            return self._examples
        return self._attributes

    def _takes_whole_lines(self, line: bytes) -> bool:
        dtypes = [dtype_of(field) for field in self._fields.values()]
        return len(dtypes) == 1 and (
            dtypes[0] in OBJECT_DTYPES or not _bare(line).lstrip().startswith(b"{")
        )

    def _is_example(self, record: bytes | None) -> bool:
        try:
            return bool(record and example.parse(record, self._names))
        except SampleError:
            return False

    def _wants_whole_file(self, record: bytes) -> bool:
        """Whether a lone `Bytes` field means the TFRecord file itself, not a feature in it."""
        if [dtype_of(field) for field in self._fields.values()] != ["bytes"]:
            return False
        try:
            inside = chain.from_iterable(Records([record], TFRECORD, self._limits))
            return not self._is_example(next(inside, None))
        except StreamError:
            return False

    def _attributes(self, source: Iterator[Arrival]) -> Samples:
        names, width = self._names, len(self._names)
        held: list[bytes] = []
        number = 0
        for arrival in source:
            held += [record or b"" for record in arrival.records]
            whole = len(held) - len(held) % width
            samples = [
                Encoded(dict(zip(names, held[at : at + width], strict=True)), number + at)
                for at in range(0, whole, width)
            ]
            del held[:whole]
            number += whole
            if arrival.file is not None:
                for sample in samples:
                    sample.file = arrival.file
            if samples and self.first_by_position is None:
                self.first_by_position = samples[0]
            yield samples
        if held:
            raise StreamError(
                f"record {number + len(held)}, field {names[len(held)]!r}: this attribute is "
                f"missing: the stream ends after {len(held)} of the last sample's {width} records; "
                f"the channel's AttributeNames must be {names}, and every line must have them all"
            )

    def _unwrapped(self, source: Iterator[Arrival]) -> Iterator[Arrival]:
        """The records of the TFRecord files that RecordIO records hold."""
        count = 0
        for arrival in source:
            for number, record in enumerate(arrival.records, arrival.first):
                data = memoryview(record or b"")
                if data and detect_inflated(data) != TFRECORD:
                    raise StreamError(
                        f"record {count}: RecordIO record {number} holds {describe(data)}, but "
                        "those before it hold TFRecord files; a channel of wrapped TFRecord files "
                        "must have one attribute and no other objects"
                    )
                pieces = (data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))
                inside = Records(pieces, TFRECORD, self._limits, count)
                yield from arrivals(inside, arrival.file)
                count = inside.count

    def _examples(self, source: Iterator[Arrival]) -> Samples:
        return map(partial(_each, self._example), source)

    def _example(self, record: bytes) -> Mapping[str, Raw]:
        values = example.parse(record, self._names)
        if len(values) < len(self._names):
            raise self._missing("tf.train.Example", "feature", list(example.parse(record)))
        return values

    def _lines(self, source: Iterator[Arrival]) -> Samples:
        [name] = self._names
        blanks_count = dtype_of(self._fields[name]) in ("str", "bytes")
        for arrival in source:
            lines = enumerate((_bare(line or b"") for line in arrival.records), arrival.first)
            yield [
                Encoded({name: line}, number, arrival.file)
                for number, line in lines
                if blanks_count or line.strip()
            ]

    def _json_lines(self, source: Iterator[Arrival]) -> Samples:
        checked = False
        for arrival in source:
            lines = [_bare(line or b"").strip() for line in arrival.records]
            if not checked and (line := next(filter(None, lines), None)):
                self._check_first_line(line, arrival.first + lines.index(line))
                checked = True
            samples = _each(self._json_line, arrival._replace(records=list(lines)))
            yield [sample for sample, line in zip(samples, lines, strict=True) if line]

    def _check_first_line(self, line: bytes, number: int) -> None:
        # Unwrapped attributes can start with an object too, but a file's bytes follow it.
        follows = line.rpartition(b"}")[2]
        if not line.startswith(b"{") or detect(follows) in FILE_KINDS:
            raise StreamError(
                f"record {number}: expected RecordIO, TFRecord or one JSON object a line, found "
                f"{describe(line)}. {WRAPPING_ADVICE}"
            )

    def _json_line(self, line: bytes) -> Mapping[str, Raw]:
        try:
            found = json.loads(line)
            if not isinstance(found, dict):
                raise ValueError("not an object")
            texts = {n: found[n] for n in self._names if n in found}
            values = {
                name: (
                    value
                    if isinstance(value, str) and dtype_of(self._fields[name]) != "json"
                    else json.dumps(value)
                ).encode()
                for name, value in texts.items()
            }
        except (ValueError, RecursionError) as error:
            raise SampleError(
                f"expected a JSON object with a key for each field, found {describe(line)} "
                f"({error}); correct this line"
            ) from error
        if len(values) < len(self._names):
            raise self._missing("line", "attribute", list(found))
        return values

    def _missing(self, holder: str, part: str, present: list[str]) -> SampleError:
        missing = ", ".join(repr(name) for name in self._names if name not in present)
        shown = ", ".join(repr(name[:80]) for name in present[:20]) or "none"
        return SampleError(
            f"{part} {missing} is missing: this {holder} has {shown}; "
            f"name each field after its {part}"
        )


def _each(read: Callable[[bytes], Mapping[str, Raw]], arrival: Arrival) -> list[Encoded]:
    """A sample for each record; a bad one carries its error, so that `max_bad` can skip it."""
    samples = []
    for number, record in enumerate(arrival.records, arrival.first):
        try:
            if record is None:
                raise SampleError(
                    "the record is corrupt: its TFRecord data checksum is wrong; "
                    "write the file again"
                )
            samples.append(Encoded(read(record), number, arrival.file))
        except SampleError as error:
            samples.append(Encoded({}, number, arrival.file, error))
    return samples


def _bare(line: bytes) -> bytes:
    """A line without what Windows adds. Any line can start a file, and so have a BOM."""
    return line.removeprefix(BOM_UTF8).removesuffix(b"\r")


def _drained(held: list[Arrival]) -> Iterable[Arrival]:
    """Yield and forget, so that the first records are not kept for the whole epoch."""
    held.reverse()
    while held:
        yield held.pop()
