"""The `Hdf5` field: named datasets from one HDF5 file, as one sample or as many."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from pipemode.errors import ConfigError, SampleError, needs_extra, whole
from pipemode.fields.array import Array
from pipemode.fields.base import Field, Origin, Raw, Rows, Spec, as_bytes
from pipemode.fields.hdf5.settings import Block, Layouts
from pipemode.fields.text import Text
from pipemode.wording import excerpt

MAX_SAMPLE_BYTES = 2**30


@dataclass(frozen=True)
class Hdf5(Field):
    """Datasets of an HDF5 file, which join the sample under their paths in the file.

    Each is an `Array`, whose dtype is the cast to make, or `Text`. A last axis of size 1 may be
    missing in the file. Datasets with one more axis in front hold many samples. NaN and infinity
    are errors unless `allow_nonfinite`. A file that arrives as a record cannot refer to others.
    """

    fields: Mapping[str, Array | Text]
    _: KW_ONLY
    allow_nonfinite: bool = False
    max_sample_bytes: int = MAX_SAMPLE_BYTES
    expands = True

    def __post_init__(self) -> None:
        wrong = partial(ConfigError, place="Hdf5")
        if not isinstance(self.fields, Mapping) or not self.fields:
            example = '{"epsilon": pm.Array((128, 128, 1), "float32")}'
            raise wrong(f"fields must map dataset paths to fields, such as {example}")
        for name, field in self.fields.items():
            if not isinstance(name, str) or not name.strip("/"):
                raise wrong(f"{excerpt(name)} is not the path of a dataset")
            if not isinstance(field, Array | Text) or getattr(field, "multi_hot", False):
                raise wrong(f"{name!r} must be Array(shape, dtype) or Text(), not {excerpt(field)}")
        whole("max_sample_bytes", self.max_sample_bytes, place="Hdf5")
        object.__setattr__(self, "fields", dict(self.fields))

    def specs(self, name: str) -> dict[str, Spec]:
        return {path: field.specs(path)[path] for path, field in self.fields.items()}

    def decode(self, raw: Raw, origin: Origin) -> Mapping[str, Any]:
        """The datasets of a file that holds one sample."""
        rows = iter(self.expand("", raw, origin).rows)
        first = next(rows, None)
        if first is None or next(rows, None) is not None:
            raise SampleError("expected a file with one sample", "read this one through a Stream")
        return first

    def expand(self, name: str, raw: Raw, origin: Origin) -> Rows:
        return rows_of(blocks_of(self, raw))


class LocalHdf5(Hdf5):
    """For a fixed list of files, which are read again each epoch."""

    def __init__(self, fields: Mapping[str, Array | Text], **options: Any) -> None:
        super().__init__(fields, **options)
        self.layouts = Layouts()


def blocks_of(field: Hdf5, raw: Raw) -> Iterator[Block]:
    with needs_extra("hdf5", "Hdf5"):
        from pipemode.fields.hdf5.blocks import read_blocks
    stored = raw if isinstance(raw, Path) else as_bytes(raw, "an HDF5 file")
    return read_blocks(field, stored, field.layouts if isinstance(field, LocalHdf5) else None)


def rows_of(blocks: Iterator[Block]) -> Rows:
    """The first block is read now, on the decoder's thread; the others as they are needed."""
    first = next(blocks, None)
    return Rows(_rows(chain([first], blocks)) if first else ())


def _rows(blocks: Iterable[Block]) -> Iterator[dict[str, Any]]:
    for block in blocks:
        for row in range(len(next(iter(block.values())))):
            yield {name: _row(values, row) for name, values in block.items()}


def _row(values: NDArray[Any], row: int) -> Any:
    if values.dtype.kind == "U":
        return str(values[row])
    # As a view in a shuffle buffer, one row would keep its whole block alive.
    alone = len(values) == 1 and values.flags.writeable
    return values[row, ...] if alone else values[row, ...].copy()
