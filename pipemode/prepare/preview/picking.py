"""Choosing which windows or samples to show: the first, some at random, or those of one label."""

import json
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pipemode.errors import ConfigError
from pipemode.fields.classes import NO_CLASS, Class, Numbering
from pipemode.job.keys.schema import Job
from pipemode.listings.classes import read_numberings
from pipemode.listings.text import TextFile
from pipemode.prepare.preview.elements import PreviewElement
from pipemode.progress import progress
from pipemode.storage.locations import Location
from pipemode.wording import excerpt, suggest

T = TypeVar("T")
Classes = Mapping[str, Numbering]
"""By field."""


class Pick(NamedTuple):
    size: int
    seed: int | None = None
    """None picks early elements that share no frames."""
    label: str | None = None
    """`VALUE` for the first target, or `NAME=VALUE`."""


def class_names(job: Job, channel: str, folder: Location) -> Classes:
    """From the job's class fields or else, if no transform can renumber them, from its manifest."""
    fields, found = job.stored_fields(channel), {}
    if (manifest := job.channels[channel].manifest) and not any(s.map for s in job.transforms):
        found = read_numberings(TextFile(folder.resolve(manifest)), job.target_names)
    for name, field in fields.items():
        if isinstance(field, Class):
            found[name] = dict(enumerate(field.names)) | {NO_CLASS: "missing"}
    return found


def has_flags(job: Job, name: str) -> bool:
    """Whether the field has a 0 or a 1 for each of its classes."""
    return bool(getattr(job.declared(name), "multiple", False))


def named(value: Any, classes: Numbering | None, *, flags: bool = False) -> Any:
    """`value` with each class's name in place of its number, or of its flag."""
    numbers = np.asarray(value)
    if classes and flags:
        return "; ".join(
            "missing" if np.isnan(row).any() else f"[{named(np.flatnonzero(row), classes)}]"
            for row in np.atleast_2d(numbers)
        )
    if not classes or numbers.dtype.kind not in "iuf":
        return value
    return ", ".join(classes.get(number, str(number)) for number in numbers.ravel().tolist())


def picked(
    job: Job,
    elements: Iterable[PreviewElement],
    pick: Pick,
    classes: Classes,
    keep: Callable[[int, PreviewElement], T],
) -> list[T]:
    """What `keep` makes of each chosen element and its number, in the channel's order."""
    window = job.window
    unit, apart = ("windows", -(-window.shape.width // window.shift)) if window else ("samples", 1)
    wanted = _filter(job, pick.label, classes) if pick.label else lambda element: True
    read = 0

    def candidates() -> Iterator[tuple[int, PreviewElement]]:
        nonlocal read
        with progress("reading", unit) as advance:
            for read, element in enumerate(elements, 1):
                advance(1)
                if wanted(element.before or element):  # Or no flipped label would match.
                    yield read - 1, element

    if pick.seed is None:
        kept = [keep(*found) for found in islice(candidates(), pick.size * apart)]
        kept = kept[:: max(1, len(kept) // pick.size)][: pick.size]
    else:
        kept = _at_random(candidates(), pick.size, pick.seed, keep)
    if not read:
        what = "no windows; are its sequences shorter than the window?" if window else "no samples"
        raise ConfigError(f"the channel has {what} See pipemode check")
    if not kept:
        cause = f"none of the {read:,} {unit} has the label {excerpt(pick.label)}"
        raise ConfigError(cause, "pipemode check lists the labels; write a range as LOW..HIGH")
    return kept


def _at_random(
    found: Iterable[tuple[int, PreviewElement]],
    size: int,
    seed: int,
    keep: Callable[[int, PreviewElement], T],
) -> list[T]:
    """A reservoir sample, so that only `size` are held however long the channel is."""
    draw = random.Random(seed)
    held: dict[int, tuple[int, T]] = {}
    for seen, (number, element) in enumerate(found):
        if (slot := seen if seen < size else draw.randrange(seen + 1)) < size:
            held[slot] = number, keep(number, element)
    return [kept for _, kept in sorted(held.values())]


def _filter(job: Job, label: str, classes: Classes) -> Callable[[PreviewElement], bool]:
    name, equals, text = label.partition("=")
    name, text = (name, text) if equals else (job.target_names[0], label)
    numbers = {meaning: number for number, meaning in classes.get(name, {}).items()}
    bounds = (numbers[text],) * 2 if text in numbers else _bounds(text)
    if numbers and not bounds:
        raise ConfigError(f"{name!r} has no class {excerpt(text)}", suggest(text, numbers))

    def wanted(element: PreviewElement) -> bool:
        if name not in element:
            raise ConfigError(f"the samples have no {name!r}", suggest(name, element))
        value = np.asarray(element[name])
        if text in numbers and has_flags(job, name):
            return bool(
                (np.isnan(value) if numbers[text] < 0 else value[..., numbers[text]] > 0).all()
            )
        if value.dtype.kind not in "biuf":
            return bool((value == text).all())
        if not bounds:
            return False
        # In the label's own precision, in which a stored 0.1 equals 0.1.
        low, high = (np.array(b, value.dtype if value.dtype.kind == "f" else float) for b in bounds)
        return low.shape in ((), value.shape) and bool(((low <= value) & (value <= high)).all())

    return wanted


def _bounds(text: str) -> tuple[Any, Any] | None:
    """The least and the most that a number, a list or `LOW..HIGH` allows."""
    low, dots, high = text.partition("..")
    with suppress(ValueError, TypeError, RecursionError):
        if dots:
            return float(low or "-inf"), float(high or "inf")
        return (np.array(json.loads(text) if text.startswith("[") else text, float),) * 2
    return None
