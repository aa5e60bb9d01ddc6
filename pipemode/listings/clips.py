"""Where data says by itself which frames belong together, for a window that names no sequence."""

from collections.abc import Mapping

from pipemode.fields.array import Array
from pipemode.fields.base import Field
from pipemode.fields.text import Text
from pipemode.listings.manifest import Row

CLIP, SEQUENCE = SEQUENCE_NAMES = ("clip", "sequence")


def clip_attribute(row: Row) -> str | None:
    """The attribute that names a line's clip. A `sequence` that is a number may count frames."""
    if isinstance(row.get(CLIP), str | int):
        return CLIP
    return SEQUENCE if isinstance(row.get(SEQUENCE), str) else None


def clip_field(fields: Mapping[str, Field]) -> str | None:
    clip = fields.get(CLIP)
    if isinstance(clip, Text) or (isinstance(clip, Array) and not clip.shape):
        return CLIP
    return SEQUENCE if isinstance(fields.get(SEQUENCE), Text) else None
