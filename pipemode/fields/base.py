"""What every field has in common: it turns one stored value into arrays, or says what it is."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipemode.errors import ConfigError, PipeModeError, SampleError
from pipemode.fields.video.clock import Clock, Numbers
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


class OpenVideo(NamedTuple):
    """A video that gives a sample for each frame, before any frame is decoded."""

    clock: Clock
    frames: Callable[[Numbers], Iterator[Any]]
    """The pixels of any of the file's frames, by their numbers in order."""
    fps: float | None
    """The rate to which its field brings it."""
    every_frame: bool = False
    """Whether no rate is applied, not even a track's, as its reader does that itself."""
    tiny: bool = False
    """Whether a frame decodes in less time than it takes to hand it to another thread."""
    short: bool = False
    """Whether all of it decodes in a moment, and into little memory."""
    use_one_thread: Callable[[], None] = lambda: None
    """Says that other videos keep the cores busy, so that more threads would only add work."""
    close: Callable[[], None] = lambda: None
    """Says that no frame is needed soon. It is opened again if one is."""


class Field:
    """Turns a stored value into arrays. Fields hold no state, so threads share them.

    To add a format, subclass this with a `spec` and a `parse`. The other members are private: the
    built-in fields override them, to read more than bytes or to give more than one value.
    """

    spec: Spec
    """The shape and dtype of what `parse` returns. None stands for a size that varies."""

    def parse(self, data: bytes) -> Any:
        """The value in `data`: an array, or text if the dtype is `str`.

        Whatever it raises makes the sample a bad one, which is reported with its place.
        """
        return self.decode(data, Origin())

    def specs(self, name: str) -> dict[str, Spec]:
        """What this field adds to a sample when it is declared under `name`."""
        return {name: _own_spec(self)}

    def decode(self, raw: Raw, origin: Origin) -> Any:
        """Decode one value, or raise `SampleError` saying what is wrong and what to do.

        The caller adds the channel, epoch, record and field to the message.
        """
        spec, parser = _own_spec(self), f"{type(self).__name__}.parse"
        data = as_bytes(raw, f"bytes for {parser}")
        try:
            return _as_declared(self.parse(data), spec, parser)
        except PipeModeError:
            raise
        except Exception as error:
            cause = f"{parser} raised {type(error).__name__}: {excerpt(str(error), 300)}"
            raise SampleError(f"{cause} for {describe(data)}") from error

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

    def open_video(self, raw: Raw) -> OpenVideo | None:
        """Used in place of `expand` if `raw` is a video whose frames are to be samples."""
        return None


def _own_spec(field: Field) -> Spec:
    """The spec of a user's field, with its dtype by name, if the field keeps the contract."""
    kind = type(field)
    if kind.parse is Field.parse:
        raise ConfigError(f"{kind.__name__} cannot read anything", "give it parse(self, data)")
    try:
        shape, dtype = field.spec
        sizes = tuple(None if size is None else operator.index(size) for size in shape)
        if dtype in OBJECT_DTYPES or np.dtype(dtype).kind in "biuf":
            return Spec(sizes, dtype if dtype in OBJECT_DTYPES else np.dtype(dtype).name)
    except (AttributeError, TypeError, ValueError):
        pass
    raise ConfigError(
        f"{kind.__name__} does not say what it gives",
        'set its spec, as in spec = pm.Spec((120, 160), "float32")',
    )


def _as_declared(value: Any, spec: Spec, parser: str) -> Any:
    """A wrong shape may be one file's fault, so it makes a bad sample like any other."""
    if spec.dtype in OBJECT_DTYPES:
        if isinstance(value, {"str": str, "bytes": bytes}.get(spec.dtype, object)):
            return value
        found = type(value).__name__
    else:
        array = np.asarray(value)
        sizes = zip(array.shape, spec.shape, strict=False)
        fits = array.ndim == len(spec.shape) and all(b in (None, a) for a, b in sizes)
        if fits and array.dtype.kind in "biuf":
            with np.errstate(invalid="ignore", over="ignore"):
                cast = array.astype(spec.dtype, order="C", copy=not array.flags.writeable)
            # Floats may be rounded, but nothing may wrap, lose its fraction or overflow.
            kept = np.isfinite if cast.dtype.kind == "f" else np.asarray
            if cast.dtype == array.dtype or np.array_equal(kept(cast), kept(array)):
                return cast
        found = f"{array.dtype} {array.shape}"
    raise SampleError(
        f"{parser} returned {found}, which does not fit {spec.dtype} {spec.shape}",
        "correct the data, or the field's spec",
    )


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
