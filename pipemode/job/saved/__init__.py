"""A job as it is stored: in a request, in a checkpoint and in an exported model."""
