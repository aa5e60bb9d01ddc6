"""Laying rows on frames: by name, by position or by time."""
