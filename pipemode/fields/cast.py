"""Casts that may round a float, but never wrap, truncate or overflow."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipemode.errors import SampleError
from pipemode.fields.stored import excerpt


def cast(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """`values` as `dtype`. An object array must hold Python numbers."""
    if values.dtype == dtype:
        return values
    if values.dtype.kind not in "biufO":
        raise SampleError(f"expected numbers, found values of type {values.dtype}; convert them")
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
            f"{values[fractional].flat[0]} is not a whole number, so {dtype} cannot hold it; "
            "use a float dtype"
        )


def _to_float(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    try:
        with np.errstate(over="raise", invalid="ignore"):
            return values.astype(dtype)
    except (FloatingPointError, OverflowError):
        finite = (value for value in values.ravel().tolist() if abs(value) < float("inf"))
        raise _does_not_fit(max(finite, key=abs), dtype) from None


def _does_not_fit(value: float, dtype: str) -> SampleError:
    return SampleError(f"{excerpt(value)} does not fit {dtype}; use a wider dtype")
