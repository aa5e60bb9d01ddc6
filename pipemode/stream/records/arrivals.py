"""Records as they arrive, and what the ways of making samples from them share."""

import math
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from pipemode.errors import SampleError
from pipemode.fields.array import numbers_in
from pipemode.fields.base import Field, Raw
from pipemode.framing.parser import Group
from pipemode.framing.records import RecordReader
from pipemode.stream.source import Encoded

Samples = Iterator[list[Encoded]]
Clip = list[Mapping[str, Raw]]
"""The frames of one record."""


class Arrival(NamedTuple):
    """Records that arrived together."""

    records: Group
    first: int
    format: str
    file: str | None = None

    def place(self, index: int) -> str:
        record = f"record {self.first + index}"
        return record if self.file is None else f"file {self.file!r}, {record}"


def arrivals(records: RecordReader, file: str | None = None) -> Iterator[Arrival]:
    for group in records:
        if group:
            yield Arrival(group, records.count - len(group), records.format, file)


def record_place(source: str, epoch: int, sample: Encoded, field: str) -> str:
    place = f"{source}, epoch {epoch}"
    place += "" if sample.file is None else f", file {sample.file!r}"
    place += f", record {sample.record}"
    place += "" if sample.frame is None else f", frame {sample.frame}"
    return f"{place}, field {field!r}" if field else place


def dtype_of(field: Field) -> str | None:
    """The dtype of a field that gives one value under its own name."""
    return None if field.expands else next(iter(field.specs("").values())).dtype


def width_of(field: Field) -> int | None:
    """How many stored numbers or strings make one of the field's values, if that is fixed."""
    if dtype_of(field) in (None, "json") or getattr(field, "multi_hot", False):
        return None
    return math.prod(size or 0 for size in next(iter(field.specs("").values())).shape) or None


def dealt(widths: Mapping[str, int | None], count: int) -> dict[str, slice] | None:
    """`count` values shared out in order, if they fit. One without a width takes what is left."""
    left = count - sum(filter(None, widths.values()))
    open_ended = list(widths.values()).count(None)
    if widths and (left < 0 or open_ended > 1 or (left and not open_ended)):
        return None
    spans, start = {}, 0
    for name, width in widths.items():
        spans[name] = slice(start, start := start + (width or left))
    return spans


def is_numbers(raw: Raw) -> bool:
    try:
        numbers_in(raw)
    except SampleError:
        return False
    return True


def bare(line: bytes | None) -> bytes:
    """A line without what Windows adds. Any line can start a file, and so have a BOM."""
    return (line or b"").removeprefix(BOM_UTF8).removesuffix(b"\r")


def each(read: Callable[[bytes], Mapping[str, Raw] | Clip], arrival: Arrival) -> list[Encoded]:
    """Each record's samples; a bad one carries its error, so that `max_bad` can skip it."""
    samples: list[Encoded] = []
    for number, record in enumerate(arrival.records, arrival.first):
        try:
            if record is None:
                raise SampleError(
                    "the record is corrupt: its TFRecord data checksum is wrong",
                    "write the file again",
                )
            if isinstance(found := read(record), list):
                samples += (Encoded(v, number, arrival.file, None, n) for n, v in enumerate(found))
            else:
                samples.append(Encoded(found, number, arrival.file))
        except SampleError as error:
            samples.append(Encoded({}, number, arrival.file, error))
    return samples


def missing(names: Iterable[str], holder: str, part: str, present: list[str]) -> SampleError:
    absent = ", ".join(repr(name) for name in names if name not in present)
    shown = ", ".join(repr(name[:80]) for name in present[:20]) or "none"
    return SampleError(
        f"{part} {absent} is missing: this {holder} has {shown}",
        f"name each field after its {part}",
    )
