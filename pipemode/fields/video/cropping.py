"""Cutting a decoded frame down before its colours are converted, with no change to the pixels."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from av.filter import Graph

_GRID = 64
"""Edges on this grid keep the pattern of FFmpeg's dithering, and its rows' alignment in memory."""
_MARGIN = 8
"""A pixel's colour may draw on neighbours, and FFmpeg rounds a picture's last rows differently."""
_FORMATS = frozenset(
    f"yuv{kind}"
    for chroma in ("420p", "422p", "444p")
    for kind in (chroma, f"j{chroma}", f"{chroma}10le")
)
_LEAST_SAVED = 2**16
"""Fewer pixels are converted in less time than it takes to cut them off."""


class EarlyCrop:
    """Gives a part of each frame, in which the wanted rows and columns lie at `inner`."""

    at_once = 1

    def __init__(self, frame: Any, rows: range, columns: range) -> None:
        down, across = _around(rows, frame.height), _around(columns, frame.width)
        self.inner = (
            slice(rows.start - down.start, rows.stop - down.start),
            slice(columns.start - across.start, columns.stop - across.start),
        )
        self._graph = graph = Graph()
        graph.threads = 1
        source = graph.add_buffer(
            width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
        )
        crop = graph.add("crop", f"{len(across)}:{len(down)}:{across.start}:{down.start}")
        graph.link_nodes(source, crop, graph.add("buffersink")).configure()

    @staticmethod
    def suits(frame: Any, rows: range, columns: range) -> bool:
        height, width = frame.height, frame.width
        if frame.format.name not in _FORMATS or frame.interlaced_frame:
            return False
        if height % 2 or width % 2:  # Its colours are stretched unevenly over it.
            return False
        kept = len(_around(rows, height)) * len(_around(columns, width))
        return bool(height * width - kept >= _LEAST_SAVED)

    def __call__(self, frames: Sequence[Any]) -> Any:
        self._graph.vpush(*frames)
        return self._graph.vpull()


def _around(wanted: range, side: int) -> range:
    start, stop = wanted.start - _MARGIN, wanted.stop + _MARGIN
    return range(max(0, start - start % _GRID), min(side, stop + -stop % _GRID))
