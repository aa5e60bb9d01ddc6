"""CVAT for video 1.1: tracks, each with a shape for every frame that it is on."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from pipemode.errors import ConfigError
from pipemode.prepare.build.exports.sheet import number, with_columns
from pipemode.prepare.build.labels.tables.annotations import Annotation, Export

_CORNERS = ("xtl", "ytl", "xbr", "ybr")


class _Task(NamedTuple):
    video: str | None
    first: int
    """The number that the export gives the video's frame 0."""
    step: int
    last: int


def read(root: Element) -> Export | None:
    if root.tag != "annotations":
        return None
    if root.find("image") is not None:
        cause = "this is CVAT for images, which pipemode does not read"
        raise ConfigError(cause, "export the task as CVAT for video")
    tasks, rows = dict(_tasks(root)), []
    labels = {track.attrib["label"] for track in root.iterfind("track")}
    for track in root.iterfind("track"):
        task, label = tasks[track.get("task_id")], track.attrib["label"]
        for shape in track:
            if shape.get("outside") == "1":
                continue
            values = _values(shape)
            if len(labels) > 1:  # So that one of several objects can be chosen.
                values |= {f"{label} {name}": value for name, value in values.items()}
            start = int(shape.attrib["frame"]) - task.first
            stop = max(start, min(start + task.step - 1, task.last)) + 1
            rows.append(Annotation(task.video, start, stop, {"label": label, **values}))
    export = with_columns("CVAT", "frames", rows)
    plain = root.find("track/*/attribute") is None and len(labels) > 1
    return export._replace(labels=["label"]) if plain else export


def _tasks(root: Element) -> Iterator[tuple[str | None, _Task]]:
    """By their ids. A project numbers frames on through the tasks of each subset."""
    taken = Counter[str]()
    project = root.findall("meta/project/tasks/task")
    for task in project or [*root.findall("meta/task"), *root.findall("meta/job"), root][:1]:
        found = re.search(r"step\s*=\s*([0-9]+)", task.findtext("frame_filter", ""))
        step, subset = int(found[1]) if found else 1, task.findtext("subset", "")
        video = task.findtext("source") or (task.findtext("name") if project else None)
        last = int(task.findtext("stop_frame") or 0)
        yield task.findtext("id") if project else None, _Task(video, taken[subset], step, last)
        size = int(task.findtext("size") or 0)
        taken[subset] += int(task.findtext("start_frame") or 0) + step * size


def _values(shape: Element) -> dict[str, Any]:
    values: dict[str, Any] = {}
    if shape.tag == "box":
        corners = {name: number(shape.attrib[name]) for name in _CORNERS}
        values = {"box": list(corners.values()), **corners}
    elif shape.tag == "skeleton":
        values = {"skeleton": [at for point in shape.iterfind("points") for at in _points(point)]}
    elif "points" in shape.attrib:
        values = {shape.tag: _points(shape)}
    return values | {each.attrib["name"]: each.text for each in shape.iterfind("attribute")}


def _points(shape: Element) -> list[float | None]:
    hidden = shape.get("outside") == "1"
    return [None if hidden else number(at) for at in re.split("[,;]", shape.attrib["points"])]
