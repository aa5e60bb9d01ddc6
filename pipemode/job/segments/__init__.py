"""Events along time: runs of one class, and how a model's frames are smoothed into them."""
