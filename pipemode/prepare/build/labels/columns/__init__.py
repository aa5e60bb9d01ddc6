"""What each column is for: finding the frames, holding a label, or neither."""
