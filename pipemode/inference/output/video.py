"""`--video`: the frames as they are stored, each above a panel with its predictions."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import cache
from itertools import groupby
from typing import Any

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from pipemode.errors import ConfigError, SampleError
from pipemode.inference.footage import WholePicture
from pipemode.inference.frames import FrameReader, NumberedFrame
from pipemode.inference.rate import timing
from pipemode.inference.targets import SKIPPED, Row, TargetColumns
from pipemode.listings.tracks import read_track
from pipemode.prepare.preview.pictures import visible
from pipemode.storage.locations import Location
from pipemode.stream.drops import place_of
from pipemode.wording import printable

_WIDTHS, _MOST_HEIGHT = (640, 1280), 720
_LINE, _MARGIN, _TEXT = 34, 12, 18
_HISTORY = 120
_IMAGES_RATE = 20
"""For pictures that do not say how fast they were taken."""
_TICK = Fraction(1, 60_000)
"""It divides the usual rates, and MPEG-4 takes none finer than 1/65,535."""
_BAD = WholePicture(None)
_BACK, _DIM, _BRIGHT = (24, 24, 28), (150, 150, 160), (240, 240, 240)
_COLOURS = ((86, 180, 233), (230, 159, 0), (0, 190, 140), (240, 228, 66))


def drawn(
    rows: Iterable[tuple[NumberedFrame, Row]], film: "PredictionVideo", reader: FrameReader
) -> Iterator[Row]:
    """Pass the rows on, adding each to `film`. A clip's one row is shown on all of its frames."""
    for stored, group in groupby(rows, lambda pair: pair[0].provenance):
        pictures, picture, taken = _pictures(stored.values or {}, reader), _BAD, 0
        first = _first_frame(stored.values or {})
        for frame, row in group:
            place = place_of(frame)
            if reader.attributes.takes_clips:
                film.add(row, pictures, row["source"])
            else:
                number = place.part if place.source_frame is None else place.source_frame - first
                while taken <= number:
                    picture, taken = next(pictures, _BAD), taken + 1
                timed = WholePicture(picture.pixels, *timing(place))
                film.add(row, [timed], f"frame {row['frame']:,} of {row['sequence']}")
            yield row


def _first_frame(stored: Mapping[str, Any]) -> int:
    """The recording's number for it, since the file may be a chapter or a pack's piece."""
    with suppress(SampleError):
        for track in filter(None, map(read_track, stored.values())):
            return track.timeline.part.first if track.timeline.part else 0
    return 0


def _pictures(stored: Mapping[str, Any], reader: FrameReader) -> Iterator[WholePicture]:
    try:
        yield from reader.whole_pictures(stored)
    except SampleError:
        yield _BAD


@contextmanager
def filming(out: Location, targets: Sequence[TargetColumns]) -> Iterator["PredictionVideo"]:
    """The file appears only if the block ends without an error."""
    with out.created() as file, av.open(file, "w", format="mp4") as container:
        film = PredictionVideo(container, targets)
        yield film
        film.finish()


