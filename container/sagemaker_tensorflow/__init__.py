"""Lets scripts written for sagemaker-tensorflow run in the image with their imports unchanged."""

from sagemaker_tensorflow.pipemode import PipeModeDataset, PipeModeDatasetException

__all__ = ["PipeModeDataset", "PipeModeDatasetException"]
