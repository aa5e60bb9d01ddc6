"""The table that `pipemode predict --segments` writes, perhaps with corrections."""

import re

from pipemode.listings.footage.holes import recording_of
from pipemode.listings.suffixes import VIDEOS, suffix
from pipemode.prepare.build.exports.sheet import Sheet, seconds
from pipemode.prepare.build.labels.annotations import NOTHING, PIPEMODE, Annotation, Export

COLUMNS = ("sequence", "start", "end", "label", "confidence")
_GUARD = re.compile(r"^'(?=\s*[=+\-@])")
"""It keeps a spreadsheet from running a name as a formula."""


def read(sheet: Sheet) -> Export | None:
    """Frames are whole numbers. They count from 0, and leave out the end, as times do."""
    if not sheet.head or tuple(sheet.head[0]) not in (COLUMNS, (*COLUMNS, "target")):
        return None
    rows = [row for row in sheet.head if row != sheet.head[0]]
    # A video has times, though a spreadsheet may have saved 2.0 as 2.
    in_frames = all(
        suffix(recording_of(row[0])) not in VIDEOS and "".join(row[1:3]).isdigit() for row in rows
    )

    def annotation(cells: list[str]) -> Annotation:
        name, start, end, label, confidence, *target = (_GUARD.sub("", cell) for cell in cells)
        # A row that somebody added has no confidence, and its label may have been forgotten.
        values = {target[0] if target else "label": label or (NOTHING if confidence else None)}
        span = seconds(start), seconds(end if label or not confidence else start)
        return Annotation(name if in_frames else recording_of(name), *span, values)

    found = list(sheet.below(0, annotation))
    columns = list(dict.fromkeys(name for row in found for name in row.values)) or ["label"]
    labels = columns if len(columns) == 1 else []
    return Export(PIPEMODE, "frames" if in_frames else "s", columns, labels, found)
