"""A template and its values as a page. Every value is escaped, so users' text stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipemode.inference.evaluation.pages.charts import number
from pipemode.wording import plural

_SHARES = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")


def score(value: float, metric: str) -> str:
    if metric in ("count", "predicted"):
        return f"{value:,}"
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
    return environment.get_template(template).render(values).encode(errors="backslashreplace")
