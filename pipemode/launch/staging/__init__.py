"""Putting a job's data, assets and weights where its channels can bring them."""
