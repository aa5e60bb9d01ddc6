"""What every field has in common: it turns one stored value into arrays, or says what it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipemode.errors import SampleError
from pipemode.framing.detect import binary_kind, file_kind
from pipemode.wording import excerpt

Raw = bytes | list[bytes] | np.ndarray[Any, Any] | Path
"""A stored value: a record, a `tf.train.Example` list of bytes or of numbers, or a local file.

A bytes list with exactly one item arrives as plain `bytes`.
"""

OBJECT_DTYPES = frozenset({"str", "bytes", "json"})
"""Dtypes whose values are Python objects; a batch or window of them is an object array."""

MISSING = frozenset({"", "NaN", "nan", "null"})
"""How a missing value is stored, for the fields that allow one. Manifests hold "NaN"."""

TYPE_HINT = "compare the field's type with what pipemode inspect finds"


class Spec(NamedTuple):
    """A value's shape, and its dtype: a NumPy name, or `str`, `bytes` or `json`."""

    shape: tuple[int | None, ...]
    dtype: str


class Origin(NamedTuple):
    """Which sample is being decoded, for fields that draw random numbers."""

    epoch: int = 0
    sample: int = 0


@dataclass(frozen=True)
class Rows:
    """The samples that one stored value expands to, each a dict keyed as in `Field.specs`."""

    rows: Iterable[Mapping[str, Any]]
    sequence: bool = False
    """Whether the rows are a sequence of their own, which no window may enter or leave."""


class Field(ABC):
    """Turns a stored value into arrays. Fields hold no state, so threads share them."""

    @abstractmethod
    def specs(self, name: str) -> dict[str, Spec]:
        """What this field adds to a sample when it is declared under `name`."""

    @abstractmethod
    def decode(self, raw: Raw, origin: Origin) -> Any:
        """Decode one value, or raise `SampleError` saying what is wrong and what to do.

        The caller adds the channel, epoch, record and field to the message.
        """

    def decode_together(self, raws: Sequence[Raw]) -> Sequence[Any]:
        """What `decode` would give, wherever that is quicker for many at once; elsewhere None."""
        return [None] * len(raws)

    @property
    def expands(self) -> bool:
        """Whether one stored value may hold several named arrays, or several samples."""
        return False

    @property
    def holds_sequence(self) -> bool:
        """Whether each stored value becomes a sequence of frames."""
        return False

    @property
    def is_random(self) -> bool:
        """Whether `decode` draws from its `origin`, so that no cache may keep one result."""
        return False

    def expand(self, name: str, raw: Raw, origin: Origin) -> Rows:
        """The samples in `raw`; used in place of `decode` when the field `expands`.

        The rows may be lazy, and may raise `SampleError` as they are read.
        """
        return Rows([{name: self.decode(raw, origin)}])


def image_format(data: bytes) -> str | None:
    """The format of an image that we can decode, by its content and never by its name."""
    kind = file_kind(data)
    return kind if kind in ("PNG", "JPEG", "TIFF", "WebP", "BMP", "GIF", "PNM") else None


def describe(raw: Raw) -> str:
    """A phrase for a stored value, to follow "found"."""
    if isinstance(raw, np.ndarray):
        return f"a list of {raw.size} numbers"
    if isinstance(raw, list):
        return f"a list of {len(raw)} strings"
    if isinstance(raw, Path):
        return f"the file {str(raw)!r}"
    if not raw:
        return "no bytes at all"
    if kind := binary_kind(raw):
        return kind
    # The cut may fall inside a character.
    text = raw[:200].decode(errors="replace").removesuffix("\ufffd" * (len(raw) > 200))
    if "\ufffd" in text or "\0" in text:
        return f"{len(raw)} bytes that begin {raw[:8].hex(' ')}"
    return f"the text {excerpt(text)}"


def as_bytes(raw: Raw, expected: str) -> bytes:
    """The one string of bytes in `raw`. `expected` names what the field wants, for messages."""
    if isinstance(raw, bytes):
        return raw
    if isinstance(raw, Path):
        try:
            return raw.read_bytes()
        except OSError as error:
            raise SampleError(f"cannot read {str(raw)!r}: {error.strerror}") from error
    if isinstance(raw, memoryview | bytearray):
        return bytes(raw)
    if isinstance(raw, list) and len(raw) == 1:
        return raw[0]
    raise SampleError(f"expected {expected}, found {describe(raw)}", "check the field's type")
