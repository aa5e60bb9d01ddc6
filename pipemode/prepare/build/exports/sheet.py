"""What the readers share: a table's cells, the numbers in them, and the choice of a label."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pipemode.errors import ConfigError
from pipemode.listings.text import TextFile
from pipemode.prepare.build.labels.cells import cell_value, folded, moment
from pipemode.prepare.build.labels.tables.annotations import Annotation, Export
from pipemode.wording import excerpt


class Sheet(NamedTuple):
    """A text table or a worksheet, as rows of cells."""

    file: TextFile
    head: list[list[str]]
    """The first rows that are not empty."""
    rows: Iterator[tuple[int, list[str]]]
    """All the rows that are not empty, with their lines. Only the tool's own reader reads on."""

    def find(self, *names: str) -> int | None:
        """The first row that has all these cells, however they are spelt."""
        wanted = set(map(folded, names))
        return next((at for at, r in enumerate(self.head) if wanted <= set(map(folded, r))), None)

    def below(self, header: int, read: Callable[[list[str]], Annotation]) -> Iterator[Annotation]:
        """What `read` makes of each row below the header. Its errors are given their line."""
        names = self.head[header]
        least = max(at + 1 for at, name in enumerate(names) if name)
        for at, (line, cells) in enumerate(self.rows):
            if at <= header or cells == names:
                continue
            try:
                if any(cells[len(names) :]):
                    cause = f"the row has {len(cells)} cells for {least} columns"
                    raise ConfigError(cause, "put quotes around a cell that holds the separator")
                yield read((cells + [""] * len(names))[: len(names)])._replace(line=line)
            except ConfigError as error:
                raise error.at(self.file.place(line)) from None


def seconds(cell: Any) -> float:
    """No tool groups thousands, so a comma is the decimal mark of a spreadsheet that saved it."""
    return moment(cell, decimal_comma="," in str(cell))


def number(cell: str) -> int | float | None:
    value = cell_value(cell, decimal_comma="," in cell) if cell else None
    if value is None or isinstance(value, int | float):
        return value
    raise ConfigError(f"{excerpt(cell)} is not a number", "correct it, or leave the cell empty")


def with_columns(tool: str, unit: Literal["s", "frames"], rows: Sequence[Annotation]) -> Export:
    """An export whose columns are those that its rows fill. If there is one, it is the label."""
    filled = (name for row in rows for name, value in row.values.items() if value is not None)
    if not (columns := list(dict.fromkeys(filled))):
        raise ConfigError(f"this export of {tool} has no labels along time", "is it the right one?")
    return Export(tool, unit, columns, columns if len(columns) == 1 else [], rows)
