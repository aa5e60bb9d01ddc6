"""What `--video` draws below a frame: each target's prediction, beside its label if it has one."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pipemode.inference.output.bands import colour, lanes
from pipemode.inference.targets import SKIPPED, Row, TargetColumns
from pipemode.job.segments.runs import Segment, segments_of
from pipemode.job.segments.segmenter import Segmenter, background_of, has_segments
from pipemode.stream.sample import Place
from pipemode.wording import printable

_LINE, _MARGIN, _TEXT, _SMALL_TEXT = 34, 12, 18, 13
_BAND, _BAND_NAMES = 26, 60
_HISTORY = 120
_PAGE, _CONTEXT = 250, 128
"""The bands show so many frames at a time, smoothed with so many more in view on either side."""
_BACK, _BLANK, _DIM, _BRIGHT = (24, 24, 28), (52, 52, 60), (150, 150, 160), (240, 240, 240)
_RIGHT, _WRONG = (88, 199, 126), (255, 139, 128)
_COLOURS = ((86, 180, 233), (230, 159, 0), (0, 190, 140), (240, 228, 66))

Box = tuple[int, int, int, int]


class Moment(NamedTuple):
    """A frame's row and labels, without its pixels, so that many can wait for their bands."""

    row: Row
    place: Place
    truth: Mapping[str, Any]
    """The labels that it has, as numbers or lists of them."""
    follows: bool
    """Whether a segment may run on into it from the frame before."""
    bands: Mapping[str, "Bands"] = {}
    at: int = 0
    """Its place along the bands."""


class Bands:
    """One target's true and smoothed segments, along a page of frames."""

    def __init__(self, target: TargetColumns, around: Sequence[Moment], page: range) -> None:
        self._target, self._around, self._page = target, around, page
        segmenter = Segmenter(target)
        for at, moment in enumerate(around, -page.start):
            if not moment.follows:
                segmenter.cut()
            chances = moment.row[target.columns[1]]
            segmenter.add(list(chances.values()) if chances else np.nan, at, at + 1)
        self._predicted = [s for s in segmenter.finish() if s.end > 0 and s.start < len(page)]
        self._length = _PAGE if page.start else len(page)
        self._image: Image.Image | None = None

    def labels_at(self, at: int) -> list[int]:
        return [segment.label for segment in self._predicted if segment.start <= at < segment.end]

    def draw(self, panel: Image.Image, top: int, at: int) -> None:
        """With a mark at the frame that is showing."""
        self._image = self._image or self._drawn(panel.width)
        panel.paste(self._image, (0, top))
        x = self._across(at + 0.5, panel.width)
        ImageDraw.Draw(panel).line((x, top, x, top + 2 * _BAND - 1), _BRIGHT, 3)

    @cached_property
    def _labels(self) -> NDArray[Any]:
        """NaN where there is none."""
        name, flags = self._target.name, self._target.kind == "flags"
        labels = np.full((len(self._page), len(self._target.classes) if flags else 1), np.nan)
        for row, at in zip(labels, self._page, strict=True):
            row[:] = np.ravel(self._around[at].truth.get(name, np.nan))
        return labels if flags else labels[:, 0]

    def _drawn(self, width: int) -> Image.Image:
        image = Image.new("RGB", (width, 2 * _BAND), _BACK)
        draw = ImageDraw.Draw(image)
        truth = segments_of(self._labels, background_of(self._target))
        known = (self._labels >= 0).reshape(len(self._page), -1).any(axis=1)
        sides = [
            ("truth", segments_of(known.astype(int), 0), truth),
            ("model", [Segment(0, len(self._page), 1)], self._predicted),
        ][not known.any() :]
        lane_of, height = lanes(truth, self._predicted), image.height // len(sides)
        lane = (height - 3) / (max(lane_of.values(), default=0) + 1)
        for number, (side, blanks, segments) in enumerate(sides):
            top = number * height + 2
            draw.text((_MARGIN, top + height / 2 - 2), side, _DIM, _font(_SMALL_TEXT), "lm")
            for blank in blanks:
                draw.rectangle(self._box(blank, width, top, height - 3), _BLANK)
            for segment in segments:
                box = self._box(segment, width, top + lane_of[segment.label] * lane, lane)
                draw.rectangle(box, colour(segment.label))
                name, font = printable(str(self._target.classes[segment.label])), _font(_SMALL_TEXT)
                if lane >= _SMALL_TEXT and draw.textlength(name, font) < box[2] - box[0] - 2:
                    draw.text((box[0] + 3, (box[1] + box[3]) / 2), name, "black", font, "lm")
        return image

    def _box(self, segment: Segment, width: int, top: float, height: float) -> Box:
        left, right = (self._across(at, width) for at in (segment.start, segment.end))
        return left, round(top), max(left, right - 1), round(top + max(height - 1, 0))

    def _across(self, at: float, width: int) -> int:
        share = min(max(at, 0), len(self._page)) / self._length
        return round(_BAND_NAMES + share * (width - _BAND_NAMES - _MARGIN))


