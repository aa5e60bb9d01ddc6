"""A model behind HTTP, as SageMaker's hosting and Batch Transform call it."""
