"""The `Video` field: a clip from a video file, or all its frames as a sequence."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pipemode.errors import ConfigError, SampleError, is_whole, needs_extra
from pipemode.fields.array import check_bytes, checked_dtype
from pipemode.fields.base import Field, Origin, Raw, Rows, Spec, as_bytes
from pipemode.fields.video.sampling import Draw, Sampling, spread
from pipemode.wording import excerpt

if TYPE_CHECKING:
    from pipemode.fields.video.clip import VideoReader

MAX_PIXELS = 2**26
VIDEO_SUFFIXES = frozenset({
    ".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mj2", ".mkv", ".webm", ".avi", ".divx",
    ".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".vob", ".m1v", ".m2v", ".flv", ".ogv", ".ogg",
    ".wmv", ".asf", ".mxf", ".nut", ".dv", ".ivf", ".y4m", ".h264", ".264", ".avc", ".h265", ".265",
    ".hevc", ".mjpeg", ".mjpg", ".obu",
})  # fmt: skip
"""How the containers in `file._FORMATS` are named. GIF and animated PNG count as images."""

_DTYPES = ("uint8", "uint16", "float32")


@dataclass(frozen=True)
class Video(Field):
    """`frames` frames of a video, in time order: `(frames, height, width, 3)` RGB.

    `sampling` is `random` (without replacement), `uniform` (evenly spaced) or `clip` (consecutive,
    from a random start). The draw depends on `seed`, the epoch and the sample's position. `size`
    is the `(height, width)` to scale to. A video with too few frames is a bad sample, unless
    `short="repeat"`. With `frames=None` each frame is a sample, and each video a sequence.

    Without a `dtype` the video must be 8-bit. `uint16` and `float32` keep deeper values as they
    are stored, and `uint8` rounds them to 8 bits.
    """

    frames: int | None
    size: tuple[int, int] | None = None
    sampling: Sampling = "random"
    seed: int = 0
    _: KW_ONLY
    short: Literal["error", "repeat"] = "error"
    max_pixels: int = MAX_PIXELS
    dtype: DTypeLike | None = None

    def __post_init__(self) -> None:
        size: Any = self.size
        sized = isinstance(size, tuple | list) and len(size) == 2 and all(map(is_whole, size))
        for name, valid, expected in (
            ("frames", self.frames is None or is_whole(self.frames), "1 or more, or None for all"),
            ("size", size is None or sized, "(height, width) or None"),
            ("sampling", self.sampling in get_args(Sampling), "'random', 'uniform' or 'clip'"),
            ("seed", is_whole(self.seed, 0), "0 or more"),
            ("short", self.short in ("error", "repeat"), "'error' or 'repeat'"),
            ("max_pixels", is_whole(self.max_pixels), "1 or more"),
        ):
            if not valid:
                found = excerpt(getattr(self, name))
                raise ConfigError(f"{name} must be {expected}, not {found}", place="Video")
        if sized:
            object.__setattr__(self, "size", tuple(map(int, size)))
        if self.dtype is not None:
            object.__setattr__(self, "dtype", checked_dtype(self.dtype, _DTYPES, "Video"))
        check_bytes(*self.specs("")[""], "Video")

    def specs(self, name: str) -> dict[str, Spec]:
        frame = (*(self.size or (None, None)), 3)
        shape = frame if self.frames is None else (self.frames, *frame)
        return {name: Spec(shape, str(self.dtype or "uint8"))}

    def decode(self, raw: Raw, origin: Origin) -> NDArray[Any]:
        if self.frames is None:
            return np.stack(list(self._reader(raw).every_frame()))
        clip = self._reader(raw).clip(Draw(self.frames, self.sampling, (self.seed, *origin)))
        if len(clip) == self.frames:
            return clip
        if self.short == "repeat":
            return clip[spread(self.frames, len(clip))]
        raise SampleError(
            f"the video has only {len(clip)} of the {self.frames} frames asked for",
            "ask for fewer, set short='repeat' to repeat frames, or raise max_bad to skip it",
        )

    @property
    def is_random(self) -> bool:
        return self.frames is not None and self.sampling != "uniform"

    @property
    def expands(self) -> bool:
        return self.frames is None

    @property
    def holds_sequence(self) -> bool:
        return self.expands

    def expand(self, name: str, raw: Raw, origin: Origin) -> Rows:
        if self.frames is not None:
            return super().expand(name, raw, origin)
        return Rows(({name: frame} for frame in self._reader(raw).every_frame()), sequence=True)

    def _reader(self, raw: Raw) -> "VideoReader":
        with needs_extra("video", "Video"):
            from pipemode.fields.video.clip import VideoReader
        stored = raw if isinstance(raw, Path) else as_bytes(raw, "a video")
        return VideoReader(stored, self)
