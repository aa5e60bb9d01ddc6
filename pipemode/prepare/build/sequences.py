"""Moved to `catalogs/footage/`."""

from pipemode.catalogs.footage.sequences import Cutter

__all__ = ["Cutter"]
