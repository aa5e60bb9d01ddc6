"""A folder of frames or videos, in time order and cut at its holes."""
