"""What people call their columns, as `cells.folded` spells it."""

import re
from collections.abc import Sequence

from pipemode.prepare.build.labels.cells import folded

FILE = (
    "imageref", "sourceref", "videoref", "path", "filepath", "imagepath", "file", "filename",
    "image", "imagename", "imageid", "img", "frame", "framename", "frameno", "framenumber",
    "frameindex", "frameid",
)  # fmt: skip
SEQUENCE = ("clip", "sequence", "seq", "folder", "video", "clipid", "sequenceid", "videoid")
VIDEO = ("video", "videoid", "videoname", "videopath", "videofile")
VAGUE = ("name", "id")
LABEL = ("label", "labels", "target", "class")
INDEX = re.compile(r"|unnamed[0-9]+|indexlevel[0-9]+")
COUNTER = re.compile(r"index|idx|frame(idx|num|nr)")
TIME = re.compile(r"(t|time|timestamp|seconds?)(s|sec|ms|us|ns)?")
START, STOP = "start|begin|onset|from|first", "stop|end|offset|to|last"
LENGTH = "duration|dur"
_SECONDS, _MILLISECONDS = "s|secs?|seconds?", "ms|msecs?|millis|milliseconds?"
_UNIT = (
    "(frame(?:s|no|number|idx|index|id)?|timecode|tc|"
    f"(?:t|time|timestamp)?(?:{_SECONDS}|{_MILLISECONDS}|hhmmssms|ssmsec)?)"
)
_SCALES = {f"(?<!ss)({_MILLISECONDS})$|^ms": 1e-3, "us$": 1e-6, "ns$": 1e-9, f"({_SECONDS})$": 1}
EPISODE = ("episodeindex", "episodeid", "episode")


def unit_in(name: str, words: str) -> str | None:
    """What stands around one of `words`, as frame does in startframe. None if it is no unit."""
    found = re.fullmatch(f"{_UNIT}(?:{words}){_UNIT}", name)
    return "".join(found.groups("")) if found else None


def is_bound(name: str) -> bool:
    return unit_in(name, f"{START}|{STOP}|{LENGTH}") is not None


def is_duration(name: str) -> bool:
    return unit_in(folded(name), LENGTH) is not None


def seconds_in(name: str) -> float | None:
    """How many seconds make a column's unit, if its name says."""
    name = folded(name)
    scales = (scale for unit, scale in _SCALES.items() if re.search(unit, name))
    return None if "frame" in name else next(scales, None)


def is_key(name: str, given: Sequence[str] = ()) -> bool:
    return folded(name) in (map(folded, given) if given else (*FILE, *SEQUENCE, *VAGUE))