def with_bands(moments: Iterable[Moment], targets: Iterable[TargetColumns]) -> Iterator[Moment]:
    if not (banded := [target for target in targets if target.classes and has_segments(target)]):
        yield from moments
        return
    for _, sequence in groupby(moments, lambda moment: moment.row["sequence"]):
        yield from _in_pages(sequence, banded)


def _in_pages(sequence: Iterator[Moment], targets: Sequence[TargetColumns]) -> Iterator[Moment]:
    before: list[Moment] = []
    ahead = list(islice(sequence, _PAGE + _CONTEXT))
    while page := ahead[:_PAGE]:
        places = range(len(before), len(before) + len(page))
        bands = {target.name: Bands(target, before + ahead, places) for target in targets}
        yield from (moment._replace(bands=bands, at=at) for at, moment in enumerate(page))
        before, ahead = page[-_CONTEXT:], [*ahead[_PAGE:], *islice(sequence, _PAGE)]


class Panel:
    """It remembers a sequence's latest numbers, to plot them."""

    def __init__(self, targets: Sequence[TargetColumns]) -> None:
        self._targets = targets
        self._recent: deque[Moment] = deque(maxlen=_HISTORY)

    def height(self, moment: Moment) -> int:
        return _LINE * (1 + len(self._targets)) + (2 * _BAND + 8) * len(moment.bands)

    def drawn(self, moment: Moment, title: str, width: int) -> Image.Image:
        if not moment.row["frame"]:
            self._recent.clear()
        self._recent.append(moment._replace(bands={}))
        panel = Image.new("RGB", (width, self.height(moment)), _BACK)
        draw, top = ImageDraw.Draw(panel), _LINE
        title += f": {moment.row[SKIPPED]}" if SKIPPED in moment.row else ""
        _write(draw, title, (0, 0, width, _LINE), _DIM)
        for target in self._targets:
            middle = width * 11 // 20
            left, right = (0, top, middle, top + _LINE), (middle, top, width, top + _LINE)
            if target.classes and isinstance(moment.row[target.columns[1]], Mapping | None):
                _classes(draw, target, moment, left, right)
            else:
                self._numbers(draw, target, left, right)
            top += _LINE
            if bands := moment.bands.get(target.name):
                bands.draw(panel, top, moment.at)
                top += 2 * _BAND + 8
        return panel

    def _numbers(
        self, draw: ImageDraw.ImageDraw, target: TargetColumns, left: Box, right: Box
    ) -> None:
        answers = [_first_numbers(moment.row[target.column]) for moment in self._recent]
        shown = () if target.classes else self._recent
        labels = [_first_numbers(moment.truth.get(target.name)) for moment in shown]
        said = f"{target.name}: {_in_words(self._recent[-1].row[target.column])}"
        if labels and len(labels[-1]) == 1:
            said += f", truth {_in_words(labels[-1])}"
        _write(draw, said, left, _BRIGHT)
        _plot(draw, answers, labels, _inside(right))


