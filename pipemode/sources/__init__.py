"""Channels and files, and the `Stream` that they return."""
