"""What a model knows of the footage that it learnt from, and so what new footage is brought to."""

import math
from typing import Annotated

from pydantic import BaseModel, Field, PositiveInt

Size = tuple[PositiveInt, PositiveInt]
"""Height and width, as shown and before any crop."""

_SAME_RATE = 0.05
"""Rates this close move alike, as 24 and 25 do. Dropping a frame now and then would be worse."""
_SAME_SHAPE = 0.01
"""Sides are rounded to what a codec takes, as in 1088 × 1920."""


class FrameSize(BaseModel, frozen=True):
    size: Size
    scaled_from: Size | None = None
    """That of the video, where `manifest build --size` wrote its frames at another."""

    def has_shape_of(self, size: Size) -> bool:
        return any(_same_shape(own, size) for own in (self.size, self.scaled_from) if own)


class Footage(BaseModel, frozen=True, allow_inf_nan=False):
    """Of one field. The commonest come first, and a list is empty if nothing is known."""

    sizes: list[FrameSize] = []
    rates: list[Annotated[float, Field(gt=0)]] = []
    """In frames a second."""

    def size_for(self, size: Size) -> FrameSize | None:
        """What footage of this size stands for. None if the model saw nothing of its shape."""
        alike = [seen for seen in self.sizes if seen.has_shape_of(size)]
        exact = [seen for seen in alike if size in (seen.size, seen.scaled_from)]
        return min(exact, key=lambda seen: seen.size != size) if exact else next(iter(alike), None)

    def rate_for(self, rate: float | None) -> float | None:
        """The rate to which footage at this one is brought. None leaves it as it is."""
        if not rate or any(math.isclose(rate, seen, rel_tol=_SAME_RATE) for seen in self.rates):
            return None
        return next(iter(self.rates), None)


def _same_shape(one: Size, other: Size) -> bool:
    (height, width), (small_height, small_width) = sorted([one, other], reverse=True)
    scale = max(small_height, small_width) / max(height, width)
    off = max(abs(height * scale - small_height), abs(width * scale - small_width))
    return off < max(1, _SAME_SHAPE * min(small_height, small_width))
