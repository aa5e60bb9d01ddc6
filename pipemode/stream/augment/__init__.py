"""Random changes to frames and their labels, drawn once for a run of windows."""
