"""What the listing hands over for labelling, and what it gets back."""

from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Frame:
    """A file that the manifest lists, or a frame inside a video."""

    path: str
    """From the source. A frame inside a video is called as if the video were a folder."""
    sequence: str
    """Its sequence, before any cut at a hole."""
    position: int
    """In its folder's sequence or in its video, from 0."""
    seconds: float | None = None
    """When it is shown, if its video or its name says."""
    video: str | None = None
    """The one that it is inside."""

    def __str__(self) -> str:
        return f"{self.video}, frame {self.position}" if self.video else self.path


@dataclass(slots=True)
class Labelled:
    frame: Frame
    attributes: dict[str, Any] | None
    """By name, ready for the manifest; None if the frame has no label."""
    time: float | None = None
    """The time column's value, if that orders the frames and this one has a label."""
    episode: Any = None
    """What changes where a new sequence starts inside a video."""
