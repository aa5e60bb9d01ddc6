"""ActivityNet's JSON, which many sets for finding actions in time also use."""

from typing import Any

from pipemode.prepare.build.exports.sheet import seconds, with_columns
from pipemode.prepare.build.labels.tables.annotations import Annotation, Export


def read(document: dict[str, Any]) -> Export | None:
    if not isinstance(videos := document.get("database"), dict):
        return None
    rows = []
    for name, video in videos.items():
        for event in video.get("annotations", []):
            start, stop = map(seconds, event["segment"])
            values = {key: value for key, value in event.items() if key != "segment"}
            rows.append(Annotation(name, start, stop, {**values, "label": event["label"]}))
    return with_columns("ActivityNet", "s", rows)._replace(labels=["label"])
