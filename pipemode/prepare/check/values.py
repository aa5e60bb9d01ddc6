"""Checking inline attributes, a column at a time. Only a faulty column is gone through singly."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np

from pipemode.errors import SampleError
from pipemode.fields.array import Array
from pipemode.fields.base import MISSING, Field, Origin
from pipemode.fields.classes import Class
from pipemode.fields.text import Bytes, Text
from pipemode.listings.manifest import as_sent
from pipemode.wording import excerpt

Shape = tuple[int, ...]
Fault = tuple[str, int, str]
"""A kind of problem, its line and the details."""
Check = Callable[[list[Any], Sequence[int]], Iterator[Fault]]

_NUMBERS = {int, float, bool}
_CACHED_CHARACTERS = 200
_ALLOW_MISSING = "correct it, or give the field missing: true"


def parsed(value: Any) -> Any:
    """The list that a string such as "[0, 2]" holds; any other value as it is."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def against_field(field: Field) -> Check:
    def fault(text: str) -> str | None:
        try:
            return nonfinite(field.decode(text.encode(errors="replace"), Origin()), field)
        except SampleError as error:
            allows = isinstance(field, Array | Class) and text in MISSING
            return f"the value is missing; {_ALLOW_MISSING}" if allows else str(error)

    cached = lru_cache(1024)(fault)

    def check(values: list[Any], lines: Sequence[int]) -> Iterator[Fault]:
        if isinstance(field, Text | Bytes) or _fit_together(_unquoted(values), field):
            return
        for text, line in zip(map(as_sent, values), lines, strict=True):
            if detail := (cached if len(text) < _CACHED_CHARACTERS else fault)(text):
                yield "bad-value", line, detail

    return check


def _fit_together(values: list[Any], field: Field) -> bool:
    if not isinstance(field, Array) or field.multi_hot:
        return False
    try:
        column = np.array(values)
        if field.missing and column.dtype.kind == "U":
            column = np.where(column == "NaN", "0", column).astype(float)
        # Beside a float, NumPy would round a large integer.
        if column.dtype.kind not in "biuf" or not (np.abs(column) < 2.0**53).all():
            return False
        field.convert(column[0])
        Array((None,), field.dtype).convert(column.ravel())
    except (ValueError, SampleError):
        return False
    return True


def _unquoted(values: list[Any]) -> list[Any]:
    """For a column of strings such as "[0, 2]", what the distinct ones hold."""
    if isinstance(values[0], str) and set(map(type, values)) == {str}:
        with suppress(ValueError, RecursionError):
            return list(map(json.loads, set(values)))
    return values


def nonfinite(value: Any, field: Field) -> str | None:
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f" or np.isfinite(value).all():
        return None
    if not isinstance(field, Array) or np.isinf(value).any():
        return "it holds NaN or infinity, which would make the loss NaN; correct the value"
    if field.missing:
        return None
    return f"it holds NaN, which would make the loss NaN; {_ALLOW_MISSING}"


def like(first: list[Any], *, names: bool) -> Check:
    """Values against most of the `first`. With `names`, a word may stand among numbers."""
    present = [value for value in first if not is_missing(value)]
    shapes = Counter(map(shape_of, present))
    numeric = not names and 2 * sum(not _is_word(value) for value in present) > len(present)
    return partial(_against_usual, max(shapes, key=shapes.__getitem__, default=None), numeric)


def _against_usual(
    usual: Shape | None, numeric: bool, values: list[Any], lines: Sequence[int]
) -> Iterator[Fault]:
    if usual is None or _all_have(usual, _unquoted(values), numeric):
        return
    for value, line in zip(values, lines, strict=True):
        if is_missing(value):
            continue
        if (shape := shape_of(value)) != usual:
            found = "is no array of numbers" if shape is None else f"has shape {shape}"
            yield "mixed-labels", line, f"{excerpt(value)} {found}, where most have shape {usual}"
        elif numeric and not usual and _is_word(value):
            yield "bad-value", line, f"{excerpt(value)} is a word, where most are numbers"


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value in MISSING)


def _is_word(value: Any) -> bool:
    if isinstance(value, str) and value.lower() not in ("true", "false"):
        try:
            float(value)
        except ValueError:
            return True
    return False


def _all_have(shape: Shape, values: list[Any], numeric: bool) -> bool:
    for size in shape:
        if set(map(type, values)) != {list} or set(map(len, values)) != {size}:
            return False
        values = list(chain.from_iterable(values))
    kinds = set(map(type, values))
    if kinds <= _NUMBERS:
        return True
    if shape or numeric:
        return {v if isinstance(v, str) else type(v) for v in values} <= _NUMBERS | {"NaN"}
    return kinds == {str} and "[" not in "".join(values)


def shape_of(value: Any) -> Shape | None:
    """() for a number or a word, and None for what is no rectangular array of numbers."""
    value = parsed(value)
    if not isinstance(value, list):
        return None if isinstance(value, dict) else ()
    if set(map(type, value)) <= _NUMBERS:
        return (len(value),)
    try:
        numbers = np.array(value, float)
    except (ValueError, TypeError, OverflowError):
        return None
    nulls = np.isnan(numbers).any() and None in np.array(value, object)  # NumPy reads null as NaN.
    return None if nulls else numbers.shape
