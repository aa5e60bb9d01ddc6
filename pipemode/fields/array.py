"""The `Array` field: numbers of a declared shape and dtype."""

import io
import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pipemode.errors import ConfigError, SampleError, is_whole
from pipemode.fields.base import MISSING, TYPE_HINT, Field, Origin, Raw, Spec, as_bytes, describe
from pipemode.fields.raw import raw_values
from pipemode.fields.text import as_text, unquote
from pipemode.storage.limit import Limit
from pipemode.wording import excerpt

Shape = tuple[int | None, ...]

_NPY = np.lib.format.MAGIC_PREFIX
_MAX_AXES = 32
_SHORT_BYTES = 256
DTYPES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64",
)  # fmt: skip


def checked_shape(shape: Sequence[int | None], owner: str) -> Shape:
    """`shape` as a tuple, if each size is positive or None."""
    if isinstance(shape, tuple | list) and all(size is None or is_whole(size) for size in shape):
        return tuple(None if size is None else int(size) for size in shape)
    raise ConfigError(f"shape must be a tuple of positive sizes, not {excerpt(shape)}", place=owner)


def check_bytes(shape: Shape, dtype: str, owner: str) -> None:
    """Refuse a shape that is far more likely a slip than a sample."""
    if len(shape) > _MAX_AXES:
        cause = f"the shape has {len(shape):,} axes, and the most is {_MAX_AXES}"
        raise ConfigError(cause, "list the size of each axis, not the values", place=owner)
    limit = Limit("FIELD_BYTES", 2**32)
    if math.prod(size or 1 for size in shape) * np.dtype(dtype).itemsize > limit.value:
        error = limit.exceeded(f"one {dtype} value of shape {excerpt(shape)} passes", "bytes")
        raise error.but(place=owner, remedy=f"give the shape of one sample, or {error.remedy}")


def checked_dtype(dtype: DTypeLike, allowed: Sequence[str], owner: str) -> str:
    """The NumPy name of `dtype`, if it is among those `allowed`."""
    try:
        name = "None" if dtype is None else np.dtype(dtype).name
    except (TypeError, ValueError, SyntaxError):
        name = ""
    if name not in allowed:
        raise ConfigError(
            f"dtype must be one of {', '.join(allowed)}, not {excerpt(dtype)}", place=owner
        )
    return name


