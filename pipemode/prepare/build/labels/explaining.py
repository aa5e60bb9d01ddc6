"""Saying how rows were matched with frames, and which were not."""

from pipemode.errors import ConfigError
from pipemode.prepare.build.labels.cells import is_numeric
from pipemode.prepare.build.labels.columns.headings import is_key
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.prepare.build.labels.reading import TableReader
from pipemode.prepare.build.labels.rows import ChosenTable, LabelRow
from pipemode.prepare.build.labels.values import MISSING
from pipemode.wording import excerpt, plural

_HOW = {
    "position": "position",
    "frame-ranges": "ranges of frames",
    "time-ranges": "ranges of time",
    "nearest": "the nearest time",
}


class Explainer:
    def __init__(self, reader: TableReader, options: LabelOptions) -> None:
        self._wanted, self._rows, self._matchings = reader.wanted, reader.rows, reader.matchings
        self._options, self._several = options, len(reader.files) > 1

    def summary(self, blanks: int) -> list[str]:
        """What was chosen, and any warnings. `blanks` counts the cells kept as missing."""
        chosen = {
            (name, self.how(source)): None
            for source in self._rows.sources
            for name in source.attributes
            if name in self._wanted.names
        }
        lines = [
            f"  {'labels' if name == 'label' else name} "
            f"from {excerpt(self._wanted.columns[name], 400)}, by {how}"
            for name, how in chosen
        ]
        for frame, row in filter(
            None, (matching.claims.moved for matching in self._matchings.values())
        ):
            key = excerpt(self._rows[row].key, 120)
            lines.append(
                f"  paths match by their ends: {key} is taken for {frame.video or frame.path!r}"
            )
        if any(source.keys.trimmed for source in self._rows.sources):
            lines.append("  each row labels its whole clip, which was cut from that start and stop")
        if count := sum(matching.ranges.points for matching in self._matchings.values()):
            lines.append(f"  {plural(count, 'row')} with no length: each labels one frame")
        if count := sum(matching.ranges.too_short for matching in self._matchings.values()):
            lines.append(f"  left out {plural(count, 'range')} too short to hold a frame")
        if blanks:
            lines.append(
                f'  {plural(blanks, "blank cell")} kept as "{MISSING}"; '
                "to read that, give the field missing: true in the job file"
            )
        count, example = self.unused()
        if count:
            lines.append(f"warning: no file for {plural(count, 'row')}, such as {example}")
        return lines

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
