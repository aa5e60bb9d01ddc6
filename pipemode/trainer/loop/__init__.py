"""The training loop: its epochs and steps, and how it stops and goes on."""
