"""Where a text table's rows begin, and what its columns are called.

A general sniffer cannot decide this, as it does not know which cells name our frames: `a.png;0,5`
splits as evenly at the comma as at the semicolon.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple

from pipemode.prepare.build.labels.cells import is_file, is_numeric

SEPARATORS = "\t;|,"  # The last is the likeliest to stand inside a cell, so it loses a tie.
_DECLARED = re.compile(r'"?sep=([^"])"?', re.IGNORECASE)


class Hints(NamedTuple):
    """What tells a header from a row, besides the table itself."""

    is_key: Callable[[str], bool]
    """Whether this is the name of a column that identifies frames."""
    is_listed: Callable[[str], bool]
    """Whether this names a frame or a sequence."""
    header: bool | None = None
    """Whether there is a header, if the user has said."""
    decimal_comma: bool | None = None

    def kind(self, cell: str) -> str:
        if is_numeric(cell):
            return "number"
        return cell and ("name" if is_file(cell) or self.is_listed(cell) else "word")


class TableLayout(NamedTuple):
    separator: str
    above: int
    """How many lines lie above the rows."""
    columns: list[str]
    headed: bool
    least: int
    """The cells that a row needs. People leave out a last column of notes, and nothing else."""


def is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ") and not any(map(is_file, cells))


def find_layout(head: list[str], hints: Hints, separator: str | None = None) -> TableLayout:
    """From a table's first lines."""
    declared = _DECLARED.fullmatch(head[0].strip())
    if declared:
        head = ["", *head[1:]]
    separator = separator or (declared[1] if declared else _separator(head, hints))
    lines = {at: row for at, line in enumerate(head) if any(row := split_line(line, separator))}
    width = _usual([len(_trimmed(row)) for row in lines.values()])[1]
    header = [] if hints.header is False else _header(lines, width, hints)
    start = header[-1] + 1 if header else _first_full(lines, width)
    rows = [row for at, row in lines.items() if at >= start and not is_comment(row)]
    if not header:
        first = rows[0] if rows else []
        key = next((at for at, cell in enumerate(first) if is_file(cell)), None)
        columns = ["file" if at == key else f"column {at + 1}" for at in range(len(first))]
        filled = [any(cells) for cells in zip_longest(*rows)]
        columns = [name * used for name, used in zip(columns, filled, strict=False)]
        return TableLayout(separator, start, columns, False, len(_trimmed(columns)))
    columns = _joined([lines[at] for at in header])
    if columns[0] == "#" and len(columns) > width:  # NumPy writes its header as a comment.
        columns = columns[1:]
    # R and CelebA give the first column no name. With commas, 0,5 is the likelier cause.
    short = {len(_trimmed(row)) for row in rows} == {len(columns) + 1}
    if short and separator != "," and not (hints.is_key(columns[0]) and is_file(rows[0][0])):
        columns = ["", *columns]
    numeric = [any(map(is_numeric, cells)) for cells in zip_longest(*rows, fillvalue="")]
    least = max((at + 1 for at in range(len(columns)) if any(numeric[at : at + 1])), default=0)
    return TableLayout(separator, start, columns, True, least)


def split_line(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    try:
        [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True)
    except csv.Error:
        return [line.strip()]
    return [cell.strip() for cell in cells]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=0)]


def _usual(widths: list[int]) -> tuple[int, int]:
    """How many lines have the commonest width over 1, and that width."""
    counts = Counter(width for width in widths if width > 1)
    return max(((count, width) for width, count in counts.items()), default=(0, 1))


