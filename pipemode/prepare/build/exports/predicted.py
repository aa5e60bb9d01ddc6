"""The table that `pipemode predict --segments` writes, perhaps with corrections."""

import re

from pipemode.listings.footage.holes import recording_of
from pipemode.listings.suffixes import VIDEOS, suffix
from pipemode.prepare.build.exports.sheet import Sheet, seconds
from pipemode.prepare.build.labels.cells import folded
from pipemode.prepare.build.labels.tables.annotations import NOTHING, PIPEMODE, Annotation, Export

COLUMNS = ("sequence", "start", "end", "label", "confidence")
_GUARD = re.compile(r"^'(?=\s*[=+\-@])")
"""It keeps a spreadsheet from running a name as a formula."""


def read(sheet: Sheet) -> Export | None:
    """Frames are whole numbers. They count from 0, and leave out the end, as times do."""
    if (header := sheet.find(*COLUMNS)) is None:
        return None
    names = list(map(folded, sheet.head[header]))

    def named(cells: list[str]) -> dict[str, str]:
        return {name: _GUARD.sub("", cell) for name, cell in zip(names, cells, strict=False)}

    # A video has times, though a spreadsheet may have saved 2.0 as 2.
    in_frames = all(
        suffix(recording_of(row.get("sequence", ""))) not in VIDEOS
        and (row.get("start", "") + row.get("end", "")).isdigit()
        for row in (named(cells) for cells in sheet.head[header:] if cells != sheet.head[header])
    )

    def annotation(cells: list[str]) -> Annotation:
        row = named(cells)
        # A row that somebody added has no confidence, and its label may have been forgotten.
        quiet = bool(row["confidence"] and not row["label"])
        values = {row.get("target") or "label": NOTHING if quiet else row["label"] or None}
        span = seconds(row["start"]), seconds(row["start" if quiet else "end"])
        name = row["sequence"] if in_frames else recording_of(row["sequence"])
        return Annotation(name, *span, values)

    found = list(sheet.below(header, annotation))
    columns = list(dict.fromkeys(name for row in found for name in row.values)) or ["label"]
    labels = columns if len(columns) == 1 else []
    return Export(PIPEMODE, "frames" if in_frames else "s", columns, labels, found)
