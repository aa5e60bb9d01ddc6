"""The training loop, checkpoints, strategies and export."""
