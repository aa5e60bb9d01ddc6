"""Keeping the decoded samples of local HDF5 files, in memory or in a folder."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from pipemode.errors import StreamError
from pipemode.fields.base import Field, Origin, Raw, Rows, Spec
from pipemode.fields.hdf5.field import Hdf5, blocks_of, rows_of
from pipemode.fields.hdf5.settings import Block
from pipemode.storage.atomic import replacing

# An entry is this header, then for each block _MORE and a .npy array for each dataset, then _END.
_HEADER = b"pipemode hdf5 cache 2\n"
_MORE, _END = b"+", b"."


class CachedHdf5(Field):
    """An entry holds only while its file and the field's settings are unchanged."""

    expands = True

    def __init__(self, field: Hdf5, folder: Path | None) -> None:
        self._field = field
        self._folder = folder
        self._memory: dict[Path, tuple[str, list[Block]]] = {}

    def specs(self, name: str) -> dict[str, Spec]:
        return self._field.specs(name)

    def decode(self, raw: Raw, origin: Origin) -> object:
        return self._field.decode(raw, origin)

    def expand(self, name: str, raw: Raw, origin: Origin) -> Rows:
        if not isinstance(raw, Path) or not raw.is_file():
            return self._field.expand(name, raw, origin)
        status = raw.stat()
        version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if self._folder is None:
            return rows_of(self._from_memory(raw, version))
        # Named without the version, so that a changed file's entry replaces the stale one.
        entry = hashlib.sha256(bytes(raw) + repr(self._field).encode()).hexdigest()[:32]
        header = _HEADER + f"{version}\n".encode()
        return rows_of(self._from_folder(raw, self._folder / f"{entry}.cache", header))

    def _from_memory(self, path: Path, version: str) -> Iterator[Block]:
        kept_version, blocks = self._memory.get(path, ("", []))
        if kept_version != version:
            blocks = list(blocks_of(self._field, path))
            for block in blocks:
                for values in block.values():
                    values.flags.writeable = False  # So that the samples are copies.
            self._memory[path] = version, blocks
        return iter(blocks)

    def _from_folder(self, path: Path, entry: Path, header: bytes) -> Iterator[Block]:
        taken = 0
        with suppress(OSError, ValueError, EOFError), entry.open("rb") as file:
            if file.read(len(header)) == header:
                while (mark := file.read(1)) == _MORE:
                    yield {name: np.load(file) for name in self._field.fields}
                    taken += 1
                if mark == _END:
                    return
        # The entry is absent, stale or cut.
        try:
            yield from islice(self._written(path, entry, header), taken, None)
        except OSError as error:
            raise StreamError(
                f"cannot write to the cache {str(entry.parent)!r} ({error.strerror})",
                "make room, or choose another folder",
            ) from error

    def _written(self, path: Path, entry: Path, header: bytes) -> Iterator[Block]:
        with replacing(entry) as file:
            file.write(header)
            for block in blocks_of(self._field, path):
                file.write(_MORE)
                for values in block.values():
                    np.save(file, values)
                yield block
            file.write(_END)
