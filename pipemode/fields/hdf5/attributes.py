"""What NetCDF's and MATLAB's attributes say that a dataset's stored numbers mean."""

from contextlib import suppress
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5a
from numpy.typing import NDArray

from pipemode.errors import SampleError
from pipemode.wording import excerpt

_FILLS = ("_FillValue", "missing_value")
_NAMES = ("scale_factor", "add_offset", "_Unsigned", "MATLAB_empty", *_FILLS)


class CfPacking(NamedTuple):
    """How the CF conventions turn stored numbers into values."""

    scale: float
    offset: float
    fills: list[float]
    kind: str
    """As in a dtype. NetCDF 3 had no unsigned integers, so signed ones can stand for them."""

    def unpack(self, stored: NDArray[Any]) -> NDArray[Any]:
        """The values, with NaN for those that are missing."""
        values = stored.view(f"{stored.dtype.byteorder}{self.kind}{stored.itemsize}")
        absent = np.zeros(stored.shape, bool)
        with np.errstate(over="ignore", invalid="ignore"):
            for fill in self.fills:
                absent |= (stored == fill) | (values == fill)
            if (self.scale, self.offset) != (1, 0):
                values = values.astype(np.float64) * self.scale + self.offset
        if not absent.any():
            return values
        if values.dtype.kind != "f":
            values = values.astype(np.longdouble if values.itemsize == 8 else np.float64)
        return np.where(absent, np.nan, values)


def packing_of(dataset: Any, name: str, dtype: np.dtype[Any]) -> CfPacking | None:
    """None for numbers that mean themselves. An empty MATLAB array is an error."""
    if not h5a.get_num_attrs(dataset):
        return None
    present = [key for key in _NAMES if h5a.exists(dataset, key.encode())]
    found = {key: np.ravel(h5py.Dataset(dataset).attrs[key]).tolist() for key in present}
    if any(found.pop("MATLAB_empty", ())):  # What is stored is its dimensions.
        raise SampleError(f"dataset {name!r} is an empty MATLAB array", "leave it or the file out")
    if not found or dtype.kind not in "iuf":
        return None
    kind = dtype.kind
    if kind != "f" and found.get("_Unsigned"):
        word = found["_Unsigned"][0]
        word = word.decode(errors="replace") if isinstance(word, bytes) else str(word)
        kind = "u" if word.lower() in ("true", "1") else "i"
    return CfPacking(
        _one_number(name, "scale_factor", found.get("scale_factor", [1])),
        _one_number(name, "add_offset", found.get("add_offset", [0])),
        [fill for key in _FILLS for fill in _numbers(found.get(key, []))],
        kind,
    )


def _numbers(values: list[Any]) -> list[float]:
    """Some writers store them as text. Other text, such as "N/A", equals no number."""
    numbers = []
    for value in values:
        with suppress(ValueError, TypeError):
            numbers.append(value if isinstance(value, int) else float(value))
    return numbers


def _one_number(name: str, key: str, values: list[Any]) -> float:
    if len(values) != 1 or not (numbers := _numbers(values)) or not np.isfinite(numbers[0]):
        raise SampleError(
            f"dataset {name!r} has the {key} {excerpt(values)}, which is not one number",
            "correct the attribute",
        )
    return numbers[0]
