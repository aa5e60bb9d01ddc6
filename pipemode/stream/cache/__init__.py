"""Frames, or their features, kept on local disk so that later epochs need not make them again."""
