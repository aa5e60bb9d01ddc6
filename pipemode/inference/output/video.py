"""`--video`: the frames as they are stored, each above a panel with its predictions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import groupby
from typing import Any

import av
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from pipemode.errors import ConfigError, SampleError
from pipemode.inference.footage import FootageField, WholePicture
from pipemode.inference.frames import FrameReader, NumberedFrame
from pipemode.inference.output.panel import Moment, Panel, with_bands
from pipemode.inference.rate import timing
from pipemode.inference.targets import MOST_VALUES, Row, TargetColumns
from pipemode.listings.tracks import read_track
from pipemode.prepare.preview.pictures import visible
from pipemode.storage.locations import Location
from pipemode.stream.drops import place_of
from pipemode.stream.sources.listed import provenance_of

_WIDTHS, _MOST_HEIGHT = (640, 1280), 720
_IMAGES_RATE = 20
"""For pictures that do not say how fast they were taken."""
_TICK = Fraction(1, 60_000)
"""It divides the usual rates, and MPEG-4 takes none finer than 1/65,535."""
_BAD = WholePicture(None)
_CROP = (255, 225, 0)


def drawn(
    rows: Iterable[tuple[NumberedFrame, Row]], film: "PredictionVideo", reader: FrameReader
) -> Iterator[Row]:
    """Pass the rows on, adding each to `film`. A clip's one row is shown on all of its frames."""
    clips, footage = reader.attributes.takes_clips, reader.fields[reader.attributes.pictures[0]]
    assert isinstance(footage, FootageField)
    moments = with_bands(_moments(rows, film.targets, reader), () if clips else film.targets)
    for stored, group in groupby(moments, lambda moment: provenance_of(moment.place)):
        pictures, picture, taken = _pictures(stored.values or {}, reader), _BAD, 0
        first = _first_frame(stored.values or {})
        for moment in group:
            row, place = moment.row, moment.place
            if clips:
                film.add(moment, pictures, row["source"], footage)
            else:
                number = place.part if place.source_frame is None else place.source_frame - first
                while taken <= number:
                    picture, taken = next(pictures, _BAD), taken + 1
                timed = WholePicture(picture.pixels, *timing(place))
                when = "" if timed.time is None else f"{timed.time:,.2f} s, "
                film.add(
                    moment, [timed], f"{when}frame {row['frame']:,} of {row['sequence']}", footage
                )
            yield row


def _moments(
    rows: Iterable[tuple[NumberedFrame, Row]], targets: Sequence[TargetColumns], reader: FrameReader
) -> Iterator[Moment]:
    """A frame that the model's rate passes by keeps the last one's labels, as it does its row."""
    truth: dict[str, Any] = {}
    segment = None
    for frame, row in rows:
        if not frame.between:
            labels = {t.name: _known(t, reader.label(frame, t.name)) for t in targets}
            truth = {name: label for name, label in labels.items() if label is not None}
        # Without a window or a clock, nothing says that one sample follows another.
        follows = abs(frame.segment) == segment and (reader.windowed or frame.time is not None)
        yield Moment(row, place_of(frame), truth, follows)
        segment = abs(frame.segment)


def _known(target: TargetColumns, label: Any) -> Any:
    """As numbers, or None if it is missing, too large to show, or no class of the model's."""
    label = np.asarray(label)
    if label.dtype.kind not in "biuf" or label.size > MOST_VALUES:
        return None
    if target.kind == "class" and (label >= target.class_count).any():
        return None
    missing = label < 0 if target.missing and label.dtype.kind == "i" else np.isnan(label)
    return None if missing.all() else np.where(missing, np.nan, label).tolist()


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
        self._container, self.targets, self._panel = container, targets, Panel(targets)
        self._shift = self._time = self._next = 0.0
        """What is added to a frame's own time; when the last frame came; when the next is due."""
        self._stream: Any = None
        self._size = (0, 0)

    def add(
        self, moment: Moment, pictures: Iterable[WholePicture], title: str, footage: FootageField
    ) -> None:
        """Frames keep their own times, and each sequence follows straight on from the last."""
        starts, panel = not moment.row["frame"], None
        for pixels, time, rate in pictures:
            picture = Image.new("RGB", (4, 3)) if pixels is None else _visible(pixels)
            rate = rate or _IMAGES_RATE
            if self._stream is None:
                self._begin(picture, rate, self._panel.height(moment))
            elif time is not None and (starts or time + self._shift <= self._time + _TICK):
                self._shift = self._next - time
            self._time = self._next if time is None else time + self._shift
            self._next, starts = self._time + max(1 / rate, 2.0 * _TICK), False
            panel = panel or self._panel.drawn(moment, title, self._size[0])
            canvas = Image.new("RGB", (self._stream.width, self._stream.height))
            canvas.paste(_fitted(picture, self._size, None if pixels is None else footage))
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

    def _begin(self, first: Image.Image, rate: float, below: int) -> None:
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
        self._stream.height = height + below


def _fitted(
    picture: Image.Image, size: tuple[int, int], footage: FootageField | None
) -> Image.Image:
    """With a line round the crop, which is in pixels of the size that the model learnt from."""
    stored = picture.height, picture.width
    picture = ImageOps.contain(picture, size, Image.Resampling.BILINEAR)
    if footage and (crop := getattr(footage.field, "crop", None)):
        learnt = footage.learnt.size_for(stored)
        scale = np.divide((picture.height, picture.width), learnt.size if learnt else stored)
        top, left, height, width = np.tile(scale, 2) * crop
        box = (left, top, left + max(width - 1, 0), top + max(height - 1, 0))
        ImageDraw.Draw(picture).rectangle(box, outline=_CROP, width=3)
    return ImageOps.pad(picture, size, Image.Resampling.BILINEAR)


def _visible(pixels: Any) -> Image.Image:
    """Of bands that are not colours, the first."""
    pixels = np.atleast_3d(pixels)
    pixels = pixels if pixels.shape[2] == 3 else pixels[..., 0]
    return Image.fromarray(visible(pixels, indices=False)).convert("RGB")
