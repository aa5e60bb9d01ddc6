"""Telling one sequence of frames from another."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from pipemode.errors import StreamError


def sequence_id(value: Any) -> Hashable:
    """A sequence field's value in a form that can be compared, kept in a set and shown."""
    if type(value) is str:
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return value if isinstance(value, str | bytes | int) else repr(value)


def scattered(place: str, identity: Hashable) -> StreamError:
    return StreamError(
        f"sequence {identity!r:.80} reappears after it ended, so its frames are scattered",
        "keep them together, or use shards from `pipemode pack`.",
        place=place,
        details="ShuffleConfig on a manifest shuffles single frames. Packed shards hold whole "
        "sequences, so they are safe to shuffle and to shard.",
    )
