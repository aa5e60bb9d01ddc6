"""Where a chart's lines and labels go. The template `parts.html` draws them.

A report may hold thousands of timelines, so each is a few hundred bytes of SVG. Its labels are
HTML, which stays legible at any width.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

Points = Sequence[tuple[float, float]]
Range = tuple[float, float]

_SIZE = 1000


class ChartLine(NamedTuple):
    label: str
    path: str
    style: str
    """Its CSS classes."""


class Chart(NamedTuple):
    title: str
    lines: list[ChartLine]
    across: tuple[str, str, str]
    """The horizontal axis: its start, its name and its end."""
    up: list[tuple[float, str]]
    """The vertical axis' labels, each after its height as a percentage."""


def number(value: float) -> str:
    if not math.isfinite(value):
        return "not a number"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def span(values: Iterable[float]) -> Range:
    finite = [value for value in values if math.isfinite(value)]
    return min(finite, default=0), max(finite, default=0)


def chart(
    title: str,
    series: Iterable[tuple[str, str, Points]],
    across: str,
    heights: Range | None = None,
    ticks: Mapping[float, str] | None = None,
) -> Chart:
    """Each of `series` is a label, a style and points, which the style `dots` leaves unjoined."""
    series = list(series)
    widths = span(x for *_, points in series for x, _ in points)
    low, high = heights or span(y for *_, points in series for _, y in points)
    lines = [
        ChartLine(label, _path(points, widths, (high, low), "dots" in style), style)
        for label, style, points in series
    ]
    labels = ticks or {height: number(height) for height in (low, (low + high) / 2, high)}
    up = [(round(100 * _share(height, (low, high)), 1), text) for height, text in labels.items()]
    return Chart(title, lines, (number(widths[0]), across, number(widths[1])), up)


def _path(points: Points, widths: Range, heights: Range, dots: bool) -> str:
    """A value that is not finite leaves a gap."""
    parts, joined = [], False
    for x, y in points:
        if finite := math.isfinite(x) and math.isfinite(y):
            place = f"{_SIZE * _share(x, widths):.0f} {_SIZE * _share(y, heights):.0f}"
            parts.append(f"L{place}" if joined else f"M{place}h0")
        joined = finite and not dots
    return "".join(parts)


def _share(value: float, ends: Range) -> float:
    return (value - ends[0]) / (ends[1] - ends[0]) if ends[0] != ends[1] else 0.5
