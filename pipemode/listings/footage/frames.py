"""What the listing hands over for labelling, and what it gets back."""

from typing import Any, NamedTuple


class Frame(NamedTuple):
    """A file that the manifest lists: a frame, or a whole video."""

    path: str
    """From the source, or from the folder of extracted frames."""
    sequence: str
    """Its sequence, before any cut at a hole."""
    position: int
    """In that sequence, from 0."""
    seconds: float | None = None
    """When it is shown, if it was extracted from a video."""


class Labelled(NamedTuple):
    frame: Frame
    attributes: dict[str, Any] | None
    """By name, ready for the manifest; None if the frame has no label."""
    time: float | None = None
    """The time column's value, if one was asked for and the frame has a label."""
