"""`Hdf5Files`: the datasets of local HDF5 files as a `Stream`."""

import os
from collections.abc import Mapping
from pathlib import Path

from pipemode.errors import SampleError, needs_extra
from pipemode.fields.array import Array
from pipemode.fields.base import Field
from pipemode.fields.hdf5.cache import CachedHdf5
from pipemode.fields.hdf5.field import MAX_SAMPLE_BYTES, LocalHdf5
from pipemode.fields.text import Text
from pipemode.listings.suffixes import HDF5
from pipemode.stream.sources.files import FileSource
from pipemode.stream.sources.listing import Paths
from pipemode.stream.stream import Stream

_SUFFIXES = frozenset(f".{ending}" for ending in HDF5)


class _Hdf5Source(FileSource):
    hdf5: LocalHdf5
    _length: int | None = None

    def length(self) -> int:
        if self._length is None:
            self._length = sum(map(self._count, self.files))
        return self._length

    def _count(self, path: Path) -> int:
        with needs_extra("hdf5", "Hdf5Files"):
            from pipemode.fields.hdf5.blocks import count_samples
        try:
            return count_samples(self.hdf5, path, self.hdf5.layouts)
        except SampleError as error:
            raise error.at(f"file {str(path)!r}") from error.__cause__


class Hdf5Files(Stream):
    """Samples from HDF5 files, one or many to a file. An iteration is an epoch.

    Args:
        paths: A list of files, or a folder or glob, which is taken in natural order.
        fields: The datasets to read, by their paths in a file. See `Hdf5`.
        cache: `True` keeps the decoded samples in memory, and a folder keeps them on disk.
        path_field: The name of a text field to add, which holds the file's absolute path.
        shuffle: Whether to take the files in a new order each epoch, drawn from `seed`.
        max_bad: How many bad files an epoch may skip. The length is then unknown.
        allow_nonfinite: Whether NaN and infinity may pass.
        max_sample_bytes: The most that one sample or chunk of a dataset may take in memory.
    """

    def __init__(
        self,
        paths: Paths,
        fields: Mapping[str, Array | Text],
        *,
        cache: bool | str | os.PathLike[str] | None = False,
        path_field: str | None = None,
        shuffle: bool = False,
        seed: int = 0,
        max_bad: int = 0,
        allow_nonfinite: bool = False,
        max_sample_bytes: int = MAX_SAMPLE_BYTES,
    ) -> None:
        hdf5 = LocalHdf5(fields, allow_nonfinite=allow_nonfinite, max_sample_bytes=max_sample_bytes)
        field: Field = hdf5
        if cache:
            field = CachedHdf5(hdf5, None if cache is True else Path(cache).expanduser().absolute())
        # The field has no name, as its own messages name the dataset.
        source = _Hdf5Source(paths, {"": field}, path_field, shuffle, seed, max_bad, _SUFFIXES)
        source.hdf5 = hdf5
        super().__init__(source)
