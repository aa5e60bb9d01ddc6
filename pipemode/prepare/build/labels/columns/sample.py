"""A table's columns, by their names and by what the first rows hold."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pipemode.errors import ConfigError
from pipemode.prepare.build.labels.cells import folded, frame_number, is_file
from pipemode.prepare.build.labels.columns import headings
from pipemode.prepare.build.labels.lookup import FrameLookup, VideoLookup, as_path
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.wording import suggest


class Columns:
    def __init__(self, names: list[str]) -> None:
        if not any(names):
            raise ConfigError("the rows have no named columns", "give each a 'file' and a 'label'")
        self.names, self.folded = names, list(map(folded, names))

    def find(self, name: str) -> int:
        found = [at for at, column in enumerate(self.folded) if column == folded(name)]
        found = [at for at in found if self.names[at] == name] or found
        found = found or [at for at in range(len(self.names)) if name == f"column {at + 1}"]
        if not found:
            known = filter(None, self.names)
            raise ConfigError(f"there is no column {name!r}", suggest(name, known))
        if len(found) > 1:
            cause = f"{len(found)} columns are called {self.names[found[0]]!r}"
            raise ConfigError(cause, "rename one")
        return found[0]

    def find_all(self, names: Sequence[str]) -> list[int]:
        """A name that is asked for twice is the next column so called, as in x,y,x,y."""
        if list(names) == [name for name in self.names if name in names] and len(names) > 1:
            return [at for at, name in enumerate(self.names) if name in names]
        return list(map(self.find, names))

    def has(self, name: str) -> bool:
        return folded(name) in self.folded

    def first(self, names: Sequence[str]) -> int | None:
        return next((self.find(name) for name in names if name in self.folded), None)


class TableSample(Columns):
    """The first rows, beside the listed frames and the options."""

    def __init__(
        self, names: list[str], rows: list[list[Any]], listed: FrameLookup, options: LabelOptions
    ) -> None:
        super().__init__(names)
        self.rows, self.listed, self.options = rows, listed, options
        self.in_videos = isinstance(listed, VideoLookup)
        wanted = [name for names in options.attributes.values() for name in names]
        labels = {self.find(name) for name in wanted if self.has(name)}
        self.free = [at for at in range(len(names)) if at not in labels]
        """The columns that `--label` does not name."""
        self.given = [self.find(name) for name in options.keys]
        """Those that `--key` names."""

    def cells(self, at: int) -> list[str]:
        return [as_path(row[at]) for row in self.rows if row[at] is not None]

    def sequence(self) -> int | None:
        return self.first((*headings.VIDEO * self.in_videos, *headings.SEQUENCE))

    def is_label(self, at: int) -> bool:
        return self.folded[at] in headings.LABEL

    def counts(self, at: int) -> bool:
        numbers = list(map(frame_number, self.cells(at)))
        whole = [number for number in numbers if isinstance(number, int)]
        return whole == numbers and all(a < b for a, b in pairwise(whole))

    def lists_files(self, at: int) -> bool:
        listed, cells = self.listed, filter(is_file, self.cells(at))
        found = (listed.file(c) or listed.moved(c) or listed.folder(c) for c in cells)
        return self._names_files(at) or any(found)

    def _names_files(self, at: int) -> bool:
        """Whether the first column with a name, or one before it, holds files' names."""
        first = next(at for at, name in enumerate(self.names) if name)
        return at <= first < len(self.names) - 1 and any(map(is_file, self.cells(at)))

    def lists_folders(self, at: int) -> bool:
        cells = self.cells(at)
        named = self.folded[at] in headings.FILE and not any(map(is_file, cells))
        return bool(cells) and not named and all(map(self.listed.folder, cells))

    def once_each(self, at: int) -> bool:
        return len(set(self.cells(at))) == len(self.rows)

    def whole(self, at: int) -> bool:
        return all(isinstance(frame_number(cell), int) for cell in self.cells(at))

    def distinct(self, at: int) -> bool:
        """A key comes once, unless whole rows do."""
        count = len(set(self.cells(at)))
        if len(self.rows) == len(self.listed.among):
            return count == len(self.rows)
        return 2 * count >= len(self.rows) and count == len(set(map(repr, self.rows)))

    def fits(self, at: int, *, files: bool = False) -> bool:
        cells, listed = self.cells(at), self.listed
        found = sum(
            bool(listed.file(cell) or (not files and listed.folder(cell))) for cell in cells
        )
        return 2 * found > len(cells) or found == len(self.listed.frames)
