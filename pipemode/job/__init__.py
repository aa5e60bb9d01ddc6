"""A job: its file, its own code, and the streams and targets that it declares."""