def _classes(
    draw: ImageDraw.ImageDraw, target: TargetColumns, moment: Moment, left: Box, right: Box
) -> None:
    """The answer is the one in the bands, if there are any. Its chance is the frame's own."""
    value, chances = (moment.row[column] for column in target.columns)
    if value is None:
        _write(draw, f"{target.name}: none", left, _BRIGHT)
        return
    names = value if isinstance(value, list) else [str(value)]
    if bands := moment.bands.get(target.name):
        names = _names(target, bands.labels_at(moment.at))
    # That of the least likely class shown or, with none, of the likeliest being absent.
    chance = min(map(chances.__getitem__, names), default=1 - max(chances.values()))
    _write(draw, f"{target.name}: {_listed(target, names)} ({chance:.0%})", left, _BRIGHT)
    truth = np.ravel(moment.truth.get(target.name, -1))
    if (truth >= 0).all():
        labels = np.flatnonzero(truth > 0.5) if target.kind == "flags" else truth.astype(int)
        true = _names(target, labels)
        tone = _RIGHT if {*true} == {*names} else _WRONG
        _write(draw, f"truth: {_listed(target, true)}", right, tone)
    else:
        box = _inside(right)
        draw.rectangle(box, outline=_DIM)
        draw.rectangle((*box[:2], box[0] + chance * (box[2] - box[0]), box[3]), _COLOURS[0])


def _names(target: TargetColumns, labels: Iterable[int]) -> list[str]:
    """The background only where there is no event."""
    events = [str(target.classes[at]) for at in sorted(labels) if at != background_of(target)]
    return events or [name for name in target.names if name == target.background]


def _listed(target: TargetColumns, names: Sequence[str]) -> str:
    return ", ".join(names) or target.background or "nothing"


def _first_numbers(value: Any) -> list[float]:
    """As many as have a colour. A large array has none."""
    flat: Any = np.ravel(value) if isinstance(value, list | int | float) else []
    return [float(number) for number in flat[: len(_COLOURS)]]


def _in_words(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    words = "  ".join(f"{n:+.3f}" if abs(n) < 1e4 else f"{n:+.3g}" for n in _first_numbers(value))
    return (words + " ..." * (np.size(value) > len(_COLOURS))) or "none"


def _plot(
    draw: ImageDraw.ImageDraw, answers: list[list[float]], labels: list[list[float]], box: Box
) -> None:
    """The latest values, with the newest at the right, and a line at zero if that is among them."""
    known = [number for numbers in answers + labels for number in numbers if math.isfinite(number)]
    if not known:
        return
    left, top, right, bottom = box
    low, spread = min(known), max(known) - min(known)

    def height(number: float) -> float:
        return bottom - (bottom - top) * ((number - low) / spread if spread else 0.5)

    if low < 0 < low + spread:
        draw.line((left, height(0), right, height(0)), (70, 70, 78))
    for history, tones, width in ((labels, [_BRIGHT] * len(_COLOURS), 1), (answers, _COLOURS, 2)):
        for part, tone in enumerate(tones):
            points = [
                (right - age * (right - left) / _HISTORY, height(numbers[part]))
                for age, numbers in enumerate(reversed(history))
                if part < len(numbers) and math.isfinite(numbers[part])
            ]
            if len(points) > 1:
                draw.line(points, tone, width)


def _inside(box: Box) -> Box:
    return box[0], box[1] + 3, box[2] - _MARGIN, box[3] - 6


def _write(draw: ImageDraw.ImageDraw, text: str, box: Box, tone: Any) -> None:
    text = printable(text)[:150]
    while draw.textlength(text, _font(_TEXT)) > box[2] - box[0] - 2 * _MARGIN:
        text = text[:-7] + "..."
    draw.text((box[0] + _MARGIN, (box[1] + box[3]) // 2), text, tone, _font(_TEXT), "lm")


@cache
def _font(size: int) -> Any:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:  # Pillow's own font has little beyond ASCII.
        return ImageFont.load_default(size)
