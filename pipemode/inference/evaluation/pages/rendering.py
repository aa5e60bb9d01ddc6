"""A template and its values as a page. Every value is escaped, so users' text stays text."""

import math
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipemode.inference.evaluation.pages.charts import number
from pipemode.inference.evaluation.pages.timelines import when
from pipemode.inference.output.bands import colour
from pipemode.job.segments.scores import OVERLAPS
from pipemode.wording import plural

_SHARES = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
_COUNTS = ("count", "predicted", "events", "found", "segments")
_OF_EVENTS = (*OVERLAPS, "edit", "map", "ap")


def score(value: float, metric: str) -> str:
    if metric in _COUNTS:
        return f"{value:,}"
    if metric in _OF_EVENTS:
        return "–" if math.isnan(value) else f"{value:.2f}"
    return f"{value:.1%}" if metric in _SHARES else number(value)


def render(template: str, **values: Any) -> bytes:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"score": score, "number": number, "plural": plural}
    environment.globals |= {"when": when, "colour": colour}
    environment.tests["out_of_one"] = {*_SHARES, *_OF_EVENTS}.__contains__
    return environment.get_template(template).render(values).encode(errors="backslashreplace")
