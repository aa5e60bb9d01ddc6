"""Moved to `listings/classes.py`."""

from pipemode.fields.classes import Numbering
from pipemode.listings.classes import CLASS, read_numberings

__all__ = ["CLASS", "Numbering", "read_numberings"]
