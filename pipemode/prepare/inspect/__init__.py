"""What a file holds, and the `fields` block that would read it."""

import io
from typing import NamedTuple

from ruamel.yaml import YAML

from pipemode.errors import ConfigError, StreamError
from pipemode.framing.detect import RECORDIO, TEXT, TFRECORD, binary_kind, detect_inflated
from pipemode.framing.records import Records
from pipemode.listings.manifest import Row, as_sent, read_batches
from pipemode.listings.references import References, is_reference
from pipemode.listings.suffixes import suffix
from pipemode.listings.text import TextFile
from pipemode.prepare.inspect.records import SAMPLED, contents
from pipemode.prepare.inspect.values import SuggestedField, is_hdf5, suggest_field
from pipemode.prepare.manifest import attributes
from pipemode.progress import progress
from pipemode.storage.locations import Location
from pipemode.wording import plural

_SAMPLED_BYTES = 1 << 26
_FETCHED = 8


class Inspection(NamedTuple):
    format: str
    holds: str
    fields: dict[str, SuggestedField]
    fault: str | None = None
    """Why the file could not be read to its end."""

    def fields_block(self) -> str:
        lines = ["fields:"]
        for name, suggestion in self.fields.items():
            lines.append(f"  {_flow([name])[1:-1]}: {_flow(suggestion.config)}")
        return "\n".join(lines)


def _flow(value: object) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width, yaml.default_flow_style = 1 << 20, True
    yaml.dump(value, text)
    return text.getvalue().strip()


def inspect_file(location: Location) -> Inspection:
    head = next(location.chunks(), b"")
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
    records = Records(location.chunks(1 << 20))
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
    return Inspection(name, plural(records.count, "record") + holds, fields, fault)


def _manifest(location: Location, rows: list[Row]) -> Inspection:
    references, fields = References(location), {}
    for name in attributes.usual_attributes(rows):
        values = [row[name] for row in rows[:SAMPLED] if row.get(name) is not None]
        if not values:
            continue
        if attributes.is_multi_label(rows, name):
            fields[name] = _multi_label(rows, name)
        elif is_reference(name):
            mask = any("segmentation" in str(row.get(name + attributes.METADATA)) for row in rows)
            try:
                objects = [references.locate(value).read() for value in values[:_FETCHED]]
                fields[name] = suggest_field(objects, mask=mask)
            except ConfigError as error:
                fields[name] = SuggestedField({"type": "bytes"}, f"not read, as {error}")
        else:
            fields[name] = suggest_field([as_sent(v).encode(errors="replace") for v in values])
    return Inspection("JSON Lines, as in an augmented manifest", "one sample a line", fields)


def _multi_label(rows: list[Row], name: str) -> SuggestedField:
    labels = (row[name] for row in rows if isinstance(row.get(name), list))
    classes = 1 + max((n for label in labels for n in label if isinstance(n, int)), default=0)
    config = {"type": "array", "shape": [classes], "dtype": "float32", "multi_hot": True}
    return SuggestedField(config, f"lists of class numbers, up to {classes - 1} in the first lines")
