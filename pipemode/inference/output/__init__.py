"""Writing predictions: as a table, and drawn on the frames."""
