"""Counts and times of one epoch."""

from dataclasses import dataclass


@dataclass
class Meter:
    """What one epoch has read so far. Each attribute is written by one thread only."""

    bytes_read: int = 0
    samples_read: int = 0
    samples_skipped: int = 0
    samples_filtered: int = 0
    pipe_seconds: float = 0.0
    """Time for which the reader was blocked because the pipe was absent or empty."""
    starved_seconds: float = 0.0
    """Time for which the stages waited with nothing to decode."""
    decode_seconds: float = 0.0
    """Time for which the stages waited for a decoder."""
