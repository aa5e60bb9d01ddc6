"""`Manifest` and `Records`: sources that can seek, as they read data where it lies."""
