"""The old place of `Labelled`."""

from pipemode.catalogs.footage.frames import Labelled

__all__ = ["Labelled"]
