"""Reading an HDF5 file a block of samples at a time, cast and checked."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from pipemode.errors import SampleError
from pipemode.fields.array import Array, cast
from pipemode.fields.hdf5.dataset import Dataset, Source
from pipemode.fields.hdf5.file import open_file
from pipemode.fields.hdf5.settings import Block, Hdf5Settings, Layouts

_BLOCK_BYTES = 4 * 2**20
_LARGEST_BLOCK_BYTES = 256 * 2**20


def count_samples(field: Hdf5Settings, path: Path, layouts: Layouts) -> int:
    """How many samples the file holds, from its metadata alone."""
    with ExitStack() as opened:
        return _open(field, path, opened, layouts)[0][0].count


def _open(
    field: Hdf5Settings, stored: bytes | Path, opened: ExitStack, layouts: Layouts | None
) -> tuple[list[Dataset], Source]:
    """The datasets, and what to read them from."""
    if layouts and isinstance(stored, Path) and (known := layouts.open(stored)):
        return known[1], opened.enter_context(known[0]).fileno()
    file = opened.enter_context(open_file(stored))
    datasets = _datasets(field, file, isinstance(stored, Path))
    if isinstance(stored, bytes):
        return datasets, stored
    if layouts:
        layouts.remember(stored, file.get_vfd_handle(), datasets)
    return datasets, file.get_vfd_handle()


def read_blocks(
    field: Hdf5Settings, stored: bytes | Path, layouts: Layouts | None
) -> Iterator[Block]:
    with ExitStack() as opened:
        datasets, source = _open(field, stored, opened, layouts)
        count, step = datasets[0].count, _block_length(datasets)
        for start in range(0, count, step):
            stop = min(start + step, count)
            block = {dataset.name: dataset.read(start, stop, source) for dataset in datasets}
            if stop == count:
                # Now, since a small file may wait long for its one block to be taken.
                datasets.clear()
                opened.close()
            try:
                block = _checked(field, block)
            except SampleError:
                if count == 1:
                    raise
                yield from _up_to_bad_sample(field, block, range(start, stop))
            yield block


def _datasets(field: Hdf5Settings, file: Any, local: bool) -> list[Dataset]:
    most = field.max_sample_bytes
    datasets = [Dataset(file, name, wanted, local, most) for name, wanted in field.fields.items()]
    if len({dataset.count for dataset in datasets}) > 1:
        counts = ", ".join(f"{dataset.count} in {dataset.name!r}" for dataset in datasets)
        raise SampleError(
            f"the datasets hold different numbers of samples ({counts})",
            "correct the file or the fields' shapes",
        )
    return datasets


def _block_length(datasets: Sequence[Dataset]) -> int:
    """Whole chunks where they fit, since a chunk is inflated again for each block that cuts it."""
    sample_bytes = max(1, sum(dataset.sample_bytes for dataset in datasets))
    chunk_rows = max(dataset.chunk_rows for dataset in datasets)
    length = max(1, _BLOCK_BYTES // (sample_bytes * chunk_rows)) * chunk_rows
    return max(1, min(length, _LARGEST_BLOCK_BYTES // sample_bytes))


def _checked(field: Hdf5Settings, block: Block) -> Block:
    checked = dict(block)
    for name, values in block.items():
        if not isinstance(wanted := field.fields[name], Array):
            continue
        try:
            checked[name] = values = cast(values, wanted.dtype)
        except SampleError as error:
            raise error.at(f"dataset {name!r}") from None
        if field.allow_nonfinite or values.dtype.kind != "f" or np.isfinite(values).all():
            continue
        if len(places := np.argwhere(np.isinf(values) if wanted.missing else ~np.isfinite(values))):
            index = tuple(places[0].tolist())
            fill = ", which may be a fill value" if np.isnan(values[index]) else ""
            raise SampleError(
                f"dataset {name!r} has the non-finite value {values[index]} at {index[1:]}{fill}",
                "repair the file, or set allow_nonfinite",
            )
    return checked


def _up_to_bad_sample(field: Hdf5Settings, block: Block, numbers: range) -> Iterator[Block]:
    """Yield a block's samples singly, and raise at the one that spoils it."""
    for row, number in enumerate(numbers):
        sample = {name: values[row : row + 1] for name, values in block.items()}
        try:
            yield _checked(field, sample)
        except SampleError as error:
            raise error.at(f"sample {number} (the rest of the file is unread)") from None
