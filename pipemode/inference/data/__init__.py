"""From data that a user names to frames that a model can take."""
