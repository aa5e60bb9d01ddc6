"""The plain rows that a labelling tool's export is read as."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pipemode.listings.text import TextFile
from pipemode.wording import excerpt

PIPEMODE = "pipemode"
"""The tool that wrote predicted segments. It counts a sequence's frames, whatever their names."""
NOTHING = ()
"""The value of a row which says only that its recording was looked at, and has no event."""


class Annotation(NamedTuple):
    """Values that hold over a range of a recording, or at one moment of it."""

    recording: str | tuple[str, ...] | None
    """The video's name or path as the tool wrote it, or several that play one after another.

    None where the export does not say: its own file's name does, or there is only one video.
    """
    start: float
    """Seconds on a player's clock, or a frame's number from 0."""
    stop: float | None
    """Just past the range, in frames too. A point event stops where it starts.

    None for a reading, such as a row of a table that has one for each frame.
    """
    values: Mapping[str, Any]
    """JSON values by column. A row says nothing of a column that it lacks, and None is a blank."""
    line: int | None = None


class Export(NamedTuple):
    """What a reader makes of a file."""

    tool: str
    unit: Literal["s", "frames"]
    columns: Sequence[str]
    """All that `--label` may choose from, such as tiers, attributes or coordinates."""
    labels: Sequence[str]
    """The columns of `label` where the user names none, if any stand out. Several make a list."""
    rows: Iterable[Annotation]


def paired(file: TextFile, marks: Iterable[tuple[str, Any, Annotation]]) -> Iterator[Annotation]:
    """Events from rows that each mark a START, a STOP or a POINT.

    A mark is one of those words, what tells its event from others at that time, and its row.
    """
    started: dict[tuple[Any, Any], Annotation] = {}
    for mark, event, row in marks:
        if mark == "POINT":
            yield row._replace(stop=row.start)
        elif mark == "START" and (row.recording, event) not in started:
            started[row.recording, event] = row
        elif mark == "STOP" and (first := started.pop((row.recording, event), None)):
            yield first._replace(stop=row.start)
        else:
            lacks = "the last one's STOP" if mark == "START" else "a START"
            cause = f"this {mark} of {excerpt(event)} comes before {lacks}"
            raise file.fault(row.line, cause, "add the row that is missing")
    for (_, event), row in started.items():
        raise file.fault(row.line, f"{excerpt(event)} starts and never stops", "add its STOP row")