class PredictionVideo:
    def __init__(self, container: Any, targets: Sequence[TargetColumns]) -> None:
        self._container, self._targets = container, targets
        self._shift = self._time = self._next = 0.0
        """What is added to a frame's own time; when the last frame came; when the next is due."""
        self._stream: Any = None
        self._size = (0, 0)
        self._recent: deque[Row] = deque(maxlen=_HISTORY)

    def add(self, row: Row, pictures: Iterable[WholePicture], title: str) -> None:
        """Frames keep their own times, and each sequence follows straight on from the last."""
        if starts := not row["frame"]:
            self._recent.clear()
        self._recent.append(row)
        panel = None
        for pixels, time, rate in pictures:
            picture = Image.new("RGB", (4, 3)) if pixels is None else _visible(pixels)
            rate = rate or _IMAGES_RATE
            if self._stream is None:
                self._begin(picture, rate)
            elif time is not None and (starts or time + self._shift <= self._time + _TICK):
                self._shift = self._next - time
            self._time = self._next if time is None else time + self._shift
            self._next, starts = self._time + max(1 / rate, 2 * _TICK), False
            panel = panel or self._panel(row, title)
            canvas = Image.new("RGB", (self._stream.width, self._stream.height))
            canvas.paste(ImageOps.pad(picture, self._size, Image.Resampling.BILINEAR))
            canvas.paste(panel, (0, self._size[1]))
            frame = av.VideoFrame.from_image(canvas)
            frame.pts, frame.time_base = round(self._time / _TICK), _TICK
            self._write(frame)

    def finish(self) -> None:
        if self._stream is None:
            raise ConfigError("the data has no frames to draw", "check it")
        self._write(None)

    def _write(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            # The file takes only the last frame's from this, and the others' from their times.
            packet.duration = round((self._next - self._time) / packet.time_base)
            self._container.mux(packet)

    def _begin(self, first: Image.Image, rate: float) -> None:
        """The first frame settles the size. H.264 needs even sides."""
        width = min(max(first.width, _WIDTHS[0]), _WIDTHS[1]) // 2 * 2
        height = max(1, min(first.height * width // first.width, _MOST_HEIGHT) // 2) * 2
        codec = "libx264" if "libx264" in av.codecs_available else "mpeg4"
        options = {"preset": "veryfast", "bf": "0"} if codec == "libx264" else {"b": "4M"}
        usual = Fraction(rate).limit_denominator(1001)
        self._size, self._stream = (
            (width, height),
            self._container.add_stream(codec, usual, options),
        )
        self._stream.time_base = self._stream.codec_context.time_base = _TICK
        self._stream.width = width
        self._stream.height = height + _LINE * (1 + len(self._targets))

    def _panel(self, row: Row, title: str) -> Image.Image:
        width = self._size[0]
        panel = Image.new("RGB", (width, self._stream.height - self._size[1]), _BACK)
        draw, middle = ImageDraw.Draw(panel), width * 11 // 20
        title += f": {row[SKIPPED]}" if SKIPPED in row else ""
        _write(draw, title, 0, width, _DIM)
        for line, target in enumerate(self._targets, 1):
            value, chances = (row.get(name) for name in [*target.columns, ""][:2])
            box = (middle, line * _LINE + 3, width - _MARGIN, (line + 1) * _LINE - 6)
            if isinstance(chances, Mapping) and value is not None:
                names = value if isinstance(value, list) else [str(value)]
                # That of the least likely class shown or, with none, of the likeliest being absent.
                chance = min(map(chances.__getitem__, names), default=1 - max(chances.values()))
                said = ", ".join(names) or target.background or "nothing"
                _write(draw, f"{target.name}: {said} ({chance:.0%})", line, middle, _BRIGHT)
                draw.rectangle(box, outline=_DIM)
                draw.rectangle((*box[:2], middle + chance * (box[2] - middle), box[3]), _COLOURS[0])
            else:
                _write(draw, f"{target.name}: {_in_words(value)}", line, middle, _BRIGHT)
                _plot(draw, [_numbers(earlier[target.column]) for earlier in self._recent], box)
        return panel


def _visible(pixels: Any) -> Image.Image:
    """Of bands that are not colours, the first."""
    pixels = np.atleast_3d(pixels)
    pixels = pixels if pixels.shape[2] == 3 else pixels[..., 0]
    return Image.fromarray(visible(pixels, indices=False)).convert("RGB")


def _numbers(value: Any) -> list[float]:
    """As many as have a colour. A large array has none."""
    flat: Any = np.ravel(value) if isinstance(value, list | int | float) else []
    return [float(number) for number in flat[: len(_COLOURS)]]


def _in_words(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    words = "  ".join(f"{n:+.3f}" if abs(n) < 1e4 else f"{n:+.3g}" for n in _numbers(value))
    return (words + " ..." * (np.size(value) > len(_COLOURS))) or "none"


def _plot(draw: ImageDraw.ImageDraw, history: list[list[float]], box: tuple[int, ...]) -> None:
    """The latest values, with the newest at the right, and a line at zero if that is among them."""
    known = [number for numbers in history for number in numbers if math.isfinite(number)]
    if not known:
        return
    left, top, right, bottom = box
    low, spread = min(known), max(known) - min(known)

    def height(number: float) -> float:
        return bottom - (bottom - top) * ((number - low) / spread if spread else 0.5)

    if low < 0 < low + spread:
        draw.line((left, height(0), right, height(0)), (70, 70, 78))
    for part, colour in enumerate(_COLOURS):
        points = [
            (right - age * (right - left) / _HISTORY, height(numbers[part]))
            for age, numbers in enumerate(reversed(history))
            if part < len(numbers) and math.isfinite(numbers[part])
        ]
        if len(points) > 1:
            draw.line(points, colour, 2)


def _write(draw: ImageDraw.ImageDraw, text: str, line: int, right: int, colour: Any) -> None:
    text = printable(text)[:150]
    while draw.textlength(text, _font()) > right - 2 * _MARGIN:
        text = text[:-7] + "..."
    draw.text((_MARGIN, line * _LINE + _LINE // 2), text, colour, _font(), "lm")


@cache
def _font() -> Any:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", _TEXT)
    except OSError:  # Pillow's own font has little beyond ASCII.
        return ImageFont.load_default(_TEXT)
