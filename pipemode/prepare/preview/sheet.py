"""A contact sheet of windows or samples with their labels, as the model gets them."""

import io
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pipemode.errors import ConfigError
from pipemode.job.keys.schema import Job
from pipemode.listings.clips import CLIP
from pipemode.prepare.preview.elements import PreviewElement
from pipemode.prepare.preview.picking import Classes, Pick, has_flags, named, picked
from pipemode.prepare.preview.pictures import as_frames, thumbnail, visible
from pipemode.stream.drops import place_of
from pipemode.wording import printable

_GAP, _MARGIN, _LINE = 2, 12, 18
_MIN_WIDTH = 1100
_PAPER, _INK, _FAINT = "#f4f4f0", "#111111", "#555555"


class SheetCell(NamedTuple):
    captions: list[str]
    strips: list[list[Image.Image]]
    """For each field that can be drawn, its frames."""


def contact_sheet(
    job: Job, elements: Iterable[PreviewElement], pick: Pick, tile: int, classes: Classes
) -> tuple[bytes, int]:
    """A PNG of the elements that `pick` chooses, and how many it shows."""
    window = job.window
    names = list(dict.fromkeys([*job.input_names, *job.target_names]))
    header = ""

    def card(number: int, element: PreviewElement) -> SheetCell:
        nonlocal header
        if absent := [name for name in names if name not in element]:
            raise ConfigError(f"the samples have {list(element)}, and no {absent[0]!r}")
        header = header or _header(names, element)
        return _card(job, names, number, element, tile, classes)

    cards = picked(job, elements, pick, classes, card)
    png = io.BytesIO()
    _draw(f"{job.name}:   {header}", cards, across=window is None).save(png, "PNG")
    return png.getvalue(), len(cards)


def _header(names: list[str], element: PreviewElement) -> str:
    parts = [_spec(name, element[name]) for name in names]
    return ",   ".join(parts + ["each as stored, and below it augmented"] * bool(element.before))


def _spec(name: str, value: Any) -> str:
    return f"{name} {value.shape} {value.dtype}" if isinstance(value, np.ndarray) else name


def _card(
    job: Job, names: list[str], number: int, element: PreviewElement, tile: int, classes: Classes
) -> SheetCell:
    window = job.window
    title = f"{'window' if window else 'sample'} {number}"
    if window and window.sequence in element:
        title += f", {window.sequence} {_words(element[str(window.sequence)])}"
    elif CLIP in element:
        title += f", {CLIP} {_words(element.labelled.get(CLIP))}"
    if (place := place_of(element.labelled)).source_frame is not None:
        title += f", frame {place.source_frame}" + f" at {place.time or 0:.2f} s" * (
            place.time is not None
        )
    card, before = SheetCell([title], []), element.before
    for name in names:
        config = job.fields.get(name)
        framed = window is not None and name not in job.last_names
        image, flags = (
            config is not None and config.type in ("image", "video"),
            has_flags(job, name),
        )
        forms = [before[name], element[name]] if before else [element[name]]
        drawn = [as_frames(form, framed=framed, image=image) for form in forms]
        pictures = [frames for frames in drawn if frames is not None]
        if flags or not pictures:
            words = [_words(named(form, classes.get(name), flags=flags)) for form in forms]
            card.captions.append(_caption(name, words, element.flipped))
            continue
        # Stretched together, or a change of light would not show.
        shown = visible(np.stack(pictures), indices=getattr(config, "indices", False))
        card.strips.extend([thumbnail(frame, tile) for frame in frames] for frames in shown)
    if element.change:
        card.captions.extend(element.change.described())
    return card


def _caption(name: str, words: list[str], flipped: bool) -> str:
    """A label that a flip left alone says so, as that may be a mistake."""
    if words[0] != words[-1]:
        return f"{name} = {words[-1]} (was {words[0]})"
    return f"{name} = {words[0]}" + " (not changed)" * flipped


def _words(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        flat = np.array2string(np.asarray(value), precision=4, separator=", ", threshold=64)
        return " ".join(flat.split()).replace(" ,", ",").replace("[ ", "[")
    return str(value.tolist() if isinstance(value, np.ndarray) else value)[:200]


@cache
def _font() -> Any:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", 12)
    except OSError:  # Pillow's own font has little beyond ASCII.
        return ImageFont.load_default(13)


def _legible(text: str) -> str:
    """`text` with an escape for each character that the font would draw as a box."""
    box = bytes(_font().getmask("\U0010ffff"))
    return "".join(
        c if c.isascii() or bytes(_font().getmask(c)) != box else ascii(c)[1:-1]
        for c in printable(text)
    )


def _draw(header: str, cards: Sequence[SheetCell], *, across: bool) -> Image.Image:
    """A window has a row to itself; with `across`, single samples stand side by side."""
    font = _font()
    cards = [SheetCell([_legible(text) for text in card.captions], card.strips) for card in cards]
    if not across:
        cards = [SheetCell([":   ".join(card.captions)], card.strips) for card in cards]
    strips = [strip for card in cards for strip in card.strips]
    width = max((sum(image.width + _GAP for image in strip) for strip in strips), default=0)
    text = max(font.getlength(caption) for card in cards for caption in card.captions)
    width = max(width, int(min(text, 260 if across and strips else _MIN_WIDTH))) + _MARGIN
    height = _MARGIN + max(
        _LINE * len(card.captions) + sum(strip[0].height + _GAP for strip in card.strips)
        for card in cards
    )
    columns = min(len(cards), max(1, _MIN_WIDTH // width)) if across else 1
    header = _legible(header)
    whole = _MARGIN + max(columns * width, min(int(font.getlength(header)), _MIN_WIDTH) + _MARGIN)
    top = 2 * _MARGIN + _LINE
    sheet = Image.new("RGB", (whole, top + -(-len(cards) // columns) * height), _PAPER)
    draw = ImageDraw.Draw(sheet)
    draw.text((_MARGIN, _MARGIN), header, _FAINT, font)
    for number, card in enumerate(cards):
        left, y = _MARGIN + number % columns * width, top + number // columns * height
        for caption in card.captions:
            while len(caption) > 4 and font.getlength(caption) > width - _MARGIN + 1:
                caption = f"{caption[: -max(4, len(caption) // 10)]}..."
            draw.text((left, y), caption, _INK, font)
            y += _LINE
        for strip in card.strips:
            for at, image in enumerate(strip):
                sheet.paste(image, (left + at * (image.width + _GAP), y))
            y += strip[0].height + _GAP
    return sheet
