"""Tables with a row for each frame of one video, which they are named after."""

import re
from pathlib import PurePosixPath
from typing import Any

from pipemode.errors import ConfigError
from pipemode.prepare.build.exports.sheet import Sheet, number
from pipemode.prepare.build.labels.cells import folded, frame_number
from pipemode.prepare.build.labels.tables.annotations import Annotation, Export
from pipemode.wording import excerpt


def read_deepethogram(sheet: Sheet) -> Export | None:
    """A 0 or a 1 for each behaviour, the first being background, and -1 where nobody has looked."""
    if (header := sheet.find("background")) is None or not _counts_frames(sheet, header):
        return None
    if not re.fullmatch("(unnamed0)?,background", ",".join(map(folded, sheet.head[header][:2]))):
        return None
    names = [name for name in sheet.head[header][1:] if name]

    def row(cells: list[str]) -> Annotation:
        marks = (None if mark == -1 else mark for mark in map(number, cells[1:]))
        whole = (mark if mark is None or mark % 1 else int(mark) for mark in marks)
        return Annotation(None, _frame(cells[0]), None, dict(zip(names, whole, strict=False)))

    return Export("DeepEthogram", "frames", names, names, sheet.below(header, row))


def read_deeplabcut(sheet: Sheet) -> Export | None:
    """Also Lightning Pose's. A table whose rows name pictures is an ordinary one."""
    top, header = sheet.find("scorer"), sheet.find("coords", "x", "y")
    if top is None or header is None or not _counts_frames(sheet, header):
        return None
    parts = list(zip(*sheet.head[top + 1 : header + 1], strict=False))[1:]
    names = [" ".join(part) for part in parts if part[-1]]
    # The scorer's name follows the video's with nothing between them.
    named = re.match(r"(.+)(?:DLC|DeepCut)_", PurePosixPath(str(sheet.file)).name)

    def row(cells: list[str]) -> Annotation:
        values = dict(zip(names, map(number, cells[1:]), strict=False))
        return Annotation(named[1] if named else None, _frame(cells[0]), None, values)

    return Export("DeepLabCut", "frames", names, _coordinates(names), sheet.below(header, row))


def read_sleap(sheet: Sheet) -> Export | None:
    """Its analysis CSV, with a row for each animal that a frame shows."""
    if (header := sheet.find("track", "frame_idx", "instance.score")) is None:
        return None
    names = sheet.head[header]
    track, frame = (list(map(folded, names)).index(key) for key in ("track", "frameidx"))

    def instance(cells: list[str]) -> Annotation:
        values = {name: number(cells[at]) for at, name in enumerate(names) if "." in name}
        return Annotation(cells[track], _frame(cells[frame]), None, values)

    instances = list(sheet.below(header, instance))
    tracks = sorted({str(each.recording) for each in instances})
    prefixes = {name: f"{name} " * (len(tracks) > 1) for name in tracks}
    columns = [prefix + name for prefix in prefixes.values() for name in names if "." in name]
    frames: dict[float, dict[str, Any]] = {}
    for each in instances:
        values = {prefixes[str(each.recording)] + name: v for name, v in each.values.items()}
        if values.keys() & frames.setdefault(each.start, {}).keys():
            cause = f"frame {each.start} has two animals on one track"
            raise sheet.file.fault(each.line, cause, "run tracking in SLEAP")
        frames[each.start] |= values
    blank = dict.fromkeys(columns)
    rows = [Annotation(None, at, None, blank | frames[at]) for at in sorted(frames)]
    return Export("SLEAP", "frames", columns, _coordinates(columns), rows)


def _counts_frames(sheet: Sheet, header: int) -> bool:
    return any(frame_number(row[0]) is not None for row in sheet.head[header + 1 :])


def _frame(cell: str) -> int:
    if not isinstance(frame := frame_number(cell), int):
        raise ConfigError(f"{excerpt(cell)} is not a frame's number", "remove the row")
    return frame


def _coordinates(names: list[str]) -> list[str]:
    return [name for name in names if re.search(r"[ .][xyzXYZ]$", name)]
