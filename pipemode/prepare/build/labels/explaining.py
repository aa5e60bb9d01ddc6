"""Saying how rows were matched with frames, and which were not."""

from pipemode.errors import ConfigError
from pipemode.prepare.build.labels.cells import is_numeric
from pipemode.prepare.build.labels.columns import is_key
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.prepare.build.labels.rows import ChosenTable, LabelRow, RowStore
from pipemode.wording import excerpt

_HOW = {
    "position": "position",
    "frame-ranges": "ranges of frames",
    "time-ranges": "ranges of time",
    "nearest": "the nearest time",
}


class Explainer:
    """With `several` tables, a row's place names its file."""

    def __init__(self, rows: RowStore, options: LabelOptions, *, several: bool) -> None:
        self._rows, self._options, self._several = rows, options, several

    def key_is_a_guess(self) -> bool:
        """Whether numbers were taken for the frames' only because they fitted."""
        source, _, key, _ = self._rows[0]
        if source.keys.frame is None or self._options.keys:
            return False
        name = source.table.columns[source.keys.frame]
        return not is_key(name) and is_numeric(key.rpartition("/")[2])

    def mismatch(self, cause: str) -> ConfigError:
        count, example = self.unused()
        lines = [f"Rows that match no file: {count:,}, such as {example}."] if count else []
        remedy = (
            "correct the names, choose other columns with --key, or say how rows go with --match"
        )
        if self._rows.sources[0].keys.span or self._options.rescaled:
            remedy = "check the sequences' names, and --key, --step, --offset or --fps"
        return ConfigError(cause, remedy, details="\n".join([*lines, self.notes()]))

    def notes(self) -> str:
        source = self._rows.sources[0]
        table = source.table
        header = f" The header is {excerpt(table.columns, 200)}; --no-header makes it a row."
        named = table.typed or source.keys.span or any(map(is_key, table.columns))
        return f"Frames are looked up by {self.how(source)}.{header * (table.headed and not named)}"

    def how(self, source: ChosenTable) -> str:
        keys, options = source.keys, self._options
        if keys.tool:
            return f"{_HOW[keys.match]}, as {keys.tool} wrote them"
        names = [source.table.columns[at] or f"column {at + 1}" for at in keys.columns]
        points = keys.span and keys.span[0] == keys.span[1] and keys.mark is None
        way = "point events" if points and keys.match != "nearest" else _HOW.get(keys.match)
        how = " in ".join(filter(None, [way, str(names) if names else None]))
        if source.sequence and keys.sequence is None:
            how += " within the sequence that each table is for"
        return how + f", at a step of {options.step or 1}" * options.rescaled

    def unused(self) -> tuple[int, str]:
        """How many rows matched no frame, and the first of them."""
        if not (count := self._rows.used.count(False)):
            return 0, ""
        row = self._rows[self._rows.used.index(False)]
        return count, f"{excerpt(row.key, 120)} on " * bool(row.key) + self.where(row)

    def where(self, row: LabelRow) -> str:
        return (f"line {row.line}" if row.line else "a row") + f" of {row.file}" * self._several
