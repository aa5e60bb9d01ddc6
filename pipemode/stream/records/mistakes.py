"""Name the channel setting that is likely to be behind a value that does not decode."""

from collections.abc import Mapping

from pipemode.errors import SampleError
from pipemode.fields.base import OBJECT_DTYPES, Field, Origin, Raw
from pipemode.framing import example, im2rec
from pipemode.framing.detect import FILE_KINDS, RECORDIO, TEXT, describe, detect
from pipemode.listings.tracks import holds_track
from pipemode.stream.records.arrivals import dtype_of
from pipemode.stream.source import Encoded


def of_value(raw: Raw | None) -> SampleError | None:
    """A mistake that one value gives away."""
    if not isinstance(raw, bytes):
        return None
    if raw[:5].lower() == b"s3://":
        return SampleError(
            "this is an object's URI, not its content",
            'SageMaker fetches it only for an attribute whose name ends in "-ref", in a channel '
            'with S3DataType="AugmentedManifestFile"',
        )
    if detect(raw) == RECORDIO:
        return SampleError(
            "the data was RecordIO already", "turn the channel's RecordWrapperType off"
        )
    if im2rec.is_record(raw):
        return SampleError(
            f"this is an im2rec record: a {im2rec.HEADER.size}-byte header, labels and an image",
            "keep such files in a channel of their own, with an Image and an Array field",
        )
    if features := _features(raw):
        return SampleError(
            "this is a tf.train.Example", f"name each field after one of its features {features}"
        )
    return None


def of_positions(
    fields: Mapping[str, Field], first: Encoded, sample: Encoded, name: str
) -> SampleError | None:
    """A mistake in matching records to fields by their order, given the epoch's first sample."""
    names, raw = list(fields), sample.values[name]
    if not isinstance(raw, bytes) or (holds_track(raw) and not fields[name].expands):
        return None
    order = _order(fields, list(first.values.values()))
    if order is not None and order != names:
        return SampleError(
            f"the attributes seem to be in the wrong order: they arrive as {order}, but the fields "
            f"are {names}",
            "put the fields in the order of the channel's AttributeNames",
        )
    # Text and bytes fields take almost anything, so that they accept a value proves nothing.
    owners = [
        other
        for other, field in fields.items()
        if other != name and dtype_of(field) not in OBJECT_DTYPES and _accepts(field, other, raw)
    ]
    usual = first.values[name]
    was_file = order is not None and isinstance(usual, bytes) and detect(usual) in FILE_KINDS
    if not owners and not (was_file and detect(raw) == TEXT):
        return None
    return SampleError(
        f"this record holds {describe(raw)}"
        + (f", which would suit {owners[0]!r}" if owners else "")
        + ", so an attribute is probably missing or extra",
        f"the channel's AttributeNames must be {names}, and every line must have them all",
    )


def _order(fields: Mapping[str, Field], values: list[Raw]) -> list[str] | None:
    """A field for each value such that all decode, preferring the declared order."""
    names = list(fields)
    if all(_accepts(fields[name], name, raw) for name, raw in zip(names, values, strict=True)):
        return names
    fits = {n: [at for at, raw in enumerate(values) if _accepts(fields[n], n, raw)] for n in names}
    owners: dict[int, str] = {}

    def place(name: str, tried: set[int]) -> bool:
        for at in sorted(fits[name], key=lambda at: at in owners):
            if at not in tried:
                tried.add(at)
                if at not in owners or place(owners[at], tried):
                    owners[at] = name
                    return True
        return False

    if all(place(name, set()) for name in names):
        return [owners[at] for at in range(len(values))]
    return None


def _accepts(field: Field, name: str, raw: Raw) -> bool:
    if holds_track(raw):
        return not field.expands
    try:
        next(iter(field.expand(name, raw, Origin()).rows), None)
    except SampleError:
        return False
    return True


def _features(raw: bytes) -> list[str]:
    try:
        return [*example.parse_steps(raw), *example.parse(raw)][:20]
    except SampleError:
        return []