def _separator(head: list[str], hints: Hints) -> str:
    """The one that lays bare a key column's name or a file's, and splits the most lines alike."""
    lines = [line for line in head if line.strip() and not line.startswith("# ")]

    def merit(separator: str) -> tuple[bool, int, bool]:
        rows = [_trimmed(split_line(line, separator)) for line in lines]
        cells = [cell for row in rows if len(row) > 1 for cell in row]
        alike, _ = _usual(list(map(len, rows)))
        return any(map(hints.is_key, cells)), alike, any(map(is_file, cells))

    best = max(SEPARATORS, key=merit)
    named, count, _ = merit(best)
    if not named and merit(" ")[:2] == (True, len(lines)):
        return " "
    # A comma in a title, in a list or in 0,5 does not make columns.
    value = r"\s*(\[.*|[-+]?[0-9]+(,[0-9]+)?\s*)" if hints.decimal_comma else r"\s*\[.*"
    lone = best == "," and all(re.fullmatch(value, line) for line in lines[1:] or lines)
    if named or (3 * count > len(lines) and not lone):
        return best
    # Names hold spaces, so those separate only where the rows agree and one cell is not a word.
    rows = [split_line(line, " ") for line in lines]
    agree = 2 * _usual(list(map(len, rows)))[0] >= len(lines)
    keyed = any(hints.is_key(cell) for row in rows[:1] if len(row) > 1 for cell in row)
    plain = any(hints.kind(cell) != "word" for row in rows if len(row) > 1 for cell in row)
    return " " if agree and (keyed or plain) and not lone else "\t"


def _first_full(lines: dict[int, list[str]], width: int) -> int:
    """Titles, counts and notes above a table are narrower than it."""
    kept = {at: row for at, row in lines.items() if not is_comment(row)}
    full = (
        at
        for at, row in kept.items()
        if sum(map(bool, row)) >= min(width, 2)
        and (len(_trimmed(row)) >= width or is_file(row[0]) or is_numeric(row[0]))
    )
    return next(full, next(iter(kept), 0))


def _header(lines: dict[int, list[str]], width: int, hints: Hints) -> list[int]:
    """The lines that name the columns."""
    wide = [at for at, row in lines.items() if len(_trimmed(row)) >= width]
    data = next((at for at in wide if any(map(is_file, lines[at]))), None)
    above = {at: row for at, row in lines.items() if data is None or at < data}
    named = [at for at, r in above.items() if sum(map(bool, r)) > 1 and any(map(hints.is_key, r))]
    if named := [at for at in named if at in wide] or named:
        return named[:1] if data is None else named[-1:]
    first = _first_full(lines, width)
    rows = {at: row for at, row in lines.items() if at >= first and not is_comment(row)}
    if not rows:
        return []
    below = list(rows.values())[1:]
    if not _heads(rows[first], below, hints):
        # The line above may be a comment that names the columns, or may leave out the first name.
        before = max((at for at in lines if at < first), default=first)
        count = len(lines[before]) - (lines[before][0] == "#")
        if before < first and count >= max(width - 1, 2) and all(lines[before]):
            return [before]
        return [first] if hints.header else []
    # Keypoint tools name each column over several lines.
    stacked = [at for at in rows if data is not None and at < data]
    words = all(hints.kind(cell) in ("word", "") for at in stacked for cell in rows[at])
    return stacked if stacked and words and any(map(is_numeric, lines[data or 0])) else [first]


def _heads(top: list[str], below: list[list[str]], hints: Hints) -> bool:
    """Whether `top` is unlike the rows below it."""
    if any(map(is_file, top)):
        return False
    alike = False
    for cell, *others in zip_longest(top, *below, fillvalue=""):
        kinds = Counter(map(hints.kind, filter(None, others)))
        usual = max(kinds, key=kinds.__getitem__, default="word")
        shapes = {re.sub(r"[0-9]+", "0", other) for other in others}
        if hints.kind(cell) in ("name", "number") or (
            cell and re.sub("[0-9]+", "0", cell) in shapes
        ):
            alike = True
        elif cell and usual != "word":
            return True
    # pandas calls its columns 0, 1, 2, and its index nothing.
    return not alike or (not top[0] and top[1:] == list(map(str, range(len(top) - 1))))


def _joined(header: list[list[str]]) -> list[str]:
    """One name for each column, without the lines that say the same of them all."""
    *upper, last = header
    rows = [*(row for row in upper if len(set(filter(None, row[1:]))) > 1), last]
    return [" ".join(filter(None, parts)) for parts in zip_longest(*rows, fillvalue="")]
