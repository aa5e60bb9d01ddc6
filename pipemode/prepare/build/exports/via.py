"""The VGG Image Annotator's temporal segments: its project in JSON, and both its kinds of CSV."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pipemode.prepare.build.exports.sheet import seconds, with_columns
from pipemode.prepare.build.labels.tables.annotations import Annotation, Export

_CHECKBOX = 2


def read_project(project: dict[str, Any]) -> Export | None:
    if not project.keys() >= {"attribute", "file", "metadata", "view"}:
        return None
    rows: list[Annotation] = []
    for mark in project["metadata"].values():
        file = project["file"][str(project["view"][str(mark["vid"])]["fid_list"][0])]
        if not mark.get("xy"):
            rows += _rows(file["fname"], mark["z"], mark["av"], project["attribute"])
    return with_columns("VIA", "s", rows)


def read_csv(start: str, pieces: Iterable[str]) -> Export | None:
    if not (header := re.search(r"# CSV_HEADER = (metadata_id.*)", start)):
        return None
    lines = "".join(pieces).split("\n")
    said = (line.partition("=")[2] for line in lines if line.startswith("# ATTRIBUTE"))
    attributes = json.loads(next(said, "{}"))
    table = (line for line in lines if line.strip() and not line.startswith("#"))
    rows: list[Annotation] = []
    for row in csv.DictReader(table, header[1].strip().split(",")):
        if "temporal_coordinates" in row:
            times = json.loads(row["temporal_coordinates"])
        else:
            times = [row["temporal_segment_start"], row["temporal_segment_end"]]
        if not json.loads(row.get("spatial_coordinates", "[]")):
            video, values = json.loads(row["file_list"])[0], json.loads(row["metadata"])
            rows += _rows(video, times, values, attributes)
    return with_columns("VIA", "s", rows)


def _rows(
    video: str, times: list[Any], values: dict[str, Any], attributes: dict[str, Any]
) -> Iterator[Annotation]:
    """Two times are a segment and one is a moment. Attributes and their options go by ids."""
    for key, value in values.items():
        attribute = attributes.get(key, key)
        attribute = attribute if isinstance(attribute, dict) else {"aname": attribute}
        chosen = value.split(",") if attribute.get("type") == _CHECKBOX else [value]
        for option in chosen:
            # _DEFAULT is the timeline that a new project starts with.
            if times and option not in ("", "_DEFAULT"):
                label = {attribute["aname"]: (attribute.get("options") or {}).get(option, option)}
                yield Annotation(video, seconds(times[0]), seconds(times[-1]), label)
