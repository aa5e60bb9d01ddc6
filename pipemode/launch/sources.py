"""Moved to `staging/sources.py`."""

from pipemode.launch.staging.sources import file_version

__all__ = ["file_version"]
