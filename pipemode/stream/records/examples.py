"""A `tf.train.Example` or `SequenceExample` into one sample, or into the frames of a clip."""

from collections.abc import Mapping, Sequence

from pipemode.errors import SampleError
from pipemode.fields.array import Array
from pipemode.fields.base import Field, Raw, image_format
from pipemode.fields.image.field import Image
from pipemode.fields.raw import raw_size
from pipemode.fields.text import Bytes
from pipemode.framing import example
from pipemode.stream.records.arrivals import Clip, is_numbers, missing, width_of
from pipemode.stream.source import named_rows


class ExampleReader:
    """Reads one epoch's records."""

    def __init__(self, fields: Mapping[str, Field]) -> None:
        self._fields, self._names = fields, list(fields)
        # A list of one frame looks like a lone frame, so the records before it have to tell.
        self.of_clips = False

    def knows(self, record: bytes | None) -> bool:
        """Whether `record` is an Example with any of the fields."""
        try:
            data, names = record or b"", self._names
            return bool(example.parse(data, names) or example.parse_steps(data, names))
        except SampleError:
            return False

    def read(self, record: bytes) -> Mapping[str, Raw] | Clip:
        values = example.parse(record, self._names)
        steps: dict[str, Sequence[Raw]] = {}
        if len(values) < len(self._names):
            steps |= example.parse_steps(record, [n for n in self._names if n not in values])
            if len(values) + len(steps) < len(self._names):
                raise _missing(self._names, record)
        for name, raw in values.items():
            if type(raw) is list and _are_frames(self._fields[name], raw):
                steps[name] = raw
        if not steps:
            return [values] if self.of_clips else values
        self.of_clips = True
        count = _length(steps)
        columns = [
            steps.get(name) or _for_each_frame(name, field, values[name], count)
            for name, field in self._fields.items()
        ]
        return list(named_rows(self._names, columns))


def _are_frames(field: Field, items: list[bytes]) -> bool:
    """Whether each item is a whole value of the field. Other lists are one value together."""
    if not items or isinstance(field, Image):
        return bool(items)
    if isinstance(field, Array):
        size = raw_size(field.shape, field.dtype)
        return 0 < size == len(items[0]) and not is_numbers(items)
    return isinstance(field, Bytes) and image_format(items[0]) is not None


def _length(steps: Mapping[str, Sequence[Raw]]) -> int:
    lengths = {name: len(items) for name, items in steps.items()}
    if min(lengths.values()) != (count := max(lengths.values())):
        raise SampleError(
            f"the clip's lists differ in length: {lengths}",
            "declare only the features that have a value for every frame",
        )
    if not count:
        raise SampleError("the clip has no frames", "remove it, or skip it with max_bad")
    return count


def _for_each_frame(name: str, field: Field, raw: example.Value, count: int) -> Sequence[Raw]:
    """A feature beside the frames: cut up if it has a value for each, and otherwise repeated."""
    width = width_of(field)
    if isinstance(raw, bytes) or width is None or len(raw) in (0, width):
        return [raw] * count
    if len(raw) != width * count:
        raise SampleError(
            f"feature {name!r} has {len(raw)} values, where its field takes {width} for the whole "
            f"clip or {width * count} for the {count} frames",
            "correct the feature or the field's shape",
        )
    if isinstance(raw, list) and width == 1:
        return raw
    return [raw[at : at + width] for at in range(0, len(raw), width)]


def _missing(names: list[str], record: bytes) -> SampleError:
    features, steps = example.parse(record), example.parse_steps(record)
    # Numbered features would fill the message, so those that they make up come first.
    return missing(names, example.kind(record), "feature", [*steps, *features])