@dataclass(frozen=True, init=False)
class Array(Field):
    """Numbers, from JSON text (quoted or not), a `tf.train.Example` list, `.npy` or bare bytes.

    `dtype` is the cast to make. Floats are rounded to it, but a value that it cannot hold, such
    as 1.5 or 300 for `uint8`, is an error. With `multi_hot`, the stored value is a list of class
    numbers, and the result has a 1 at each of them. With `missing`, a float may be absent, and
    becomes NaN. `axes` reorders the stored axes, as `numpy.transpose` does.
    """

    shape: Shape
    dtype: str
    multi_hot: bool
    missing: bool
    axes: tuple[int, ...] | None

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: DTypeLike,
        *,
        multi_hot: bool = False,
        missing: bool = False,
        axes: Sequence[int] | None = None,
    ) -> None:
        shape, dtype = checked_shape(shape, "Array"), checked_dtype(dtype, DTYPES, "Array")
        if multi_hot and (len(shape) != 1 or None in shape):
            raise ConfigError(f"multi_hot needs the shape (classes,), not {shape}", place="Array")
        if missing and not dtype.startswith("float"):
            raise ConfigError(
                f"a missing value is NaN, which {dtype} cannot hold",
                "use a float dtype, or a class field",
                place="Array",
            )
        check_bytes(shape, dtype, "Array")
        axes = None if axes is None else _checked_axes(axes, len(shape))
        vars(self).update(shape=shape, dtype=dtype, multi_hot=multi_hot, missing=missing, axes=axes)

    @property
    def stored_shape(self) -> Shape:
        """The shape before its axes are reordered."""
        if not self.axes:
            return self.shape
        return tuple(self.shape[self.axes.index(axis)] for axis in range(len(self.shape)))

    def specs(self, name: str) -> dict[str, Spec]:
        return {name: Spec(self.shape, self.dtype)}

    def decode(self, raw: Raw, origin: Origin) -> NDArray[Any]:
        if not isinstance(raw, np.ndarray | list):
            raw = as_bytes(raw, "numbers")
        try:
            return self.convert(numbers_in(raw, missing=self.missing))
        except SampleError:
            if self.multi_hot or not isinstance(raw, bytes):
                raise
            if (values := raw_values(raw, self.stored_shape, self.dtype)) is None:
                raise
            return self.convert(values)

    def decode_together(self, raws: Sequence[Raw]) -> Sequence[NDArray[Any] | None]:
        # A subclass may decode in its own way.
        if type(self) is Array and len(self.shape) <= 1 and not self.multi_hot and len(raws) > 1:
            with suppress(SampleError, ValueError, RecursionError):
                values = _short_lists(raws)
                if (values.shape[1:] or (1,)) == (self.shape or (1,)):
                    values = cast(values, self.dtype).reshape(len(raws), *self.shape)
                    return [values[row, ...] for row in range(len(raws))]
        return super().decode_together(raws)

    def convert(self, values: NDArray[Any]) -> NDArray[Any]:
        """`values` in this field's shape and dtype; a `SampleError` if that would lose data."""
        if self.missing and self._is_absent(values):
            return np.full([size or 1 for size in self.shape], np.nan, self.dtype)
        if self.multi_hot:
            return self._hot(values)
        if self.axes:
            values = np.ascontiguousarray(self._reshape(values).transpose(self.axes))
        return cast(values if values.shape == self.shape else self._reshape(values), self.dtype)

    def _is_absent(self, values: NDArray[Any]) -> bool:
        """Whether the whole value is missing. An empty list is a value where it fits."""
        if values.size == 0:
            return not (self.multi_hot or None in self.shape)
        return values.size == 1 and bool(values != values)

    def _reshape(self, values: NDArray[Any]) -> NDArray[Any]:
        shape = self.stored_shape
        if len(shape) == values.ndim and all(
            wanted in (None, found) for wanted, found in zip(shape, values.shape, strict=True)
        ):
            return values
        # An Example's lists are flat, and axes of size 1 say nothing. Any other difference, such
        # as (2, 3) against (3, 2), would scramble the values.
        if shape.count(None) <= 1 and (
            values.ndim <= 1 or [n for n in values.shape if n != 1] == [n for n in shape if n != 1]
        ):
            known = math.prod(size or 1 for size in shape)
            if values.size == known or (None in shape and values.size % known == 0):
                return values.reshape([size or values.size // known for size in shape])
        raise SampleError(
            f"expected shape {shape}, found {values.shape}",
            axes_advice(values.shape, self.shape) or "correct the value or the field's shape",
        )

    def _hot(self, values: NDArray[Any]) -> NDArray[Any]:
        hot = np.zeros(self.shape[0] or 0, self.dtype)
        classes = cast(values, "int64")
        if classes.ndim > 1 or ((classes < 0) | (classes >= hot.size)).any():
            raise SampleError(
                f"expected a list of class numbers from 0 to {hot.size - 1}, found "
                f"{excerpt(classes.tolist())}",
                "correct the label or the field's shape",
            )
        hot[classes] = 1
        return hot


def _checked_axes(axes: Sequence[int], count: int) -> tuple[int, ...]:
    listed = isinstance(axes, tuple | list) and all(is_whole(axis, 0) for axis in axes)
    if not listed or sorted(axes) != list(range(count)):
        raise ConfigError(
            f"axes must hold each of {list(range(count))} once, not {excerpt(axes)}",
            "for each axis of the shape, say which stored axis it is",
            place="Array",
        )
    return tuple(map(int, axes))


def axes_advice(found: tuple[int, ...], shape: Shape) -> str:
    """The remedy, if one of the usual orders of axes would turn `found` into `shape`."""
    axes = list(range(len(found)))
    orders = {"channels come first": axes[1:] + axes[:1], "MATLAB or Fortran wrote it": axes[::-1]}
    return ", or ".join(
        f"set axes={order} if {reason}"
        for reason, order in list(orders.items())[len(found) < 3 :]
        if tuple(found[axis] for axis in order) == shape
    )


def numbers_in(raw: Raw, *, missing: bool = False) -> NDArray[Any]:
    """The numbers in a stored value, in the shape and type that it gives them."""
    if isinstance(raw, np.ndarray):
        return raw
    if isinstance(raw, list):
        return _numbers([_parse(item, missing) for item in raw], missing)
    data = as_bytes(raw, "numbers")
    return _load_npy(data) if data.startswith(_NPY) else _numbers(_parse(data, missing), missing)


def _short_lists(raws: Sequence[Raw]) -> NDArray[Any]:
    """A row for each value, if all are numbers or all lists of them; else a `ValueError`."""
    if type(first := raws[0]) is np.ndarray and first.nbytes <= _SHORT_BYTES:
        values = np.array(raws)
    else:
        texts = [raw for raw in raws if type(raw) is bytes and len(raw) <= _SHORT_BYTES]
        # With a list around each value, none can run into the next without changing the shape.
        values = np.array(json.loads(f"[[{b'],['.join(texts).decode('ascii')}]]"))
        if values.shape[:2] != (len(raws), 1) or len(texts) != len(raws):
            raise ValueError
        values = values[:, 0]
    # Beside a float, a larger integer would have been rounded.
    if values.dtype.kind not in "iuf" or (np.abs(values) >= 2.0**53).any():
        raise ValueError
    return values


def _parse(data: bytes, missing: bool) -> Any:
    text = as_text(unquote(data.strip()), "numbers")
    if missing and text.strip() in MISSING:
        return math.nan
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    # Spellings that JSON lacks, such as 007, +3, .5 and Python's True.
    if text.strip() in ("True", "False"):
        return text.strip() == "True"
    if text.isascii() and "_" not in text:
        for kind in (int, float):
            try:
                return kind(text)
            except ValueError:
                continue
    raise SampleError(f"expected numbers such as 3 or [0, 2, 1], found {describe(data)}", TYPE_HINT)


def _numbers(value: Any, missing: bool) -> NDArray[Any]:
    """An array of exactly the numbers in a JSON value."""
    try:
        values = np.array(value)
    except ValueError:
        raise SampleError(
            "the lists differ in length, or nest too deeply, so they make no array",
            "pad them, or use Json",
        ) from None
    if values.dtype.kind in "biu":
        return values
    if values.dtype.kind == "f" and not (np.abs(values) >= 2.0**53).any():
        return values
    # NumPy has rounded large integers to floats, or met something that is no number.
    items = [
        _parse(item.encode(errors="replace"), missing) if isinstance(item, str) else item
        for item in np.array(value, dtype=object).ravel()
    ]
    if missing:
        items = [math.nan if item is None else item for item in items]
    for item in items:
        if not isinstance(item, int | float):
            remedy = "use Json" if isinstance(item, dict) else "correct the value"
            found = "null" if item is None else excerpt(item)
            raise SampleError(f"expected numbers, found {found}", remedy)
    return np.array(items, dtype=object).reshape(values.shape)


def _load_npy(data: bytes) -> NDArray[Any]:
    file = io.BytesIO(data)
    try:
        old = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read(file)
        # Unlike np.load, this allocates nothing on the header's word.
        values = np.frombuffer(data, dtype, offset=file.tell())
        return values.reshape(shape, order="F" if fortran else "C").copy()
    except Exception as error:  # The header is Python source, so its parser raises many kinds.
        raise SampleError("the NumPy file is damaged or holds objects", "save it again") from error


def cast(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """`values` as `dtype`: it may round a float, but never wraps, truncates or overflows.

    An object array must hold Python numbers.
    """
    if values.dtype == dtype:
        return values
    if values.dtype.kind not in "biufO":
        raise SampleError(f"expected numbers, found values of type {values.dtype}", "convert them")
    if values.size == 0 or np.can_cast(values.dtype, dtype):
        return values.astype(dtype)
    if dtype.startswith("float"):
        return _to_float(values, dtype)
    if values.dtype.kind in "fO":
        _require_whole(values, dtype)
    low, high = _limits(dtype)
    # As Python integers, since NumPy would compare 2**63 with the limit as floats.
    for value in (int(values.min()), int(values.max())):
        if not low <= value <= high:
            raise _does_not_fit(value, dtype)
    return values.astype(dtype)


@lru_cache
def _limits(dtype: str) -> tuple[int, int]:
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _require_whole(values: NDArray[Any], dtype: str) -> None:
    with np.errstate(invalid="ignore"):
        fractional = np.asarray(values % 1 != 0)
    if fractional.any():
        raise SampleError(
            f"{values[fractional].flat[0]} is not a whole number, so {dtype} cannot hold it",
            "use a float dtype",
        )


def _to_float(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    try:
        with np.errstate(over="raise", invalid="ignore"):
            return values.astype(dtype)
    except (FloatingPointError, OverflowError):
        finite = (value for value in values.ravel().tolist() if abs(value) < float("inf"))
        raise _does_not_fit(max(finite, key=abs), dtype) from None


def _does_not_fit(value: float, dtype: str) -> SampleError:
    return SampleError(f"{excerpt(value)} does not fit {dtype}", "use a wider dtype")
