"""Label Studio's timelines, as JSON or JSON-MIN. Each control of the labelling form is a column.

TimelineLabels count frames from 1 and include their ends. Labels on the sound are in seconds.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from pipemode.errors import ConfigError
from pipemode.prepare.build.exports.sheet import seconds, with_columns
from pipemode.prepare.build.labels.cells import folded, is_file
from pipemode.prepare.build.labels.tables.annotations import Annotation, Export

Task = dict[str, Any]


def read(first: list[Task], rest: Iterable[Task]) -> Export | None:
    if not any(_is_full(task) or any(_regions(task)) for task in first):
        return None
    in_frames, in_seconds = [], []
    for task in chain(first, rest):
        data = task["data"] if _is_full(task) else task
        # Its frames are steps of the form's frameRate, which a task can give.
        rate = next((v for k, v in data.items() if folded(k) in ("fps", "framerate")), None)
        for control, region in _regions(task):
            for label in region["timelinelabels" if "ranges" in region else "labels"]:
                row = Annotation(_video(data), 0, 0, {control: label})
                for span in region.get("ranges", [region]):
                    start, stop = seconds(span["start"]), seconds(span["end"])
                    if "ranges" not in region:
                        in_seconds.append(row._replace(start=start, stop=stop))
                    elif rate and (fps := seconds(rate)):
                        in_seconds.append(row._replace(start=(start - 1) / fps, stop=stop / fps))
                    else:
                        in_frames.append(row._replace(start=int(start) - 1, stop=int(stop)))
    if in_frames and in_seconds:
        raise ConfigError("some labels are in frames and some in seconds", "give each task an fps")
    if not (in_frames or in_seconds):
        cause = "this export of Label Studio has no timeline labels"
        raise ConfigError(cause, "for a label on each whole file, export it as CSV")
    return with_columns("Label Studio", "frames" if in_frames else "s", in_frames or in_seconds)


def _is_full(task: Task) -> bool:
    return isinstance(task.get("data"), dict) and isinstance(task.get("annotations"), list)


def _regions(task: Task) -> Iterator[tuple[str, dict[str, Any]]]:
    if _is_full(task):
        kept = [each for each in task["annotations"] if not each.get("was_cancelled")]
        kept = [each for each in kept if each.get("ground_truth")] or kept
        results = (result for each in kept for result in each["result"] if "value" in result)
        found = [(result["from_name"], result["value"]) for result in results]
    else:
        found = [(key, v) for key, each in task.items() if isinstance(each, list) for v in each]
    for control, value in found:
        keys = value.keys() if isinstance(value, dict) else set()
        on_sound = keys >= {"start", "end", "labels"} and "text" not in keys
        if keys >= {"ranges", "timelinelabels"} or on_sound:
            yield control, value


def _video(data: Task) -> str:
    """From an upload's address, that of a local file (?d=PATH) or one in a bucket."""
    for key in sorted(data, key=lambda key: "video" not in key.lower()):
        if isinstance(address := data[key], str):
            parts = urlsplit(address)
            if is_file(path := parse_qs(parts.query).get("d", [unquote(parts.path)])[0]):
                return path
    raise ConfigError("a task names no video", "give each one its video's address")
