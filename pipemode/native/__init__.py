"""The optional C extension. Whatever uses it has a slower way to the same result.

Its functions check every size that they are given, and work without the GIL.
"""

import importlib
import logging
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

log = logging.getLogger("pipemode")

Bytes = NDArray[np.uint8]


class Core(Protocol):
    def join_png_data(self, files: list[bytes], joined: memoryview, /) -> list[int]:
        """Copy the files' compressed pixels end to end, and return the size of each.

        It is 0 unless every chunk is whole, has its CRC, and is of one picture.
        """

    def unfilter(self, images: list[Bytes], height: int, step: int, /) -> list[int]:
        """Turn each image's inflated rows into pixels of `step` bytes, packed at its start.

        Returns 1 for each, or 0 if a row has an unknown filter.
        """

    def resize(self, source: Bytes, box: tuple[float, ...], target: Bytes, /) -> None:
        """Fill `target` from the part (left, top, right, bottom) of `source`."""

    def jpeg_outline(self, file: object, /) -> bytes:
        """A JPEG file's header without its tables and comments. Empty for anything unusual."""


class Libjpeg(Protocol):
    def decode(self, files: list[bytes], images: list[Bytes], divisor: int, /) -> list[int]:
        """Decode each file into its image, with both sides divided by `divisor`.

        Returns 1 for each file that is sound, ordinary and of that size, and otherwise 0.
        """


def _load(name: str) -> Any:
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ImportError as error:
        log.debug("%s", error)
        return None


core: Core | None = _load("_core")
libjpeg: Libjpeg | None = _load("_libjpeg")


@cache
def warn_of_absence() -> None:
    """Says it once."""
    log.warning(
        "warning: pipemode's C extension is not built, so images decode more slowly, to the same "
        "pixels; install a C compiler, and run: python -m pipemode.native.build"
    )
