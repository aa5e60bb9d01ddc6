"""Knowing data by its content, under any name: what has changed, and what a model has seen."""
