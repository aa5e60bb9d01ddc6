"""What a file's first records hold, and the fields that would read them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import TypeVar

import numpy as np

from pipemode.errors import SampleError, StreamError
from pipemode.fields.base import Raw
from pipemode.framing import example, im2rec
from pipemode.framing.detect import RECORDIO, TEXT, TFRECORD, detect_inflated
from pipemode.framing.records import RecordReader
from pipemode.prepare.inspect.labels import suggest_named
from pipemode.prepare.inspect.values import SuggestedField, kind_of, raw_pixels, suggest_field
from pipemode.prepare.manifest import attributes
from pipemode.stream.records.arrivals import bare
from pipemode.stream.records.rows import cells, delimiter_of, is_number
from pipemode.wording import plural

T = TypeVar("T")

SAMPLED = 240
_MAX_COLUMNS = 32
"""More columns of numbers than this are suggested as one array."""

Contents = tuple[str, dict[str, SuggestedField]]
"""The words that follow the count of records, and the fields."""


def contents(records: list[bytes], record_format: str) -> Contents:
    if record_format == TEXT:
        return _table(records) or (", one a line", _by_position(records, 1))
    if record_format == RECORDIO and detect_inflated(records[0]) == TFRECORD:
        inside: list[bytes] = []
        with suppress(StreamError):  # What comes before a fault still shows the features.
            inside += filter(None, chain.from_iterable(RecordReader([records[0]])))
        return ", each a TFRecord file", (_examples(inside[:SAMPLED]) or ("", {}))[1]
    if found := _examples(records):
        return found
    if record_format == TFRECORD:
        return ", not tf.train.Example: read them with PipeModeDataset", {}
    if im2rec.is_record(records[0]):
        parts = [im2rec.parse(record) for record in records if im2rec.is_record(record)]
        labels = [part.labels for part in parts]
        with np.errstate(invalid="ignore"):
            whole = [label.astype(np.int64) for label in labels]
        label = suggest_field(whole if all(map(np.array_equal, labels, whole)) else labels)
        image = suggest_field([part.image for part in parts])
        return ", each an MXNet im2rec record", {"image": image, "label": label}
    width = _attributes_per_sample(records)
    holds = f", {width} to a sample; RecordIO stores no names, so use your attributes'"
    return holds, _by_position(records, width)


def _by_position(records: list[bytes], width: int) -> dict[str, SuggestedField]:
    fields: dict[str, SuggestedField] = {}
    for at in range(width):
        suggestion = suggest_field(records[at::width])
        kind = suggestion.config["type"]
        name = {"array": "label", "text": "text", "json": "json"}.get(kind, f"{kind}-ref")
        fields[name if name not in fields else f"{at}-{name}"] = suggestion
    return fields


def _attributes_per_sample(records: Sequence[bytes]) -> int:
    """The period with which the kinds of record repeat."""
    kinds = [(kind := kind_of(record), kind == "array" and b"[" in record) for record in records]
    widths = range(1, min(attributes.MAX_ATTRIBUTES, len(kinds)) + 1)
    return next((width for width in widths if kinds[width:] == kinds[:-width]), 1)


def _examples(records: Sequence[bytes]) -> Contents | None:
    try:
        features = [example.parse(record) for record in records]
        steps: list[dict[str, Sequence[Raw]]] = [{**example.parse_steps(r)} for r in records]
    except SampleError:
        return None
    if not any(features) and not any(steps):
        return None
    listed = {n for found in features for n, v in found.items() if _are_frames(v)}
    for found, lists in zip(features, steps, strict=True):
        numbered = example.numbered(found)
        keys = list(chain.from_iterable(numbered.values()))
        if any(kind_of(found[key]) in ("image", "bytes") for key in keys):
            for key in keys:
                del found[key]
        else:  # With no pictures among them, the numbers need not be those of frames.
            for name in numbered:
                del lists[name]
        for name in listed & found.keys():
            lists[name] = [value] if isinstance(value := found.pop(name), bytes) else list(value)
    whole, by_frame = _in_all(features), _in_all(steps)
    names = set[str]().union(*features, *steps)
    holds = f", each a {example.kind(records[0])}"
    fields = {name: _feature(name, values, whole) for name, values in whole.items()}
    if by_frame := _in_step(by_frame):
        counts = [len(items) for items in next(iter(by_frame.values()))]
        span = " to ".join(map(str, sorted({min(counts), max(counts)})))
        holds += f": a sequence of {span} frames, with the feature list"
        holds += f"{'s' * (len(by_frame) > 1)} {', '.join(map(repr, by_frame))}"
        for name, values in whole.items():
            if "Sequence" not in holds and (cut := _cut(values, counts)):
                fields[name] = _each_frame(suggest_field(cut))
        for name, lists_of in by_frame.items():
            first = [item for items in lists_of for item in items]
            fields[name] = _each_frame(_feature(name, first[:: 1 + len(first) // 1000], whole))
    if others := sorted(names - fields.keys()):
        holds += f"; left out, as not every record or frame has them: {others[:20]}"
    return holds, dict(sorted(fields.items()))


def _are_frames(value: Raw) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return suggest_field(value[:2]).config["type"] == "image" or (
        kind_of(value[0]) == "bytes" and suggest_field(value).config["type"] == "array"
    )


def _in_all(records: Sequence[Mapping[str, T]]) -> dict[str, list[T]]:
    """The values of each name that every record has."""
    names = (name for name in records[0] if all(name in record for record in records))
    return {name: [record[name] for record in records] for name in names}


def _in_step(lists: dict[str, list[Sequence[Raw]]]) -> dict[str, list[Sequence[Raw]]]:
    """The lists that are as long as those of the images or, failing that, as the longest."""

    def weight(name: str) -> tuple[bool, int]:
        first = next(chain.from_iterable(lists[name]), b"")
        return kind_of(first) == "image", sum(map(len, lists[name]))

    lengths = {name: list(map(len, found)) for name, found in lists.items()}
    wanted = lengths[max(lists, key=weight)] if lists else []
    return {name: found for name, found in lists.items() if any(wanted) and lengths[name] == wanted}


def _cut(values: Iterable[Raw], counts: list[int]) -> list[Raw] | None:
    """Each frame's part of a flat feature, if it has the same number of values for every frame."""
    parts: list[Raw] = []
    widths = set()
    for value, count in zip(values, counts, strict=True):
        items = [value] if isinstance(value, bytes) else value
        if not isinstance(items, list | np.ndarray) or not count or len(items) % count:
            return None
        widths.add(len(items) // count)
        parts += items if isinstance(items, list) else np.split(items, count)
        if isinstance(items, list) and len(items) != count:
            return None
    return parts if len(widths) == 1 and 0 not in widths else None


def _each_frame(suggestion: SuggestedField) -> SuggestedField:
    return suggestion._replace(found=f"for each frame: {suggestion.found}")


def _feature(
    name: str, values: Sequence[Raw], beside: Mapping[str, Sequence[Raw]]
) -> SuggestedField:
    """Raw pixels usually have their height and width in features beside them."""
    sizes = {
        key.rpartition("/")[2]: int(found[0][0])
        for key, found in beside.items()
        if isinstance(found[0], np.ndarray)
        and found[0].shape == (1,)
        and found[0].dtype.kind == "i"
    }
    height = sizes.get("height", sizes.get("rows", 0))
    width = sizes.get("width", sizes.get("cols", 0))
    return (min(height, width) > 1 and raw_pixels(values, height, width)) or suggest_named(
        name, values
    )


def _table(lines: list[bytes]) -> Contents | None:
    """CSV, if the lines have the same number of cells and some column holds numbers."""
    lines = [line for line in map(bare, lines) if line.strip()]
    if not lines or lines[0].lstrip().startswith((b"[", b"{", b'"[')):
        return None
    delimiter = delimiter_of(lines[0])
    first, *rows = (cells(line, delimiter) for line in lines)
    rows = [row for row in rows if len(row) == len(first) and row != first]
    if len(first) < 2 or 2 * len(rows) < len(set(lines)) - 1:
        return None
    headed = bool(rows) and not any(map(is_number, first))
    columns = [
        [cell.encode(errors="replace") for cell in column]
        for column in zip(*rows, *([] if headed else [first]), strict=True)
    ]
    names = [cell.strip() if headed else f"column {n}" for n, cell in enumerate(first, 1)]
    found = list(map(suggest_named, names, columns))
    numeric = [one.config["type"] == "array" for one in found]
    if not any(numeric):
        return None
    holds = f", CSV rows of {plural(len(first), 'column')} with {'a' if headed else 'no'} header"
    if all(numeric) and all(names) and (not headed or len(first) > _MAX_COLUMNS):
        dtype = "int64" if {one.config["dtype"] for one in found} == {"int64"} else "float32"
        config: dict[str, object] = {"type": "array", "shape": [len(first)], "dtype": dtype}
        if any("missing" in one.config for one in found):
            config |= {"dtype": "float32", "missing": True}
        return holds, {"row": SuggestedField(config, "numbers; several fields take them in order")}
    once = Counter(names)
    return holds, {n: one for n, one in zip(names, found, strict=True) if n and once[n] == 1}
