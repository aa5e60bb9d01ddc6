"""BORIS's aggregated events, a row for each, and its tabular ones, with a START and a STOP row.

An observation's times run on through the files of its first player, and include its time offset.
"""

import re
from collections.abc import Mapping

from pipemode.errors import ConfigError
from pipemode.prepare.build.exports.sheet import Sheet, seconds
from pipemode.prepare.build.labels.cells import folded
from pipemode.prepare.build.labels.tables.annotations import Annotation, Export, paired

_HEADERS = (
    ("Observation id", "Behavior", "Start (s)", "Stop (s)"),
    ("Observation id", "Behavior", "Behavior type", "Time"),
    ("Subject", "Behavior", "Behavioral category", "Status", "Time"),
)
_MARKS = ("START", "STOP", "POINT")
_NO_FILE = ("", "NA", "LIVE", "Not found")


def read(sheet: Sheet) -> Export | None:
    header = next((at for names in _HEADERS if (at := sheet.find(*names)) is not None), None)
    if header is None:
        return None
    names = sheet.head[header]
    keys = list(map(folded, names))
    # Before version 8, a tabular export describes its observation above the header.
    about = [(folded(row[0]), row[1]) for row in sheet.head[:header] if row[1:]]
    playlist = tuple(value for key, value in about if key == "player1")
    subjects: dict[str, None] = {}

    def event(cells: list[str]) -> Annotation:
        row = dict(about) | dict(zip(keys, cells, strict=True))
        offset = seconds(row.get("timeoffsets") or 0)
        start = stop = seconds(row.get("starts", row.get("time"))) - offset
        if "starts" in row and row.get("behaviortype", "").upper() != "POINT":
            stop = seconds(row["stops"]) - offset
        elif row.get("behaviortype", row.get("status", "")).upper() not in _MARKS:
            raise ConfigError("the row is not a START, a STOP or a POINT", "remove it")
        values = {name: cell or None for name, cell in zip(names, cells, strict=True) if name}
        if (subject := row.get("subject")) and subject not in (*names, "No focal subject"):
            subjects[subject], values[subject] = None, row["behavior"]
        return Annotation(playlist or _files(row), start, stop, values)

    rows = _joined(list(sheet.below(header, event)))
    if "starts" not in keys:
        rows = list(paired(sheet.file, map(_mark, rows)))
    columns = [*filter(None, names), *subjects]
    return Export("BORIS", "s", columns, [names[keys.index("behavior")]], rows)


def _files(row: Mapping[str, str]) -> tuple[str, ...]:
    for key in ("source", "mediafile", "mediafilepath", "mediafilename"):
        if first := re.match(r"player #1: *(.*?)(?:[| ]player #|$)", row.get(key, "")):
            return tuple(first[1].split(";"))
        if key != "source" and row.get(key, "") not in _NO_FILE:
            return (row[key],)
    return ()


def _cells(row: Annotation, pattern: str) -> list[str]:
    return [cell or "" for name, cell in row.values.items() if re.fullmatch(pattern, folded(name))]


def _joined(rows: list[Annotation]) -> list[Annotation]:
    """With all of its observation's files in each row: old versions name only the event's own."""
    observations = ["".join(_cells(row, "observationid")) for row in rows]
    files: dict[str, dict[str, None]] = {name: {} for name in observations}
    for name, row in sorted(zip(observations, rows, strict=True), key=lambda pair: pair[1].start):
        files[name].update(dict.fromkeys(row.recording or ()))

    def recording(name: str) -> str | tuple[str, ...] | None:
        found = tuple(files[name])
        return found if found[1:] else found[0] if found else name if len(files) > 1 else None

    return [r._replace(recording=recording(n)) for n, r in zip(observations, rows, strict=True)]


def _mark(row: Annotation) -> tuple[str, str, Annotation]:
    mark = (_cells(row, "behaviortype") or _cells(row, "status"))[0].upper()
    event = _cells(row, "observationid|subject|behavior|modifiers?[0-9]*")
    return mark, " / ".join(filter(None, event)), row
