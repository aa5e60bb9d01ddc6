"""Keys and their vectors, checked and without duplicates."""

import logging
import os
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipemode.errors import ConfigError
from pipemode.wording import excerpt

log = logging.getLogger("pipemode")

Matrix = NDArray[np.float32]
Block = tuple[list[str], Matrix]

_wrong = partial(ConfigError, place="PretrainedEmbedding")


class Vectors(NamedTuple):
    keys: list[str]
    matrix: Matrix
    duplicates: int

    @classmethod
    def of(cls, keys: Iterable[str], vectors: ArrayLike) -> "Vectors":
        """From a user's arrays."""
        names, matrix = _strings(keys), _matrix(vectors)
        if len(names) != len(matrix):
            raise _wrong(
                f"there are {len(names):,} keys and {len(matrix):,} vectors",
                "give one vector for each key.",
            )
        if len(set(names)) == len(names):
            return cls(names, matrix, 0)
        collector = VectorCollector(matrix.shape[1])
        collector.add(names, matrix)
        return collector.finish("PretrainedEmbedding")


class VectorCollector:
    """Gathers blocks of vectors into one matrix. The first vector of each key wins."""

    def __init__(self, dimensions: int) -> None:
        self.entries = 0
        self._keys: dict[str, None] = {}
        self._matrix = np.empty((0, dimensions), np.float32)
        self._repeated: str | None = None

    def add(self, keys: list[str], block: Matrix) -> None:
        start, fresh = len(self._keys), []
        for row, key in enumerate(keys):
            if key not in self._keys:
                self._keys[key] = None
                fresh.append(row)
            elif self._repeated is None:
                self._repeated = key
        self.entries += len(keys)
        # In place: the allocator moves a large block's pages, where a copy would double it.
        self._matrix.resize((len(self._keys), block.shape[1]), refcheck=False)
        self._matrix[start:] = block[fresh]

    def finish(self, origin: str) -> Vectors:
        if duplicates := self.entries - len(self._keys):
            log.warning(
                "%s: ignored %d duplicate %s, such as %s; the first vector of a key wins",
                origin,
                duplicates,
                "key" if duplicates == 1 else "keys",
                excerpt(self._repeated),
            )
        return Vectors(list(self._keys), self._matrix, duplicates)


def default_vector(default: ArrayLike, dimensions: int) -> Matrix:
    try:
        vector = np.asarray(default, np.float32)
        if default is not None and vector.shape in ((), (dimensions,)):
            return np.full(dimensions, vector, np.float32)
    except (TypeError, ValueError):
        pass
    raise _wrong(
        f"default must be a number or a vector of {dimensions} numbers, not {excerpt(default)}."
    )


def _strings(keys: Iterable[Any]) -> list[str]:
    if isinstance(keys, str | bytes | os.PathLike):
        raise _wrong("keys must be a list", "for a file, use from_file.")
    names = []
    for key in keys:
        try:
            names.append((key if isinstance(key, bytes) else key.encode()).decode())
        except (AttributeError, UnicodeError):
            raise _wrong(f"keys must be UTF-8 text, not {excerpt(key)}.") from None
    return names


def _matrix(vectors: ArrayLike) -> Matrix:
    try:
        with np.errstate(over="ignore"):
            matrix = np.asarray(vectors, np.float32)
    except (TypeError, ValueError) as error:
        raise _wrong(f"vectors must be a matrix ({error}).") from None
    if matrix.ndim != 2 or not matrix.size:
        raise _wrong(f"vectors must have shape (keys, dimensions), not {matrix.shape}.")
    if (row := not_finite(matrix)) is not None:
        raise _wrong(f"vector {row} is not finite", "repair or remove it.")
    return matrix


def not_finite(matrix: Matrix) -> int | None:
    """The first row that holds NaN or infinity, if any does."""
    if np.isfinite([matrix.min(), matrix.max()]).all():
        return None
    return int(np.argmin(np.isfinite(matrix).all(axis=1)))
