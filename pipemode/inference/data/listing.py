"""Moved to `pipemode.inference.listing`."""

from pipemode.inference.listing import is_manifest

__all__ = ["is_manifest"]
