"""Moved to `catalogs/footage/`."""

from pipemode.catalogs.footage.files import FootageFiles as Files

__all__ = ["Files"]
