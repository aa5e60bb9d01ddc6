"""`Files`: local files as a `Stream`, one sample to a file."""

import os
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipemode.errors import ConfigError, Stopped, whole
from pipemode.fields.base import Field, Raw
from pipemode.fields.text import Text
from pipemode.stream.position import Meter
from pipemode.stream.source import Encoded, Groups, Source
from pipemode.stream.sources.listing import Paths, find_files, in_natural_order
from pipemode.stream.stages.shuffle import groups_of, shuffled
from pipemode.stream.stream import Stream

_GROUP = 64


@dataclass(eq=False)
class FileSource(Source):
    """Hands each field the path, so that it reads only the part of the file that it needs."""

    rereadable = True

    paths: Paths
    fields: Mapping[str, Field]
    path_field: str | None
    shuffle: bool
    seed: int
    max_bad: int = 0
    suffixes: Collection[str] = ()
    _capitals_first: bool = False

    def __post_init__(self) -> None:
        self.seed, self.max_bad = whole("seed", self.seed, 0), whole("max_bad", self.max_bad, 0)
        if (name := self.path_field) in self.specs:
            raise ConfigError(f"path_field {name!r} is already a field", "choose another name")
        self.fields = {**self.fields, **({name: Text()} if name else {})}
        self.files = find_files(self.paths, self.suffixes)

    def read(self, epoch: int, stop: threading.Event, meter: Meter) -> Groups:
        files = list(enumerate(self.files))
        if self.shuffle:
            files = shuffled(files, self.seed, epoch)
        for group in groups_of(enumerate(files), _GROUP):
            if stop.is_set():
                raise Stopped
            yield [
                Encoded(self._values(path), number, str(path), file_rank=rank)
                for number, (rank, path) in group
            ]

    def _values(self, path: Path) -> dict[str, Raw]:
        return {name: bytes(path) if name == self.path_field else path for name in self.fields}

    def place(self, epoch: int, sample: Encoded, field: str = "") -> str:
        place = f"file {sample.file!r}, epoch {epoch}, record {sample.record}"
        return f"{place}, field {field!r}" if field else place

    def length(self) -> int | None:
        return None if any(field.expands for field in self.fields.values()) else len(self.files)

    def state(self) -> dict[str, Any]:
        return {"case_sensitive": self._capitals_first}

    def restore(self, state: Mapping[str, Any]) -> None:
        """A position holds only in its own order. Some releases sorted with capitals first."""
        if isinstance(self.paths, str | os.PathLike):  # A list is never sorted.
            self._capitals_first = state.get("case_sensitive", True)
            self.files = in_natural_order(self.files, keep_case=self._capitals_first)


class Files(Stream):
    """Local files, such as videos or images, each decoded by `fields`. An iteration is an epoch.

    Args:
        paths: A list of files, or a folder or glob, which is taken in natural order.
        fields: What to make of each file, such as `{"video": Video(25)}`.
        path_field: The name of a text field to add, which holds the file's absolute path.
        shuffle: Whether to take the files in a new order each epoch, drawn from `seed`.
        max_bad: How many bad files an epoch may skip. The length is then unknown.
    """

    def __init__(
        self,
        paths: Paths,
        fields: Mapping[str, Field],
        *,
        path_field: str | None = None,
        shuffle: bool = False,
        seed: int = 0,
        max_bad: int = 0,
    ) -> None:
        sound = isinstance(fields, Mapping) and all(isinstance(f, Field) for f in fields.values())
        if not sound or not (fields or path_field):
            raise ConfigError('Files: fields must map names to fields, such as {"x": pm.Video(25)}')
        super().__init__(FileSource(paths, fields, path_field, shuffle, seed, max_bad))
