"""Moved to `catalogs/footage/`."""

from pipemode.catalogs.footage.counting import NameCount as Tally

__all__ = ["Tally"]
