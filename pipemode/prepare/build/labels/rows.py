"""The rows' labels, kept in a temporary file so that a wide table costs no memory."""

import marshal
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, groupby, islice, repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from pipemode.errors import ConfigError
from pipemode.listings.text import TextFile
from pipemode.prepare.build.labels.cells import unquoted
from pipemode.prepare.build.labels.columns.keys import Keys
from pipemode.prepare.build.labels.tables.table import LabelTable
from pipemode.stream.stages.shuffle import groups_of

T = TypeVar("T")


def batches(rows: Iterable[T], width: int) -> Iterator[list[T]]:
    """Rows are worked on a column at a time, and fewer at once if they have many cells."""
    return groups_of(rows, min(1024, 1 + (1 << 16) // width))


@dataclass
class ChosenTable:
    """A table, and what was chosen from it."""

    table: LabelTable
    keys: Keys
    attributes: dict[str, list[int]]
    decimal_comma: bool | None
    """None where the table leaves the decimal mark in doubt."""
    sequence: str | None = None
    """The one that the table is for, where each has its own."""
    lists: Sequence[str] = ()
    """The attributes whose values are lists of classes."""
    number: int = 0

    def by_attribute(self, kept: Iterable[T]) -> dict[str, list[T]]:
        """`kept` has something for each of the attributes' columns in turn."""
        each = iter(kept)
        return {name: [*islice(each, len(found))] for name, found in self.attributes.items()}


class LabelRow(NamedTuple):
    source: ChosenTable
    line: int
    key: str
    cells: dict[str, list[Any]]
    """For each attribute."""

    @property
    def file(self) -> TextFile:
        return self.source.table.file

    def fault(self, cause: str, remedy: str) -> ConfigError:
        return self.file.fault(self.line, cause, remedy)

    def seen_from(self, other: "LabelRow") -> str:
        return f"line {self.line}" + f" of {self.file}" * (self.file != other.file)


class LabelColumns(NamedTuple):
    """Some rows of one table."""

    source: ChosenTable
    numbers: Sequence[int]
    cells: dict[str, list[Sequence[Any]]]
    """Each attribute's columns."""


class RowStore:
    def __init__(self) -> None:
        self.sources: list[ChosenTable] = []
        self.worded: set[str] = set()
        """The attributes for which a JSON or Parquet table has a string that is not a number."""
        self.width = 1
        """The most cells that are kept of a row."""
        self.used = bytearray()
        """Whether each row has matched a frame."""
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._ends = array("q", [0])

    def __len__(self) -> int:
        return len(self._ends) - 1

    def add(
        self, source: ChosenTable, lines: Sequence[int], keys: list[str], rows: Sequence[list[Any]]
    ) -> range:
        """Returns the rows' numbers."""
        kept = [[*map(itemgetter(at), rows)] for at in chain(*source.attributes.values())]
        for name, [cells, *_] in source.by_attribute(kept).items() if source.table.typed else ():
            if any(isinstance(unquoted(cell), str) for cell in cells):
                self.worded.add(name)
        self.width = max(self.width, len(kept))
        records = [*map(marshal.dumps, zip(repeat(source.number), lines, keys, *kept))]
        self._file.seek(end := self._ends.pop())
        self._file.write(b"".join(records))
        self._ends.extend(accumulate(map(len, records), initial=end))
        self.used += bytes(len(records))
        return range(len(self) - len(records), len(self))

    def __getitem__(self, number: int) -> LabelRow:
        source, line, key, *cells = self._record(number)
        return LabelRow(self.sources[source], line, key, self.sources[source].by_attribute(cells))

    def columns(self, numbers: Iterable[int]) -> Iterator[LabelColumns]:
        for batch in batches(numbers, self.width):
            left = iter(batch)
            for source, records in groupby(map(self._record, batch), itemgetter(0)):
                _, lines, _, *kept = zip(*records, strict=True)
                chosen = self.sources[source]
                yield LabelColumns(chosen, [*islice(left, len(lines))], chosen.by_attribute(kept))

    def _record(self, number: int) -> Any:
        # Rows are mostly asked for in order, so the buffer has them.
        start = self._file.seek(self._ends[number])
        return marshal.loads(self._file.read(self._ends[number + 1] - start))

    def close(self) -> None:
        self._file.close()
