"""Fields whose values are Python objects: `Text`, `Bytes` and `Json`."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from pipemode.errors import SampleError, whole
from pipemode.fields.base import TYPE_HINT, Field, Origin, Raw, Spec, as_bytes, describe
from pipemode.framing.detect import binary_kind
from pipemode.wording import excerpt

MAX_DEPTH = 100

# The optional closing quote keeps the scan linear when a string never ends.
_NOT_BRACKETS = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[^\[\]{}"]+', re.DOTALL)
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}


def too_deep(text: str, limit: int) -> bool:
    """Whether lists and objects in `text` nest more than `limit` deep."""
    if text.count("[") + text.count("{") <= limit:
        return False
    depths = accumulate(map(_STEP.__getitem__, _NOT_BRACKETS.sub("", text)))
    return any(map(limit.__lt__, depths))


def unquote(attribute: bytes) -> bytes:
    """An inline manifest attribute without its JSON quotes, if the service left them on."""
    if not (attribute.startswith(b'"') and attribute.endswith(b'"')):
        return attribute
    try:
        text: str = json.loads(attribute.decode())
        return text.encode()
    except ValueError:
        return attribute


def as_text(data: bytes, expected: str) -> str:
    """UTF-8 text, without the byte order mark that some editors put before it."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        if binary_kind(data):
            raise SampleError(f"expected {expected}, found {describe(data)}", TYPE_HINT) from None
        raise SampleError(
            f"expected {expected}, found {describe(data)}, of which byte {error.start} is not "
            "UTF-8",
            f"save text as UTF-8, and {TYPE_HINT}",
        ) from None


def decode_distinct(field: Field, raws: Sequence[Raw]) -> list[Any]:
    """`decode_together` for values that repeat, as a sequence's name does: equal ones share one."""
    keys, decoded = [raw if type(raw) is bytes else _integer(raw) for raw in raws], {}
    for key, raw in dict(zip(keys, raws, strict=True)).items():
        with suppress(SampleError):
            decoded[key] = None if key is None else field.decode(raw, Origin())
    return list(map(decoded.get, keys))


def _integer(raw: Raw) -> int | None:
    """The one that a `tf.train.Example` list holds."""
    if isinstance(raw, np.ndarray) and raw.size == 1 and raw.dtype.kind in "iu":
        return int(raw.item())
    return None


@dataclass(frozen=True)
class Text(Field):
    """UTF-8 text, as `str`. A single integer, such as a numbered sequence, becomes its digits."""

    def specs(self, name: str) -> dict[str, Spec]:
        return {name: Spec((), "str")}

    def decode(self, raw: Raw, origin: Origin) -> str:
        if (number := _integer(raw)) is not None:
            return str(number)
        return as_text(as_bytes(raw, "one string"), "text")

    def decode_together(self, raws: Sequence[Raw]) -> Sequence[str | None]:
        return decode_distinct(self, raws) if type(self) is Text else super().decode_together(raws)


@dataclass(frozen=True)
class Bytes(Field):
    """The stored bytes, untouched."""

    def specs(self, name: str) -> dict[str, Spec]:
        return {name: Spec((), "bytes")}

    def decode(self, raw: Raw, origin: Origin) -> bytes:
        return as_bytes(raw, "one string of bytes")


@dataclass(frozen=True)
class Json(Field):
    """Any JSON value, as Python objects, nested at most `max_depth` deep."""

    max_depth: int = MAX_DEPTH

    def __post_init__(self) -> None:
        whole("max_depth", self.max_depth, place="Json")

    def specs(self, name: str) -> dict[str, Spec]:
        return {name: Spec((), "json")}

    def decode(self, raw: Raw, origin: Origin) -> Any:
        if isinstance(raw, np.ndarray):
            return raw.tolist()
        if isinstance(raw, list) and len(raw) != 1:
            return [as_text(item, "text") for item in raw]
        text = as_text(as_bytes(raw, "JSON"), "JSON")
        if too_deep(text, self.max_depth):
            raise SampleError(
                f"the JSON nests more than {self.max_depth} deep", "raise the field's max_depth"
            )
        try:
            return json.loads(text)
        except RecursionError:
            raise SampleError("the JSON nests deeper than Python can parse", "flatten it") from None
        except ValueError as error:
            # The service sends a manifest's strings without their quotes.
            if not text.lstrip().startswith(("{", "[")):
                return text
            raise SampleError(
                f"expected JSON, found {excerpt(text)} ({error})", "repair the value, or use Text"
            ) from None
