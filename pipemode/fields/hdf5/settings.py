"""What reading an HDF5 file takes from its field, and gives back. Nothing here needs h5py."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from numpy.typing import NDArray

from pipemode.fields.array import Array
from pipemode.fields.text import Text

Block = dict[str, NDArray[Any]]
"""Consecutive samples of one file: each dataset's values, with the samples on the first axis."""

_SETTLED_NS = 10**8
"""A file this new could change again without its times changing."""


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Layouts:
    """Where unchanged files' values lie, since asking HDF5 costs more than reading them."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[tuple[int, ...], list[Any]]] = {}

    def remember(self, path: Path, descriptor: int, datasets: list[Any]) -> None:
        status = os.fstat(descriptor)
        settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
        if settled and all(dataset.detach() for dataset in datasets):
            self._known[path] = _version(status), datasets.copy()

    def open(self, path: Path) -> tuple[BinaryIO, list[Any]] | None:
        """The open file and its datasets, if they are known."""
        with suppress(KeyError, OSError):
            version, datasets = self._known[path]
            file = path.open("rb", buffering=0)
            if _version(os.fstat(file.fileno())) == version:
                return file, datasets.copy()
            file.close()
        return None


class Hdf5Settings(Protocol):
    @property
    def fields(self) -> Mapping[str, Array | Text]: ...
    @property
    def allow_nonfinite(self) -> bool: ...
    @property
    def max_sample_bytes(self) -> int: ...
